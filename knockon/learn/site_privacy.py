"""What a federated site keeps back, so that no summary that it sends gives a row away."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.engine import Partitions
from knockon.engine.arrays import Array, Flags, Floats
from knockon.learn.rows import BLOCK_ROWS, Rows
from knockon.learn.schema import LARGEST_VALUE, floats

T = TypeVar("T")

MIN_SITE_ROWS = 100
MIN_SITE_ROWS_A_COLUMN = 5  # the sums and products of about as many rows as columns can be solved for them
MIN_GROUP_ROWS = 5  # of a cluster, a state, a class or a kind of event
_MOST_REACH = 2  # how many times farther from the median a value may lie than the last of the farthest group
_MOST_LEVERAGE = 0.5
_MOST_GRADIENT_RATIO = 4  # a row's gradient over that of the last of the group that hides it

log = logging.getLogger(__name__)


def fewest_rows(columns: int) -> int:
    """How many rows a site needs for its summaries to hide them."""
    return max(MIN_SITE_ROWS, MIN_SITE_ROWS_A_COLUMN * columns)


def read_sites(engine: Any, read: Callable[..., T], *args: Any) -> Partitions[T]:
    """`read(path, *args)` at each site. It gives something empty if the site has too few rows."""
    parts: Partitions[T] = engine.sites().map(read, *args)
    small = sum(not size for size in parts.stream(len))
    if small == len(parts):
        raise InputError(
            f"no site has enough rows to hide them: each needs at least {MIN_SITE_ROWS}, and "
            f"{MIN_SITE_ROWS_A_COLUMN} for each column, "
            f"not counting classes or kinds of event with fewer than {MIN_GROUP_ROWS}"
        )
    if small:
        log.warning(f"{small} of {len(parts)} sites have too few rows to hide them, and take no part.")
    return parts


def shareable(table: pa.Table, target: str | None = None) -> pa.Table | None:
    """The table without the rows and columns that its sums would reveal; None if too few rows remain."""
    while True:  # the rows that go may be those that hid others
        table = without_rare(table, target) if target else table
        numbers = _common_numbers(table, target)
        if len(table) < fewest_rows(len(numbers)):
            return None
        lone = _lone_rows(np.array(list(numbers.values())).reshape(-1, len(table)).T)
        if not lone.any():
            keys = [name for name in ("time", "host", target) if name in table.column_names]
            return pa.table({name: table[name] for name in keys} | numbers)
        table = table.filter(~lone)


def without_rare(table: pa.Table, column: str) -> pa.Table:
    """Without the rows whose value, or lack of one, too few others share."""
    cells = table[column].cast(pa.string())
    values, counts = cells.value_counts().flatten()
    return table.filter(pc.is_in(cells, values.filter(pc.greater_equal(counts, MIN_GROUP_ROWS))))


def shows_few(rows: Rows, chosen: Flags) -> bool:
    """Whether the sums of the chosen rows, or of the others, would show what the sums of all rows hide."""
    for side in (chosen, ~chosen) if rows.least_group else ():
        classes = np.zeros(0) if rows.y is None else np.bincount(rows.y[side])
        values = [] if rows.seen is None else rows.seen[side].sum(axis=0)
        if any(0 < count < rows.least_group for count in (*classes, *values)):
            return True
        if side.any() and _lone_rows(rows.x[side].astype(np.float64)).any():
            return True
    return False


def safe_sample(rows: Rows, drawn: Flags) -> Flags:
    """The drawn rows but for those that stand out of them, or else all rows. `drawn` is overwritten.

    A site that sat out the sample would have no part in the first clusters, and might never get its own.
    """
    while rows.least_group and drawn.any() and (lone := _lone_rows(rows.x[drawn].astype(np.float64))).any():
        drawn[np.flatnonzero(drawn)[lone]] = False
    return drawn | shows_few(rows, drawn)


def clip_lone_gradients(rows: Rows, score_gradient: Array) -> Array:
    """Scale down a row whose gradient would dominate its site's sum, as a lone support vector's does."""
    if not rows.least_group or not len(rows):
        return score_gradient
    strength = np.abs(score_gradient)
    most = _MOST_GRADIENT_RATIO * np.partition(strength, -rows.least_group, axis=1)[:, [-rows.least_group]]
    return np.asarray(
        score_gradient
        * np.divide(most, strength, np.ones_like(score_gradient), where=strength > most).min(axis=0)
    )


def _common_numbers(table: pa.Table, target: str | None) -> dict[str, Floats]:
    """The columns of numbers that enough rows have, with far values pulled in and NaN where missing."""
    numbers = {}
    for name in table.column_names:
        if name == target or not pa.types.is_floating(table[name].type):
            continue
        values = floats(table[name])
        usable = np.abs(values) < LARGEST_VALUE
        if len(known := values[usable]) >= MIN_SITE_ROWS:
            middle = np.median(known)
            reach = _MOST_REACH * np.partition(np.abs(known - middle), -MIN_GROUP_ROWS)[-MIN_GROUP_ROWS]
            numbers[name] = np.where(usable, np.clip(values, middle - reach, middle + reach), np.nan)
    return numbers


def _lone_rows(x: Floats) -> Flags:
    """The rows that make up most of the spread in some direction. `x` is overwritten.

    Products along that direction are the row itself: so it is with the one row where `used + free` is not
    `total`, though none of its values is unusual. The largest such share is known as the row's leverage.
    """
    x -= np.nanmean(x, axis=0)
    np.nan_to_num(x, copy=False)
    x /= np.maximum(np.sqrt(np.einsum("ij,ij->j", x, x)), 1e-300)
    # Below this share of the largest spread, a direction is lost in the rounding of single precision.
    inverse = np.linalg.pinv(x.T @ x, 1e-10, hermitian=True)
    blocks = np.split(x, range(BLOCK_ROWS, len(x), BLOCK_ROWS))
    return np.concatenate([(block @ inverse * block).sum(axis=1) > _MOST_LEVERAGE for block in blocks])
