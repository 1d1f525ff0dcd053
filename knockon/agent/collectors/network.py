"""Network traffic a second, summed over the interfaces."""

from knockon.agent.collectors.counters import kernel
from knockon.agent.collectors.interface import DeviceRates

_LOOPBACK = ("lo", "lo0", "Loopback Pseudo-Interface 1")
_ATTRIBUTES = ("net_rx_bytes", "net_tx_bytes", "net_errors", "net_drops")


class Network:
    def __init__(self) -> None:
        self._rates = DeviceRates()

    def __call__(self) -> dict[str, float]:
        outward = {name: counts for name, counts in kernel.interfaces().items() if name not in _LOOPBACK}
        return dict(zip(_ATTRIBUTES, map(sum, self._rates(outward)), strict=False))
