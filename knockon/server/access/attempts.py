"""Limits on guessing passwords."""

import math
from collections import deque

from knockon.core.errors import TooMany

ATTEMPT_WINDOW_S = 300
# The tightest limit is on the pair, so that one stranger cannot lock a user out.
MAX_FAILURES_FOR_NAME_AT_ADDRESS = 5
MAX_FAILURES_FOR_ADDRESS = 30
MAX_FAILURES_FOR_NAME = 50
MAX_FAILURES_IN_ALL = 2_000


class Attempts:
    """An attempt counts as failed from its start, so that parallel guesses gain nothing."""

    def __init__(self) -> None:
        self._failures: deque[tuple[float, str, str]] = deque()

    def start(self, name: str, address: str, now: float) -> None:
        while self._failures and self._failures[0][0] <= now - ATTEMPT_WINDOW_S:
            self._failures.popleft()
        name = name.lower()
        for limit, times in (
            (MAX_FAILURES_FOR_NAME_AT_ADDRESS, self._times(name, address)),
            (MAX_FAILURES_FOR_ADDRESS, self._times(None, address)),
            (MAX_FAILURES_FOR_NAME, self._times(name, None)),
            (MAX_FAILURES_IN_ALL, self._times(None, None)),
        ):
            if len(times) >= limit:
                wait = math.ceil(times[-limit] + ATTEMPT_WINDOW_S - now)
                raise TooMany(f"too many failed attempts; try again in {wait} s", wait)
        self._failures.append((now, name, address))

    def succeed(self, name: str, address: str) -> None:
        self._failures = deque(entry for entry in self._failures if entry[1:] != (name.lower(), address))

    def _times(self, name: str | None, address: str | None) -> list[float]:
        return [at for at, who, where in self._failures if name in (None, who) and address in (None, where)]
