"""The script with which Alembic runs the revisions that `schema.migrate` asks for."""

from alembic import context

if __name__ == "env_py":  # as Alembic loads it
    given = context.config.attributes
    context.configure(connection=given["connection"], version_table=given["schema"].version_table.name)
    context.run_migrations()
