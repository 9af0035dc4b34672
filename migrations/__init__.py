"""The Alembic history of the index format."""
