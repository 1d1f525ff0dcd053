"""What the ready jobs share: choosing a threshold from summaries, and naming an alert's causes."""

from copy import deepcopy

import numpy as np

from knockon.engine.arrays import Array
from knockon.learn.document import Document, Expression, apply, words

LEVELS = np.geomspace(1e-9, 1e6, 8192)
"""The thresholds to choose from, 0.4% apart."""

CAUSE_SHARE = 0.5


def count_above(scores: Array, weights: Array | None = None) -> Array:
    """The rows whose score passes each of `LEVELS`. Unlike a quantile, this adds up over partitions."""
    counts = np.bincount(np.searchsorted(LEVELS, scores), weights, minlength=len(LEVELS) + 1)
    return np.cumsum(counts[::-1])[::-1][1:]


def write_causes(document: Document, output: str, blame: dict[str, str], when: Expression) -> None:
    """A text output that lists the names whose field in `blame` is near the largest, while `when` holds."""
    bar = document.derive(f"bar({output})", apply("*", CAUSE_SHARE, apply("max", 0, *blame.values())))
    # With `when` in each, all other rows give the same pieces, and their text is built only once.
    names = (
        apply(
            "if",
            apply("and", deepcopy(when), apply("greaterThan", field, bar)),
            words(f", {name}"),
            words(""),
        )
        for name, field in blame.items()
    )
    listed = apply("replace", apply("concat", words(""), words(""), *names), words("^, "), words(""))
    document.computed_output(output, apply("if", when, listed), is_text=True)
