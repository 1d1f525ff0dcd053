"""Projects gain matchers, and users may come from an OpenID Connect provider."""

from alembic import op
from sqlalchemy import Column, Text, text

revision, down_revision = "2", None


def upgrade() -> None:
    op.add_column("projects", Column("matchers", Text, nullable=False, server_default="[]"))
    op.add_column("users", Column("subject", Text))
    op.create_index("users_by_name", "users", [text("lower(name)")], unique=True)
