"""Runs a list of steps over a frame: a float64 array with a line for each slot and a column for each row.

A step is a kernel and the arrays that it works from. All such kernels have one signature and are called
by address, so a model is only data, and a whole model runs in one call.

`_address` and `_call` use numba's own calling convention, which is not a public interface. The public way,
typed lists of `cfunc`s and of their arrays, costs 156 ns a step against 9 ns; a small model has 40 steps.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import carray, types
from numba.extending import intrinsic
from numpy.typing import ArrayLike

from knockon.engine.arrays import Floats, Integers
from knockon.engine.kernels import kernel


class StepData(NamedTuple):
    """What a kernel is given. Its docstring says what the table, numbers and integers hold."""

    inputs: Integers  # the slots that it reads
    outputs: Integers  # the slots that it fills
    table: Floats
    numbers: Floats
    integers: Integers
    memory: Floats  # a line for each host, kept from row to row


StepKernel = Callable[[Floats, StepData], None]
NO_MEMORY = np.zeros((0, 0))

_MATRIX, _INTEGERS = types.float64[:, ::1], types.int64[::1]
_STEP = types.NamedTuple((_INTEGERS, _INTEGERS, _MATRIX, types.float64[::1], _INTEGERS, _MATRIX), StepData)


def step_kernel(function: StepKernel) -> StepKernel:
    """Make a function a step's kernel. It is compiled when a model first needs it."""
    return kernel(no_cpython_wrapper=True)(function)


class Instruction:
    """A step: its kernel, and the arrays of its `StepData`."""

    def __init__(
        self,
        kernel: StepKernel,
        inputs: ArrayLike = (),
        outputs: ArrayLike = (),
        table: ArrayLike = ((),),
        numbers: ArrayLike = (),
        integers: ArrayLike = (),
    ) -> None:
        self.kernel = kernel
        self.inputs, self.outputs = np.array(inputs, np.int64), np.array(outputs, np.int64)
        self.table, self.numbers = (np.ascontiguousarray(part, np.float64) for part in (table, numbers))
        self.integers = np.array(integers, np.int64)

    def words(self) -> list[int]:
        """The kernel's address, then the address and shape of each array."""
        words = [_address(self.kernel)]
        for array in (self.inputs, self.outputs, self.table, self.numbers, self.integers):
            words += [array.ctypes.data, *array.shape]
        return words


class Routine:
    """Instructions that run in one call."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions  # They own the arrays that the code points to.
        self._code = np.array([instruction.words() for instruction in instructions], np.int64)

    def run(self, frame: Floats, memory: Floats) -> None:
        _run(self._code, frame, memory)

    def bound_to(self, frame: Floats) -> Callable[[], None]:
        """A quicker call for one frame and no memory."""
        places = np.array([self._code.ctypes.data, *self._code.shape, frame.ctypes.data, *frame.shape])
        # Called directly, the compiled function spares numba's search for one that fits the arguments.
        compiled: Any = _run_at
        call = functools.partial(compiled.compile((types.int64,)), places.ctypes.data)
        call.__dict__["owners"] = self, frame, places  # It holds only their addresses.
        return call

    def __reduce__(self) -> tuple[Any, ...]:
        return Routine, (self._instructions,)  # A copy needs addresses of its own.


@functools.cache
def _address(function: Any) -> int:
    function.compile((_MATRIX, _STEP))
    compiled = function.overloads[_MATRIX, _STEP]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name))


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate


@intrinsic  # type: ignore[untyped-decorator]
def _call(typing_context: Any, address: Any, frame: Any, step: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention, taken = context.call_conv, signature.args[1:]
        function = builder.inttoptr(
            arguments[0], convention.get_function_type(types.none, taken).as_pointer()
        )
        status, _ = convention.call_function(builder, function, types.none, taken, arguments[1:])
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(address, _MATRIX, _STEP), generate


@kernel(inline="always")
def records(numbers: Floats, dtype: Any, count: int) -> Any:
    """So many items from where `numbers` start. `view` and `reshape` take longer than a small step does."""
    return carray(_pointer(numbers.ctypes.data), count, dtype)


@kernel
def _run(code: Integers, frame: Floats, memory: Floats) -> None:
    """`code` has a line of `Instruction.words` for each step."""
    # Arrays made from bare addresses have no reference count, which would cost more than most steps do.
    bare_frame = carray(_pointer(frame.ctypes.data), frame.shape, np.float64)
    bare_memory = carray(_pointer(memory.ctypes.data), memory.shape, np.float64)
    for line in range(len(code)):
        step = StepData(
            carray(_pointer(code[line, 1]), code[line, 2], np.int64),
            carray(_pointer(code[line, 3]), code[line, 4], np.int64),
            carray(_pointer(code[line, 5]), (code[line, 6], code[line, 7]), np.float64),
            carray(_pointer(code[line, 8]), code[line, 9], np.float64),
            carray(_pointer(code[line, 10]), code[line, 11], np.int64),
            bare_memory,
        )
        _call(code[line, 0], bare_frame, step)


@kernel(nogil=False)  # Letting go of the GIL takes as long as several steps.
def _run_at(address: int) -> None:
    """`_run` by the address of its arrays' addresses and shapes, which is quicker to pass."""
    code, steps, words, frame, slots, rows = carray(_pointer(address), 6, np.int64)
    _run(
        carray(_pointer(code), (steps, words), np.int64),
        carray(_pointer(frame), (slots, rows), np.float64),
        carray(_pointer(frame), (0, 0), np.float64),
    )
