"""Alembic revisions of the tables in `state`."""
