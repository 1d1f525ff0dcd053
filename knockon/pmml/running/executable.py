"""A finished program: the steps that its results need, ready to run on one row or many."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from knockon.engine.arrays import Floats
from knockon.pmml.reading.datatypes import MISSING, Decoder, Symbols, encode
from knockon.pmml.running.interpreter import Instruction, Routine


@dataclass(frozen=True)
class PythonCall:
    """A step for what kernels cannot do. It runs once for each distinct set of arguments."""

    function: Callable[..., Any]
    inputs: list[int]
    decoders: list[Decoder]
    outputs: list[int]
    output_type: str

    def run(self, frame: Floats, symbols: Symbols) -> None:
        if frame.shape[1] == 1:
            frame[self.outputs[0], 0] = self._result(map(frame.item, self.inputs), symbols)
            return
        arguments = frame[self.inputs].view(np.int64)  # as bits, so that NaN equals NaN
        changes = np.append(True, (arguments[:, 1:] != arguments[:, :-1]).any(axis=0))
        keys = np.ascontiguousarray(arguments.T[changes]).view(f"V{8 * len(self.inputs)}").ravel().tolist()
        results = {key: self._result(iter(array("d", key)), symbols) for key in dict.fromkeys(keys)}
        found = np.fromiter(map(results.__getitem__, keys), np.float64, len(keys))
        frame[self.outputs[0]] = found[np.cumsum(changes) - 1]

    def _result(self, numbers: Iterator[float], symbols: Symbols) -> float:
        try:
            arguments = []
            for decode in self.decoders:
                number = next(numbers)
                arguments.append(decode(symbols, number) if number == number else None)
            return encode(self.function(*arguments), self.output_type, symbols)
        except (ValueError, ArithmeticError, IndexError, TimeoutError):
            return MISSING


class Executable:
    def __init__(
        self,
        steps: Sequence[Instruction | PythonCall],
        constants: dict[int, float],
        slots: int,
        results: Sequence[int],
    ) -> None:
        kept, read = _needed(steps, results)
        self.slots, self.slots_in_use = slots, len(read)
        self.stages: list[Routine | PythonCall] = []
        for native, group in groupby(kept, lambda step: isinstance(step, Instruction)):
            run: list[Any] = list(group)
            self.stages += [Routine(run)] if native else run
        self._constant_slots = [slot for slot in constants if slot in read]
        self._constants = np.array([constants[slot] for slot in self._constant_slots]).reshape(-1, 1)

    def new_frame(self, rows: int) -> Floats:
        frame = np.empty((self.slots, rows))
        frame[self._constant_slots] = self._constants
        return frame

    def run(self, frame: Floats, memory: Floats, symbols: Symbols) -> None:
        for stage in self.stages:
            if isinstance(stage, Routine):
                stage.run(frame, memory)
            else:
                stage.run(frame, symbols)


def _needed(
    steps: Sequence[Instruction | PythonCall], results: Sequence[int]
) -> tuple[list[Instruction | PythonCall], set[int]]:
    """The steps that lead to the results, and the slots that are read on the way."""
    kept, read = [], set(results)
    for step in reversed(steps):
        if not read.isdisjoint(step.outputs):
            kept.append(step)
            read.update(step.inputs)
    return kept[::-1], read
