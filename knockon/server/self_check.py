"""What is wrong with knockon itself."""

from collections.abc import Callable, Iterable

Check = Callable[[], Iterable[str]]


class SelfCheck:
    def __init__(self, *checks: Check) -> None:
        self._checks = checks

    def problems(self) -> list[str]:
        """In words for an operator."""
        return [problem for check in self._checks for problem in check()]
