"""A model at each of its limits, and one just past it."""

import gc

import numpy as np
import pytest

from knockon import InputError, load_model
from tests.pmml.documents import (
    apply,
    array,
    compare,
    compound,
    constant,
    derived,
    document,
    expression_document,
    expression_model,
    field,
    function,
    output,
    ref,
    regression_table,
    schema,
)

X = [field("x")]
WORDS = [field("s", "string")]
DISTANCE = '<ComparisonMeasure kind="distance"><cityBlock/></ComparisonMeasure>'


def model_of(tag, body, attributes='functionName="regression"'):
    return f"<{tag} {attributes}>{schema('x')}{body}</{tag}>"


def file_of(model):
    return document([*X, field("y")], model)


def refused(data, message):
    with pytest.raises(InputError, match=message):
        load_model(data)


def clusters(count, rank=1):
    centres = "".join(f"<Cluster>{array(at)}</Cluster>" for at in range(count))
    body = output(f'feature="entityId" rank="{rank}"') + f'{DISTANCE}<ClusteringField field="x"/>{centres}'
    return file_of(model_of("ClusteringModel", body, 'functionName="clustering"'))


def network(*widths):
    """Each neuron passes on one of the layer before, so a small file asks for large tables."""
    meaning = f"<DerivedField>{ref('x')}</DerivedField>"
    body, before = f'<NeuralInputs><NeuralInput id="0.0">{meaning}</NeuralInput></NeuralInputs>', 1
    for layer, width in enumerate(widths):
        links = (f'<Con from="{layer}.{at % before}" weight="1"/>' for at in range(width))
        neurons = (f'<Neuron id="{layer + 1}.{at}">{link}</Neuron>' for at, link in enumerate(links))
        body, before = f"{body}<NeuralLayer>{''.join(neurons)}</NeuralLayer>", width
    last = f'<NeuralOutput outputNeuron="{len(widths)}.0">{meaning}</NeuralOutput>'
    body += f"<NeuralOutputs>{last}</NeuralOutputs>"
    return file_of(model_of("NeuralNetwork", body, 'functionName="regression" activationFunction="identity"'))


@pytest.mark.limit("a PMML file")
@pytest.mark.heavy
def test_a_file_of_512_mib(tmp_path):
    path, remark = tmp_path / "model.pmml", b"<!--" + b"x" * 1017 + b"-->"
    model = file_of(model_of("RegressionModel", regression_table(x=2))).ljust(1024)
    path.write_bytes(model + remark * ((1 << 19) - 1))
    assert path.stat().st_size == 512 << 20
    assert load_model(path).predict({"x": 4}) == {"y": 8}
    with path.open("ab") as file:
        file.write(b" ")
    refused(path, "larger than the limit of 512 MiB")


@pytest.mark.limit("a PMML file")
@pytest.mark.heavy
def test_a_forest_of_ten_million_elements(tmp_path):
    leaves = "".join(f'<Node score="{at}">{compare("x", "lessThan", at)}</Node>' for at in range(497))
    tree = model_of("TreeModel", f"<Node><True/>{leaves}</Node>").replace(schema("x"), "<MiningSchema/>")
    segment, path = f"<Segment><True/>{tree}</Segment>".encode(), tmp_path / "forest.pmml"
    head, tail = file_of(
        model_of("MiningModel", '<Segmentation multipleModelMethod="sum">|</Segmentation>')
    ).split(b"|")

    def forest(elements):
        parts = [head, *[segment] * 9_999, tail]
        spare = elements - sum(part.count(b"<") - part.count(b"</") for part in parts)
        parts[0] = head.replace(b"<Header/>", b"<Header>" + b"<Annotation/>" * spare + b"</Header>")
        with path.open("wb") as file:
            file.writelines(parts)
        return path

    assert load_model(forest(10_000_000)).predict({"x": 2.5}) == {"y": 3 * 9_999}
    refused(forest(10_000_001), "limit of 10,000,000 elements")


