"""Derived attributes: named expressions over `samples`, evaluated on read or stored as a column apart."""

import re
import uuid

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from knockon.analysis.functions import add_functions
from knockon.analysis.syntax import parse_expression, sql_errors
from knockon.core.errors import InputError, did_you_mean
from knockon.sources.cells import is_number
from knockon.sources.duck import connect, identifier, session
from knockon.store import Store
from knockon.store.attributes import (
    FOLDER,
    Attribute,
    Level,
    case_condition,
    case_expression,
    telling_of_other_hosts,
)
from knockon.store.records import RESERVED, attribute_names
from knockon.store.table import ROW_GROUP_ROWS
from knockon.store.views import View

_NAME = re.compile(r"[^\W\d_]\w{0,79}")
_TRIAL_ROWS = 1000


def derive(
    store: Store, name: str, expression: str, per: Level = "record", materialize: bool = False
) -> None:
    """Add an attribute to `samples`, or redefine a derived one."""
    _define(store, Attribute(name=name, expression=expression, per=per), materialize)


def _define(store: Store, attribute: Attribute, materialize: bool) -> None:
    name = attribute.name
    _check_name(store, name)
    others = [other for other in store.derived.all() if other.name.lower() != name.lower()]
    database = connect()
    with sql_errors(name):
        attribute = _checked(database, store, attribute, others, materialize)
        if materialize:
            attribute = replace(attribute, values=_store_values(database, store, attribute))
    earlier = _find(store, name)
    store.derived.save(attribute)
    if earlier and earlier.values:
        store.files.delete(earlier.values)


def set_value(store: Store, name: str, expression: str, level: Level, member: str) -> None:
    """Give one host or site its value of an attribute. The others keep theirs."""
    earlier = _find(store, name)
    if earlier and not earlier.cases:
        raise InputError(f"{name} is defined for all samples; drop it first")
    with sql_errors(name):
        parse_expression(session(), expression)
    cases = {**(earlier.cases if earlier else {}), case_condition(level, member): expression}
    _define(store, Attribute(name=name, expression=case_expression(cases), cases=cases), materialize=False)


def drop_attribute(store: Store, name: str) -> None:
    """Remove a derived attribute, unless another is computed from it."""
    derived = store.derived.all()
    if not (attribute := _find(store, name)):
        advice = f"; {did_you_mean(name, [each.name for each in derived])}" if derived else ""
        raise InputError(f"there is no derived attribute {name!r}{advice}")
    for other in derived:
        if name.lower() in other.uses and not other.values:
            raise InputError(f"{other.name} is derived from {attribute.name}; drop that first")
    store.derived.delete(attribute)
    if attribute.values:
        store.files.delete(attribute.values)


def list_attributes(store: Store) -> pa.Table:
    rows = [(each.name, each.per, bool(each.values), each.expression) for each in store.derived.all()]
    shape = pa.schema({"name": "string", "per": "string", "materialized": "bool", "expression": "string"})
    return pa.Table.from_pylist([dict(zip(shape.names, row, strict=True)) for row in rows], shape)


def _check_name(store: Store, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name an attribute: use a letter, then letters, digits and _")
    sampled = attribute_names(store.tables["samples"].snapshot().schema)
    if name.lower() in {*RESERVED, *map(str.lower, sampled)}:
        raise InputError(f"samples already has a column {name}; choose another name")


def _checked(
    database: duckdb.DuckDBPyConnection,
    store: Store,
    attribute: Attribute,
    others: list[Attribute],
    materialize: bool,
) -> Attribute:
    """Try the definition, since a broken one would break every read of `samples`."""
    syntax = parse_expression(database, attribute.expression)
    if syntax.find("SUBQUERY") or syntax.find("STAR") or syntax.find("POSITIONAL_REFERENCE"):
        raise InputError(f"{attribute.name}: an attribute has no subquery or star; use a window or --per")
    functions = add_functions(database, syntax.words) & {
        node["function_name"] for node in syntax.find("FUNCTION")
    }
    if functions and not materialize:
        raise InputError(f"{min(functions)} is a Python function, which other nodes lack; add --materialize")
    across_hosts = attribute.per == "site" or not syntax.windows_stay_within_hosts
    if materialize:  # its values outlast the definitions that they came from
        across_hosts |= bool(syntax.columns & telling_of_other_hosts(others))
    attribute = replace(attribute, uses=tuple(sorted(syntax.columns)), across_hosts=across_hosts)
    if _leads_to(attribute.name.lower(), attribute, {other.name.lower(): other for other in others}):
        raise InputError(f"{attribute.name} cannot be derived from itself")
    view = View(database, store.tables["samples"].snapshot())
    view.samples(others, attribute.uses)
    key, grouping = (
        ("host", "") if attribute.per == "record" else (attribute.per, f"GROUP BY {attribute.per}")
    )
    some = f"FROM samples LIMIT {_TRIAL_ROWS}"
    trial = f"SELECT {key}, ({attribute.expression}\n) AS value FROM ({some}) {grouping}"
    try:
        values = database.sql(trial).to_arrow_table()["value"]
    except duckdb.BinderException as error:
        if "GROUP BY" not in str(error):
            raise
        advice = "add --per host or --per site" if attribute.per == "record" else "use one such as avg(...)"
        raise InputError(f"{attribute.name}: an aggregate and --per go together; {advice}") from error
    attribute = replace(attribute, numeric=is_number(values.type))
    if any(attribute.name.lower() in other.uses for other in others):
        view.samples([*others, attribute])  # fails if one of them no longer fits
    view.samples([*others, attribute], [attribute.name], numbered=True)
    return attribute


def _leads_to(name: str, attribute: Attribute, derived: dict[str, Attribute]) -> bool:
    live = (derived[used] for used in attribute.uses if used in derived and not derived[used].values)
    return name in attribute.uses or any(_leads_to(name, used, derived) for used in live)


def _store_values(database: duckdb.DuckDBPyConnection, store: Store, attribute: Attribute) -> str:
    """Write the one new column, with each value's key and, so that a project sees only its own, its host."""
    name = f"{FOLDER}/{uuid.uuid4().hex}.parquet"
    keys = ", ".join(dict.fromkeys(["host", *attribute.keys]))
    distinct = "" if attribute.per == "record" else "DISTINCT"
    rows = database.sql(f"SELECT {distinct} {keys}, {identifier(attribute.name)} AS value FROM samples")
    batches = rows.to_arrow_reader(ROW_GROUP_ROWS)
    files = store.files
    files.make_folder(FOLDER)
    layout = {"use_dictionary": ["host"], "column_encoding": {"_row": "DELTA_BINARY_PACKED"}}
    writer = pq.ParquetWriter(files.path(name), batches.schema, files.filesystem, **layout)
    try:
        with writer:
            for batch in batches:
                writer.write_batch(batch)
    except BaseException:
        files.delete(name)
        raise
    files.sync(name)
    return name


def _find(store: Store, name: str) -> Attribute | None:
    return next((each for each in store.derived.all() if each.name.lower() == name.lower()), None)
