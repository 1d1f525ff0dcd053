"""Network traffic a second, summed over the interfaces."""

import psutil

from knockon.agent.collectors.interface import Rates


class Network:
    def __init__(self) -> None:
        self._rates = Rates[tuple[str, str]]()

    def __call__(self) -> dict[str, float]:
        counters = {}
        for interface, counts in psutil.net_io_counters(pernic=True, nowrap=False).items():
            if interface not in ("lo", "lo0"):
                counters["net_rx_bytes", interface] = counts.bytes_recv
                counters["net_tx_bytes", interface] = counts.bytes_sent
                counters["net_errors", interface] = counts.errin + counts.errout
                counters["net_drops", interface] = counts.dropin + counts.dropout
        # Rates first, sums after: an interface that comes or goes must not look like traffic.
        values: dict[str, float] = {}
        for (name, _), rate in self._rates(counters).items():
            values[name] = values.get(name, 0) + rate
        return values
