"""What is wrong with knockon itself."""

from collections.abc import Callable
from typing import NamedTuple


class SelfCheck(NamedTuple):
    problems: Callable[[], list[str]]  # in words for an operator
