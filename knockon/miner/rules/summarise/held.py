"""Whether a run needs events that agents' local filters are still holding."""

import time

from knockon.miner.rules.parameters import FILTER_SLOT, SECOND, Parameters
from knockon.reading import Source, event_periods, is_store
from knockon.sources.options import ReadOptions
from knockon.store import Store
from knockon.store.records import FilterReport


def what_is_held(source: Source, parameters: Parameters, options: ReadOptions) -> list[str]:
    """A note on what this run would use and the store lacks, from the agents' latest heartbeats."""
    if not is_store(source):
        return []
    store = source if isinstance(source, Store) else Store(source)
    holding = [beat for beat in store.latest_heartbeats() if beat.held]
    if not holding:
        return []
    periods = event_periods(store, options)
    span_s = min(periods[-1].stop, time.time()) - periods[0].start if periods else 0
    missing = {
        (beat.host, event): count
        for beat in holding
        for event, count in beat.held.items()
        if _is_needed(count, beat, parameters, span_s)
    }
    if not missing:
        return []
    host, event = max(missing, key=lambda item: missing[item])
    return [
        f"Agents still hold {sum(missing.values()):,} rare events of {len(missing):,} items that this run "
        f"would use, such as {missing[host, event]} of {host} {event}. "
        "With --server URL, those that are online send them first."
    ]


def _is_needed(count: int, beat: FilterReport, parameters: Parameters, span_s: float) -> bool:
    """Whether the item might pass this run's filter though it has not passed the agent's."""
    stricter = (
        beat.min_count > parameters.min_count
        or beat.slot_s * SECOND % FILTER_SLOT
        or beat.slot_s * SECOND > FILTER_SLOT
    )
    return parameters.by == "event" or (
        count >= parameters.min_count and bool(stricter or span_s > beat.horizon_s)
    )
