"""Records get a number in place of SQLite's rowid, and models and jobs' results move into the database.

Past alerts are indexed by series, where version 1 knew only their hosts.
"""

from pathlib import Path

import msgspec
from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, Text, text

from knockon.core.alerts import Alert
from knockon.server.history import rows_of
from knockon.server.state import ALERT_SERIES, ALERTS

revision, down_revision = "2", None


def upgrade() -> None:
    _number_records()
    _import_files()
    _index_alerts()


def _number_records() -> None:
    op.rename_table("records", "old_records")
    op.create_table(
        "records",
        Column("number", Integer, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("id", Text, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
    op.execute("INSERT INTO records SELECT rowid, kind, id, body FROM old_records")
    op.drop_table("old_records")
    op.create_index("records_by_id", "records", ["kind", "id"], unique=True)


def _import_files() -> None:
    blobs = op.create_table(
        "blobs", Column("key", Text, primary_key=True), Column("body", LargeBinary, nullable=False)
    )
    folder = Path(str(op.get_bind().engine.url.database)).parent
    for pattern in ("models/*.pmml", "jobs/*/rules.json", "jobs/*/model.pmml"):
        for file in folder.glob(pattern):
            op.bulk_insert(blobs, [{"key": file.relative_to(folder).as_posix(), "body": file.read_bytes()}])


def _index_alerts() -> None:
    connection = op.get_bind()
    op.drop_table("alert_hosts")
    op.drop_index("alerts_by_time")
    op.rename_table("alerts", "old_alerts")
    ALERTS.create(connection)
    ALERT_SERIES.create(connection)
    decode = msgspec.msgpack.Decoder(Alert).decode
    for batch in connection.execute(text("SELECT id, body FROM old_alerts")).partitions(1000):
        alerts, series = rows_of({alert_id: decode(body) for alert_id, body in batch})
        op.bulk_insert(ALERTS, alerts)
        op.bulk_insert(ALERT_SERIES, series)
    op.drop_table("old_alerts")
