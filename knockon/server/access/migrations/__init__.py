"""Alembic revisions of the tables of users, tokens and projects."""