@pytest.mark.limit("a PMML file")
def test_a_tree_20000_levels_deep():
    def chain(levels):
        depth = levels - 3  # <PMML> and <TreeModel> are above the nodes, and a predicate is below.
        nodes = "".join(f'<Node score="{at}">{compare("x", "greaterThan", at)}' for at in range(depth))
        attributes = 'functionName="regression" noTrueChildStrategy="returnLastPrediction"'
        return file_of(model_of("TreeModel", nodes + "</Node>" * depth, attributes))

    assert load_model(chain(20_000)).predict({"x": 19_990.5}) == {"y": 19_990}
    refused(chain(20_001), "20,000 deep")


def nested_expressions(depth):
    expression = ref("x")
    for _ in range(depth - 1):
        expression = apply("if", constant("true", "boolean"), expression)
    return expression_document(expression, X)


def fields_on_fields(depth):
    fields = [derived(f"f{at}", ref(f"f{at - 1}" if at else "x")) for at in range(depth - 1)]
    return expression_document(ref(f"f{depth - 2}"), X, "".join(fields))


def nested_predicates(depth):
    predicate = compare("x", "greaterThan", 0)
    for level in range(depth - 1):  # The model is a level too.
        predicate = compound(("and", "or")[level % 2], compare("x", "greaterThan", 1), predicate)
    return file_of(model_of("TreeModel", f'<Node score="3">{predicate}</Node>'))


def nested_models(depth):
    model = model_of("RegressionModel", regression_table(x=1))
    for _ in range(depth - 1):
        segment = f"<Segment><True/>{model}</Segment>"
        model = model_of("MiningModel", f'<Segmentation multipleModelMethod="sum">{segment}</Segmentation>')
    return file_of(model)


@pytest.mark.limit("PMML expressions, predicates and models within each other, or fields built on fields")
@pytest.mark.parametrize("nested", [nested_expressions, fields_on_fields, nested_predicates, nested_models])
def test_150_levels_of_nesting(nested):
    results = load_model(nested(150)).predict({"x": 3})
    assert results.get("result", results["y"]) == 3
    refused(nested(151), "more than 150 deep")


@pytest.mark.limit("values or expressions that a PMML model works out for each row")
@pytest.mark.heavy
def test_a_million_expressions():
    terms = [apply("-", "x", at + 0.5) for at in range(333_332)]  # three each
    terms += ["x", "x"]  # The sum and the model count too.
    model = expression_model(apply("sum", *terms), X)
    assert model.predict_batch({"x": [0] * 50})["result"].to_pylist() == [-(333_332**2) / 2] * 50
    refused(expression_document(apply("sum", *terms, "x"), X), "limit of 1,000,000 expressions")


@pytest.mark.limit("values or expressions that a PMML model works out for each row")
@pytest.mark.heavy
def test_a_small_file_of_functions_that_multiply_each_other_is_refused():
    functions = [function(f"f{level}", apply("+", *[apply(f"f{level + 1}", "v")] * 2)) for level in range(40)]
    data = expression_document(apply("f0", "x"), X, "".join(functions) + function("f40", ref("v")))
    refused(data, "limit of 1,000,000 expressions")


@pytest.mark.limit("values or expressions that a PMML model works out for each row")
@pytest.mark.heavy
def test_a_million_values():
    assert load_model(clusters(999_990)).predict({"x": 999_989})["o0"] == "999990"  # It needs a few more.
    refused(clusters(1_000_000), "more than 1,000,000 values")


@pytest.mark.limit("one table of weights or vectors in a PMML model")
@pytest.mark.heavy
def test_a_table_of_50_million_numbers():
    assert load_model(network(5_000, 10_000)).predict({"x": 3}) == {"y": 3}
    refused(network(5_000, 10_001), "limit of 50,000,000 numbers in one table")


@pytest.mark.limit("all the tables of a PMML model")
@pytest.mark.heavy
def test_tables_of_250_million_numbers_in_all():
    widths = [7_000] * 6  # 245,007,000 numbers
    assert load_model(network(*widths, 2_234)).predict({"x": 3}) == {"y": 3}
    gc.collect()  # Each of the two models takes 2 GB.
    refused(network(*widths, 2_235), "more than 250,000,000 numbers")


