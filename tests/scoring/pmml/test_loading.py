"""What a model file may not do, and how far it may go."""

import copy
import re

import pytest

from knockon import InputError, load_model
from knockon.scoring import pmml
from knockon.scoring.pmml import document as parser
from knockon.scoring.pmml import machine, matrices, program, texts
from knockon.scoring.pmml.history import MAX_MEMORY
from tests.scoring.pmml.documents import (
    apply,
    compare,
    constant,
    document,
    expression_document,
    expression_model,
    field,
    ref,
    regression_table,
    schema,
)
from tests.support import outside_data

X = [field("x")]


def doubling(inside="", attributes="", table=None, **options):
    body = f"{schema('x')}\n{table or regression_table(x=2)}\n{inside}"
    return document(
        [*X, field("y")],
        f'<RegressionModel functionName="regression" {attributes}>{body}</RegressionModel>',
        **options,
    )


def derived(name, expression):
    return f'<DerivedField name="{name}" optype="continuous" dataType="double">{expression}</DerivedField>'


def function(name, body):
    return (
        f'<DefineFunction name="{name}" optype="continuous"><ParameterField name="v"/>{body}</DefineFunction>'
    )


def verification(*pairs):
    rows = "".join(f"<row><x>{x}</x><d:y>{y}</d:y></row>" for x, y in pairs)
    fields = '<VerificationField field="x"/><VerificationField field="y" column="d:y" precision="0.01"/>'
    return (
        f"<ModelVerification><VerificationFields>{fields}</VerificationFields><InlineTable>{rows}"
        "</InlineTable></ModelVerification>"
    )


def chain_of_nodes(depth):
    nodes = "".join(f'<Node score="{level}">{compare("x", "greaterThan", level)}' for level in range(depth))
    tree = (
        '<TreeModel functionName="regression" noTrueChildStrategy="returnLastPrediction">'
        f"{schema('x')}{nodes}{'</Node>' * depth}</TreeModel>"
    )
    return document([*X, field("y")], tree)


