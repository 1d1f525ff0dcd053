"""Real daemons in processes of their own, for tests and benchmarks."""

import asyncio
import signal
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, asynccontextmanager, suppress
from types import SimpleNamespace

from testbed.support import KNOCKON, free_port, program, wait_for


class Daemon:
    """A process that can be killed and started again. Its output gathers in `log`."""

    def __init__(self, command, log, **options):
        self._command = [str(word) for word in command]
        self._options = options
        self.log = log
        self.start()

    def start(self):
        with self.log.open("a") as output:
            self.process = subprocess.Popen(self._command, stdout=output, stderr=output, **self._options)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)


class Daemons(ExitStack):
    """Starts daemons with their state and logs in one folder, and kills them all on exit."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def run(self, name, command, **options):
        daemon = Daemon(command, self.folder / f"{name}.log", **options)
        self.callback(daemon.kill)
        return daemon

    def knockon(self, command, name, *arguments, config=None, **options):
        if config is not None:
            (path := self.folder / f"{name}.toml").write_text(config)
            arguments += ("--config", path)
        return self.run(name, [*KNOCKON, command, "--state", self.folder / name, *arguments], **options)

    def mosquitto(self):
        """One without credentials, and its address."""
        port = free_port()
        config = self.folder / f"mosquitto-{port}.conf"
        config.write_text(
            f"listener {port} 127.0.0.1\nallow_anonymous true\n"
            "set_tcp_nodelay true\nmax_queued_messages 25000\n"
        )
        daemon = self.run(config.stem, [program("mosquitto"), "-c", config])
        wait_for(lambda: is_listening(port))
        return daemon, f"mqtt://127.0.0.1:{port}"


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def stored_records(store, table="events", columns=("host", "event")):
    """How often each record lies in the Delta table itself. The store's own view would hide a repeat."""
    from knockon.core.errors import KnockonError
    from knockon.store import Store

    with suppress(KnockonError):
        records = Store(store).tables[table].snapshot().read(list(columns))
        return Counter(zip(*(records[name].to_pylist() for name in columns), strict=True))
    return Counter()


async def eventually(condition, seconds=60):
    """`wait_for`, on an event loop."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        await asyncio.sleep(0.02)
    return value


@asynccontextmanager
async def running(agent):
    stop = asyncio.Event()
    task = asyncio.create_task(agent.run(stop))
    try:
        yield agent
    finally:
        stop.set()
        await task


def leave_free(monkeypatch, mib):
    """Make every disk say that it has this much room."""
    disk = SimpleNamespace(f_blocks=2**20, f_bavail=mib, f_frsize=2**20)
    monkeypatch.setattr("os.statvfs", lambda path: disk)
