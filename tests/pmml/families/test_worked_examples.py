"""Parts of the specification that JPMML lacks, or that need the target's value, worked out by hand."""

import math

import pytest

from knockon import InputError, load_model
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


def linear_machines(attributes, *machines, classes="abc", producer=""):
    """Each machine is its attributes, its Extension, its weight for x, and its bias."""
    body = f"<LinearKernelType/><VectorDictionary><VectorFields>{ref('x')}</VectorFields></VectorDictionary>"
    for head, extension, weight, bias in machines:
        body += (
            f'<SupportVectorMachine {head}>{extension}<Coefficients absoluteValue="{bias}">'
            f'<Coefficient value="{weight}"/></Coefficients></SupportVectorMachine>'
        )
    data = document(
        [field("x"), field("y", "string", classes)],
        '<SupportVectorMachineModel functionName="classification" svmRepresentation="Coefficients" '
        f"{attributes}>{schema('x')}{body}</SupportVectorMachineModel>",
        version="4.0",
    )
    model = load_model(
        data.replace(b"<Header/>", f'<Header><Application name="{producer}"/></Header>'.encode())
    )
    return lambda x: model.predict({"x": x})["y"]


@pytest.mark.parametrize(("highest_wins", "winner"), [("true", "a"), ("false", "b")])
def test_max_wins_turns_a_vote_of_machines_round(highest_wins, winner):
    machines = ('targetCategory="a"', "", 2, 0), ('targetCategory="b"', "", 1, 0)
    assert linear_machines(f'maxWins="{highest_wins}"', *machines)(1) == winner


def test_machines_vote_in_pairs_when_r_names_the_second_class_in_an_extension():
    extension = '<Extension name="alternateTargetCategory" value="{}" extender="ADAPA"/>'
    pairs = ("a", "b", -1), ("a", "c", -2), ("b", "c", -3)
    machines = [(f'targetCategory="{one}"', extension.format(other), 1, bias) for one, other, bias in pairs]
    assert list(map(linear_machines("", *machines), [0, 1.5, 2.5, 4])) == ["a", "b", "b", "c"]


@pytest.mark.parametrize("targets", ["aab", "a"])
def test_machines_whose_second_classes_are_unknown_are_refused(targets):
    with pytest.raises(InputError, match="one machine for each category"):
        linear_machines("", *[(f'targetCategory="{label}"', "", 1, 0) for label in targets])


def test_a_binary_machine_gives_0_or_1_unless_r_wrote_it():
    model = 'alternateBinaryTargetCategory="b"', ('targetCategory="a"', "", 1, 0)
    assert list(map(linear_machines(*model, producer="Rattle/PMML"), [-2, -0.1, 1])) == ["a", "a", "b"]
    assert list(map(linear_machines(*model), [-0.1, 1])) == ["b", "a"]
    with pytest.raises(InputError, match="far from both 0 and 1"):
        linear_machines(*model)(-1)


@pytest.mark.parametrize(
    ("row", "expected"), [({"z": 3}, (6 * 10 + 20 * 20) / 26), ({"z": 0}, 20), ({}, None)]
)
def test_a_segment_is_weighted_by_an_input_or_by_its_own_output(row, expected):
    segments = "".join(
        f'<Segment weight="{weight}"><True/><RegressionModel functionName="regression">{schema()}'
        f"{output('feature=' + repr('predictedValue'))}{regression_table(value)}</RegressionModel>"
        f'<VariableWeight field="{name}"/></Segment>'
        for value, weight, name in ((10, 2, "z"), (20, 1, "o0"))
    )
    body = f'<Segmentation multipleModelMethod="weightedAverage">{segments}</Segmentation>'
    assert predict("MiningModel", "", body, [], row, function="regression") == [pytest.approx(expected)]


@pytest.mark.parametrize("around", ["{}", "<Extension>{}</Extension>"])  # as R wrote it before PMML 4.2
def test_a_poisson_input_weighs_classes_by_its_count(around):
    statistics = "".join(
        f'<TargetValueStat value="{label}"><PoissonDistribution mean="{mean}"/></TargetValueStat>'
        for label, mean in (("yes", 4), ("no", 1))
    )
    counts = '<TargetValueCount value="yes" count="1"/><TargetValueCount value="no" count="3"/>'
    entry = f'<BayesInput fieldName="x"><TargetValueStats>{statistics}</TargetValueStats></BayesInput>'
    body = (
        f"<BayesInputs>{around.format(entry)}</BayesInputs>"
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