@pytest.mark.limit("neighbours in a PMML model, and the rank of an output")
def test_10000_neighbours():
    def nearest(count):
        rows = "".join(f"<row><x>{at}</x><y>{at}</y></row>" for at in reversed(range(20_000)))
        columns = '<InstanceFields><InstanceField field="x"/><InstanceField field="y"/></InstanceFields>'
        body = f"<TrainingInstances>{columns}<InlineTable>{rows}</InlineTable></TrainingInstances>"
        body += f'{DISTANCE}<KNNInputs><KNNInput field="x"/></KNNInputs>'
        attributes = f'functionName="regression" numberOfNeighbors="{count}"'
        return file_of(model_of("NearestNeighborModel", body, attributes))

    assert load_model(nearest(10_000)).predict({"x": 0}) == {"y": 4_999.5}
    refused(nearest(10_001), "from 1 to 10,000 for numberOfNeighbors")


@pytest.mark.limit("neighbours in a PMML model, and the rank of an output")
def test_an_output_of_rank_10000():
    results = load_model(clusters(12_000, rank=10_000)).predict_batch({"x": [0, 11_999, 6_000, None]})
    assert results["o0"].to_pylist() == ["10000", "2001", "1001", None]
    refused(clusters(12_000, rank=10_001), "from 1 to 10,000 for rank")


@pytest.mark.limit("numbers that Lag and hidden Markov models keep for each host")
def test_300000_numbers_of_history():
    model = expression_model('<Lag field="x" n="299999"/>', X)  # It keeps a count of rows too.
    assert model.predict_batch({"x": np.arange(300_001)})["result"][-3:].to_pylist() == [None, 0, 1]
    model = expression_model('<Lag field="x" n="299999" aggregate="median"/>', X)
    assert model.predict_batch({"x": -np.arange(10_001)})["result"][-1].as_py() == -4_999.5
    refused(expression_document(apply("+", *['<Lag field="x" n="150000"/>'] * 2), X), "300,000 numbers")


@pytest.mark.limit("a text that a PMML function builds; one match of a regular expression")
@pytest.mark.parametrize(
    "longer", [apply("concat", "s", constant("!")), apply("replace", "s", constant("$"), constant("!"))]
)
def test_a_text_of_a_million_characters(longer):
    results = expression_model(longer, WORDS).predict_batch({"s": ["a" * 1_000_000, "a" * 999_999]})
    assert results["result"].to_pylist() == [None, "a" * 999_999 + "!"]
    assert "undefined for its arguments" in results["error"][0].as_py()


@pytest.mark.limit("a text that a PMML function builds; one match of a regular expression")
def test_a_match_that_would_never_end_costs_only_its_row():
    model = expression_model(apply("matches", "s", constant("^(a|aa)+$")), WORDS)
    results = model.predict_batch({"s": ["a" * 99 + "b", "a" * 99]})
    assert results["result"].to_pylist() == [None, True]
    assert "matches undefined" in results["error"][0].as_py()


@pytest.mark.limit("the repeat counts of a regular expression in a PMML model, multiplied")
def test_a_pattern_that_repeats_a_million_times():
    model = expression_model(apply("matches", "s", constant("^(a{1000}){1000}")), WORDS)
    assert [model.predict({"s": "a" * count})["result"] for count in (999_999, 1_000_000)] == [False, True]
    refused(
        expression_document(apply("matches", "s", constant("(a{1000}){1001}")), WORDS), "repeats too often"
    )


@pytest.mark.limit("passes of a recursive `TextIndexNormalization`")
def test_a_normalisation_of_100_passes():
    rule = "<InlineTable><row><string>xa</string><stem>x</stem></row></InlineTable>"
    normalization = f'<TextIndexNormalization recursive="true">{rule}</TextIndexNormalization>'
    model = expression_model(f'<TextIndex textField="s">{normalization}{constant("x")}</TextIndex>', WORDS)
    results = model.predict_batch({"s": ["x" + "a" * 99, "x" + "a" * 100]})
    assert results["result"].to_pylist() == [1, None]
    assert "cannot split or normalise" in results["error"][1].as_py()
