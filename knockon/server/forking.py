"""Encoding a large state as it is now, while the event loop goes on changing it."""

import asyncio
import gc
import os
import signal
from collections.abc import Callable
from typing import NoReturn

CHILD_WAIT_S = 60
_OUTPUT = 3  # the child's descriptor after the standard ones


async def encode_in_a_fork(encode: Callable[[], bytes]) -> bytes:
    """`encode()` of a copy of this process, made before this first yields.

    Only the calling thread is copied, so `encode` must take no lock and do no I/O. A child that
    hangs even so, as in a library's own fork handler, is killed.
    """
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe:
        try:
            if (child := os.fork()) == 0:
                _be_the_child(encode, writing)
        finally:
            os.close(writing)
        try:
            encoded = await asyncio.wait_for(asyncio.to_thread(pipe.read), CHILD_WAIT_S)
        except TimeoutError:
            os.kill(child, signal.SIGKILL)
            raise ChildProcessError(f"the process that encodes it took over {CHILD_WAIT_S} s") from None
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            _, status = await asyncio.to_thread(os.waitpid, child, 0)
    if status:
        raise ChildProcessError("the process that encodes it failed, perhaps for lack of memory")
    return encoded


def _be_the_child(encode: Callable[[], bytes], output: int) -> NoReturn:
    try:
        gc.disable()  # A finaliser might wait for a thread that was not copied.
        # Should the server be killed, its ports and its folder's lock must not live on here.
        os.dup2(output, _OUTPUT)
        os.closerange(_OUTPUT + 1, os.sysconf("SC_OPEN_MAX"))
        with os.fdopen(_OUTPUT, "wb") as pipe:
            pipe.write(encode())
        os._exit(0)
    finally:
        os._exit(1)
