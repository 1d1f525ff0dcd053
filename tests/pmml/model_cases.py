"""Models with settings that the corpus lacks. The first word of a name tells the type of its target."""

import itertools
import random

from tests.pmml.documents import (
    apply,
    array,
    compare,
    compound,
    output,
    ref,
    regression_table,
    schema,
)
from tests.pmml.expression_cases import CELLS

CLASSES = ["a", "b", "c"]
SHARES = [f'feature="probability" value="{label}"' for label in CLASSES]


def model(tag, attributes, body, outputs=(), targets="", function="classification", target="y"):
    head = schema("x", "z", "size", target=target) + (output(*outputs) if outputs else "") + targets
    return f'<{tag} functionName="{function}" {attributes}>{head}{body}</{tag}>'


def regression(method, labels):
    tables = [
        regression_table(0.1 * at, label, x=0.02 * (at + 1), z=-0.05) for at, label in enumerate(labels)
    ]
    function = "classification" if len(labels) > 1 else "regression"
    return model(
        "RegressionModel",
        f'normalizationMethod="{method}"',
        "".join(tables),
        SHARES[: len(labels)] if len(labels) > 1 else (),
        function=function,
    )


def category(label):
    return f'targetCategory="{label}"' if label else ""


def general(attributes, labels=(None,)):
    cells = "".join(
        f'<PCell parameterName="p{at}" beta="{beta + shift / 2}" {category(label)}/>'
        for shift, label in enumerate(labels)
        for at, beta in enumerate([-1.5, 0.01, 0.2])
    )
    body = (
        '<ParameterList><Parameter name="p0"/><Parameter name="p1"/><Parameter name="p2"/></ParameterList>'
        '<FactorList><Predictor name="size"/></FactorList><CovariateList><Predictor name="x"/>'
        "</CovariateList>"
        '<PPMatrix><PPCell value="1" predictorName="x" parameterName="p1"/>'
        f'<PPCell value="M" predictorName="size" parameterName="p2"/></PPMatrix><ParamMatrix>{cells}'
        "</ParamMatrix>"
    )
    function = "classification" if labels[0] else "regression"
    return model(
        "GeneralRegressionModel", attributes, body, SHARES[:2] if labels[0] else (), function=function
    )


def network(activation):
    inputs = "".join(
        f'<NeuralInput id="{name}"><DerivedField optype="continuous" dataType="double">{ref(name)}'
        "</DerivedField></NeuralInput>"
        for name in "xz"
    )
    body = (
        f'<NeuralInputs>{inputs}</NeuralInputs><NeuralLayer><Neuron id="h" bias="0.3">'
        '<Con from="x" weight="0.1"/><Con from="z" weight="-0.4"/></Neuron></NeuralLayer>'
        '<NeuralLayer activationFunction="identity"><Neuron id="o"><Con from="h" weight="2"/>'
        '<Con from="z" weight="1"/></Neuron></NeuralLayer>'
        '<NeuralOutputs><NeuralOutput outputNeuron="o">'
        '<DerivedField optype="continuous" dataType="double"><NormContinuous field="y">'
        '<LinearNorm orig="10" norm="0"/><LinearNorm orig="20" norm="1"/>'
        '<LinearNorm orig="50" norm="2"/></NormContinuous></DerivedField></NeuralOutput>'
        "</NeuralOutputs>"
    )
    return model(
        "NeuralNetwork",
        f'activationFunction="{activation}" threshold="0.2" width="3"',
        body,
        function="regression",
    )


def machines(kernel, attributes, *heads):
    vectors = (
        f'<VectorInstance id="1">{array(1, 2)}</VectorInstance><VectorInstance id="2">{array(-1, 0.5)}'
        "</VectorInstance>"
    )
    body = (
        f"{kernel}<VectorDictionary><VectorFields>{ref('x')}{ref('z')}</VectorFields>{vectors}"
        "</VectorDictionary>"
    )
    for at, head in enumerate(heads):
        body += (
            f'<SupportVectorMachine {head}><SupportVectors><SupportVector vectorId="1"/>'
            '<SupportVector vectorId="2"/></SupportVectors>'
            f'<Coefficients absoluteValue="0.{at}1"><Coefficient value="{0.7 - at}"/>'
            f'<Coefficient value="{at - 0.9}"/></Coefficients></SupportVectorMachine>'
        )
    return model(
        "SupportVectorMachineModel", attributes, body, function="classification" if heads[0] else "regression"
    )


