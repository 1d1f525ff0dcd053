"""A CSV file of neighbouring hosts, or of what depends on what."""

import logging
import re
from pathlib import Path

from knockon.core.errors import InputError
from knockon.core.things import Topology
from knockon.core.words import plural
from knockon.sources.cells import MISSING, as_names
from knockon.sources.columns import find_column, listed, plain
from knockon.sources.files import open_rows

_HEADING = re.compile(
    r"(?:host|node|device|instance|server|neighbou?r|peer|source|src|target|dst|dest|destination|from|to"
    r"|parent|child|service|upstream|downstream|caller|callee|client|dependency|local|remote)+(?:id|name)?"
)
_JSON = re.compile(r'[\[{]\s*["{]')

log = logging.getLogger(__name__)


def read_topology(path: str | Path) -> Topology:
    """Pairs of names, directed if a column is headed `depends_on`. Its cells may list several names, or none.

    Among more than two columns, the headings say which hold the names. With two, a first row that isn't
    plainly a header counts as a pair.
    """
    rows = open_rows(path)
    needed = find_column([plain("depends_on")], rows.schema.names)
    names = [name for name in rows.schema.names if name != needed]
    headed = [name for name in names if _HEADING.fullmatch(plain(name))]
    if needed:
        names = [find_column(["name"], names) or name for name in (headed or names)[:1]] + [needed]
    elif len(names) > 2:
        names = headed
    if len(names) != 2 or any(rows.schema.field(name).type.num_fields for name in names):
        raise InputError(
            f"{path}: a topology has two columns of names, such as name,depends_on or host,neighbour; "
            f"this has {listed(rows.schema.names)}"
        )
    has_header = needed or names == headed or not rows.is_delimited
    pairs = [] if has_header else [(names[0], names[1])]
    columns = (as_names(column).to_pylist() for column in rows.read(names).columns)
    for row, (name, cell) in enumerate(zip(*columns, strict=True)):
        others = _names_in(cell or "") if needed else [cell] if name or cell else []
        if others and not all(each and not _JSON.match(each) for each in (name, *others)):
            raise InputError(f"{path}, {rows.locate(row)}: {(name or cell)[:80]!r} is not in a pair of names")
        pairs += [(name, other) for other in others]
    relation = "depends on" if needed else "is a neighbour of"
    example = f", such as {pairs[-1][0]!r} {relation} {pairs[-1][1]!r}" if pairs else ""
    log.info(f"{path}: {plural(len(pairs), 'pair')}{example}")
    return Topology(pairs, bool(needed))


def _names_in(cell: str) -> list[str]:
    """
    >>> [_names_in(cell) for cell in ("db; cache", '["db","[::1]:80"]', "[]", "-")]
    [['db', 'cache'], ['db', '[::1]:80'], [], []]
    """
    names = (name.strip("\"' ") for name in re.split("[,;\n]", re.sub(r"^\[(.*)\]$", r"\1", cell)))
    return [name for name in names if name.lower() not in MISSING]
