"""How good the warnings and absences are: rules from the past, replayed on what came next."""

import statistics
from bisect import bisect_left
from collections import Counter, defaultdict

import pyarrow.compute as pc

import knockon
from benchmarks._harness import TEST_DATA, print_table
from knockon.core.alerts import Absence, Prediction
from knockon.core.times import DAY_S
from knockon.miner.simulate import Fleet, simulate
from knockon.miner.simulate.estate import Estate, simulate_estate
from knockon.reading import read_events
from knockon.scoring.replay import Summary, replay
from knockon.sources.shapes import as_events, events_table, iter_events

FLEETS = {
    "100 hosts": Fleet(seed=101),
    "exponential lags, slow flapping": Fleet(seed=103, lag_shape="exponential", flap_gap_s=(30, 120)),
    "five times the noise": Fleet(seed=104, rate_per_day=20),
    "rules between kinds, on a topology": Fleet(seed=105, by="event"),
}
HEADER = ["history", "knock-ons warned of", "stated", "came true", "median lead, s"]


def told(events, rules):
    alerts = [alert for batch in replay(events, rules, Summary()) for alert in batch]
    return ([each for each in alerts if isinstance(each, kind)] for kind in (Prediction, Absence))


def judge(warnings, knock_ons):
    """The share of knock-ons that a pending warning named, then the warnings' calibration and lead."""
    by_kind = defaultdict(list)
    for warning in sorted(warnings, key=lambda each: each.time):
        by_kind[warning.expected.event].append(warning)

    def warned(event):
        own = by_kind[event.event]
        earlier = own[
            bisect_left(own, event.time - 7200, key=_time) : bisect_left(own, event.time, key=_time)
        ]
        return any(
            event.time <= each.by
            and each.expected.host in (None, event.host)
            and each.expected.labels.items() <= event.labels.items()
            for each in earlier
        )

    settled = [each for each in warnings if each.outcome != "pending"]
    leads = [each.resolved_at - each.time for each in settled if each.outcome == "came_true"]
    stated = statistics.fmean(each.probability for each in settled)
    return (
        statistics.fmean(map(warned, knock_ons)),
        stated,
        len(leads) / len(settled),
        statistics.median(leads),
    )


def _time(warning):
    return warning.time


def fleet_row(fleet):
    """Ten days mined and four replayed, with every second hourly job stopped a day into them."""
    simulation, split = simulate(fleet), fleet.start + 10 * DAY_S
    table = as_events(simulation.events.select(["time", "host", "event", "severity"]))
    past = table.filter(pc.field("time").cast("int64") < split * 1e6)
    rules = knockon.mine(past, topology=simulation.truth.topology or None)
    stopped = {(job.host, job.event) for job in simulation.truth.schedules[::2] if job.period_s == 3600}
    later = [
        (event, origin)
        for event, origin in zip(iter_events(table), simulation.events["origin"].to_pylist(), strict=True)
        if event.time >= split and not ((event.host, event.event) in stopped and event.time > split + DAY_S)
    ]
    warnings, absences = told([event for event, _ in later], rules)
    noticed = {(each.expected.host, each.expected.event) for each in absences} & stopped
    figures = judge(warnings, [event for event, origin in later if origin == "rule"])
    return *figures, f"{len(noticed)} of {len(stopped)}", len(absences) - len(noticed)


def estate_row(seed, every):
    """Twenty days mined and ten replayed. A knock-on can be predicted if its cause fires before it does."""
    estate = Estate(seed=seed, days=30, held_out_share=0)
    history, split = simulate_estate(estate), estate.start + 20 * DAY_S
    events = history.events
    rules = knockon.mine(events_table(event for event in events if event.time < split))
    warnings, absences = told([event for event in events if event.time >= split], rules)
    knock_ons = [
        (events[parent], event)
        for event, parent in zip(events, history.parent_of, strict=True)
        if parent >= 0 and split <= events[parent].time < event.time
    ]
    # A harmless deploy looks like a bad one, so what rarely follows its cause cannot be predicted either.
    fired = Counter(event.event for event in events)
    pairs = {(at, events[child].event) for child, at in enumerate(history.parent_of) if at >= 0}
    followed = Counter((events[at].event, kind) for at, kind in pairs)
    likely = [
        event for cause, event in knock_ons if followed[cause.event, event.event] >= 0.3 * fired[cause.event]
    ]
    knock_ons = [event for _, event in knock_ons] if every else likely
    return *judge(warnings, knock_ons), "", len(absences)


def real_row():
    """70% mined and the rest replayed. Which alarms are knock-ons is not known, so all count."""
    table = read_events(TEST_DATA / "alarms" / "wireless-18" / "alarms.csv")
    split = len(table) * 7 // 10
    events = list(iter_events(table[split:]))
    warnings, absences = told(events, knockon.mine(table[:split]))
    return *judge(warnings, events), "", len(absences)


def rows():
    for seed in (11, 12, 13):
        yield (
            f"estate {seed}, what follows its cause at least 30% of the time",
            *estate_row(seed, every=False),
        )
        yield f"estate {seed}, every knock-on", *estate_row(seed, every=True)
    for name, fleet in FLEETS.items():
        yield name, *fleet_row(fleet)
    if (TEST_DATA / "alarms").exists():
        yield "wireless-18", *real_row()


def main() -> None:
    print_table("Warnings and absences", [*HEADER, "stopped jobs noticed", "other absences"], rows())


if __name__ == "__main__":
    main()
