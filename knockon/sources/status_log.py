"""A log of changes of status becomes events: a problem starts one, and a recovery ends it."""

from enum import IntEnum
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.events import SEVERITIES
from knockon.core.labels import known_severity
from knockon.sources.columns import plain
from knockon.sources.merge import series_codes
from knockon.sources.ordering import differs, ranks
from knockon.sources.shapes import TIME


class RowStatus(IntEnum):
    ONCE = -1  # an event of its own, which no recovery will end
    FIRING = 0
    PENDING = 1  # not yet a problem; the first such row is its onset
    NOTED = 2  # an acknowledgement or the like
    OK = 3
    CLOSED = 4  # a recovery in a log, but in a list of alerts only what became of that alert


_WORDS = {
    RowStatus.FIRING: "firing fired problem alarm alerting open opened active raise raised set trigger "
    "triggered retriggered new create created start started begin failed failing failure fail fault "
    "faultstart reopened",
    RowStatus.ONCE: "once",
    RowStatus.PENDING: "pending soft",
    RowStatus.NOTED: "noted ack acked acknowledge acknowledged acknowledgement acknowledgment unacknowledged "
    "assigned escalated snoozed silenced suppressed comment flappingstart flappingstop downtimestart "
    "downtimeend",
    RowStatus.OK: "ok up normal healthy passing recover recovery recovered restored clear resolve close end "
    "faultend",
    RowStatus.CLOSED: "resolved cleared closed ended inactive",
}
_STATUSES = {word: status for status, words in _WORDS.items() for word in words.split()}
_FEW = 5


@lru_cache(maxsize=1024)
def status_of(word: str) -> RowStatus | None:
    """What a status means, or None if it is unknown. A severity means a problem.

    >>> [status_of(word).name for word in ("PROBLEM", "Major", "Acknowledged", "OK", "Normal (Updated)")]
    ['FIRING', 'FIRING', 'NOTED', 'OK', 'OK']
    """
    status = _STATUSES.get(plain(word.partition("(")[0]))
    return RowStatus.FIRING if status is None and known_severity(word) and not word.isdigit() else status


class StatusLog:
    """Records in the order of their series and time, each with its status."""

    def __init__(self, records: pa.Table, statuses: np.ndarray) -> None:
        self._records = records
        times = records["time"].cast(pa.int64()).to_numpy()
        rows = np.flatnonzero(statuses != RowStatus.NOTED)
        if len(rows) and times[0] > times[-1]:  # newest first, also within a second
            rows = rows[::-1]
        series = series_codes(records)[0]
        rows = rows[np.argsort(times[rows], kind="stable")]
        self._rows = rows = rows[np.argsort(series[rows], kind="stable")]
        self._statuses, self._times = statuses[rows], times[rows]
        self._recovers = self._statuses >= RowStatus.OK
        # A spell is a series' rows up to and including a recovery. It holds one event at most.
        once = self._statuses == RowStatus.ONCE
        begins = (differs(series[rows]) | np.roll(self._recovers | once, 1) | once)[: len(rows)]
        self._firsts = np.flatnonzero(begins)
        self._lasts = np.append(self._firsts[1:], len(rows))[: len(self._firsts)] - 1
        firing = np.where(self._statuses <= RowStatus.FIRING, np.arange(len(rows)), len(rows))
        self._starts = np.minimum.reduceat(firing, self._firsts)
        self._fired = self._starts < len(rows)

    def is_log(self) -> bool | None:
        """Whether its recoveries end earlier rows, and are no alerts of their own. None if unclear."""
        paired = int((self._fired & self._recovers[self._lasts]).sum())
        alone = int((~self._fired & (self._statuses[self._lasts] == RowStatus.CLOSED)).sum())
        if not paired:  # beside problems, an OK is no event even if it ends none
            return bool(self._fired.any() and (self._statuses == RowStatus.OK).any())
        if alone >= _FEW and 3 * paired <= alone:
            return False
        # In a list of alerts, chance alone puts this share of the closed rows after another closed one.
        by_chance = min(self._recovers.mean(), 0.5)
        is_rare = alone <= paired if alone < _FEW else 2 * alone <= by_chance * (alone + paired)
        return True if is_rare else None

    def events(self) -> pa.Table:
        """An event for each spell that fired, with its highest severity."""
        levels, names = ranks(self._records["severity"])
        levels = np.array([SEVERITIES.index(name) for name in names.to_pylist()], np.int8)[levels[self._rows]]
        levels = np.maximum.reduceat(np.where(self._statuses <= RowStatus.FIRING, levels, 0), self._firsts)
        firsts, starts, lasts = (each[self._fired] for each in (self._firsts, self._starts, self._lasts))
        events = self._records.take(self._rows[starts])
        pending = pa.array(self._times[firsts], TIME, mask=self._times[firsts] == self._times[starts])
        changed = {
            "severity": pa.DictionaryArray.from_arrays(levels[self._fired], SEVERITIES),
            "end": pa.array(self._times[lasts], TIME, mask=~self._recovers[lasts]),
            "onset": pc.coalesce(events["onset"], pending),
        }
        return pa.table({name: changed.get(name, events[name]) for name in events.column_names})
