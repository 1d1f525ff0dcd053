"""Each caller's saved queries. They are private, since SQL may name hosts, and go when their owner does."""

from sqlalchemy import select

from knockon.core.errors import Conflict, NotFound
from knockon.database import Database
from knockon.server.access.tables import SAVED_QUERIES

MAX_SAVED_QUERIES = 200  # for each caller


class SavedQueries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, owner: str) -> dict[str, str]:
        """The owner's queries, by name."""
        rows = self._database.execute(select(SAVED_QUERIES).filter_by(owner=owner).order_by("name"))
        return {row.name: row.query for row in rows}

    def put(self, owner: str, name: str, query: str) -> None:
        """Save a query, in place of any with that name."""
        if len({*self.of(owner), name}) > MAX_SAVED_QUERIES:
            raise Conflict(f"you have {MAX_SAVED_QUERIES} saved queries already: remove one first")
        self._database.upsert(SAVED_QUERIES, {"owner": owner, "name": name, "query": query})

    def remove(self, owner: str, name: str) -> None:
        if not self._database.execute(SAVED_QUERIES.delete().filter_by(owner=owner, name=name)).rowcount:
            raise NotFound(f"you have no saved query {name!r}")
