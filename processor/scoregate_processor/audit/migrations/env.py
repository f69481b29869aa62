"""Alembic runs this file, inside the transaction that `schema_version.migrate_schema` opened."""

from alembic import context

from scoregate_processor.audit.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
