"""A fleet whose disks fail for two known reasons."""

import numpy as np
import pyarrow as pa

from knockon import load_model
from knockon.core.events import Event
from knockon.store import Store
from tests.learn.fleets import START_S, times


def failing_disks(path, days=6, hosts=range(4), seed=0):
    """Seven of ten `io_error`s lead to `disk_fail` within 5 minutes, and so does every overheating."""
    store, minutes = Store(path, create=True), np.arange(days * 1440)
    events, samples = [], []
    for number in hosts:
        random, host = np.random.default_rng([seed, number]), f"db{number}"
        errors, logins, overheats = (random.uniform(0, days * 86400, days * count) for count in (8, 30, 3))
        failures = errors[random.random(len(errors)) < 0.7]
        failures = np.concatenate([failures + random.uniform(20, 300, len(failures)), overheats])
        for kind, starts in ("io_error", errors), ("login", logins), ("disk_fail", failures):
            events += [Event(START_S + round(start), host, kind) for start in starts]
        hot = (np.abs(overheats[:, None] - 300 - minutes * 60) < 300).any(axis=0)
        heat, cpu = random.normal(size=(2, len(minutes)))
        columns = {"time": times(minutes * 60), "host": [host] * len(minutes)}
        samples.append(pa.table(columns | {"heat": 40 + heat + 8 * hot, "cpu": 30 + 5 * cpu}))
    store.append_events(events)
    store.append_samples(pa.concat_tables(samples))
    return store


def random_inputs(trained, rows=100):
    random = np.random.default_rng(0)
    names = sorted(field.name for field in load_model(trained.pmml).inputs)
    return pa.table(
        {name: pa.array(random.uniform(0, 80, rows), mask=random.random(rows) < 0.3) for name in names}
    )
