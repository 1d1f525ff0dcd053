"""The Delta tables. `store` has a `table` for each kind of record, and `views` shows them to DuckDB.

The names in __init__.pyi load on first use, so that a command pays only for what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
