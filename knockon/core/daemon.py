"""What the long-running commands share: their tasks, their retries, and how they stop."""

import asyncio
import logging
import random
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_CAUSES_LOGGED = 3

log = logging.getLogger(__name__)


def run_until_signalled(main: Callable[[asyncio.Event], Coroutine[Any, Any, None]]) -> None:
    """Run `main(stop)`, where SIGTERM and Ctrl-C set `stop`."""

    async def run() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            if sys.platform == "win32":
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
            else:  # This also wakes the loop when the signal lands on another thread.
                loop.add_signal_handler(number, stop.set)
        await main(stop)

    # The default loop of Windows cannot watch the MQTT socket.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(run())


async def race(*work: Coroutine[Any, Any, object]) -> None:
    """Run these until one ends, cancel the rest, and raise what that one raised."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        # Python 3.11's `wait_for`, which libraries use, can swallow a cancellation: insist.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=1)
        for task in tasks:
            if not task.cancelled():
                task.exception()  # Seen, so that asyncio does not report a second failure at exit.
    for task in done:
        task.result()


async def wait_at_most(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def in_background(work: Callable[[], T]) -> asyncio.Future[T]:
    """Like `asyncio.to_thread`, for work that may hang: its thread cannot keep the process from exiting."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:  # Such as a panic in a Rust library: nobody must wait for ever.
            outcome.set_exception(error)

    awaitable = asyncio.wrap_future(outcome)
    threading.Thread(target=run, daemon=True).start()
    return awaitable


def back_off(failures: int, first_s: float, longest_s: float) -> float:
    """Seconds to wait: doubling, and jittered so that a fleet does not return all at once."""
    return min(first_s * 2.0 ** min(failures, 20), longest_s) * random.uniform(0.5, 1)


class Trouble:
    """A failure that may last. Its first few causes are logged, and its end, but not each try."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._logged: set[str] = set()
        self.message: str | None = None

    def report(self, cause: object) -> None:
        self.message = f"{self._what}: {cause}"
        if self.message not in self._logged and len(self._logged) < _CAUSES_LOGGED:
            self._logged.add(self.message)
            log.warning(self.message)

    def clear(self) -> None:
        if self.message is not None:
            log.info(f"{self._what}: working again")
            self._logged.clear()
        self.message = None
