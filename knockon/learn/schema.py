"""Which columns are features, how they are scaled, and what the classes are."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from knockon.core.errors import InputError, did_you_mean
from knockon.core.globs import matches_any
from knockon.engine.arrays import Array
from knockon.learn.settings import NEVER_FEATURES

MAX_FEATURES = 2000
MAX_CLASSES = 100
MAX_WEIGHTS = 300_000  # where each is several PMML elements, more could not be loaded to score
LARGEST_VALUE = 1e150  # past it a square overflows, so it counts as missing, as infinity does

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FeatureSchema:
    names: tuple[str, ...]
    mean: Array
    scale: Array
    target: str | None = None
    classes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Spread:
    seen: int = 0
    mean: float = 0
    squares: float = 0
    """The sum of squared distances from the mean."""

    @classmethod
    def of(cls, values: Array) -> "Spread":
        if not all_usable(values):
            values = values[np.abs(values) < LARGEST_VALUE]
        if not len(values):
            return cls()
        shifted = values - values[0]  # so that a constant column gives exactly zero
        offset = shifted.sum() / len(values)
        squares = max(shifted @ shifted - len(values) * offset**2, 0)
        return cls(len(values), float(values[0] + offset), float(squares))

    def __add__(self, other: "Spread") -> "Spread":
        if not self.seen or not other.seen:
            return self if self.seen else other
        seen, gap = self.seen + other.seen, other.mean - self.mean
        between = gap**2 * (self.seen * other.seen / seen)
        return Spread(seen, self.mean + gap * other.seen / seen, self.squares + other.squares + between)

    @property
    def deviation(self) -> float:
        return float(np.sqrt(self.squares / max(self.seen, 1)))


class TableSummary(NamedTuple):
    rows: int
    numbers: dict[str, Spread]
    texts: frozenset[str]
    labels: Counter[str]

    def merge(self, other: "TableSummary") -> "TableSummary":
        numbers = {
            name: self.numbers.get(name, Spread()) + other.numbers.get(name, Spread())
            for name in self.numbers | other.numbers
        }
        return TableSummary(
            self.rows + other.rows, numbers, self.texts | other.texts, self.labels + other.labels
        )


def all_usable(values: Array) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(values @ values < LARGEST_VALUE**2)


def floats(column: pa.Array | pa.ChunkedArray) -> Array:
    """NaN where missing."""
    return np.asarray(column.to_numpy(zero_copy_only=False), np.float64)


def summarise_table(table: pa.Table, target: str | None) -> TableSummary:
    """`target` is the column whose labels to count, if any."""
    names = [name for name in table.column_names if name not in NEVER_FEATURES]
    numbers = {name: Spread() for name in names if pa.types.is_floating(table[name].type)}
    for batch in table.select(list(numbers)).to_batches(1 << 16):
        for name in numbers:
            numbers[name] += Spread.of(floats(batch[name]))
    labels: Counter[str] = Counter()
    if column := find_column(target, names):
        counts = table[column].cast(pa.string()).drop_null().value_counts()
        if len(counts) > MAX_CLASSES:
            raise _too_many_classes(column)
        labels.update({entry["values"]: entry["counts"] for entry in counts.to_pylist()})
    return TableSummary(len(table), numbers, frozenset(names) - set(numbers), labels)


def find_column(wanted: str | None, names: Collection[str]) -> str | None:
    """The name itself, or one that differs from it only in letter case."""
    if wanted is None or wanted in names:
        return wanted
    return next((name for name in names if name.lower() == wanted.lower()), None)


def excluded(patterns: Iterable[str], names: Collection[str]) -> set[str]:
    """The names that the patterns match. A typo is an error, since it could leave a label in."""
    found: set[str] = set()
    for pattern in patterns:
        matched = {name for name in names if matches_any(name, [pattern])}
        if not matched and pattern.lower() not in NEVER_FEATURES:
            if (hint := did_you_mean(pattern, names)).endswith("?"):
                raise InputError(f"there is no {pattern!r} to exclude; {hint}")
            log.warning(f"There is no {pattern!r} to exclude.")
        found |= matched
    return found


def choose_schema(
    found: TableSummary, target: str | None, exclude: Iterable[str], keep_constant: bool
) -> FeatureSchema:
    """The columns to learn from, with their means and scales."""
    if not found.rows:
        raise InputError("there are no rows to learn from")
    columns = [*found.numbers, *found.texts]
    if target and not find_column(target, columns):
        raise InputError(f"there is no column {target!r}; {did_you_mean(target, columns)}")
    target = find_column(target, columns)
    unwanted = {*excluded(exclude, columns), target}
    spreads = {name: spread for name, spread in found.numbers.items() if name not in unwanted}
    usable = {name: spread for name, spread in spreads.items() if spread.seen}
    usable = {name: spread for name, spread in usable.items() if spread.squares or keep_constant}
    note_left_out(sorted(found.texts - unwanted), "not numbers")
    note_left_out([name for name in spreads if name not in usable], "empty or constant")
    if not usable:
        raise InputError("there is no column of numbers that vary to learn from")
    if len(usable) > MAX_FEATURES:
        raise InputError(f"{len(usable):,} columns are past the limit of {MAX_FEATURES:,}: exclude some")
    mean = np.array([spread.mean for spread in usable.values()])
    scale = np.array([spread.deviation or max(abs(spread.mean), 1) for spread in usable.values()])
    return FeatureSchema(tuple(usable), mean, scale, target, _classes(found.labels))


def plain_label(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()


def _classes(labels: Counter[str]) -> tuple[str, ...]:
    """Labels that differ only in letter case are one class, spelt as most rows spell it."""
    classes: dict[str, str] = {}
    for label in sorted(labels, key=lambda label: (-labels[label], label)):
        if (usual := classes.setdefault(plain_label(label), label)) != label:
            log.info(f"Reading the label {label!r} as {usual!r}.")
    return tuple(sorted(classes.values()))


def check_classes(schema: FeatureSchema) -> None:
    if len(schema.classes) < 2:
        raise InputError(f"the target {schema.target!r} needs at least two different labels")
    if len(schema.classes) > MAX_CLASSES:
        raise _too_many_classes(schema.target)


def check_weights(size: int | None, columns: int) -> None:
    if size and size * columns > MAX_WEIGHTS:
        raise InputError(
            f"a size of {size} for {columns:,} columns is past the limit of {MAX_WEIGHTS:,} weights: "
            f"give a size up to {MAX_WEIGHTS // columns}, or exclude some columns"
        )


def note_left_out(names: list[str], reason: str) -> None:
    if names:
        more = f" and {len(names) - 10} more" if len(names) > 10 else ""
        log.info(f"Left out as {reason}: {', '.join(map(repr, names[:10]))}{more}.")


def _too_many_classes(target: str | None) -> InputError:
    return InputError(f"the target {target!r} has more than {MAX_CLASSES} values: it must hold class labels")
