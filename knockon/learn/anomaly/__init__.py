"""The ready job that learns what is normal for hosts' samples.

Each sample is predicted from its host's last few samples and its last hour or so of them. An attribute is
to blame for as much as it strays from that in a way that the others don't explain, and for as much as it
leaves the range ever seen, less what has lasted long enough to be the new normal.
The score is the mean blame, smoothed over the last few samples.
"""

import logging
from dataclasses import replace

import numpy as np

from knockon.core.errors import InputError
from knockon.core.globs import matches_any
from knockon.core.progress import Progress
from knockon.engine import Partitions
from knockon.engine.arrays import Array
from knockon.learn.alerts import LEVELS
from knockon.learn.anomaly.normal import NormalBehaviour, count_scores
from knockon.learn.anomaly.pmml import write_anomaly
from knockon.learn.dataset import Dataset
from knockon.learn.document import Document
from knockon.learn.learner import Report
from knockon.learn.prepare import NumberedTable
from knockon.learn.rows import Rows
from knockon.learn.schema import note_left_out
from knockon.learn.settings import Training
from knockon.sources.columns import USUAL_NAMES, find_column, plain
from knockon.sources.options import ReadOptions

MAX_ATTRIBUTES = 250  # the model grows with their square
MIN_ROWS = 30
RECOVERY_FACTOR = 10
"""An alert ends at the level that this many times more normal samples pass."""

log = logging.getLogger(__name__)


def train_anomaly(
    tables: Partitions[NumberedTable], training: Training, progress: Progress
) -> tuple[Document, Report]:
    data = _on_hosts_scale(Dataset.load(tables, training, progress, sequential=True, keep_constant=True))
    if data.rows < MIN_ROWS:
        raise InputError(f"{data.rows} samples are too few to learn what is normal: it takes {MIN_ROWS}")
    if data.columns > MAX_ATTRIBUTES:
        raise InputError(f"{data.columns:,} attributes are past the limit of {MAX_ATTRIBUTES}: exclude some")
    learner = NormalBehaviour(training)
    normal = learner.fit(data)

    # A model finds its own rows less surprising than new ones, so the threshold comes from rows it never saw.
    periods = data.split(training.holdout)
    earlier, later = periods or (data, data)
    share_above = later.total(count_scores, learner.fit(earlier) if periods else normal) / later.rows
    above = _level(share_above, training.false_alarms)
    recover_below = _level(share_above, min(RECOVERY_FACTOR * training.false_alarms, 0.5))
    if later.rows * training.false_alarms < 1:
        log.warning(f"With {later.rows:,} samples to set it by, expect 1 in as many to pass the threshold.")

    document = write_anomaly(normal, data.schema, above, min(recover_below, 0.9 * above))
    return document, {
        "rows": data.rows,
        "features": data.columns,
        "held_out_rows": later.rows if periods else 0,
        "median_score": _level(share_above, 0.5),
        "threshold": above,
        "false_alarm_rate": float(share_above[np.searchsorted(LEVELS, above)]),
    }


def refuse_events(tables: Partitions[NumberedTable], options: ReadOptions, training: Training) -> None:
    """The numbers in a file of events are ids and codes, which have no normal level."""
    names = list(dict.fromkeys(name for part in tables.stream(_column_names) for name in part))
    wanted = [plain(options.columns["event"])] if "event" in options.columns else USUAL_NAMES["event"]
    column = find_column(wanted, names)
    if column and not matches_any(column, [*training.exclude, training.target or ""]):
        raise InputError(
            f"its column {column!r} makes it a file of events, and anomaly learns from samples. "
            f"For events, use `train forecast` or `mine`; if these are samples, --exclude {column!r}"
        )


def _column_names(part: NumberedTable) -> list[str]:
    return list(part.table.column_names)


def _level(share_above: Array, share: float) -> float:
    return float(LEVELS[min(int(np.count_nonzero(share_above > share)), len(LEVELS) - 1)])


def _on_hosts_scale(data: Dataset) -> Dataset:
    """Measure each attribute by how much it varies on one host, and leave counters out."""
    seen, scatter, rises, falls = data.total(_movements)
    # What only ever climbs is soon outside any range that was learnt.
    is_counter = (rises > np.maximum(seen / 10, MIN_ROWS)) & (rises > 100 * falls)
    names = np.array(data.schema.names, object)
    note_left_out(list(names[is_counter]), "counters (derive their rates)")
    if is_counter.all():
        raise InputError("every attribute is a counter, which has no normal level: derive their rates")
    deviation = np.sqrt(scatter / np.maximum(seen, 1))[~is_counter]
    deviation[deviation < 1e-4] = 1
    mean, scale = data.schema.mean[~is_counter], data.schema.scale[~is_counter] * deviation
    schema = replace(data.schema, names=tuple(names[~is_counter]), mean=mean, scale=scale)
    return replace(data, schema=schema, parts=data.parts.map(_rescale, ~is_counter, deviation))


def _movements(rows: Rows) -> Array:
    """For each column: its values, their scatter about each host's mean, and its rises and falls."""
    totals = np.zeros((4, rows.x.shape[1]))
    hosts = np.cumsum(rows.starts())
    for column, values in enumerate(rows.x.T):
        known = slice(None) if rows.seen is None else rows.seen[:, column]
        values, host = values[known].astype(np.float64), hosts[known]
        host_means = np.bincount(host, values) / np.maximum(np.bincount(host), 1)
        steps = np.diff(values)[host[1:] == host[:-1]]
        scatter = np.square(values - host_means[host]).sum()
        totals[:, column] = len(values), scatter, (steps > 0).sum(), (steps < 0).sum()
    return totals


def _rescale(rows: Rows, kept: Array, deviation: Array) -> Rows:
    x = rows.x.compress(kept, axis=1) / deviation.astype(np.float32)
    return replace(rows, x=x, seen=None if rows.seen is None else rows.seen[:, kept])