def clustering(measure, function="absDiff", kind="distance"):
    fields = "".join(
        f'<ClusteringField field="{name}" similarityScale="2" fieldWeight="{weight}"/>'
        for name, weight in (("x", 1), ("z", 2))
    )
    centres = "".join(
        f'<Cluster name="n{at}">{array(*centre)}</Cluster>'
        for at, centre in enumerate([(0, 0), (1.5, 2), (-1, 0.5)])
    )
    body = (
        f'<ComparisonMeasure kind="{kind}" compareFunction="{function}"><{measure}/></ComparisonMeasure>'
        f"{fields}{centres}"
    )
    outputs = ['feature="affinity"', 'feature="affinity" value="2"', 'feature="predictedDisplayValue"']
    return model(
        "ClusteringModel",
        'modelClass="centerBased" numberOfClusters="3"',
        body,
        outputs,
        function="clustering",
        target=None,
    )


def neighbors(attributes, function):
    answers = ["a", "b", "b", "c", "a", "b"] if function == "classification" else [1, 5, 2, 9, 4, 7]
    places = [(0.1, 0.3), (1.2, 2.1), (-2.2, 0.7), (3.1, -2.9), (0.7, 1.1), (-0.8, -1.3)]
    rows = "".join(
        f"<row><x>{x}</x><z>{z}</z><y>{y}</y></row>" for (x, z), y in zip(places, answers, strict=True)
    )
    columns = "".join(f'<InstanceField field="{name}" column="{name}"/>' for name in "xzy")
    body = (
        '<LocalTransformations><DerivedField name="half" optype="continuous" dataType="double">'
        f"{apply('/', 'x', 2.0)}</DerivedField></LocalTransformations>"
        f"<TrainingInstances><InstanceFields>{columns}</InstanceFields><InlineTable>{rows}"
        "</InlineTable></TrainingInstances>"
        '<ComparisonMeasure kind="distance"><euclidean/></ComparisonMeasure><KNNInputs>'
        '<KNNInput field="half"/><KNNInput field="z"/></KNNInputs>'
    )
    return model("NearestNeighborModel", f'numberOfNeighbors="4" {attributes}', body, function=function)


def random_predicate(chance, depth=0):
    if depth < 2 and chance.random() < 0.35:
        parts = [random_predicate(chance, depth + 1) for _ in range(chance.randint(2, 3))]
        return compound(chance.choice(["and", "or", "xor", "surrogate"]), *parts)
    name = chance.choice(["x", "z", "size"])
    if chance.random() < 0.2:
        members = " ".join(map(str, chance.sample(CELLS[name], 2)))
        kind = "string" if name == "size" else "real"
        return (
            f'<SimpleSetPredicate field="{name}" booleanOperator="{chance.choice(["isIn", "isNotIn"])}">'
            f'<Array type="{kind}">{members}</Array></SimpleSetPredicate>'
        )
    operator = chance.choice(
        [
            "equal",
            "notEqual",
            "lessThan",
            "lessOrEqual",
            "greaterThan",
            "greaterOrEqual",
            "isMissing",
            "isNotMissing",
        ]
    )
    return compare(name, operator, "" if operator.endswith("Missing") else chance.choice(CELLS[name]))


def random_node(chance, function, name="n", depth=0):
    counts = chance.sample(range(1, 999), 3)
    shares = "".join(
        f'<ScoreDistribution value="{label}" recordCount="{count}"/>'
        for label, count in zip(CLASSES, counts, strict=True)
    )
    children = [
        random_node(chance, function, f"{name}{at}", depth + 1) for at in range(3 if depth < 2 else 0)
    ]
    predicate = "<True/>" if name in ("n", "n2") or name.endswith("02") else random_predicate(chance)
    score, shares = (
        (CLASSES[counts.index(max(counts))], shares) if function == "classification" else (counts[0] / 8, "")
    )
    default = f'defaultChild="{name}1"' if children else ""
    return f'<Node id="{name}" score="{score}" {default}>{predicate}{shares}{"".join(children)}</Node>'


def tree(seed, missing="nullPrediction", no_child="returnNullPrediction", function="classification", **parts):
    attributes = f'missingValueStrategy="{missing}" noTrueChildStrategy="{no_child}"'
    return model(
        "TreeModel", attributes, random_node(random.Random(seed), function), function=function, **parts
    )


def ensemble(method, function, treatment, conditional, outputs=()):
    chance = random.Random(method)
    segments = "".join(
        f'<Segment id="s{at}" weight="{1 + at * 0.37}">'
        f"{random_predicate(chance) if conditional and at else '<True/>'}"
        f"{tree(at, 'nullPrediction' if at == 1 else 'none', function=function)}</Segment>"
        for at in (1, 2, 3, 4, 0)
    )
    body = (
        f'<Segmentation multipleModelMethod="{method}" missingPredictionTreatment="{treatment}">{segments}'
        "</Segmentation>"
    )
    return model("MiningModel", "", body, outputs, function=function)


