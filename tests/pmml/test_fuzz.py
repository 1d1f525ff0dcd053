"""A damaged model is refused with a message, or scores one row and a batch alike. It never crashes."""

import os
import random
import re
from contextlib import suppress
from xml.etree import ElementTree

import pytest

from knockon import InputError, load_model
from knockon.pmml.reading.datatypes import DATA_TYPES
from testbed.support import outside_data
from tests.pmml.documents import expression_document, outcome
from tests.pmml.expression_cases import CELLS, EXPRESSIONS, TYPED, rows_of
from tests.pmml.test_corpus import CASES, as_table, read_rows

pytestmark = pytest.mark.filterwarnings("error")

# For a long run, raise this, and set NUMBA_BOUNDSCHECK=1 with a NUMBA_CACHE_DIR of its own.
ROUNDS = int(os.environ.get("KNOCKON_FUZZ_ROUNDS", "3"))
ODD = ["", "0", "-1", "2", "0.5", "1e308", "NaN", "INF", "-INF", "9" * 20, "x", "true"]
ODD += ["string", "integer", "boolean", "date", "float"]


def damage(root, chance):
    pairs = [(parent, child) for parent in root.iter() for child in parent]
    kind = chance.choice(sorted({child.tag for _, child in pairs}))
    parent, element = chance.choice([pair for pair in pairs if pair[1].tag == kind])
    _, other = chance.choice(pairs)
    name = chance.choice(sorted(element.attrib) or ["value"])
    match chance.randrange(8):
        case 0:
            parent.remove(element)
        case 1:
            parent.append(ElementTree.fromstring(ElementTree.tostring(element)))
        case 2:
            element.attrib.pop(name, None)
        case 3:
            element.text = " ".join(chance.choices(ODD, k=chance.randrange(5)))
        case 4:
            element[:] = []
        case 5:
            element.set(name, chance.choice([*other.attrib.values(), "y"]))
        case _:
            element.set(name, chance.choice(ODD))


def score_both_ways(data, rows):
    with suppress(InputError):
        model = load_model(data)
        batch = model.predict_batch(as_table(rows * 22)).to_pylist()[: len(rows)]
        alone = [outcome(model, row) for row in rows]
        assert ["refused" if result.pop("error") else result for result in batch] == alone, data


def survive_damage(data, rows, rounds):
    for seed in range(rounds):
        root, chance = ElementTree.fromstring(data), random.Random(seed + len(data))
        for _ in range(chance.randint(1, 2)):
            damage(root, chance)
        score_both_ways(ElementTree.tostring(root), rows)


@pytest.mark.parametrize("case", CASES)
def test_a_damaged_model_is_refused_or_scores(case):
    folder = outside_data(f"pmml/{case}")
    data, rows = (folder / "model.pmml").read_bytes(), read_rows(folder / "input.csv")[-3:]
    survive_damage(data, rows, ROUNDS if len(data) < 20_000 else ROUNDS // 3)


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=range(len(EXPRESSIONS)))
def test_a_damaged_expression_is_refused_or_scores(expression):
    survive_damage(expression_document(expression, TYPED), rows_of(CELLS, 3), ROUNDS)


@pytest.mark.parametrize("expression", EXPRESSIONS[::2], ids=range(0, len(EXPRESSIONS), 2))
def test_an_expression_over_fields_of_any_type_is_refused_or_scores(expression):
    chance = random.Random(expression)
    for _ in range(ROUNDS):
        mixed = re.sub(r'ield="\w+"', lambda _: f'ield="{chance.choice(list(CELLS))}"', expression)
        data = expression_document(mixed, TYPED, data_type=chance.choice([None, *DATA_TYPES]))
        score_both_ways(data, rows_of(CELLS, 3))
