"""A command with the conventions of Nagios plugins: an exit status, and performance data after a bar."""

import atexit
import os
import re
import signal
import subprocess
import threading
from contextlib import suppress

from knockon.agent.collectors.interface import Measures, Rates
from knockon.agent.settings import CommandSettings

MAX_OUTPUT_BYTES = 64 * 1024

_NUMBER = r"[-+]?(?:\d++(?:[.,]\d*+)?|[.,]\d++)(?:[eE][-+]?\d{1,3})?"
_MEASURE = re.compile(
    rf"(?<!\S)(?:'((?:[^'\n]|''){{1,200}}+)'|([^\s='][^\s=]*+))=({_NUMBER})([^\s;\d]*+)(?![^\s;])"
)
_SCALES = {"ms": 1e-3, "us": 1e-6, "kb": 2**10, "mb": 2**20, "gb": 2**30, "tb": 2**40}
_SCALES |= {f"{prefix}ib": _SCALES[f"{prefix}b"] for prefix in "kmgt"}


class Command:
    """Gives NAME_status (0 to 2), NAME_LABEL for each measure and, if the output is only a number, NAME."""

    def __init__(self, settings: CommandSettings) -> None:
        self._settings = settings
        self._rates = Rates[str]()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._kill)

    def __call__(self) -> dict[str, float]:
        status, output = self._run()
        if status not in (0, 1, 2):  # 3 means that the plugin does not know, which is no reading.
            cause = "it took too long" if status == -signal.SIGKILL else f"exit status {status}"
            raise RuntimeError(f"{cause}: {output[:200]!r}")
        measures = parse_output(output)
        measures.gauges["status"] = status
        return measures.attributes(self._settings.name, self._rates)

    def _run(self) -> tuple[int, str]:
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
        """With its children, which would keep the pipe open."""
        if self._process and self._process.returncode is None:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)


def parse_output(output: str) -> Measures:
    """The performance data, in seconds and bytes.

    >>> parse_output("OK | time=20ms;1;2 'free space'=1KB\\nmore text | sent=7c\\nunknown=U").gauges
    {'time': 0.02, 'free space': 1024.0}
    """
    if re.fullmatch(r"[-+]?\d++(?:\.\d++)?", output.strip()):
        return Measures({"": float(output)}, {})
    first_line, _, other_lines = output.partition("\n")
    data = f"{first_line.partition('|')[2]}\n{other_lines.partition('|')[2]}"
    measures = Measures({}, {})
    for quoted, bare, number, unit in _MEASURE.findall(data):
        kind = measures.counters if unit == "c" else measures.gauges
        label = quoted.replace("''", "'") or bare
        kind[label] = float(number.replace(",", ".")) * _SCALES.get(unit.lower(), 1)
    return measures
