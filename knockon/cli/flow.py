import click

from knockon.cli._options import cluster_option, format_option
from knockon.cli._progress import show_progress


@click.command()
@click.argument("file")
@click.option("--source", metavar="PATH", help="Read this file, glob or store instead of the flow's own.")
@click.option("--explain", is_flag=True, help="Check the flow and print its one query, without running it.")
@cluster_option
@format_option
def command(file: str, source: str | None, explain: bool, cluster: str | None, output_format: str) -> None:
    """Run a TOML dataflow: a source, steps and sinks.

    Paths in FILE are relative to the working directory. A flow without a sink prints its rows.
    """
    from knockon.analysis.flow import checked_query, load_flow, run_flow
    from knockon.cli._output import print_rows

    flow = load_flow(file, source)
    if explain:
        click.echo(checked_query(flow, file).explain())
        return
    with show_progress() as progress:
        outcome = run_flow(flow, file, cluster, progress)
    if isinstance(outcome, list):
        click.echo("\n".join(outcome))
    else:
        print_rows(outcome.to_arrow_reader(1 << 16), output_format)
