"""Derived attributes: a small document each, beside the samples and never inside their files."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from knockon.sources.duck import literal
from knockon.store.location import StoreLocation

FOLDER = "attributes"

Level = Literal["record", "host", "site"]


class Attribute(Struct, frozen=True, kw_only=True):
    name: str
    expression: str
    per: Level = "record"  # for a host or a site, the expression is an aggregate over its records
    uses: tuple[str, ...] = ()  # the columns that the expression reads, in lower case
    numeric: bool = True
    across_hosts: bool = True  # whether a host's value may depend on other hosts' samples
    cases: dict[str, str] = {}  # values given to single hosts or sites, from which the expression is built
    values: str | None = None  # the Parquet file of a materialized attribute

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that tie its values to the samples."""
        if self.per == "record":
            return ("_row",)
        return ("host", "site") if self.values and self.per == "site" else (self.per,)


class Attributes:
    """The derived attributes of one store."""

    def __init__(self, location: StoreLocation) -> None:
        self._location = location

    def all(self) -> list[Attribute]:
        names = sorted(f"{FOLDER}/{file.base_name}" for file in self._location.listing(FOLDER))
        documents = filter(None, (self._location.read(name) for name in names if name.endswith(".json")))
        return [msgspec.json.decode(document, type=Attribute) for document in documents]

    def save(self, attribute: Attribute) -> None:
        self._location.write(_document(attribute), msgspec.json.encode(attribute))

    def delete(self, attribute: Attribute) -> None:
        self._location.delete(_document(attribute))


def case_condition(level: Level, member: str) -> str:
    """The key, in `Attribute.cases`, of one host's or site's own value."""
    return f"{level} = {literal(member)}"


def case_expression(cases: dict[str, str]) -> str:
    """The SQL that gives each host or site its own value."""
    # "host" sorts before "site", so a host's own value wins over its site's.
    whens = " ".join(f"WHEN {condition} THEN {cases[condition]}" for condition in sorted(cases))
    return f"CASE {whens} END"


def telling_of_other_hosts(derived: Sequence[Attribute]) -> set[str]:
    """The attributes, in lower case, whose value for one host depends on another's samples."""
    return with_dependents({each.name.lower() for each in derived if each.across_hosts}, derived)


def with_dependents(names: set[str], derived: Sequence[Attribute]) -> set[str]:
    """These attributes and all that are derived from them, in lower case."""
    more = {each.name.lower() for each in derived if names.intersection(each.uses)} - names
    return with_dependents(names | more, derived) if more else names


def _document(attribute: Attribute) -> str:
    return f"{FOLDER}/{attribute.name.lower()}.json"
