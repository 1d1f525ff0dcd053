"""How long work says where it is, without printing."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the steps done and the steps in all (0 when unknown)."""


def no_progress(stage: str, done: int, total: int) -> None:
    pass
