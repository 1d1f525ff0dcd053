"""Which values of a field are valid, missing or outliers, and what the mining schema puts in their place."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from knockon.engine.arrays import Floats
from knockon.pmml.compiling.conversions import whole_range
from knockon.pmml.compiling.operations import Span, just_above, pieces, points
from knockon.pmml.compiling.program import Program, Value
from knockon.pmml.reading.datatypes import ABSENT, MISSING, SYMBOLIC, UNREADABLE, encode, single
from knockon.pmml.reading.document import Element
from knockon.pmml.running.interpreter import StepData, records, step_kernel

_VALID, _INVALID, _MISSING = range(3)
_REJECT, _AS_IS, _AS_MISSING, _REPLACE = range(4)
_STATUS = {"valid": _VALID, "invalid": _INVALID, "missing": _MISSING}
_ON_INVALID = {"returnInvalid": _REJECT, "asIs": _AS_IS, "asMissing": _AS_MISSING, "asValue": _REPLACE}
_ON_OUTLIER = {"asIs": _AS_IS, "asMissingValues": _AS_MISSING, "asExtremeValues": _REPLACE}
_CLOSURES = ("openOpen", "openClosed", "closedOpen", "closedClosed")
_ADVICE = {"date": "; write it as 2027-01-31", "dateTime": "; write it as 2027-01-31T13:45:00"}

_RULES = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("single", "largest_whole", "status_of_nan", "first_piece", "pieces"),
            *("on_invalid", "invalid_replacement", "invalid_fault", "missing_replacement", "missing_fault"),
            *("on_outlier", "low", "high"),
        )
    ]
)


def interval_span(interval: Element, data_type: str, result: float) -> Span:
    closure = interval.choice("closure", _CLOSURES)
    low, high = interval.number("leftMargin", -math.inf), interval.number("rightMargin", math.inf)
    if data_type == "float":
        low, high = single(low), single(high)
    open_below = closure.startswith("open") and "leftMargin" in interval.attributes
    open_above = closure.endswith("Open") and "rightMargin" in interval.attributes
    return just_above(low) if open_below else low, high if open_above else just_above(high), result


def changes_values(mining_field: Element) -> bool:
    """Whether a MiningField replaces or refuses any value that reaches it."""
    attributes = mining_field.attributes
    return len(attributes) > 1 and (
        "missingValueReplacement" in attributes
        or attributes.get("missingValueTreatment", "").endswith("returnInvalid")
        or attributes.get("invalidValueTreatment", "asIs") not in ("asIs", "returnInvalid")
        or attributes.keys() & {"invalidValueReplacement", "x-invalidValueReplacement"} != set()
        or attributes.get("outliers", "asIs") != "asIs"
    )


def treat(
    program: Program, fields: Sequence[tuple[Value, Element | None, Element]], *, raw: bool
) -> list[Value]:
    """Each value, given with its DataField and its MiningField, after its treatments. Inputs are `raw`."""
    if not fields:
        return []
    rules = np.zeros(len(fields), _RULES)
    edges: list[float] = []
    statuses: list[float] = []
    for index, (value, data_field, mining_field) in enumerate(fields):
        spans, default = _domain(value, data_field) if data_field else ([], _VALID)
        own_edges, own_statuses = pieces(spans, default)
        nan_is_missing = not raw or any(
            entry.get("property") == "missing" and entry["value"].lower() == "nan"
            for entry in (data_field.all("Value") if data_field else [])
        )
        counts = value.data_type not in ("double", "float", "dateTime", *SYMBOLIC)
        rules[index] = (
            value.data_type == "float",
            whole_range(value.data_type)[1] if counts else MISSING,
            _MISSING if nan_is_missing else _INVALID,
            len(edges),
            len(own_statuses),
            *_replacements(value, mining_field),
        )
        edges += [-math.inf, *own_edges]
        statuses += list(own_statuses)
    values = [value for value, _, _ in fields]
    *treated, fault = program.add(
        _treat, values, len(values) + 1, table=[edges, statuses], numbers=rules.view(np.float64)
    )
    program.check(fault)
    return [new.like(value) for new, value in zip(treated, values, strict=True)]


def _domain(value: Value, data_field: Element) -> tuple[list[Span], int]:
    """The status of the values that a DataField lists, and that of all others."""
    listed = []
    restricted = False
    for entry in data_field.all("Value"):
        status = entry.option("property", _STATUS, "valid")
        restricted |= status == _VALID
        with suppress(ValueError):  # A text such as "?" in a numeric field never gets this far.
            listed.append((encode(entry["value"], value.data_type, value.program.symbols), status))
    intervals = [interval_span(interval, value.data_type, _VALID) for interval in data_field.all("Interval")]
    if value.data_type in SYMBOLIC:
        intervals = []
    listed = sorted((entry for entry in listed if not math.isnan(entry[0])), key=lambda entry: -entry[1])
    return [*points(listed), *intervals], _INVALID if restricted or intervals else _VALID


def _replacements(value: Value, field: Element) -> tuple[float, ...]:
    program, name = value.program, field["name"]
    field.adopt_extension_attributes()
    on_invalid = field.option("invalidValueTreatment", _ON_INVALID, "returnInvalid")
    if on_invalid == _AS_IS and "invalidValueReplacement" in field.attributes:
        on_invalid = _REPLACE
    replacement = value.encode(field["invalidValueReplacement"] if on_invalid == _REPLACE else None, field)
    required = (field.get("missingValueTreatment") or "").endswith("returnInvalid")
    low, high = field.number("lowValue", -math.inf), field.number("highValue", math.inf)
    return (
        on_invalid,
        replacement,
        program.new_fault(
            f"is not a valid value of the {value.data_type} field {name!r}{_ADVICE.get(value.data_type, '')}",
            name,
        ),
        value.encode(field.get("missingValueReplacement"), field),
        program.new_fault(f"the field {name!r} must not be missing") if required else MISSING,
        _AS_IS if value.data_type in SYMBOLIC else field.option("outliers", _ON_OUTLIER, "asIs"),
        *((single(low), single(high)) if value.data_type == "float" else (low, high)),
    )


@step_kernel
def _treat(frame: Floats, step: StepData) -> None:
    """numbers: the rules of each field. table: where each piece of the fields' ranges starts, and its status.

    outputs: the treated values, then the first fault.
    """
    faults, starts, statuses = frame[step.outputs[-1]], step.table[0], step.table[1]
    faults[:] = MISSING
    every_rule = records(step.numbers, _RULES, len(step.inputs))
    for index in range(len(step.inputs) - 1, -1, -1):
        rules, values, results = every_rule[index], frame[step.inputs[index]], frame[step.outputs[index]]
        first, rounds = int(rules.first_piece), rules.single != 0
        if rules.pieces == 1 and rules.on_outlier == _AS_IS and math.isnan(rules.largest_whole):
            # Any number will do, so most fields need no more than this loop, which the compiler vectorises.
            unusual = False
            for row in range(len(values)):
                unusual |= (
                    (values[row] != values[row]) | (values[row] == ABSENT) | (values[row] == UNREADABLE)
                )
                results[row] = np.float64(np.float32(values[row])) if rounds else values[row]
            if not unusual and statuses[first] == _VALID:
                continue
        for row in range(len(values)):
            value = np.float64(np.float32(values[row])) if rounds else values[row]
            low, high = first, first + int(rules.pieces)
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if value >= starts[middle] else (low, middle)
            status = statuses[low]
            readable = value == value
            if rules.largest_whole >= 0:
                least = 0 if rules.largest_whole == 1 else -rules.largest_whole
                readable = value == np.floor(value) and least <= value <= rules.largest_whole
            if values[row] == ABSENT:
                status = _MISSING
            elif values[row] == UNREADABLE:
                status, readable = _INVALID, False
            elif value != value:
                status = rules.status_of_nan
            elif not readable and status == _VALID:
                status = _INVALID

            if status == _INVALID:
                if rules.on_invalid == _AS_MISSING:
                    status = _MISSING
                elif rules.on_invalid == _REPLACE:
                    value = rules.invalid_replacement
                elif rules.on_invalid == _REJECT or not readable:
                    value, faults[row] = MISSING, rules.invalid_fault
            if (
                status != _MISSING
                and rules.on_outlier != _AS_IS
                and (value < rules.low or value > rules.high)
            ):
                value = min(max(value, rules.low), rules.high)
                status = _MISSING if rules.on_outlier == _AS_MISSING else status
            if status == _MISSING:
                value = rules.missing_replacement
                if rules.missing_fault >= 0:
                    faults[row] = rules.missing_fault
            results[row] = value
