"""A damaged model is refused with a message, or scores one row and a batch alike. It never crashes."""

import os
import random
from contextlib import suppress
from xml.etree import ElementTree

import pytest

from knockon import InputError, load_model
from tests.scoring.pmml.documents import outcome
from tests.scoring.pmml.test_corpus import CASES, as_table, read_rows
from tests.support import outside_data

# For a long run, raise this, and set NUMBA_BOUNDSCHECK=1 with a NUMBA_CACHE_DIR of its own.
ROUNDS = int(os.environ.get("KNOCKON_FUZZ_ROUNDS", "8"))
ODD = [
    "",
    "0",
    "-1",
    "2",
    "0.5",
    "1e308",
    "NaN",
    "INF",
    "-INF",
    "99999999999999999999",
    "x",
    "true",
    "string",
    "integer",
    "boolean",
    "date",
    "float",
]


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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", CASES)
def test_a_damaged_model_is_refused_or_scores(case):
    folder = outside_data(f"pmml/{case}")
    data, rows = (folder / "model.pmml").read_bytes(), read_rows(folder / "input.csv")[-3:]
    for seed in range(ROUNDS if len(data) < 20_000 else ROUNDS // 8):
        root, chance = ElementTree.fromstring(data), random.Random(f"{case} {seed}")
        for _ in range(chance.randint(1, 2)):
            damage(root, chance)
        with suppress(InputError):
            model = load_model(ElementTree.tostring(root))
            batch = model.predict_batch(as_table(rows * 22)).to_pylist()[:3]
            alone = [outcome(model, row) for row in rows]
            assert ["refused" if result.pop("error") else result for result in batch] == alone, seed
