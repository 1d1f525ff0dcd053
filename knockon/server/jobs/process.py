"""Running one order in a process that yields the processor and, if need be, its memory to the server."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from knockon.server.jobs.tasks import Failed, Finished, HasRead, JobProgress, Order, Recall

_NICENESS = 10
_MAX_LINE_BYTES = 16 << 20

_encode = msgspec.json.Encoder(enc_hook=lambda value: str(value) if isinstance(value, Path) else float(value))
_decode = msgspec.json.Decoder(JobProgress | HasRead | Recall | Finished | Failed)


async def carry_out(
    order: Order, on_step: Callable[[JobProgress | HasRead], None], recall: Callable[[], Awaitable[None]]
) -> Finished | Failed:
    """Cancelling this kills the process."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "knockon.server.jobs.worker"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=_MAX_LINE_BYTES,
        start_new_session=True,
        env=os.environ | {"TMPDIR": str(order.folder)},  # so that a killed job leaves nothing elsewhere
    )
    assert process.stdin and process.stdout
    try:
        with suppress(OSError, psutil.Error):
            psutil.Process(process.pid).nice(_NICENESS)
            # When memory runs out, Linux kills the job and not the server.
            Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")  # noqa: ASYNC240
        process.stdin.write(_encode.encode(order) + b"\n")
        async for line in process.stdout:
            message: JobProgress | HasRead | Recall | Finished | Failed = _decode.decode(line)
            if isinstance(message, JobProgress | HasRead):
                on_step(message)
            elif isinstance(message, Recall):
                await recall()
                process.stdin.write(b"\n")
            else:
                return message
        if await process.wait() == -signal.SIGKILL:
            return Failed("its process was killed, most likely for lack of memory", bad_input=True)
        return Failed(f"its process ended with status {process.returncode}", bad_input=False)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
