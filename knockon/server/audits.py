"""Audits of the store. Each runs in a process of its own, since it mines and replays."""

import asyncio
import sys

import msgspec

from knockon.analysis.audit import Audit
from knockon.core.errors import Conflict, InputError


class Audits:
    def __init__(self, store: str, topology: str | None) -> None:
        self.latest: Audit | None = None
        self._command = [sys.executable, "-P", "-m", "knockon", "audit", "--format=json"]
        self._command += [f"--topology={topology}"] if topology else []
        self._store, self._running = store, asyncio.Lock()

    async def run(self, days: int, group_by: tuple[str, ...]) -> Audit:
        if self._running.locked():
            raise Conflict("an audit is running: its result will show in a moment")
        async with self._running:
            options = f"--since={days}d", f"--group-by={','.join(group_by)}", "--", self._store
            pipe = asyncio.subprocess.PIPE
            process = await asyncio.create_subprocess_exec(*self._command, *options, stdout=pipe, stderr=pipe)
            try:
                printed, complaint = await process.communicate()
            finally:
                if process.returncode is None:
                    process.kill()
        if process.returncode:
            raise InputError(complaint.decode().strip().rpartition("\n")[2].removeprefix("Error: "))
        self.latest = msgspec.json.decode(printed, type=Audit)
        return self.latest
