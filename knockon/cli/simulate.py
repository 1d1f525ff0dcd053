"""knockon simulate"""

import csv
import re
from pathlib import Path
from typing import Any

import click

from knockon.core.errors import InputError

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("simulate")
@click.option("--out", type=_FILE, help="A .csv or .parquet file.", show_default="CSV on standard output")
@click.option(
    "--truth", type=_FILE, help="Write the planted rules, schedules and storms here, as a rules file."
)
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
@click.option("--topology", type=_FILE, help="With --by event, write the neighbouring hosts here.")
@click.option("--parents", is_flag=True, help="Add each event's origin, its parent's row and its storm.")
@click.option("--table", metavar="NxAxT", help="Instead, the table of N nodes, A attributes and T slots.")
def command(
    out: Path | None,
    truth: Path | None,
    topology: Path | None,
    parents: bool,
    table: str | None,
    **fleet: Any,
) -> None:
    """Make a synthetic fleet's events, with its true rules."""
    from knockon.miner.simulate import Fleet, paper_pieces, plan_fleet, stretches
    from knockon.render.table_files import write_events

    if table:
        if not (sizes := re.fullmatch(r"n?(\d+) *[x×a] *(\d+) *[x×t] *(\d+)", table.strip().lower())):
            raise InputError(f"--table: write {table!r} like 50x10x10000")
        if truth or topology:
            raise InputError("--table has no true rules or topology: its attributes are independent")
        nodes, attributes, slots = map(int, sizes.groups())
        write_events(paper_pieces(nodes, attributes, slots, fleet["seed"]), out)
        return
    if topology and fleet["by"] != "event":
        raise InputError("--topology needs --by event")
    plan = plan_fleet(Fleet(**fleet))
    if truth:
        truth.write_text(plan.truth().to_json() + "\n", encoding="utf-8")
    if topology:
        with topology.open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([("host", "neighbour"), *plan.truth().topology])
    hidden = [] if parents else ["origin", "parent", "storm"]
    write_events((stretch.drop_columns(hidden) for stretch in stretches(plan)), out)
