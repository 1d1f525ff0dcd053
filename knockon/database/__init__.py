"""The state of servers and admin nodes, on SQLite or PostgreSQL, through SQLAlchemy Core and Alembic.

Each component declares a `Schema` and is given a `Database`. On SQLite that is a file of its own. On
PostgreSQL all components share one database, so no two of their tables or indexes may have the same name.
"""

from knockon.database.connection import Database, DatabaseError, damaged
from knockon.database.schema import Schema, Serial
from knockon.database.sqlite import open_sqlite

__all__ = ["Database", "DatabaseError", "Schema", "Serial", "damaged", "open_sqlite"]
