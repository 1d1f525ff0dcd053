"""What a model file may and may not do."""

import copy
import re

import pytest

from knockon import InputError, load_model
from tests.pmml.documents import (
    apply,
    constant,
    derived,
    document,
    expression_document,
    field,
    function,
    ref,
    regression_table,
    schema,
)

X = [field("x")]


def doubling(inside="", attributes="", table=None, **options):
    body = f"{schema('x')}\n{table or regression_table(x=2)}\n{inside}"
    return document(
        [*X, field("y")],
        f'<RegressionModel functionName="regression" {attributes}>{body}</RegressionModel>',
        **options,
    )


def verification(*pairs):
    rows = "".join(f"<row><x>{x}</x><d:y>{y}</d:y></row>" for x, y in pairs)
    fields = '<VerificationField field="x"/><VerificationField field="y" column="d:y" precision="0.01"/>'
    return (
        f"<ModelVerification><VerificationFields>{fields}</VerificationFields><InlineTable>{rows}"
        "</InlineTable></ModelVerification>"
    )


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
    "makes the field 'a' depend on itself": expression_document(
        ref("a"), X, derived("a", ref("b")) + derived("b", ref("a"))
    ),
    "more than 150 deep": expression_document(apply("f", "x"), X, function("f", apply("f", "v"))),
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


def test_a_copy_of_a_model_outlives_the_original():
    assert copy.deepcopy(load_model(doubling())).predict({"x": 4}) == {"y": 8}
