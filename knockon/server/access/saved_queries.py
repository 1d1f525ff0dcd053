"""Each caller's saved queries. They are private, since SQL may name hosts, and go when their owner does."""

import sqlite3

from knockon.server.access.caller import Refused

MAX_SAVED_QUERIES = 200  # for each caller


class SavedQueries:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def of(self, owner: str) -> dict[str, str]:
        rows = self._database.execute(
            "SELECT name, query FROM saved_queries WHERE owner = ? ORDER BY name", (owner,)
        )
        return dict(rows)

    def put(self, owner: str, name: str, query: str) -> None:
        if len({*self.of(owner), name}) > MAX_SAVED_QUERIES:
            raise Refused(f"you have {MAX_SAVED_QUERIES} saved queries already: remove one first", 409)
        self._database.execute("REPLACE INTO saved_queries VALUES (?, ?, ?)", (owner, name, query))

    def remove(self, owner: str, name: str) -> None:
        gone = self._database.execute("DELETE FROM saved_queries WHERE owner = ? AND name = ?", (owner, name))
        if not gone.rowcount:
            raise Refused(f"you have no saved query {name!r}", 404)
