"""Values from one data type to another."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from knockon.pmml.compiling.operations import any_missing, look_up, pick, where
from knockon.pmml.compiling.program import Program, Value
from knockon.pmml.reading.datatypes import DATA_TYPES, DAY, NUMERIC, TEMPORAL, encode, to_number, year_start
from knockon.pmml.reading.document import Element
from knockon.pmml.running.arithmetic import Op

_LARGEST_INTEGER = 2.0**62


def literal(program: Program, text: str | None, data_type: str, source: Element) -> Value:
    """A constant, from its text in the model file."""
    constant = program.constant(program.encode(text, data_type, source))
    choices = (text,) if data_type == "string" and text is not None else ()
    return replace(constant, data_type=data_type, literal=text, choices=choices)


def written_type(text: str) -> str:
    """The type of a constant that does not state one."""
    with suppress(ValueError):
        float(text.replace("_", "x"))
        return "integer" if text.strip().lstrip("+-").isdigit() else "double"
    return "string"


def as_declared(value: Value, declaration: Element) -> Value:
    """The value in the type, and with the order, that a field or a function declares."""
    if "dataType" in declaration.attributes:
        value = convert(value, declaration.choice("dataType", DATA_TYPES), declaration)
    if declaration.get("optype") == "ordinal" and (listed := declaration.all("Value")):
        order = [entry["value"] for entry in listed if entry.get("property") in (None, "valid")]
        return replace(value, order=tuple(order))
    return value


def numeric(value: Value, source: Element) -> Value:
    """The value, read as a number if it is a text."""
    return convert(value, "double", source) if value.data_type in ("string", "list") else value


def convert(value: Value, data_type: str, source: Element) -> Value:
    """A row whose value has no equal in the new type is refused."""
    program, old_type = value.program, value.data_type
    if old_type == data_type or old_type == "list":
        return value
    if value.slot == program.missing().slot:
        return value.typed(data_type)
    if value.literal is not None and (old_type == "string" or data_type == "string"):
        return literal(program, value.literal, data_type, source)
    if old_type == "string" and value.choices:
        with suppress(ValueError):
            table = {program.symbols.code(text): to_number(text, data_type) for text in value.choices}
            if data_type != "integer" or all(is_whole(number) for number in table.values()):
                return look_up(value, table).typed(data_type)
    if data_type == "string":
        return program.call(_shortest_single if old_type == "float" else _itself, [value], "string")
    if old_type == "string":
        return _from_text(value, data_type, source)
    if old_type in TEMPORAL and data_type in TEMPORAL:
        return _to_time(value, data_type)
    if data_type == "float":
        return value.apply(Op.SINGLE).typed("float")
    if data_type == "double" or old_type == "boolean":
        return value.typed(data_type)
    return checked_whole(value, data_type, source)


def checked_whole(value: Value, data_type: str, source: Element) -> Value:
    """The value in a type that counts. A row where it is no such count is refused."""
    nearest = value.apply(Op.RINT)
    low, high = whole_range(data_type)
    fits = value.equals(nearest.apply(Op.MAX, low).apply(Op.MIN, high))
    value.program.reject(1 - fits, source, f"gives a value that is not of type {data_type}")
    return where(fits, value).typed(data_type)


def common_type(values: Sequence[Value]) -> str:
    """The type in which values of several types are compared or chosen from."""
    known = [value for value in values if value.slot != value.program.missing().slot] or list(values)
    types = {value.data_type for value in known}
    if types <= set(NUMERIC):
        return max(types, key=NUMERIC.index)
    of_fields = {value.data_type for value in known if value.literal is None}
    if len(types) > 1 and len(of_fields) == 1 and all(_fits(value, *of_fields) for value in known):
        return of_fields.pop()  # A constant takes the type of the field beside it.
    if len(types) == 1:
        return types.pop()
    return "dateTime" if types <= set(TEMPORAL) else "string" if "string" in types else "double"


def pick_typed(index: Value, options: Sequence[Value], source: Element) -> Value:
    """As `pick`, for options that are first converted to one type."""
    data_type = common_type(options)
    if data_type != "list" and any(option.data_type == "list" for option in options):
        source.refuse("mixes lists with single values")
    options = [convert(option, data_type, source) for option in options]
    known = [option for option in options if option.slot != index.program.missing().slot]
    choices = [text for option in known for text in option.choices] if all(o.choices for o in known) else []
    picked = pick(index, options)
    if data_type == "list":
        return picked.as_list((known or options)[0].item_type)
    return picked.typed(data_type, list(dict.fromkeys(choices)))


def call_on_known(function: Callable[..., Any], arguments: Sequence[Value], data_type: str) -> Value:
    """A Python step whose result is missing if any argument is."""
    return arguments[0].program.call(
        lambda *values: None if None in values else function(*values), arguments, data_type
    )


def undefined(result: Value, arguments: Sequence[Value]) -> Value:
    """1 where the result is missing though no argument is."""
    return result.is_missing() > any_missing(arguments)


def _fits(value: Value, data_type: str) -> bool:
    try:
        encode(value.literal, data_type, value.program.symbols)
    except ValueError:
        return False
    return True


def _from_text(value: Value, data_type: str, source: Element) -> Value:
    result = value.program.call(_itself, [value], data_type)
    value.program.reject(undefined(result, [value]), source, f"gives a text that is not of type {data_type}")
    return checked_whole(result, data_type, source) if data_type in ("integer", "boolean") else result


def _to_time(value: Value, data_type: str) -> Value:
    (old_unit, old_zero), (unit, zero) = TEMPORAL[value.data_type], TEMPORAL[data_type]
    seconds = value * old_unit + old_zero
    counted = seconds.apply(Op.MODULO, DAY) if data_type.startswith("time") else (seconds - zero) / unit
    return counted.apply(Op.FLOOR).typed(data_type)


def is_whole(number: float) -> bool:
    return number.is_integer() and abs(number) <= _LARGEST_INTEGER


def whole_range(data_type: str) -> tuple[float, float]:
    """The least and the greatest value of a type that counts."""
    if data_type == "boolean":
        return 0, 1
    if data_type not in TEMPORAL:
        return -_LARGEST_INTEGER, _LARGEST_INTEGER
    unit, zero = TEMPORAL[data_type]
    return (year_start(1) - zero) // unit, (year_start(10_000) - 1 - zero) // unit


def _itself(value: object) -> object:
    return value


def _shortest_single(number: float | None) -> str | None:
    return None if number is None else str(np.float32(number))
