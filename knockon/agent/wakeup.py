"""A named pipe on which `knockon emit` wakes the agent. Windows has none, so there the agent polls."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PIPE_FILE = "doorbell"
_POLL_S = 1

if sys.platform == "win32":

    def wake_agent(state: Path) -> bool:
        return False

    @contextmanager
    def listen(state: Path, wake: Callable[[], object]) -> Iterator[None]:
        async def poll() -> None:
            while True:
                await asyncio.sleep(_POLL_S)
                wake()

        (state / PIPE_FILE).touch()
        polling = asyncio.create_task(poll())
        try:
            yield
        finally:
            polling.cancel()

else:

    def wake_agent(state: Path) -> bool:
        """Returns whether an agent is listening. One that is not looks in its inbox when it starts."""
        try:
            pipe = os.open(state / PIPE_FILE, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False
        with suppress(OSError):  # A full pipe will wake it anyway.
            os.write(pipe, b"!")
        os.close(pipe)
        return True

    @contextmanager
    def listen(state: Path, wake: Callable[[], object]) -> Iterator[None]:
        """Have the running loop call `wake` after each `wake_agent`."""

        def answer() -> None:
            os.read(pipe, 4096)
            wake()

        with suppress(FileExistsError):
            os.mkfifo(state / PIPE_FILE)
        # Also open for writing, or it would read as closed whenever no `emit` has it open.
        pipe = os.open(state / PIPE_FILE, os.O_RDWR | os.O_NONBLOCK)
        loop = asyncio.get_running_loop()
        loop.add_reader(pipe, answer)
        try:
            yield
        finally:
            loop.remove_reader(pipe)
            os.close(pipe)
