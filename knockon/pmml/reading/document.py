"""A PMML file as a tree of elements that know their line, and whether anything has read them."""

import functools
import math
import re
from collections.abc import Collection, Mapping
from typing import NoReturn, TypeVar
from xml.parsers import expat

from knockon.core.errors import InputError

T = TypeVar("T")

MAX_ELEMENTS = 10_000_000
MAX_DEPTH = 20_000

# These may be left unread: they describe the model, or matter only to a result that asks for them.
_HARMLESS = {
    *("Extension", "Header", "MiningBuildTask", "ModelStats", "ModelExplanation", "Taxonomy", "Partition"),
    *("KohonenMap", "Covariances", "PCovMatrix", "EventValues", "Decisions", "Comparisons", "Value"),
    *("DerivedField", "DefineFunction", "DataField", "ScoreDistribution", "RuleSelectionMethod"),
}
# Attributes that producers wrote with "x-" before, or instead of, the standard taking them in.
_EXTENSION_ATTRIBUTES = {
    *("x-mathContext", "x-missingPredictionTreatment", "x-missingThreshold", "x-invalidValueReplacement"),
    *("x-leakage", "x-wordRE"),
}
_ARRAY_ITEM = re.compile(r'"((?:\\"|[^"])*)"|(\S+)')
_NO_CHILDREN: list["Element"] = []


class ModelError(InputError):
    """A fault in the model file. The message starts with its line; `load_model` adds the file's name."""


class Element:
    __slots__ = ("attributes", "children", "line", "read", "tag", "text")

    def __init__(self, tag: str, attributes: dict[str, str], line: int) -> None:
        self.tag = tag
        self.attributes = attributes  # never changed in place, since elements share them
        self.line = line
        self.children = _NO_CHILDREN
        self.text = ""
        self.read = False

    def refuse(self, reason: str) -> NoReturn:
        raise ModelError(f"line {self.line}: <{self.tag}> {reason}")

    def all(self, *tags: str) -> list["Element"]:
        found = [child for child in self.children if child.tag in tags]
        for child in found:
            child.read = True
        return found

    def within(self, container: str, tag: str) -> list["Element"]:
        return [child for parent in self.all(container) for child in parent.all(tag)]

    def find(self, *tags: str) -> "Element | None":
        for child in self.children:
            if child.tag in tags:
                child.read = True
                return child
        return None

    def one(self, *tags: str) -> "Element":
        found = self.find(*tags)
        if found is None:
            unread = [child for child in self.children if not child.read and child.tag not in _HARMLESS]
            wanted = " or ".join(f"<{tag}>" for tag in tags)
            self.refuse(
                f"needs {wanted}" + (f"; it has <{unread[0].tag}> on line {unread[0].line}" if unread else "")
            )
        return found

    def some(self, *tags: str) -> list["Element"]:
        """As `all`, but there must be one."""
        return self.all(*tags) or [self.one(*tags)]

    def set_aside(self) -> None:
        """Accept whatever this element holds, read or not."""
        waiting = [self]
        for element in waiting:
            element.read = True
            waiting += element.children

    def get(self, name: str) -> str | None:
        return self.attributes.get(name)

    def __getitem__(self, name: str) -> str:
        if name not in self.attributes:
            self.refuse(f"needs the attribute {name}")
        return self.attributes[name]

    def adopt_extension_attributes(self) -> None:
        for name in _EXTENSION_ATTRIBUTES.intersection(self.attributes):
            self.attributes = {name.removeprefix("x-"): self.attributes[name]} | self.attributes

    def number(self, name: str, default: float | None = None) -> float:
        """A numeric attribute, which is required unless it has a default."""
        if default is not None and not self.attributes.get(name):
            return default
        return self.to_number(self[name])

    def to_number(self, text: str) -> float:
        try:
            return float(text)
        except ValueError:
            self.refuse(f"has {text!r} where a number belongs")

    def count(self, name: str, default: int | None = None, least: int = 0, most: int = MAX_ELEMENTS) -> int:
        number = self.number(name, default)
        if not least <= number <= most or number != math.floor(number):
            self.refuse(f"needs a whole number from {least:,} to {most:,} for {name}")
        return int(number)

    def flag(self, name: str, default: bool = False) -> bool:
        return self.option(name, {"true": True, "1": True, "false": False, "0": False}, str(default).lower())

    def choice(self, name: str, known: Collection[str], default: str | None = None) -> str:
        text = self[name] if default is None else self.attributes.get(name, default)
        if text in known:
            return text
        if text.removeprefix("x-") not in known:
            self.refuse(f'with {name}="{text}" is not supported')
        return text.removeprefix("x-")

    def option(self, name: str, meanings: Mapping[str, T], default: str | None = None) -> T:
        return meanings[self.choice(name, meanings, default)]

    def items(self) -> list[str]:
        """The values of an Array."""
        if '"' not in self.text:
            return self.text.split()
        return [bare or quoted.replace('\\"', '"') for quoted, bare in _ARRAY_ITEM.findall(self.text)]

    def numbers(self, length: int) -> list[float]:
        """The values of the dense or sparse array in this element, which must be `length` long."""
        array = self.one("Array", "REAL-SparseArray", "INT-SparseArray")
        if array.tag == "Array":
            values = [array.to_number(item) for item in array.items()]
            if len(values) != length:
                array.refuse(f"has {len(values)} values where {length} are needed")
            return values
        values = [array.number("defaultValue", 0)] * length
        places = [item for indices in array.all("Indices") for item in indices.items()]
        entries = [item for part in array.all("REAL-Entries", "INT-Entries") for item in part.items()]
        if len(places) != len(entries) or not all(1 <= array.to_number(at) <= length for at in places):
            array.refuse(f"needs one index from 1 to {length} for each entry")
        for place, entry in zip(places, entries, strict=True):
            values[int(float(place)) - 1] = array.to_number(entry)
        return values

    def rows(self) -> list[dict[str, str]]:
        """The InlineTable in this element. Columns go by their names without a namespace prefix."""
        rows = self.one("InlineTable").all("row")
        cells = [{cell.tag: cell.text for cell in row.children} for row in rows]
        for row in rows:
            row.set_aside()
        return cells

    def refuse_what_is_unread(self) -> None:
        """Whatever the compiler passed over might have changed the result."""
        standard: set[str] = set()
        waiting = [self]
        while waiting:
            element = waiting.pop()
            for child in element.children:
                if child.read:
                    waiting.append(child)
                elif child.tag not in _HARMLESS:
                    child.refuse(f"is not supported in <{element.tag}>")
            if not standard.issuperset(element.attributes):
                for name in element.attributes:
                    if name.startswith("x-") and name not in _EXTENSION_ATTRIBUTES:
                        element.refuse(f"with the attribute {name} is not supported")
                standard.update(element.attributes)


