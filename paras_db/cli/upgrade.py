"""paras-db upgrade: bring an index to the current format."""

import click

from paras_db.cli.options.common import db_option
from paras_db.index import Index, get_session
from paras_db.output.findings import build_unstratified_note
from paras_db.output.terminal import print_stderr


@click.command("upgrade")
@db_option
def upgrade_index(db: str | None) -> None:
    """Bring an index to the current format, and renew its views and macros.

    It works on a copy, so a failure changes nothing. Tables, views and macros that you
    added are kept. If the index has its baskets, findings then allow for basket size.

    \b
    paras-db upgrade
    """
    from paras_db.indexing.upgrade import upgrade

    old_version = upgrade(db)
    with Index(db) as index:
        new_version = index.info.format_version
        note = build_unstratified_note(get_session(index))
    if old_version == new_version:
        print_stderr(
            f"{index.path} already had format {new_version}. Renewed its views and macros."
        )
    else:
        print_stderr(f"Upgraded {index.path} from format {old_version} to {new_version}.")
    if note:
        print_stderr(note)
