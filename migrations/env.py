"""Run revisions on the connection that `paras-db upgrade` has opened in its sandbox."""

from alembic import context
from alembic.util import CommandError

connection = context.config.attributes.get("connection")
if connection is None:
    raise CommandError("Run `paras-db upgrade`, which applies the revisions to a copy of the file.")

connection.exec_driver_sql("CREATE SCHEMA IF NOT EXISTS _paras_store")
context.configure(
    connection=connection,
    version_table="format",
    version_table_schema="_paras_store",
    version_table_pk=False,
)
context.run_migrations()
