"""Which columns hold the parts of an event. Names make a column a candidate, and its cells decide."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from knockon.core.errors import InputError
from knockon.core.labels import bare_name
from knockon.sources import cells
from knockon.sources.columns import (
    ANNOTATION_NAMES,
    EVENT_NAMES,
    LABEL_NAMES,
    MESSAGE_NAMES,
    column_named,
    last_part,
    no_such_role,
    plain,
)
from knockon.sources.export_rows import ExportRows
from knockon.sources.files.rows import RowSource
from knockon.sources.options import ReadOptions
from knockon.sources.spellings import looks_like_a_time
from knockon.sources.status_log import RowStatus, status_of

_SAMPLE_ROWS = 4096
_ENOUGH_ROWS = 10  # among fewer, it is no surprise if every value differs
_LAST_TIER = len(EVENT_NAMES["event"])
_MAPS = ["labels", "annotations"]
_NO_KIND = frozenset(("event", "alert", "alarm", "incident", "notification", "log"))
_TIME_WORD = re.compile("time|date|stamp|when|zeit|(at|on)$")
_EARLIER_WORD = re.compile("prev|old|last|from")
_LATER_WORD = re.compile("updat|modif|last|ack|clos|resol|clear|end|expir|recover")


@dataclass
class EventColumns:
    roles: dict[str, str] = field(default_factory=dict)
    # Each column with the name of its label, or with "" if it holds many: as a map, as JSON or as `a=b,c=d`.
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    status_is_certain: bool = False  # else it is for the rows to show whether this is a status log
    mask_numbers: bool = False


def choose_columns(rows: RowSource, options: ReadOptions) -> EventColumns:
    """The user's choice, then a known export's layout, then the likeliest of the other columns."""
    names = rows.schema.names
    chosen = {role: name and column_named(name, names, rows.name) for role, name in options.columns.items()}
    declared = rows.columns if isinstance(rows, ExportRows) else {}
    roles = {role: name for role, name in declared.items() if role in EVENT_NAMES} | chosen
    found = EventColumns(status_is_certain=bool(roles.get("status")))
    candidates = _Candidates(rows, options, roles)
    if not isinstance(rows, ExportRows):
        candidates.fill_roles()
    found.roles = {role: name for role, name in roles.items() if name}

    free = [] if declared else [name for name in candidates.flat if name not in roles.values()]
    free = [name for name in free if not any(candidates.member_of(its, name) for its in _MAPS)]
    for parent, usual, members in (
        ("labels", LABEL_NAMES, found.labels),
        ("annotations", ANNOTATION_NAMES, found.annotations),
    ):
        for key, name in (*declared.items(), *zip(names, names, strict=True)):
            member = candidates.member_of(parent, key)
            if member is not None and not pa.types.is_list(rows.schema.field(name).type):
                members[name] = member
        for name in sorted(free, key=lambda name: name.count(".")):
            if (label := usual.get(last_part(name))) and ("." not in name or label not in members.values()):
                members.setdefault(name, label)
    if options.labels == () and "host" in found.roles:  # or they are read to name it, and then dropped
        found.labels.clear()
    for name in options.labels or ():
        found.labels.setdefault(column_named(name, names, rows.name), name)
    # Beside other labels, `instance` and `node` are labels too, and `host_of` may know a better host.
    label = last_part(host := found.roles.get("host", ""))
    is_address = label == "instance" and "host" not in chosen and options.labels != ()
    if label in LABEL_NAMES and (found.labels or (is_address and candidates.has_ports(host))):
        found.labels.setdefault(host, LABEL_NAMES[label])
        if is_address or ("host" not in chosen and "pod" in found.labels.values()):
            del found.roles["host"]

    has_alertname = "alertname" in found.labels.values() or "" in found.labels.values()
    if missing := [role for role in ("time", "event")[: 2 - has_alertname] if role not in found.roles]:
        raise no_such_role(missing, names, rows.name)
    if kind := found.roles.get("event"):
        masking = "if needed" if plain(kind.rpartition(".")[2]) in MESSAGE_NAMES else "never"
        masking = rows.export.mask_numbers if isinstance(rows, ExportRows) else masking
        if "event" not in chosen and masking != "never":
            found.mask_numbers = masking == "always" or candidates.differs_in_numbers(kind)
    return found


def _place(role: str, name: str) -> tuple[int, bool, int] | None:
    """How well a column's name fits a role: its tier, whether it is nested, and its place in the tier.

    >>> [_place("host", name) for name in ("Host", "meta.node", "Affected device (name)", "ghost")]
    [(0, False, 0), (0, True, 2), (2, False, 5), None]
    """
    name, tiers = name.partition(" (")[0], EVENT_NAMES[role]
    spellings = [(plain(name), 0, False), (last_part(name), 0, True), (plain(name.split(".")[-1]), 0, True)]
    if role in ("host", "severity", "status"):  # whatever their last word is qualified by
        spellings.append((re.split(r"[\W_]+", name.lower())[-1], len(tiers), False))
    for spelling, first_tier, nested in spellings:
        for tier, names in enumerate(tiers[: 1 if first_tier and role == "status" else None], first_tier):
            if spelling in names and not (first_tier and _EARLIER_WORD.search(name.lower())):
                return tier, nested, names.index(spelling)
    return None


class _Candidates:
    """Fills `roles`. It reads a sample of the file only where the names leave a choice."""

    def __init__(self, rows: RowSource, options: ReadOptions, roles: dict[str, str]) -> None:
        self._rows, self._options, self._roles = rows, options, roles
        self.flat = [each.name for each in rows.schema if not pa.types.is_nested(each.type)]

    def fill_roles(self) -> None:
        for role, choose in (
            ("time", self._time),
            ("end", self._end),
            ("onset", self._end),
            ("severity", self._severity),
            ("status", self._status),
            ("host", self._host),
            ("event", self._kind),
        ):
            if role not in self._roles and (name := choose(self._named(role))):
                self._roles[role] = name

    def differs_in_numbers(self, name: str) -> bool:
        """Whether most messages differ, and far fewer do without their numbers."""
        text = self._text(name)
        distinct = len(pc.unique(text))
        masked = len(pc.unique(cells.as_text(cells.without_numbers(text))))
        return len(text) >= _ENOUGH_ROWS and 2 * distinct > len(text) and 2 * masked <= distinct

    def has_ports(self, name: str) -> bool:
        return any(bare_name(cell) != cell for cell in self._counts(name))

    def member_of(self, parent: str, name: str) -> str | None:
        """A column's name within the record's `labels` or `annotations`; "" if it holds them all."""
        first, _, rest = name.removeprefix(self._record).partition(".")
        return rest if first.lower() == parent else None

    @property
    def _record(self) -> str:
        """What the names of the record's own fields begin with, such as `alert.`: it holds the time."""
        time = self._rows.heading(self._roles.get("time", "")).partition(" + ")[0]
        return time[: time.rfind(".") + 1]

    def _named(self, role: str) -> list[tuple[int, str]]:
        """The free columns with a name for this role, each with its tier, the likeliest first."""
        taken = {name for other, name in self._roles.items() if (role, other) != ("status", "severity")}
        found = []
        for name in self.flat:
            parents = _MAPS if role in ("host", "status") else ["annotations"]
            if name in taken or any(self.member_of(parent, name) for parent in parents):
                continue
            if place := _place(role, name):
                # The `name` or `type` of some other object, such as the agent, is the last resort.
                is_others = role == "event" and name.removeprefix(self._record).endswith((".name", ".type"))
                found.append(((_LAST_TIER, *place[1:]) if is_others and place[0] > 2 else place, name))
        return [(place[0], name) for place, name in sorted(found)]

    def _time(self, named: list[tuple[int, str]]) -> str | None:
        if len(named) == 1 and named[0][0] == 0:
            return named[0][1]
        for tier, name in named:
            if self._holds_times(name, strictly=tier > 0):
                return name
        worded = (name for name in self.flat if _TIME_WORD.search(plain(name)))
        times = [
            name
            for name in worded
            if name not in self._roles.values()
            and not _LATER_WORD.search(plain(name))
            and self._holds_times(name, strictly=True)
        ]
        if len(times) > 1:
            raise self._two_readings("time", *times[:2])
        return next(iter(times + [name for tier, name in named if tier == 0]), None)

    def _end(self, named: list[tuple[int, str]]) -> str | None:
        fitting = (
            name
            for tier, name in named
            if tier == 0 or not len(self._text(name)) or self._holds_times(name, strictly=True)
        )
        return next(fitting, None)

    def _severity(self, named: list[tuple[int, str]]) -> str | None:
        if len(named) == 1 and named[0][0] == 0:
            return named[0][1]
        for _, name in named:
            words = self._counts(name)
            if (
                2 * sum(count for word, count in words.items() if self._options.known_severity(word))
                > words.total()
            ):
                return name
        return next((name for tier, name in named if tier == 0), None)

    def _status(self, named: list[tuple[int, str]]) -> str | None:
        """A column of statuses. Beside an end, a status only says what became of its own row."""
        if "end" in self._roles:
            return None
        kinds = [name for _, name in self._named("event") if plain(name) not in MESSAGE_NAMES]
        for tier, name in named:
            if kinds == [name] and "event" not in self._roles:  # words such as "down" are then the kinds
                continue
            statuses: Counter[RowStatus | None] = Counter()
            for word, count in self._counts(name).items():
                # As a severity, "normal" is a level and not a recovery.
                is_level = name == self._roles.get("severity") and self._options.known_severity(word)
                statuses[RowStatus.FIRING if is_level else status_of(word)] += count
            recoveries = statuses[RowStatus.OK] + statuses[RowStatus.CLOSED]
            # A column named `status` needs one of these signs, and any other needs both.
            if (any if tier == 0 else all)((recoveries, 5 * statuses[None] < statuses.total())):
                return name
        return None

    def _host(self, named: list[tuple[int, str]]) -> str | None:
        if len(named) == 1 and named[0][0] == 0:
            return named[0][1]
        filled = [(tier, name) for tier, name in named if len(self._text(name))]
        # Of those with a host's own name, one that never changes more likely names the collector.
        usual = [name for tier, name in filled if tier == 0]
        varied = (name for name in usual if plain(name) == "host" or not self._is_constant(name))
        others = (name for _, name in filled if not self._is_constant(name) and not self._is_unique(name))
        return next(varied, None) or next(iter(usual), None) or next(others, None)

    def _kind(self, named: list[tuple[int, str]]) -> str | None:
        if len(named) < 2:
            return named[0][1] if named else None
        named = [(tier, name) for tier, name in named if self._outlasts_recovery(name)] or named
        good = [(tier, name) for tier, name in named if self._is_good_kind(name, tier)]
        if not good:
            filled = [name for _, name in named if len(self._text(name))] or [named[0][1]]
            return next((name for name in filled if " " in "".join(self._counts(name))), filled[0])
        best = good[0][1]
        for tier, name in good[1:]:
            if tier == good[0][0] and plain(best) != "event" and ("." in name) == ("." in best):
                best = self._finer(best, name)
        return best

    def _outlasts_recovery(self, name: str) -> bool:
        """Whether rows that say OK repeat the problem rows' values, as a kind does and a message does not."""
        if not self._roles.get("status") or self._roles["status"] not in self._sample.column_names:
            return True
        values: dict[bool, set[object]] = {True: set(), False: set()}
        for status, value in zip(
            *(self._sample[each].to_pylist() for each in (self._roles["status"], name)), strict=True
        ):
            values[status_of(str(status)) == RowStatus.OK].add(value)
        return not values[True] or bool(values[True] & values[False])

    def _is_good_kind(self, name: str, tier: int) -> bool:
        if not len(text := self._text(name)):
            return False
        if self._is_constant(name):  # a history may well be of one alert
            return tier == 0 and plain(text[0].as_py()) not in _NO_KIND
        levels = [word.isalpha() and bool(self._options.known_severity(word)) for word in self._counts(name)]
        if tier and 2 * sum(levels) >= len(levels):
            return False
        return not self._is_unique(name) or (plain(name) in MESSAGE_NAMES and self.differs_in_numbers(name))

    def _finer(self, one: str, other: str) -> str:
        """Of two columns, the one that tells the other's value. If neither does, the user must say."""
        pairs = pa.table([self._sample[one], self._sample[other]], names=["one", "other"])
        pairs = pairs.group_by(["one", "other"]).aggregate([])
        for name, column in zip((one, other), pairs.columns, strict=True):
            if len(pc.unique(column)) == len(pairs):
                return name
        if plain(one) in MESSAGE_NAMES and plain(other) in MESSAGE_NAMES:
            return one
        raise self._two_readings("event", one, other)

    def _two_readings(self, role: str, *names: str) -> InputError:
        def reading(name: str) -> str:
            examples = ", ".join(repr(word[:40]) for word, _ in self._counts(name).most_common(3))
            return f"\n  --columns {role}={name!r} gives {examples}"

        return InputError(
            f"{self._rows.name}: two columns could be the {role}:{''.join(map(reading, names))}"
        )

    def _holds_times(self, name: str, strictly: bool) -> bool:
        """Strictly, a small number is no time."""
        some = self._text(name)[:20].to_pylist()
        return 2 * sum(looks_like_a_time(cell, small_numbers=not strictly) for cell in some) > len(some)

    def _is_unique(self, name: str) -> bool:
        text = self._text(name)
        return len(text) >= _ENOUGH_ROWS and len(pc.unique(text)) > 0.95 * len(text)

    def _is_constant(self, name: str) -> bool:
        if len(self._counts(name)) != 1 or len(self._sample) < _SAMPLE_ROWS:
            return len(self._counts(name)) == 1 and len(self._sample) > 1
        seen = set()  # the file may be sorted by it
        for batch in self._rows.batches([name]):
            seen |= set(pc.unique(batch[0]).drop_null().to_pylist())
            if len(seen) > 1:
                return False
        return True

    def _counts(self, name: str) -> Counter[str]:
        counted = pc.value_counts(self._text(name))
        return Counter(dict(zip(*(part.to_pylist() for part in counted.flatten()), strict=True)))

    def _text(self, name: str) -> pa.Array:
        """The column's filled cells among the first rows."""
        text = cells.as_text(self._sample[name].combine_chunks())
        return text.filter(pc.invert(cells.is_missing(text)))

    @cached_property
    def _sample(self) -> pa.Table:
        names = [
            name
            for name in self.flat
            if any(_place(role, name) for role in EVENT_NAMES)
            or _TIME_WORD.search(plain(name))
            or name in self._roles.values()
        ]
        sample = self._rows.schema.empty_table().select(names)
        wanted = _SAMPLE_ROWS
        for batch in self._rows.batches(names):
            first = batch[:wanted]
            sample = pa.concat_tables([sample, first.filter(pc.invert(self._rows.blank(first)))])
            if (wanted := wanted - len(batch)) <= 0:
                break
        return sample
