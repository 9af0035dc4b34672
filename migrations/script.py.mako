"""${message}"""

from alembic import op

revision = "${up_revision}"
down_revision = "${down_revision}"


def upgrade() -> None:
    """Change the stored tables only. Views and macros are renewed afterwards."""
    op.execute("")
