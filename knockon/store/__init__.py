"""The Delta tables, and users' files read into the same Arrow shapes.

`sources` reads any source. `files` yields a file's rows as they are, `contents` says what its columns hold,
and `reader` makes events or numbers of them.
`store` is the shared store, a `table` for each kind of record, and `sql` shows it to DuckDB.
The names in __init__.pyi load on first use, so that a command pays only for what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