def local_name(name: str) -> str:
    return name.rpartition(":")[2]


def parse_document(data: bytes) -> Element:
    """The root element. Namespaces are ignored, since files in the wild spell them in many ways."""
    parser = expat.ParserCreate()
    path = [Element("", {}, 0)]
    text: list[str] = []
    elements = 0

    @functools.lru_cache(1024)  # Most of a forest's elements repeat another, and can share its attributes.
    def shared(*names_and_values: str) -> dict[str, str]:
        words = iter(names_and_values)
        return dict(zip(words, words, strict=False))

    def start(tag: str, attributes: list[str]) -> None:
        nonlocal elements
        element = Element(
            local_name(tag) if ":" in tag else tag, shared(*attributes), parser.CurrentLineNumber
        )
        if (parent := path[-1]).children:
            parent.children.append(element)
        else:
            parent.children = [element]
        path.append(element)
        text.clear()
        elements += 1
        if elements > MAX_ELEMENTS or len(path) > MAX_DEPTH + 1:
            element.refuse(f"is past the limit of {MAX_ELEMENTS:,} elements, {MAX_DEPTH:,} deep")

    def end(tag: str) -> None:
        element = path.pop()
        if text and not element.children:
            element.text = "".join(text)

    def doctype(name: str, system_id: str | None, public_id: str | None, has_declarations: bool) -> None:
        if system_id or has_declarations:
            raise ModelError(f"line {parser.CurrentLineNumber}: a DOCTYPE with entities or a DTD is refused")

    parser.buffer_text = parser.ordered_attributes = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = text.append, doctype
    try:
        parser.Parse(data, True)
    except ModelError:
        raise
    except expat.ExpatError as error:
        raise ModelError(f"line {error.lineno}: not XML: {expat.ErrorString(error.code)}") from None
    except (ValueError, LookupError) as error:
        raise ModelError(f"line 1: {error}; save the file as UTF-8") from None
    finally:
        parser.StartElementHandler = parser.StartDoctypeDeclHandler = None  # They refer to the parser.
    return path[0].children[0]