PRIORS = (
    '<Targets><Target field="y"><TargetValue value="a" priorProbability="0.2" displayValue="A"/>'
    '<TargetValue value="b" priorProbability="0.5" displayValue="B"/>'
    '<TargetValue value="c" priorProbability="0.3" displayValue="C"/></Target></Targets>'
)
DEFAULT = (
    '<Targets><Target field="y" rescaleFactor="2" max="90"><TargetValue defaultValue="7"/></Target></Targets>'
)
LINKS = ["logit", "probit", "cloglog", "loglog", "cauchit"]
TREATMENTS = ["continue", "skipSegment", "returnMissing"]
RADIAL = '<RadialBasisKernelType gamma="0.2"/>'
EACH = [category(label) for label in CLASSES]

MODELS = {
    **{f"regression {method}": regression(method, [None]) for method in [*LINKS, "softmax", "exp"]},
    **{f"binary {method}": regression(method, "ab") for method in [*LINKS, "none", "softmax"]},
    **{f"classes {method}": regression(method, "abc") for method in ["none", "logit", "simplemax"]},
    **{
        f"link {link}": general(
            f'modelType="generalizedLinear" linkFunction="{link}" linkParameter="-0.5" '
            'distParameter="2" offsetVariable="z" trialsValue="3"'
        )
        for link in [*LINKS[:4], "logc", "negbin", "oddspower", "power"]
    },
    "binary link": general('modelType="generalizedLinear" linkFunction="probit"', "b"),
    **{
        f"network {name}": network(name)
        for name in [
            "threshold",
            "tanh",
            "exponential",
            "reciprocal",
            "square",
            "Gauss",
            "sine",
            "cosine",
            "Elliott",
            "arctan",
        ]
    },
    "polynomial kernel": machines('<PolynomialKernelType gamma="0.5" coef0="2" degree="3"/>', "", ""),
    "sigmoid kernel": machines('<SigmoidKernelType gamma="0.5" coef0="0.2"/>', "", ""),
    "classes one against all": machines(RADIAL, "", *EACH),
    "binary threshold": machines(
        RADIAL,
        'threshold="0.1" classificationMethod="OneAgainstOne"',
        'targetCategory="a" alternateTargetCategory="b"',
    ),
    "binary alternate": machines(
        RADIAL, 'classificationMethod="OneAgainstOne" alternateBinaryTargetCategory="b"', 'targetCategory="a"'
    ),
    **{
        f"{measure} {function}": clustering(measure, function)
        for measure in ["cityBlock", "chebychev", "euclidean"]
        for function in ["absDiff", "delta"]
    },
    **{
        f"neighbors {method}": neighbors(f'continuousScoringMethod="{method}"', "regression")
        for method in ["median", "weightedAverage"]
    },
    **{
        f"classes neighbors {method}": neighbors(f'categoricalScoringMethod="{method}"', "classification")
        for method in ["majorityVote", "weightedMajorityVote"]
    },
    **{
        f"classes tree {seed}": tree(
            seed, *strategies, outputs=[*SHARES, 'feature="entityId"', 'feature="probability"']
        )
        for seed, strategies in enumerate(
            3
            * list(
                itertools.product(
                    ["none", "nullPrediction", "lastPrediction", "defaultChild"],
                    ["returnNullPrediction", "returnLastPrediction"],
                )
            )
        )
    },
    "classes priors": tree(1, targets=PRIORS, outputs=[*SHARES, 'feature="predictedDisplayValue"']),
    "linear leaves": model(
        "TreeModel",
        "",
        f'<Node><True/><Node score="1">{compare("size", "equal", "M")}'
        f'<Regression functionName="regression">{regression_table(2, x=3)}</Regression></Node>'
        '<Node score="4"><True/></Node></Node>',
        function="regression",
    ),
    "default value": tree(1, function="regression", targets=DEFAULT),
    **{
        f"{method} {treatment} {conditional}": ensemble(method, "regression", treatment, conditional)
        for method in ["sum", "weightedAverage", "median", "weightedMedian", "selectFirst"]
        for treatment in TREATMENTS
        for conditional in (False, True)
    },
    **{
        f"classes {method} {treatment} {conditional}": ensemble(
            method, "classification", treatment, conditional, SHARES
        )
        for method in ["weightedMajorityVote", "weightedAverage", "max"]
        for treatment in TREATMENTS
        for conditional in (False, True)
    },
    **{
        f"list {treatment}": ensemble("selectAll", "regression", treatment, True)
        for treatment in TREATMENTS[::2]
    },
    "classes median": ensemble("median", "classification", "returnMissing", False, SHARES),
    "classes segment": ensemble(
        "selectFirst",
        "classification",
        "continue",
        True,
        ['feature="entityId"', 'feature="entityId" segmentId="s0"'],
    ),
}
