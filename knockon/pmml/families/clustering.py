"""ClusteringModel, of the centre-based class."""

import functools

import numpy as np

from knockon.pmml.compiling.compiler import family
from knockon.pmml.compiling.operations import pick, ranked, text_at
from knockon.pmml.compiling.prediction import ModelResult, rank_of
from knockon.pmml.compiling.program import Value
from knockon.pmml.compiling.scope import Scope
from knockon.pmml.families.comparison import compare, higher_is_nearer
from knockon.pmml.reading.document import Element


@family("ClusteringModel")
def compile_clustering(model: Element, scope: Scope) -> ModelResult:
    model.choice("modelClass", ("centerBased",), "centerBased")
    clusters = model.some("Cluster")
    fields = [entry for entry in model.some("ClusteringField") if entry.flag("isCenterField", True)]
    if not fields:
        model.refuse("needs a <ClusteringField> that is a centre field")
    values = [scope.field(entry["field"], entry) for entry in fields]
    centres = np.transpose([_centre(cluster, values) for cluster in clusters])
    distances, ids = compare(model, fields, values, centres), cluster_ids(model)
    at_rank = functools.cache(lambda rank: ranked(distances, rank, lowest=not higher_is_nearer(model)))

    def affinity(output: Element) -> Value:
        if "value" not in output.attributes:
            return pick(at_rank(rank_of(output)), distances)
        if output["value"] not in ids:
            output.refuse(f"names the unknown cluster {output['value']!r}")
        return distances[ids.index(output["value"])]

    names = [cluster.get("name") or id_ for cluster, id_ in zip(clusters, ids, strict=True)]
    features = {
        "affinity": affinity,
        "entityId": lambda output: text_at(at_rank(rank_of(output)), ids),
        "predictedDisplayValue": lambda output: text_at(at_rank(rank_of(output)), names),
    }
    return ModelResult(text_at(at_rank(1), ids), features=features)


def cluster_ids(model: Element) -> list[str]:
    return [cluster.get("id") or str(number) for number, cluster in enumerate(model.all("Cluster"), 1)]


def _centre(cluster: Element, values: list[Value]) -> list[float]:
    if all(value.data_type != "string" for value in values):
        return cluster.numbers(len(values))
    items = cluster.one("Array").items()
    if len(items) != len(values):
        cluster.refuse(f"has {len(items)} coordinates where {len(values)} are needed")
    return [value.encode(item, cluster) for item, value in zip(items, values, strict=True)]
