import csv
import re
from pathlib import Path
from typing import Any

import click

from knockon.cli._options import FILE
from knockon.core.errors import InputError
from knockon.core.rules import RuleSet
from knockon.core.times import format_time


@click.command()
@click.option("--out", type=FILE, help="A .csv or .parquet file.", show_default="CSV on standard output")
@click.option(
    "--truth", type=FILE, help="Write the planted rules, schedules and storms here, as a rules file."
)
@click.option(
    "--estate", is_flag=True, help="Labelled Kubernetes and VM alerts, with outages of known cause."
)
@click.option("--causes", type=FILE, help="With --estate, write each outage's period and cause here.")
@click.option("--hosts", type=click.IntRange(1, 1_000_000), default=100, help="How many hosts.")
@click.option("--days", type=click.FloatRange(0.01, 3650), default=14.0, help="How long a history.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed gives the same fleet.")
@click.option(
    "--rules", type=click.IntRange(0), help="How many to plant.", show_default="0.4 a host, or 1 a kind"
)
@click.option(
    "--by",
    type=click.Choice(["host-event", "event"], case_sensitive=False),
    default="host-event",
    help="Plant rules between hosts' events, or between kinds on a topology.",
)
@click.option("--topology", type=FILE, help="With --by event or --estate, write the topology here.")
@click.option("--parents", is_flag=True, help="Add each event's true origin and its parent's row.")
@click.option("--table", metavar="NxAxT", help="Instead, the table of N nodes, A attributes and T slots.")
def command(
    out: Path | None,
    truth: Path | None,
    estate: bool,
    causes: Path | None,
    topology: Path | None,
    parents: bool,
    table: str | None,
    **fleet: Any,
) -> None:
    """Make a synthetic fleet's events, with its true rules."""
    from knockon.miner.simulate import Fleet, paper_pieces, plan_fleet, stretches
    from knockon.render.table_files import write_events

    if causes and not estate:
        raise InputError("--causes needs --estate")
    if estate:
        _refuse_beside_estate("hosts", "rules", "by", "table")
        from knockon.miner.simulate.estate import Estate, simulate_estate

        history = simulate_estate(Estate(days=fleet["days"], seed=fleet["seed"]))
        _write_truth(truth, history.truth)
        _write_rows(topology, [("name", "depends_on"), *history.topology])
        outages = (
            (format_time(int(start)), format_time(int(end)), cause, kind)
            for start, end, cause, kind in history.outages
        )
        _write_rows(causes, [("start", "end", "cause", "kind"), *outages])
        write_events([history.table().drop_columns([] if parents else ["outage", "parent"])], out)
        return
    if table:
        if not (sizes := re.fullmatch(r"n?(\d+) *[x×a] *(\d+) *[x×t] *(\d+)", table.strip().lower())):
            raise InputError(f"--table: write {table!r} like 50x10x10000")
        if truth or topology:
            raise InputError("--table has no true rules or topology: its attributes are independent")
        nodes, attributes, slots = map(int, sizes.groups())
        write_events(paper_pieces(nodes, attributes, slots, fleet["seed"]), out)
        return
    if topology and fleet["by"] != "event":
        raise InputError("--topology needs --by event or --estate")
    plan = plan_fleet(Fleet(**fleet))
    _write_truth(truth, plan.truth())
    _write_rows(topology, [("host", "neighbour"), *plan.truth().topology])
    hidden = [] if parents else ["origin", "parent", "storm"]
    write_events((stretch.drop_columns(hidden) for stretch in stretches(plan)), out)


def _refuse_beside_estate(*options: str) -> None:
    for option in options:
        if click.get_current_context().get_parameter_source(option) != click.core.ParameterSource.DEFAULT:
            raise InputError(f"--{option} does not go with --estate")


def _write_truth(path: Path | None, truth: RuleSet) -> None:
    if path:
        path.write_text(truth.to_json() + "\n", encoding="utf-8")


def _write_rows(path: Path | None, rows: list[tuple[str, ...]]) -> None:
    if path:
        with path.open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
