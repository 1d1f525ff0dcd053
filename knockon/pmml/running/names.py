"""Which of a table's columns, or of a row's keys, stands for each input of a model."""

from collections.abc import Sequence

from knockon.core.errors import InputError, did_you_mean
from knockon.pmml.reading.datatypes import Input


def match_names(inputs: Sequence[Input], names: Sequence[str]) -> dict[str, str]:
    """The name for each input that has one: its own, or else the only one that differs just in case."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(name.strip().casefold(), []).append(name)
    taken, found = {field.name for field in inputs}, {}
    for field in inputs:
        near = alike.get(field.name.strip().casefold(), [])
        if near.count(field.name) > 1:
            raise InputError(f"there are two columns named {field.name!r}")
        near = [field.name] if field.name in near else [name for name in near if name not in taken]
        if len(near) == 1:
            found[field.name] = near[0]
    return found


def match_columns(inputs: Sequence[Input], names: Sequence[str]) -> dict[str, str]:
    """As `match_names`, but a table needs a column for every required input."""
    found = match_names(inputs, names)
    if lacking := [field.name for field in inputs if field.required and field.name not in found]:
        used = set(found.values())
        spare = [name for name in names if name not in used][:100]
        hint = did_you_mean(lacking[0], spare) if spare else ""
        raise InputError(
            f"the model needs the column{'s' * (len(lacking) > 1)} {', '.join(map(repr, lacking))}"
            + (f"; {hint}" if hint.startswith("did") else "")
        )
    return found
