"""The Delta tables, and the reading of them.

`store` is the shared store, with a `table` for each kind of record. `views` shows it to DuckDB, `parts` cuts
it up for workers, `importing` fills it, and `reading` reads a store or any other SOURCE.
The names in __init__.pyi load on first use, so that a command pays only for what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
