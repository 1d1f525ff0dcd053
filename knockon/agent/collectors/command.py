"""Runs a command with the conventions of Nagios plugins: an exit status, and performance data after a bar."""

import atexit
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from knockon.agent.collectors.background import Background
from knockon.agent.collectors.interface import Rates
from knockon.agent.collectors.performance_data import parse_output
from knockon.agent.settings import CommandSettings
from knockon.core.names import attribute_name

MAX_OUTPUT_BYTES = 64 * 1024
_CRITICAL = 2
_TIME_TO_DIE_S = 1


def command_in_background(settings: CommandSettings) -> Background:
    """A plugin that times out is critical, as in Nagios, even where it cannot be killed.

    One that answers UNKNOWN or cannot be run has no status, which must not read as a recovery.
    """
    failed = {attribute_name(f"{settings.name}_status_unknown"): 1}
    timed_out = {attribute_name(f"{settings.name}_status"): _CRITICAL}
    timeout = settings.timeout + _TIME_TO_DIE_S
    return Background(settings.name, Command(settings), settings.every, timeout, failed, timed_out)


class Command:
    """Gives NAME_status (0 to 2), NAME_LABEL for each measure and, if the output is only a number, NAME."""

    def __init__(self, settings: CommandSettings) -> None:
        self._settings = settings
        self._rates = Rates[str]()
        self._process: subprocess.Popen[bytes] | None = None
        self._was_killed = False
        atexit.register(self._kill)

    def __call__(self) -> dict[str, float]:
        status, output = self._run()
        if self._was_killed:
            raise TimeoutError(f"it took too long: {output[:200]!r}")
        if not 0 <= status <= _CRITICAL:
            raise RuntimeError(f"exit status {status}: {output[:200]!r}")
        measures = parse_output(output)
        measures.gauges.update(status=status, status_unknown=0)
        return measures.attributes(self._settings.name, self._rates)

    def _run(self) -> tuple[int, str]:
        self._was_killed = False
        with subprocess.Popen(
            self._settings.run,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as self._process:
            assert self._process.stdout
            deadline = threading.Timer(self._settings.timeout, self._kill)
            deadline.daemon = True
            deadline.start()
            try:
                output = self._process.stdout.read(MAX_OUTPUT_BYTES + 1)
                if len(output) > MAX_OUTPUT_BYTES:
                    self._kill()
                    raise RuntimeError(f"it printed more than {MAX_OUTPUT_BYTES:,} bytes")
                return self._process.wait(), output.decode(errors="replace")
            finally:
                deadline.cancel()

    def _kill(self) -> None:
        """Kill the command and its children, which would keep the pipe open."""
        if self._process and self._process.returncode is None:
            self._was_killed = self._process.poll() is None  # If only children are left, its answer stands.
            with suppress(OSError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)
