from dataclasses import replace
from pathlib import Path

import click

from knockon.cli._options import report_options, topology_option
from knockon.cli._source import source_options
from knockon.core.errors import InputError
from knockon.sources.options import ReadOptions

AROUND_S = 600


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option(
    "--at", metavar="TIME", required=True, help="When it broke; with --until, when the period begins."
)
@click.option("--symptom", metavar="HOST:ATTRIBUTE", help="The metric in which it was noticed.")
@topology_option
@click.option("--query", "queries", metavar="PROMQL", multiple=True, help="Series to read from a Prometheus.")
@report_options("a draft of the post-mortem")
@source_options
def command(
    sources: tuple[str, ...],
    at: str,
    symptom: str | None,
    topology_file: str | None,
    queries: tuple[str, ...],
    output_format: str,
    html: Path | None,
    read_options: ReadOptions,
) -> None:
    """Rank the suspects for a period, from events and metrics together.

    Without --until, the period is the ten minutes on each side of --at.
    """
    import msgspec

    from knockon.analysis.explain import explain
    from knockon.analysis.explain.postmortem import NOTHING, postmortem
    from knockon.analysis.explain.reading import read_around
    from knockon.render.tables import terminal_safe
    from knockon.render.templating import percent
    from knockon.sources.topology import read_topology

    start, end = _period(at, read_options)
    host, _, attribute = (symptom or "").rpartition(":")
    if symptom and not (host and attribute):
        raise InputError(f"--symptom: write {symptom!r} as HOST:ATTRIBUTE, such as web1:latency")
    topology = read_topology(topology_file) if topology_file else None
    events, samples = read_around(sources, queries, read_options, start, end)
    found = explain(events, samples, start, end, (host, attribute) if symptom else None, topology)
    if html:
        html.write_text(postmortem(found), encoding="utf-8", errors="replace")
    if output_format == "json":
        click.echo(msgspec.json.format(msgspec.json.encode({"suspects": found.suspects}), indent=1))
        return
    for suspect in found.suspects:
        lines = (
            f"{percent(suspect.probability):>4}  {suspect.name}",
            *(f"      {why}" for why in suspect.why),
        )
        click.echo("\n".join(map(terminal_safe, lines)))
    if not found.suspects:
        click.echo(NOTHING)


def _period(at: str, options: ReadOptions) -> tuple[float, float]:
    try:
        start = replace(options, since=at, until=None).span[0] or 0.0
    except InputError as error:
        raise InputError(str(error).replace("--since", "--at")) from None
    if (end := options.span[1]) is None:
        return start - AROUND_S, start + AROUND_S
    if end <= start:
        raise InputError("--at must come before --until")
    return start, end
