from typing import Any

import click

from knockon.cli._options import DURATION, cluster_option, format_option
from knockon.cli._progress import show_progress
from knockon.cli._source import source_options


@click.command()
@click.argument("source")
@click.option("--min-count", type=int, help="The fewest slots in which an itemset must be active.")
@click.option("--min-support", type=float, help="The same, as a share of all slots, such as 0.01.")
@click.option("--slot", type=DURATION, default="1m", help="The length of a time slot.")
@click.option(
    "--by", type=click.Choice(["host-event", "event"]), default="host-event", help="What an item is."
)
@click.option("--max-size", type=int, help="The most items in an itemset.")
@click.option("--closed", is_flag=True, help="Leave out itemsets that have a superset of the same count.")
@click.option("--min-confidence", type=float, help="Print the rules that reach this, such as 0.8, instead.")
@click.option(
    "--confidence-over",
    type=click.Choice(["lifetime", "all"]),
    default="lifetime",
    help="Which confidence must reach it: within the rule's lifetime, or over all slots.",
)
@click.option("--max-consequent", default=1, help="The most items on a rule's right side.")
@click.option("--top", type=int, help="Only this many of the most frequent itemsets or most confident rules.")
@click.option(
    "--memory", metavar="SIZE", help="The memory budget, such as 4GB.  [default: half of what is free]"
)
@cluster_option
@source_options
@format_option
def command(
    min_confidence: float | None,
    confidence_over: Any,
    max_consequent: int,
    output_format: str,
    **options: Any,
) -> None:
    """List every frequent itemset, with its count and lifetime.

    SOURCE holds events, or is a basket file (.dat) with one transaction a line.
    """
    from knockon.cli._output import print_rows
    from knockon.miner.itemsets import association_rules, frequent_itemsets
    from knockon.miner.itemsets.tables import with_joined_items

    with show_progress() as progress:
        if min_confidence is None:
            table = frequent_itemsets(progress=progress, **options)
        else:
            table = association_rules(
                min_confidence=min_confidence,
                confidence_over=confidence_over,
                max_consequent=max_consequent,
                progress=progress,
                **options,
            )
    if not len(table):
        limits = "--min-count or --min-support" if min_confidence is None else "--min-confidence or count"
        click.echo(f"Nothing was found. Try a lower {limits}.", err=True)
    print_rows(table if output_format == "json" else with_joined_items(table), output_format)
