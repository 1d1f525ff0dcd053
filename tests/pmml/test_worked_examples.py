"""Parts of the specification that JPMML lacks, or that need the target's value, worked out by hand."""

import math

import pytest

from knockon import load_model
from tests.pmml.documents import (
    apply,
    array,
    compare,
    compound,
    document,
    expression_model,
    field,
    output,
    ref,
    regression_table,
    schema,
)


def predict(tag, attributes, body, outputs, row, classes=(), function="classification"):
    fields = [field("x"), field("z"), field("y", "string", classes) if classes else field("y")]
    head = schema("x", "z", target=None if function == "clustering" else "y") + output(*outputs)
    model = load_model(
        document(fields, f'<{tag} functionName="{function}" {attributes}>{head}{body}</{tag}>')
    )
    return list(model.predict(row).values())


def node(predicate, yes, no, children="", attributes=""):
    counts = (
        f'<ScoreDistribution value="yes" recordCount="{yes}"/>'
        f'<ScoreDistribution value="no" recordCount="{no}"/>'
    )
    return (
        f'<Node score="{"yes" if yes > no else "no"}" recordCount="{yes + no}" {attributes}>'
        f"{predicate}{counts}{children}</Node>"
    )


LOW = node(compare("z", "lessThan", 0), 36, 4) + node(compare("z", "greaterOrEqual", 0), 0, 10)
TREE = node(
    "<True/>",
    56,
    44,
    node(compare("x", "lessThan", 0), 36, 14, LOW) + node(compare("x", "greaterOrEqual", 0), 20, 30),
)


@pytest.mark.parametrize(
    ("strategy", "row", "expected"),
    [
        ("weightedConfidence", {"x": -1, "z": 1}, ["no", 1]),
        ("weightedConfidence", {"x": -1}, ["yes", 0.8 * 0.9]),
        ("weightedConfidence", {"z": 1}, ["no", 0.5 * 1 + 0.5 * 0.6]),
        ("aggregateNodes", {"z": 1}, ["no", (10 + 30) / 60]),
        ("aggregateNodes", {}, ["yes", 0.56]),
    ],
)
def test_a_tree_blends_the_leaves_that_a_row_with_gaps_might_reach(strategy, row, expected):
    attributes = f'missingValueStrategy="{strategy}"'
    assert predict(
        "TreeModel", attributes, TREE, ['feature="confidence"'], row, ["yes", "no"]
    ) == pytest.approx(expected)


@pytest.mark.parametrize(("row", "confidence"), [({"x": -1, "z": -1}, 0.9), ({"z": -1}, 0.45), ({}, 0.225)])
def test_each_surrogate_or_default_child_on_the_way_costs_confidence(row, confidence):
    either = compound("surrogate", compare("x", "lessThan", 0), compare("z", "lessThan", 0))
    low = node(either, 36, 14, LOW.replace("<Node ", '<Node id="b" ', 1), 'id="a" defaultChild="b"')
    tree = node("<True/>", 56, 44, low + node("<True/>", 20, 30), 'defaultChild="a"')
    attributes = 'missingValueStrategy="defaultChild" missingValuePenalty="0.5"'
    assert predict("TreeModel", attributes, tree, ['feature="confidence"'], row, ["yes", "no"]) == [
        "yes",
        confidence,
    ]


@pytest.mark.parametrize(
    ("measure", "function", "expected"),
    [
        ("simpleMatching", "absDiff", ["1", 0.5]),
        ("jaccard", "absDiff", ["2", 0.5]),
        ("tanimoto", "absDiff", ["1", 1 / 3]),
        ("cityBlock", "gaussSim", ["1", 1 + 0.5]),
        ("cityBlock", "equal", ["1", 1]),
    ],
)
def test_under_a_similarity_the_highest_cluster_wins(measure, function, expected):
    fields = "".join(f'<ClusteringField field="{name}" similarityScale="1"/>' for name in "xz")
    body = (
        f'<ComparisonMeasure kind="similarity" compareFunction="{function}"><{measure}/>'
        f"</ComparisonMeasure>{fields}"
    )
    body += f"<Cluster>{array(0, 0)}</Cluster><Cluster>{array(1, 1)}</Cluster>"
    found = predict(
        "ClusteringModel", "", body, ['feature="affinity"'], {"x": 1, "z": 0}, function="clustering"
    )
    assert found == pytest.approx(expected)