REFUSALS = {
    "line 6: <Boost> is not supported in <RegressionModel>": doubling("<Boost/>"),
    'line 4: <RegressionModel> with normalizationMethod="cube" is not supported': doubling(
        attributes='normalizationMethod="cube"'
    ),
    "line 4: <RegressionModel> with the attribute x-scale is not supported": doubling(
        attributes='x-scale="2"'
    ),
    "line 4: <RegressionModel> is marked as not scorable": doubling(attributes='isScorable="false"'),
    "line 5: <NumericPredictor> names the unknown field 'xx'; did you mean 'x'?": doubling(
        table=regression_table(xx=1)
    ),
    "line 5: <NumericPredictor> has '1,5' where a number belongs": doubling(table=regression_table(x="1,5")),
    "line 4: <TimeSeriesModel> is not supported": doubling().replace(b"RegressionModel", b"TimeSeriesModel"),
    "line 1: <PMML> has version 5.0; knockon reads 3.0 to 4.4": doubling(version="5.0"),
    "line 1: <PMML> holds no model": document(X, ""),
    "line 1: <html> is not the root of a PMML file": b"<html/>",
    "line 1: not XML": b"",
    "line 6: not XML": doubling()[:-20],
    "line 1: multi-byte encodings are not supported": b'<?xml version="1.0" encoding="shift_jis"?><PMML/>',
    "it has <Aggregate> on line 4": expression_document('<Aggregate field="x" function="sum"/>', X),
    "it has <TableLocator> on line 4": expression_document(
        '<MapValues outputColumn="b"><FieldColumnPair field="x" column="a"/><TableLocator/></MapValues>', X
    ),
    'line 4: <Apply> with function="os.system" is not supported': expression_document(
        apply("os.system", "x"), X
    ),
    "gives exp the wrong number of arguments, 2": expression_document(apply("exp", "x", "x"), X),
    "bad regular expression": expression_document(apply("matches", "x", constant("(")), X),
    "repeats too often": expression_document(apply("matches", "x", constant("((a{999}){999}){999}")), X),
    "makes the field 'a' depend on itself": expression_document(
        ref("a"), X, derived("a", ref("b")) + derived("b", ref("a"))
    ),
    f"more than {program.MAX_NESTING} deep": expression_document(
        apply("f", "x"), X, function("f", apply("f", "v"))
    ),
    f"limit of {MAX_MEMORY:,} numbers remembered": expression_document(
        apply("+", *['<Lag field="x" n="60000"/>'] * 2), X
    ),
    f"{parser.MAX_DEPTH:,} deep": chain_of_nodes(parser.MAX_DEPTH),
    "line 6: <ModelVerification> fails on record 2: 'y' is 6.0, not 6.1": doubling(
        verification((1, 2), (3, 6.1))
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_file_that_cannot_be_scored_exactly_is_refused_with_its_name_and_the_cause(message):
    with pytest.raises(InputError, match=f"^upload.pmml: .*{re.escape(message)}"):
        load_model(REFUSALS[message], name="upload.pmml")


def test_an_external_entity_is_never_read(tmp_path):
    (tmp_path / "secret").write_text("7")
    declaration = f'<!DOCTYPE PMML [<!ENTITY secret SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    with pytest.raises(InputError, match="line 1: a DOCTYPE with entities"):
        load_model(declaration.encode() + expression_document("<Constant>&secret;</Constant>", X))


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (pmml, "MAX_BYTES", "larger than the limit"),
        (parser, "MAX_ELEMENTS", "elements"),
        (program, "MAX_SLOTS", "values for each row"),
        (matrices, "MAX_CELLS", "in one table"),
    ],
)
def test_a_file_past_a_limit_of_size_is_refused(monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(InputError, match=message):
        load_model(outside_data("pmml/sklearn_mlp_relu_iris/model.pmml"))


def test_functions_that_multiply_each_other_are_refused(monkeypatch):
    monkeypatch.setattr(program, "MAX_SLOTS", 10_000)
    functions = [function(f"f{level}", apply("+", *[apply(f"f{level + 1}", "v")] * 2)) for level in range(40)]
    with pytest.raises(InputError, match="limit of 10,000 expressions"):
        expression_model(apply("f0", "x"), X, "".join(functions) + function("f40", ref("v")))


def test_a_text_that_grows_or_a_pattern_that_never_ends_costs_only_its_row(monkeypatch):
    monkeypatch.setattr(texts, "MAX_MATCH_SECONDS", 0.01)
    words = [field("s", "string")]
    with pytest.raises(InputError, match="concat undefined"):
        expression_model(apply("concat", "s", "s"), words).predict({"s": "a" * texts.MAX_TEXT})
    with pytest.raises(InputError, match="matches undefined"):
        expression_model(apply("matches", "s", constant("^(a|aa)+$")), words).predict({"s": "a" * 99 + "b"})


def test_a_tree_thousands_of_levels_deep_loads():
    assert load_model(chain_of_nodes(5000)).predict({"x": 4321.5}) == {"y": 4321}


def test_an_expression_as_deep_as_the_limit_loads():
    expression = ref("x")
    for _ in range(program.MAX_NESTING - 2):
        expression = apply("if", apply("isMissing", "x"), 0, expression)
    assert expression_model(expression, X).predict({"x": 3})["result"] == 3


@pytest.mark.parametrize(
    "data",
    [
        doubling(verification((1, 2), (3, 6.01))),
        doubling("<Extension><Anything x-at='all'/></Extension><ModelStats><UnivariateStats/></ModelStats>"),
        doubling(transformations=derived("unused", "<Aggregate/>")),
        doubling().replace(b' version="4.4"', b"").replace(b"<Header/>", b"").replace(b"http:", b"https:"),
        re.sub(rb"<(/?)", rb"<\1p:", doubling()).replace(b"xmlns", b"xmlns:p"),
        doubling().decode().encode("utf-16"),
    ],
)
def test_what_cannot_change_the_result_is_no_obstacle(data):
    assert load_model(data).predict({"x": "4"}) == {"y": 8}


def test_a_model_of_another_family_compiles_nothing():
    load_model(doubling())
    misses = [sum(kernel.stats.cache_misses.values()) for kernel in machine._step_kernels]
    for case in ("sklearn_svc_rbf_wine", "sklearn_knn_cancer", "xgboost_binary_missing", "mining_median"):
        load_model(outside_data(f"pmml/{case}/model.pmml"))
    assert [sum(kernel.stats.cache_misses.values()) for kernel in machine._step_kernels] == misses


def test_a_copy_of_a_model_outlives_the_original():
    assert copy.deepcopy(load_model(doubling())).predict({"x": 4}) == {"y": 8}
