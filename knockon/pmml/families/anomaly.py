"""AnomalyDetectionModel: a score made from the result of the model within it."""

import math

from knockon.pmml.compiling.compiler import FAMILIES, compile_model, family
from knockon.pmml.compiling.conversions import numeric
from knockon.pmml.compiling.operations import look_up
from knockon.pmml.compiling.prediction import ModelResult
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.families.clustering import cluster_ids
from knockon.pmml.reading.document import Element
from knockon.pmml.running.arithmetic import Op

_EULER = 0.57721566  # to the digits that the specification gives


@family("AnomalyDetectionModel")
def compile_anomaly_detection(model: Element, scope: Scope) -> ModelResult:
    algorithm = model.choice("algorithmType", ("iforest", "ocsvm", "clusterMeanDist", "other"))
    within = model.one("ClusteringModel") if algorithm == "clusterMeanDist" else model.one(*FAMILIES)
    if algorithm == "iforest":
        _stop_at_missing_values(within)
    inner = compile_model(within, scope).prediction
    if algorithm == "iforest":
        size = model.count("sampleDataSize", least=2, most=10**15)
        usual_depth = 2 * (math.log(size - 1) + _EULER) - 2 * (size - 1) / size
        return ModelResult(scope.program.calculate(Op.POWER, 2, numeric(inner.value, model) / -usual_depth))
    if algorithm == "clusterMeanDist":
        codes = [scope.program.symbols.code(name) for name in cluster_ids(within)]
        means = dict(zip(codes, model.one("MeanClusterDistances").numbers(len(codes)), strict=True))
        distance = inner.features["affinity"](Element("OutputField", {}, model.line))
        return ModelResult(distance / look_up(inner.value, means))
    return inner


def _stop_at_missing_values(forest: Element) -> None:
    """Where a tree may stop at an inner node, a missing value stops it there too: the depth so far counts."""
    for segment in forest.within("Segmentation", "Segment"):
        for tree in segment.all("TreeModel"):
            strategies = tree.get("missingValueStrategy"), tree.get("noTrueChildStrategy")
            if strategies == ("nullPrediction", "returnLastPrediction"):
                tree.attributes = tree.attributes | {"missingValueStrategy": "lastPrediction"}
