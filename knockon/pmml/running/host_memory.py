"""What a model keeps from row to row: a line of numbers for each host, or for each block within a host."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

MAX_MEMORY = 300_000


@dataclass
class MemoryPlan:
    width: int = 0
    line_slots: dict[tuple[str, ...], int] = field(default_factory=dict)  # by the fields that mark a block
    holds_text: bool = False


class HostMemory:
    def __init__(self, plan: MemoryPlan) -> None:
        self.memory = np.zeros((1, plan.width))
        self._lines: dict[str, dict[tuple[object, ...], int]] = {}
        self._free = [0]

    def line(self, host: object, blocks: tuple[str, ...], block: Iterable[object]) -> int:
        """The line for a host's rows that have these values in these fields. `memory` may grow."""
        lines, key = self._lines.setdefault(str(host), {}), (blocks, *map(str, block))
        if key not in lines:
            if not self._free:
                self._free = list(range(len(self.memory), 2 * len(self.memory)))
                self.memory = np.concatenate([self.memory, np.zeros_like(self.memory)])
            lines[key] = self._free.pop()
        return lines[key]

    def forget(self, host: object) -> None:
        lines = list(self._lines.pop(str(host), {}).values())
        self.memory[lines] = 0
        self._free += lines
