"""A level that won its place, as a rule of the rules file."""

import numpy as np
from msgspec.structs import replace

from knockon.core.rules import Reach
from knockon.engine.arrays import Integers
from knockon.miner.rules.fit.lags import first_lags
from knockon.miner.rules.levels.candidates import antecedent_times
from knockon.miner.rules.levels.compete import DirectLevel
from knockon.miner.rules.levels.groups import GroupedPool
from knockon.miner.rules.parameters import Times
from knockon.miner.rules.results.findings import Finding, Outcomes, describe, held_between
from knockon.miner.rules.summarise.catalog import HOST


def describe_level(direct: DirectLevel, grouped: GroupedPool) -> Finding | None:
    """None if too few of its episodes were followed."""
    (causes, effect, same, _, timeline, *_), parts = direct
    catalog, window = grouped.catalog, timeline.parameters.window
    times, effects = antecedent_times(causes, same, grouped), grouped.effects(effect, same)
    begins, ends = held_between(parts, timeline)
    holding = (begins <= timeline.clock(times)) & (timeline.clock(times) <= ends)
    soonest, landed = np.full(len(times), window + 1), times // timeline.length
    reach, rate = [0.0, 0.0], 0.0
    for on_neighbours in sorted({part.curve.antecedent.from_neighbours for part in parts}):
        followed = tried = 0
        for copies, original in (
            grouped.to_neighbours(times) if on_neighbours else [(times, np.arange(len(times)))]
        ):
            order = np.argsort(copies, kind="stable")
            copies, origin = copies[order], original[order]
            lags = first_lags(copies, effects.times, 0, window)
            np.minimum.at(soonest, origin[lags >= 0], lags[lags >= 0])
            first = lags == soonest[origin]
            landed[origin[first]] = copies[first] // timeline.length
            followed += int(np.count_nonzero((lags >= 0) & holding[origin]))
            tried += int(np.count_nonzero(holding[origin]))
            rate += timeline.pair_rate(copies, effects.folded(grouped.pool.gaps[effect.kind]).times) / len(
                times
            )
        reach[on_neighbours] = round(followed / max(1, tried), 4)

    def hosts_at(place: int) -> tuple[str, str | None]:
        rows = (
            _rows_at(times[place], laid.times, laid.rows)
            for laid in (grouped.causes(c, same) for c in causes)
        )
        host = int(catalog.values[HOST, grouped.pool.series[np.concatenate(list(rows))[0]]])
        elsewhere = reach[True] and landed[place] != host
        return catalog.text(HOST, host), catalog.text(HOST, int(landed[place])) if elsewhere else None

    outcomes = Outcomes(times, np.where(soonest <= window, soonest, -1), rate, hosts_at)
    items = [catalog.item_of(selector) for selector in (*causes, effect)]
    finding = describe(items, catalog.select(effect), parts, outcomes, catalog, timeline)
    if not finding:
        return None
    names = tuple(catalog.label_names[label] for label in same)
    return finding._replace(
        rule=replace(finding.rule, same=names, reach=Reach(*reach) if same == (HOST,) else None)
    )


def _rows_at(time: int, times: Times, rows: Integers) -> Integers:
    return rows[times.searchsorted(time) : times.searchsorted(time, "right")]
