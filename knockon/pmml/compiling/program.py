"""A program being built. Arithmetic on its values adds steps to it, so a model reads like its formulas."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from knockon.pmml.reading.datatypes import MISSING, Symbols, decoder, encode
from knockon.pmml.reading.document import Element, ModelError
from knockon.pmml.running.arithmetic import Op, calculate, sum_known
from knockon.pmml.running.executable import Executable, PythonCall
from knockon.pmml.running.interpreter import Instruction, StepKernel

MAX_SLOTS = 1_000_000
MAX_NESTING = 150
MAX_NUMBERS = 250_000_000


@dataclass(frozen=True, eq=False)
class Value:
    """One number for each row, in a slot of the frame."""

    program: "Program"
    slot: int
    data_type: str = "double"
    literal: str | None = None  # how a constant was written
    choices: tuple[str, ...] = ()  # every text that it can be, where that is known
    order: tuple[str, ...] = ()  # the values of an ordinal field
    item_type: str = "string"  # of a list

    def typed(self, data_type: str, choices: Sequence[str] = ()) -> "Value":
        """The same numbers, read as another type."""
        return Value(self.program, self.slot, data_type, choices=tuple(choices), item_type=self.item_type)

    def as_list(self, item_type: str) -> "Value":
        return Value(self.program, self.slot, "list", item_type=item_type)

    def like(self, other: "Value") -> "Value":
        return replace(other, slot=self.slot, literal=None, choices=())

    def encode(self, text: str | None, source: Element) -> float:
        """A value of this one's type, as it is written in the model file."""
        return self.program.encode(text, self.data_type, source)

    def apply(self, op: Op, *others: "Operand") -> "Value":
        return self.program.calculate(op, self, *others)

    def is_missing(self) -> "Value":
        return self.apply(Op.IS_MISSING)

    def otherwise(self, replacement: "Operand") -> "Value":
        """This value or, where it is missing, the replacement."""
        return self.apply(Op.FIRST_KNOWN, replacement).like(self)

    def equals(self, other: "Operand") -> "Value":
        return self.apply(Op.EQUAL, other)

    def __lt__(self, other: "Operand") -> "Value":
        return self.apply(Op.LESS, other)

    def __gt__(self, other: "Operand") -> "Value":
        return self.program.calculate(Op.LESS, other, self)

    def __add__(self, other: "Operand") -> "Value":
        return self.typed("double") if other == 0 else self.apply(Op.ADD, other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.typed("double") if other == 0 else self.apply(Op.SUBTRACT, other)

    def __mul__(self, other: "Operand") -> "Value":
        return self.typed("double") if other == 1 else self.apply(Op.MULTIPLY, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self.typed("double") if other == 1 else self.apply(Op.DIVIDE, other)

    def __pow__(self, other: "Operand") -> "Value":
        return self.typed("double") if other == 1 else self.apply(Op.POWER, other)

    def __rsub__(self, other: float) -> "Value":
        return self.program.calculate(Op.SUBTRACT, other, self)

    def __rtruediv__(self, other: float) -> "Value":
        return self.program.calculate(Op.DIVIDE, other, self)

    def __neg__(self) -> "Value":
        return 0 - self

    __radd__, __rmul__ = __add__, __mul__


Operand = Value | float


@dataclass(frozen=True)
class Fault:
    """Why a row is refused. A fault in an input is about `field`."""

    reason: str
    field: str | None = None


class Program:
    def __init__(self, input_slots: int, symbols: Symbols) -> None:
        """The first slots are kept for inputs."""
        self.symbols = symbols
        self.faults: list[Fault] = []
        self._slots = input_slots
        self._steps: list[Instruction | PythonCall] = []
        self._constant_slots: dict[str, int] = {}
        self._constants: dict[int, float] = {}  # by slot
        self._multiples: dict[int, tuple[Value, float]] = {}  # the slots that hold a value times a constant
        self._calculated: dict[tuple[int, ...], Value] = {}
        self._checks: list[Value] = []  # Each is a fault's number, or missing for a sound row.
        self._depth = self._entered = self._numbers = 0

    def new_value(self) -> Value:
        self._slots += 1
        if self._slots > MAX_SLOTS:
            raise ModelError(f"the model needs more than {MAX_SLOTS:,} values for each row")
        return Value(self, self._slots - 1)

    def constant(self, number: Operand) -> Value:
        if isinstance(number, Value):
            return number
        key = float(number).hex()
        if key not in self._constant_slots:
            slot = self._constant_slots[key] = self.new_value().slot
            self._constants[slot] = float(number)
        return Value(self, self._constant_slots[key])

    def constant_in(self, value: Value) -> float | None:
        return self._constants.get(value.slot)

    def missing(self, data_type: str = "double") -> Value:
        return self.constant(MISSING).typed(data_type)

    def encode(self, text: str | None, data_type: str, source: Element) -> float:
        """A value written in the model file."""
        try:
            return encode(text, data_type, self.symbols)
        except ValueError:
            source.refuse(f"has {text!r} where a value of type {data_type} belongs")

    def add(
        self,
        kernel: StepKernel,
        inputs: Sequence[Operand],
        outputs: int | list[Value] = 1,
        **arrays: ArrayLike,
    ) -> list[Value]:
        """Add a step, and give its results: so many new values, in adjacent slots, or those given.

        `arrays` are its `table`, `numbers` and `integers`.
        """
        results = [self.new_value() for _ in range(outputs)] if isinstance(outputs, int) else outputs
        slots = [self.constant(value).slot for value in inputs]
        self._steps.append(step := Instruction(kernel, slots, [value.slot for value in results], **arrays))
        self._numbers += step.table.size
        if self._numbers > MAX_NUMBERS:
            raise ModelError(f"the model's tables hold more than {MAX_NUMBERS:,} numbers")
        return results

    def calculate(self, op: Op, *operands: Operand) -> Value:
        values = [self.constant(operand) for operand in operands]
        if op == Op.MULTIPLY:
            values = [value for value in values if self.constant_in(value) != 1] or values
        if len(values) == 1 and op < Op.IS_MISSING:
            return values[0].typed("double")
        key = (op, *(value.slot for value in values))
        if key not in self._calculated:
            result = self._calculated[key] = self.add(calculate, values, integers=[op])[0]
            if op == Op.MULTIPLY and len(values) == 2:
                for value, other in (values, values[::-1]):
                    if (factor := self.constant_in(other)) is not None:
                        self._multiples[result.slot] = value, factor
        return self._calculated[key]

    def sum_known(self, values: Sequence[Value]) -> list[Value]:
        """The sum of the values that are not missing, and their number."""
        # The step does its own multiplying by constants, so that a long weighted sum is one step.
        terms, factors = zip(*(self._multiples.get(value.slot, (value, 1)) for value in values), strict=True)
        return self.add(sum_known, terms, 2, numbers=factors)

    def call(self, function: Callable[..., Any], arguments: Sequence[Value], data_type: str) -> Value:
        """A step in Python, for texts and lists. Its result is missing where `function` fails."""
        result = self.new_value().typed(data_type)
        slots = [value.slot for value in arguments]
        decoders = [decoder(value.data_type) for value in arguments]
        self._steps.append(PythonCall(function, slots, decoders, [result.slot], data_type))
        return result

    def new_fault(self, reason: str, field: str | None = None) -> int:
        self.faults.append(Fault(reason, field))
        return len(self.faults) - 1

    def check(self, *faults: Value) -> None:
        self._checks += faults

    def reject(self, condition: Value, source: Element, reason: str) -> None:
        """Refuse the rows for which the condition is 1."""
        fault = self.new_fault(f"<{source.tag}> on line {source.line} {reason}")
        self.check(self.calculate(Op.ONLY_IF, fault, condition))

    @contextmanager
    def checks_set_aside(self) -> Iterator[list[Value]]:
        """Collect the checks made within, rather than apply them."""
        outer, self._checks = self._checks, []
        inner = self._checks
        try:
            yield inner
            if len(inner) > 1:
                inner[:] = [self.calculate(Op.FIRST_KNOWN, *dict.fromkeys(inner))]
        finally:
            self._checks = outer

    @contextmanager
    def only_when(self, condition: Value | None) -> Iterator[None]:
        """Every step runs for every row, but what fails in a branch that a row does not take is no fault."""
        with self.checks_set_aside() as checks:
            yield
        self.check(*(fault if condition is None else fault.apply(Op.ONLY_IF, condition) for fault in checks))

    @contextmanager
    def nested(self, element: Element) -> Iterator[None]:
        """Bound the depth of what is compiled, and its amount: functions that call functions multiply it."""
        self._depth += 1
        self._entered += 1
        if self._depth > MAX_NESTING:
            element.refuse(f"is nested, or built on other fields, more than {MAX_NESTING} deep")
        if self._entered > MAX_SLOTS:
            element.refuse(f"is past the limit of {MAX_SLOTS:,} expressions")
        yield
        self._depth -= 1

    def first_fault(self) -> Value:
        return self.calculate(Op.FIRST_KNOWN, *dict.fromkeys(self._checks or [self.missing()]))

    def link(self, results: Sequence[Value]) -> Executable:
        return Executable(self._steps, self._constants, self._slots, [value.slot for value in results])
