import click

from knockon.cli._options import format_option
from knockon.cli._source import table_options
from knockon.sources.options import ReadOptions


@click.command()
@click.argument("sql")
@table_options
@format_option
def command(
    sql: str, store: str | None, files: tuple[str, ...], output_format: str, read_options: ReadOptions
) -> None:
    """Run SQL over the tables events, samples and rules.

    The dialect is DuckDB's, and times are in UTC. A query can also name a file itself: FROM 'alarms.csv'.
    """
    from knockon.analysis.query import query
    from knockon.analysis.syntax import sql_errors
    from knockon.cli._output import print_rows

    rows = query(sql, store, files, read_options)
    with sql_errors():
        print_rows(rows.to_arrow_reader(1 << 16), output_format)
