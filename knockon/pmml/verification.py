"""ModelVerification: rows and results that a file carries, to check a scorer against its maker."""

from collections.abc import Sequence
from typing import Any

from knockon.core.errors import InputError
from knockon.pmml.model import Model
from knockon.pmml.reading.datatypes import to_number, to_text
from knockon.pmml.reading.document import Element, local_name


def verify(model: Model, verification: Element, mining_fields: Sequence[Element]) -> None:
    """Refuse the file unless the model gives each record's results."""
    usages = {entry["name"]: entry.get("usageType") for entry in mining_fields}
    group = next((name for name, usage in usages.items() if usage == "group"), "")
    fields = {
        entry["field"]: entry for entry in verification.one("VerificationFields").all("VerificationField")
    }
    columns = {name: local_name(entry.get("column") or name) for name, entry in fields.items()}
    records = [
        {name: row.get(column) or None for name, column in columns.items()} for row in verification.rows()
    ]
    outputs = [field for field in model.outputs if field.name in fields]
    # Beside an output field, a target's column holds what was observed, not what is to be predicted.
    checked = [field for field in outputs if usages.get(field.name) not in ("target", "predicted")] or outputs
    stream = model.stream()
    for number, record in enumerate(_baskets(records, group, model) if group in fields else records, 1):
        try:
            results = stream.predict(record)
        except InputError as error:
            if all(record[field.name] is None for field in checked):
                continue
            verification.refuse(f"fails on record {number}: {error}")
        for field in checked:
            expected, found = record[field.name], results[field.name]
            if expected is not None and not _agrees(expected, found, field.data_type, fields[field.name]):
                verification.refuse(f"fails on record {number}: {field.name!r} is {found!r}, not {expected}")


def _baskets(records: list[dict[str, Any]], group: str, model: Model) -> list[dict[str, Any]]:
    """One record for each transaction, from one for each of its items."""
    baskets: dict[object, list[dict[str, Any]]] = {}
    for record in records:
        baskets.setdefault(record[group], []).append(record)
    lists = {field.name for field in (*model.inputs, *model.outputs) if field.data_type == "list"}
    merged = []
    for members in baskets.values():
        cells = {
            name: [record[name] for record in members if record[name] is not None] for name in members[0]
        }
        merged.append(
            {name: found if name in lists else next(iter(found), None) for name, found in cells.items()}
        )
    return merged


def _agrees(expected: Any, found: Any, data_type: str, field: Element) -> bool:
    if isinstance(found, list) or isinstance(expected, list):
        items = expected if isinstance(expected, list) else [expected]
        return {to_text(item) for item in found or []} == set(items)
    if found is None or data_type == "string":
        return bool(found == expected) or (found is None and expected.lower() in ("nan", "na"))
    try:
        wanted, got = (
            to_number(value, "double" if data_type == "float" else data_type) for value in (expected, found)
        )
    except ValueError:
        return False
    # The last digits depend on the order of additions, and 32-bit results on how they were printed.
    precision = max(field.number("precision", 1e-6), 1e-6 if data_type == "float" else 1e-9)
    zero = max(field.number("zeroThreshold", 1e-16), 1e-6 if data_type == "float" else 1e-12)
    return wanted == got or abs(got - wanted) <= max(precision * abs(wanted), zero)
