"""Expressions that the corpus lacks, with fields of every type and rows for them."""

import random

from tests.pmml.documents import (
    apply,
    constant,
    field,
)

TYPED = [
    field("x"),
    field("z"),
    field("f", "float"),
    field("i", "integer"),
    field("j", "integer"),
    field("s", "string"),
    field("p", "boolean"),
    field("q", "boolean"),
    field("size", "string", ["S", "M", "L"], "ordinal"),
    field("t", "dateTime"),
    field("d", "date"),
]
CELLS = {
    "x": [-2.5, -1, 0, 0.5, 1.5, 2.5, 40.125],
    "z": [-3, 0, 0.5, 2],
    "f": [0.1, 1.7, -3.3],
    "i": [-7, 0, 3, 8],
    "j": [-2, 2, 5],
    "s": ["a", " Disk full, disk FULL! ", "12", "the dog and the dogs"],
    "p": ["true", "false"],
    "q": ["true", "false"],
    "size": ["S", "M", "L"],
    "t": ["1999-12-31T23:59:59", "2027-03-04T05:06:07"],
    "d": ["1959-02-03", "2027-01-01"],
}


def rows_of(names, count=60, missing=0.12):
    chance = random.Random(1)

    def cell(name):
        return None if chance.random() < missing else str(chance.choice(CELLS[name]))

    return [{name: cell(name) for name in names} for _ in range(count)]


def term(text, attributes=""):
    return f'<TextIndex textField="s" {attributes}>{constant(text)}</TextIndex>'


EXPRESSIONS = [
    *(
        apply(name, "x")
        for name in [
            "ln",
            "log10",
            "sqrt",
            "ln1p",
            "asin",
            "acos",
            "sinh",
            "cosh",
            "round",
            "rint",
            "floor",
            "ceil",
        ]
    ),
    *(apply(name, "x") for name in ["stdNormalCDF", "stdNormalPDF", "erf"]),
    apply("normalCDF", "x", 1.0, 2.0),
    apply("normalPDF", "x", 1.0, 2.0),
    apply("normalIDF", 0.3, "x", 2.0),
    *(
        apply(name, *pair)
        for name in ["+", "*", "/", "modulo", "pow", "threshold"]
        for pair in ["xz", "ij", "fi", "fx"]
    ),
    *(apply(name, "x", "z", "i") for name in ["min", "max", "sum", "avg", "product"]),
    apply("avg", "i", "j"),
    apply("exp", "f"),
    apply("abs", "i"),
    apply("/", "i", "<Constant>2</Constant>"),
    apply("ln", "x", attributes='invalidValueTreatment="asMissing"'),
    apply("/", "j", "i", attributes='invalidValueTreatment="asMissing" defaultValue="9"'),
    apply("/", "j", "i"),
    apply("if", apply("greaterThan", "x", 0), apply("ln", "x"), -1.0),
    apply("if", "p", "x", "z", attributes='mapMissingTo="5"'),
    apply("if", "p", "x", attributes='mapMissingTo="5"'),
    *(apply(name, "p", "q") for name in ["and", "or", "equal"]),
    *(apply(name, "x") for name in ["isValid", "isNotValid"]),
    apply("lessThan", "size", constant("M")),
    apply("greaterOrEqual", "f", 1.7),
    apply("equal", "f", constant(0.1, "float")),
    apply("equal", "s", "<Constant>12</Constant>"),
    apply("isIn", "i", 3, 8),
    apply("isNotIn", "s", constant("a")),
    apply("concat", "s", "i", "x", "p", "f"),
    apply("substring", "s", 2, 4),
    apply("replace", "s", constant(r"(\w+) (\p{L})"), constant("$2-$1")),
    apply("matches", "s", constant("(?i)^ *disk")),
    apply("formatNumber", "x", constant("%08.2f")),
    apply("formatNumber", "i", constant("n=%3d")),
    apply("formatDatetime", "t", constant("%m/%d/%y %H:%M")),
    apply("dateDaysSinceYear", "t", 1980),
    apply("dateDaysSinceYear", "d", 1960),
    '<FieldRef field="i" mapMissingTo="4"/>',
    term("disk full"),
    term("disk", 'isCaseSensitive="true"'),
    term("the", 'localTermWeights="logarithmic"'),
    term("the", 'localTermWeights="binary"'),
    term("dog", 'maxLevenshteinDistance="1"'),
    term("dog", 'maxLevenshteinDistance="1" countHits="bestHits"'),
]
