import gc

import click

from knockon.cli._options import topology_option
from knockon.cli._source import source_options
from knockon.sources.options import ReadOptions


@click.command()
@click.argument("source")
@click.option("--rules", "rules_file", metavar="FILE", help="From `knockon mine --format json`.")
@topology_option
@click.option(
    "--causes", "causes_file", metavar="FILE", help="Known faults to learn from: `start,end,cause`."
)
@click.option(
    "--expect", multiple=True, metavar="GLOB", help="Events that can be missed, beside `info` ones."
)
@source_options
def command(
    source: str,
    rules_file: str | None,
    topology_file: str | None,
    causes_file: str | None,
    expect: tuple[str, ...],
    read_options: ReadOptions,
) -> None:
    """Show what live scoring would have said about past events.

    Prints incidents, warnings and absences as JSON lines, then a summary on standard error.
    """
    from knockon.core.rules import read_rules
    from knockon.reading import read_events
    from knockon.scoring.replay import Summary, json_lines, replay
    from knockon.scoring.settings import LiveSettings
    from knockon.sources.causes import read_causes
    from knockon.sources.shapes import iter_events
    from knockon.sources.topology import read_topology

    rules = read_rules(rules_file) if rules_file else None
    topology = read_topology(topology_file) if topology_file else None
    causes = read_causes(causes_file, read_options) if causes_file else []
    events, summary = iter_events(read_events(source, read_options)), Summary()
    gc.disable()  # The scorer leaves no cycles behind, and looking for them is a fifth of the work.
    for alerts in replay(events, rules, summary, topology, causes, LiveSettings(expect=expect)):
        click.echo(json_lines(alerts), nl=False)
    click.echo(summary, err=True)
