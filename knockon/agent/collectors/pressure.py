"""Linux's pressure stall information: the percentage of time in which some task waited for a resource."""

from knockon.agent.collectors.counters import kernel
from knockon.agent.collectors.interface import Rates


class Pressure:
    def __init__(self) -> None:
        self._rates = Rates[str]()

    def __call__(self) -> dict[str, float]:
        return {
            f"pressure_{name}": min(rate / 1e4, 100) for name, rate in self._rates(kernel.stalls()).items()
        }
