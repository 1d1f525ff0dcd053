"""A CSV file of neighbouring hosts, or of what depends on what."""

import re
from pathlib import Path

from knockon.core.errors import InputError
from knockon.core.things import Topology
from knockon.sources.cells import as_names
from knockon.sources.columns import find_column, plain
from knockon.sources.files import open_rows

_HEADING = re.compile(
    r"(?:host|node|device|instance|server|neighbou?r|peer|source|src|target|dst|dest|destination|from|to"
    r"|parent|child|service|upstream|downstream)+(?:id|name)?"
)


def read_topology(path: str | Path) -> Topology:
    """The pairs in the first two columns. A first row that isn't plainly a header counts as a pair.

    It is directed if a column is headed `depends_on`, which is then the second of each pair.
    """
    rows = open_rows(path)
    needed = find_column([plain("depends_on")], rows.schema.names)
    names = [name for name in rows.schema.names if name != needed]
    names = [*names[:1], needed] if needed else names[:2]
    if len(names) < 2:
        raise InputError(f"{path}: a topology has two columns, a host and its neighbour")
    pairs, directed = [], needed is not None
    if rows.is_delimited and not directed and not all(_HEADING.fullmatch(plain(name)) for name in names):
        pairs.append((names[0], names[1]))
    columns = (as_names(column).to_pylist() for column in rows.read(names).columns)
    for row, (host, neighbour) in enumerate(zip(*columns, strict=True)):
        if host and neighbour:
            pairs.append((host, neighbour))
        elif host or neighbour:
            raise InputError(f"{path}, {rows.locate(row)}: {host or neighbour!r} has no neighbour")
    return Topology(pairs, directed)
