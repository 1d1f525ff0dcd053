"""Small histories told by hand, apart from the simulator."""

import numpy as np
import pyarrow as pa

import knockon

START = 1798761600
DAY = 86400


class Story:
    """Items are written "host event"; times are seconds from the start."""

    def __init__(self, days=14, hosts=10, seed=0):
        self.random = np.random.default_rng(seed)
        self.length = days * DAY
        self.rows = []
        for host in range(hosts):
            for event in ("cpu_high", "gc_pause"):
                self.happens(f"noise{host} {event}", 60)

    def times(self, count):
        return np.sort(self.random.uniform(0, self.length, count))

    def happens(self, item, times, severity="warning"):
        times = self.times(times) if isinstance(times, int) else np.asarray(times)
        self.rows += [(START + time, *item.split(), severity) for time in times.tolist()]
        return times

    def follows(self, item, causes, lag, chance=0.8, spread=0.2):
        causes = causes[self.random.random(len(causes)) < chance]
        return self.happens(item, causes + lag * self.random.lognormal(0, spread, len(causes)))

    def table(self, clock=0.001):
        times, hosts, events, severities = zip(*self.rows, strict=True)
        tick = round(clock * 1e6)
        micros = np.round(np.array(times) * 1e6).astype(np.int64) // tick * tick
        time = pa.array(micros, pa.timestamp("us", "UTC"))
        return pa.table({"time": time, "host": hosts, "event": events, "severity": severities})

    def mine(self, clock=0.001, **options):
        return knockon.mine(self.table(clock), **options)


def said(found):
    return {str(rule) for rule in found.rules}
