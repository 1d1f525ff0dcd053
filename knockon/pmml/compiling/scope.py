"""The fields that a model can name: its own, then those of the models around it."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from knockon.engine.arrays import Floats
from knockon.pmml.compiling.conversions import as_declared, numeric
from knockon.pmml.compiling.dictionary import Dictionary
from knockon.pmml.compiling.program import Program, Value
from knockon.pmml.reading.datatypes import NUMERIC, to_number, to_text
from knockon.pmml.reading.document import Element
from knockon.pmml.running.arithmetic import Op
from knockon.pmml.running.interpreter import NO_MEMORY

NO_TARGET = "_target"


@dataclass(frozen=True)
class TargetField:
    """A field that a model predicts. Within a model its categories are texts, spelled by `label`."""

    name: str = NO_TARGET
    data_type: str | None = None
    continuous: bool = False
    ordinal: bool = False
    declared: Sequence[Element] = ()

    @property
    def categories(self) -> list[str]:
        return list(dict.fromkeys(self.label(entry["value"]) for entry in self.declared))

    def label(self, text: str) -> str:
        """One spelling for each category, so that "1" and "1.0" are the same in a numeric field."""
        return _spelling(text, self.data_type) if self.data_type in NUMERIC else text

    def in_order(self, labels: Iterable[str]) -> list[str]:
        """These labels, in the data dictionary's order; that order settles ties."""
        found = dict.fromkeys(labels)
        return list({**{label: None for label in self.categories if label in found}, **found})


@dataclass
class Scope:
    dictionary: Dictionary
    program: Program
    compile_expression: Callable[[Element, "Scope"], Value]
    parent: "Scope | None" = None
    targets: Sequence[TargetField] = (TargetField(),)
    single: bool = False  # whether the model works in 32 bits
    values: dict[str, Value] = field(default_factory=dict)
    derived: dict[str, Element] = field(default_factory=dict)
    results: dict[str, Value] = field(default_factory=dict)  # the Output fields that the caller gets
    _compiled: dict[str, tuple[Value, list[Value]] | None] = field(default_factory=dict)

    @property
    def target(self) -> TargetField:
        return self.targets[0]

    def target_named(self, name: str) -> TargetField:
        return next((target for target in self.targets if target.name == name), TargetField())

    def inner(self) -> "Scope":
        return Scope(self.dictionary, self.program, self.compile_expression, self, self.targets, self.single)

    def define(self, containers: Iterable[Element]) -> None:
        """Derived fields are compiled when first used, so an unused one costs nothing and refuses nothing."""
        for container in containers:
            self.derived |= {
                entry["name"]: entry for entry in container.children if entry.tag == "DerivedField"
            }

    def derive_afresh(self) -> None:
        """Work out the transformation dictionary's fields again here, from this scope's treated values."""
        outermost = self
        while outermost.parent:
            outermost = outermost.parent
        for name, entry in outermost.derived.items():
            if self.definition(name) is entry and name not in self.values:
                self.derived[name] = entry

    def field(self, name: str, source: Element) -> Value:
        scope: Scope | None = self
        while scope:
            # A derived field may take the name of the field that it is made from.
            if name in scope.derived and scope._compiled.get(name, ()) is not None:
                return scope._derive(name)
            if name in scope.values:
                return scope.values[name]
            if name in scope.derived and name not in self.dictionary.fields:
                source.refuse(f"makes the field {name!r} depend on itself")
            scope = scope.parent
        if self.program is not self.dictionary.program:
            source.refuse(f"needs the field {name!r}, which the table of instances lacks")
        return self.dictionary.read_unlisted(name, source)

    def evaluate(self, element: Element) -> Value:
        """The value of an expression, or of the one within an element."""
        return self.compile_expression(element, self)

    def declared(self, element: Element) -> Value:
        """The value of a derived field or a function, in the type that it declares."""
        return as_declared(self.evaluate(element), element)

    def number(self, name: str, source: Element) -> Value:
        return numeric(self.field(name, source), source)

    def rounded(self, value: Value) -> Value:
        """To the precision that the model works in."""
        return value.apply(Op.SINGLE) if self.single else value

    def definition(self, name: str) -> Element | None:
        return self.derived.get(name) or (self.parent.definition(name) if self.parent else None)

    def derive_columns(
        self, names: Sequence[str], known: Mapping[str, tuple[str, Floats]], source: Element
    ) -> Floats:
        """Work out fields now, for rows in the model file. `known` gives types and columns by name."""
        program = Program(len(known), self.program.symbols)
        scope = Scope(self.dictionary, program, self.compile_expression)
        scope.values = {
            name: Value(program, slot, kind) for slot, (name, (kind, _)) in enumerate(known.items())
        }
        outer: Scope | None = self
        while outer:
            scope.derived = {
                name: entry for name, entry in outer.derived.items() if name not in known
            } | scope.derived
            outer = outer.parent
        values = [scope.field(name, source) for name in names]
        executable = program.link(values)
        columns = np.array([column for _, column in known.values()])
        frame = executable.new_frame(columns.shape[1])
        frame[: len(known)] = columns
        executable.run(frame, NO_MEMORY, program.symbols)
        return frame[[value.slot for value in values]]

    def _derive(self, name: str) -> Value:
        compiled = self._compiled.get(name)
        if compiled is None:
            self._compiled[name] = None
            definition = self.derived[name]
            definition.read = True
            definition.all("Interval")
            with self.program.checks_set_aside() as checks:
                value = self.declared(definition)
            compiled = self._compiled[name] = value, checks
        self.program.check(*compiled[1])
        return compiled[0]


@functools.lru_cache(maxsize=4096)  # A forest names its few classes at every leaf.
def _spelling(text: str, data_type: str) -> str:
    try:
        number = to_number(text, "double")
    except ValueError:
        return text
    if data_type == "boolean":
        return to_text(number != 0)
    return str(int(number) if data_type == "integer" and number.is_integer() else number)
