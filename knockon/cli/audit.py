import gc
import sys
from pathlib import Path

import click

from knockon.cli._options import FILE, report_options, topology_option
from knockon.cli._source import source_options
from knockon.sources.options import ReadOptions


@click.command()
@click.argument("source")
@click.option(
    "--group-by",
    metavar="LABEL,...",
    default="alertname",
    help="As in Alertmanager's route, to compare with.",
)
@topology_option
@click.option("--inhibit-rules", type=FILE, help="Write the suggested inhibit rules here, as YAML.")
@report_options("the audit")
@source_options
def command(
    source: str,
    group_by: str,
    topology_file: str | None,
    inhibit_rules: Path | None,
    output_format: str,
    html: Path | None,
    read_options: ReadOptions,
) -> None:
    """Show what past alerts cost in pages, and what would save some."""
    import msgspec
    import pyarrow as pa

    from knockon.analysis.audit import audit
    from knockon.analysis.audit.sections import lead, sections
    from knockon.cli._output import print_rows
    from knockon.reading import read_events
    from knockon.render.documents import document_html
    from knockon.render.tables import terminal_safe
    from knockon.sources.topology import read_topology

    topology = read_topology(topology_file) if topology_file else None
    gc.disable()  # as for `replay`
    sys.setswitchinterval(0.0005)  # or the miner's thread waits 5 ms for the replay after each kernel
    found = audit(read_events(source, read_options), group_by.replace(",", " ").split(), topology)
    if html:
        page = document_html("What the alerts cost", lead(found), sections(found))
        html.write_text(page, encoding="utf-8", errors="replace")
    if inhibit_rules:
        inhibit_rules.write_text(found.inhibit_rules, encoding="utf-8")
    if output_format == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(found), indent=1))
        return
    click.echo(lead(found))
    for section in sections(found):
        click.echo(
            terminal_safe(f"{section.title}: {section.note}".removesuffix(": ")).join("\n\n"), nl=False
        )
        if section.rows:
            names = [name.lstrip("#") for name in section.header]
            print_rows(pa.table(list(map(list, zip(*section.rows, strict=True))), names=names), "table")
        click.echo(section.code, nl=False)
