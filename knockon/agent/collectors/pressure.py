"""Linux's pressure stall information: the percentage of time in which some task waited for a resource."""

from contextlib import suppress
from pathlib import Path

from knockon.agent.collectors.interface import Rates


class Pressure:
    def __init__(self) -> None:
        self._files = {}
        for resource in ("cpu", "io", "memory"):
            with suppress(OSError):  # Kernels can lack the files, or have them and refuse to read them.
                _stalled_microseconds(path := Path("/proc/pressure", resource))
                self._files[f"pressure_{resource}"] = path
        self._rates = Rates[str]()

    def __call__(self) -> dict[str, float]:
        stalled = self._rates({name: _stalled_microseconds(path) for name, path in self._files.items()})
        return {name: min(rate / 1e4, 100) for name, rate in stalled.items()}


def _stalled_microseconds(path: Path) -> int:
    # some avg10=0.00 avg60=0.00 avg300=0.00 total=12345
    with path.open("rb", buffering=0) as file:
        return int(file.read(256).split()[4].removeprefix(b"total="))