def test_a_residual_needs_the_targets_value_and_is_missing_without_it():
    residual = ['feature="residual"']
    line = regression_table(x=2)
    assert predict("RegressionModel", "", line, residual, {"x": 1, "y": 5}, function="regression") == [2, 3]
    assert predict("RegressionModel", "", line, residual, {"x": 1}, function="regression") == [2, None]
    tables = regression_table(0.75, "yes") + regression_table(0, "no")
    outputs = ['feature="residual" value="no"', 'feature="predictedValue" rank="2"']
    assert predict("RegressionModel", "", tables, outputs, {"y": "no"}, ["yes", "no"]) == ["yes", 0.75, "no"]


def test_a_radial_basis_neuron_falls_with_the_distance_from_its_weights():
    inputs = "".join(
        f'<NeuralInput id="{name}"><DerivedField>{ref(name)}</DerivedField></NeuralInput>' for name in "xz"
    )
    body = (
        f'<NeuralInputs>{inputs}</NeuralInputs><NeuralLayer><Neuron id="n" altitude="3">'
        '<Con from="x" weight="1"/>'
        '<Con from="z" weight="2"/></Neuron></NeuralLayer><NeuralOutputs><NeuralOutput outputNeuron="n">'
        f"<DerivedField>{ref('y')}</DerivedField></NeuralOutput></NeuralOutputs>"
    )
    found = predict(
        "NeuralNetwork",
        'activationFunction="radialBasis" width="2"',
        body,
        [],
        {"x": 4, "z": 6},
        function="regression",
    )
    assert found == pytest.approx([3**2 * math.exp(-25 / 8)])


@pytest.mark.parametrize(("highest_wins", "winner"), [("true", "yes"), ("false", "no")])
def test_max_wins_turns_a_vote_of_machines_round(highest_wins, winner):
    body = f"<LinearKernelType/><VectorDictionary><VectorFields>{ref('x')}</VectorFields></VectorDictionary>"
    for label, weight in (("yes", 2), ("no", 1)):
        body += (
            f'<SupportVectorMachine targetCategory="{label}"><Coefficients><Coefficient value="{weight}"/>'
            "</Coefficients></SupportVectorMachine>"
        )
    attributes = f'svmRepresentation="Coefficients" maxWins="{highest_wins}"'
    assert predict("SupportVectorMachineModel", attributes, body, [], {"x": 1}, ["yes", "no"]) == [winner]


def test_a_poisson_input_weighs_classes_by_its_count():
    statistics = "".join(
        f'<TargetValueStat value="{label}"><PoissonDistribution mean="{mean}"/></TargetValueStat>'
        for label, mean in (("yes", 4), ("no", 1))
    )
    counts = '<TargetValueCount value="yes" count="1"/><TargetValueCount value="no" count="3"/>'
    body = (
        f'<BayesInputs><BayesInput fieldName="x"><TargetValueStats>{statistics}</TargetValueStats>'
        "</BayesInput></BayesInputs>"
        f'<BayesOutput fieldName="y"><TargetValueCounts>{counts}</TargetValueCounts></BayesOutput>'
    )
    yes, no = 4**3 * math.exp(-4), 3 * math.exp(-1)
    found = predict(
        "NaiveBayesModel", 'threshold="0"', body, ['feature="probability"'], {"x": 3}, ["yes", "no"]
    )
    assert found == pytest.approx(["yes", yes / (yes + no)])


def test_median_and_atan2():
    fields, row = [field("x"), field("z")], {"x": 1, "z": None}
    assert expression_model(apply("median", "x", "z", 9, 2, 4), fields).predict(row)["result"] == 3
    assert expression_model(apply("atan2", "x", -1), fields).predict(row)["result"] == 3 * math.pi / 4


def test_a_text_is_normalised_before_its_terms_are_counted():
    rows = "<row><string>disks?|drives?</string><stem>disk</stem><regex>true</regex></row>"
    index = (
        f'<TextIndex textField="s"><TextIndexNormalization><InlineTable>{rows}</InlineTable>'
        "</TextIndexNormalization><Constant>disk</Constant></TextIndex>"
    )
    assert (
        expression_model(index, [field("s", "string")]).predict({"s": "Two drives, one DISK"})["result"] == 2
    )
