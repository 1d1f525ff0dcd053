"""Parts of the specification that the corpus lacks, scored by JPMML-Evaluator and by us."""

import pyarrow as pa
import pytest

from knockon import load_model
from testbed.jpmml import shared_jpmml
from tests.pmml.documents import (
    document,
    expression_document,
    field,
    name_of,
    outcome,
    same,
)
from tests.pmml.expression_cases import EXPRESSIONS, TYPED, rows_of
from tests.pmml.model_cases import CLASSES, MODELS


def assert_agreement(path, data, rows):
    """JPMML fails on some sound rows, such as those with a missing argument; they prove nothing."""
    path.write_bytes(data)
    model, compared = load_model(path), 0
    batch = model.predict_batch(pa.Table.from_pylist(rows)).to_pylist()
    for row, theirs, in_batch in zip(rows, shared_jpmml().score(path, rows), batch, strict=True):
        ours = outcome(model, row)
        assert ours == ("refused" if in_batch.pop("error") else in_batch)
        if isinstance(theirs, dict):
            assert ours != "refused", (row, theirs)
            assert all(
                same(ours["_target" if name == "null" else name], value) for name, value in theirs.items()
            ), (row, ours, theirs)
            compared += 1
        elif theirs in ("NaNResultException", "InvalidResultException", "UndefinedResultException"):
            assert ours == "refused" or next(iter(ours.values())) is None, (row, ours, theirs)
    assert compared >= 5, theirs


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=range(len(EXPRESSIONS)))
def test_an_expression_gives_what_jpmml_gives(tmp_path, expression):
    used = [entry for entry in TYPED if f'ield="{name_of(entry)}"' in expression]
    rows = rows_of([name_of(entry) for entry in used])
    # JPMML takes a replacement for text, unless the field that holds it says otherwise.
    data_type = "double" if "mapMissingTo" in expression or "defaultValue" in expression else None
    assert_agreement(
        tmp_path / "model.pmml", expression_document(expression, used, data_type=data_type), rows
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_what_jpmml_gives(tmp_path, name):
    labels = {"classes": CLASSES, "binary": CLASSES[:2]}.get(name.split()[0])
    target = field("y", "string", labels) if labels else field("y")
    data = document([field("x"), field("z"), TYPED[8], target], MODELS[name])
    assert_agreement(tmp_path / "model.pmml", data, rows_of(["x", "z", "size"]))
