from typing import TYPE_CHECKING

import click

from knockon.cli._options import format_option

if TYPE_CHECKING:
    from knockon.store.attributes import Level


@click.command()
@click.argument("name", required=False)
@click.argument("expression", required=False)
@click.option("--store", "location", required=True, metavar="PATH", help="The store that holds the samples.")
@click.option(
    "--per",
    type=click.Choice(["record", "host", "site"], case_sensitive=False),
    default="record",
    help="For a host or a site, EXPRESSION is an aggregate such as avg(cpu).",
)
@click.option("--host", metavar="NAME", help="Set the value for this host only.")
@click.option("--site", metavar="NAME", help="Set the value for this site only.")
@click.option("--materialize", is_flag=True, help="Store the values as of now, rather than the expression.")
@click.option("--drop", is_flag=True, help="Remove the attribute NAME.")
@click.option("--list", "listing", is_flag=True, help="Print the derived attributes.")
@format_option
def command(
    name: str | None,
    expression: str | None,
    location: str,
    per: "Level",
    host: str | None,
    site: str | None,
    materialize: bool,
    drop: bool,
    listing: bool,
    output_format: str,
) -> None:
    """Add an attribute to samples, without rewriting them.

    EXPRESSION is SQL, and may use window functions. It is evaluated whenever the attribute is read.
    """
    from knockon.analysis.derive import derive, drop_attribute, list_attributes, set_value
    from knockon.cli._output import print_rows
    from knockon.store import Store

    if sum(map(bool, (host, site, drop, listing, materialize or per != "record"))) > 1:
        raise click.UsageError("--host, --site, --drop and --list each go alone")
    if listing and not name:
        print_rows(list_attributes(Store(location)), output_format)
    elif name and drop and not expression:
        drop_attribute(Store(location), name)
    elif not name or not expression or drop or listing:
        raise click.UsageError("give NAME and EXPRESSION, or NAME and --drop, or --list")
    elif member := host or site:
        set_value(Store(location), name, expression, "host" if host else "site", member)
    else:
        derive(Store(location), name, expression, per, materialize)
