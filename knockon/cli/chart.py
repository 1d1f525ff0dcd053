from pathlib import Path

import click

from knockon.cli._options import FILE
from knockon.cli._source import table_options
from knockon.sources.options import ReadOptions


@click.command()
@click.argument(
    "kind", type=click.Choice(["series", "histogram", "scatter", "heatmap"], case_sensitive=False)
)
@click.argument("sql", default="FROM samples")
@click.option("--x", metavar="COLUMN", help="By default the time, or the first number.")
@click.option("--y", metavar="COLUMN", help="By default the first number; with none, rows are counted.")
@click.option(
    "--by", metavar="COLUMN", help="A colour, or a heat map's row, for each value; by default host."
)
@click.option("--out", type=FILE, default="chart.html", help="The page.")
@table_options
def command(
    kind: str,
    sql: str,
    x: str | None,
    y: str | None,
    by: str | None,
    out: Path,
    store: str | None,
    files: tuple[str, ...],
    read_options: ReadOptions,
) -> None:
    """Draw the rows of a query, or the samples, as one HTML page."""
    from knockon.analysis.charts import chart_figure, chart_page
    from knockon.analysis.query import query

    figure = chart_figure(query(sql, store, files, read_options), kind, x, y, by)
    out.write_text(chart_page(figure), "utf-8")
    click.echo(out)
