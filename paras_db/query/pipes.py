"""Copy a pipe to a temporary file, so that it can be read more than once."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from paras_db.errors import DataError
from paras_db.readers.context import trim_error_message
from paras_db.readers.sources import files


@contextmanager
def buffer_pipe(source: str | os.PathLike[str]) -> Iterator[str | os.PathLike[str]]:
    """Yield a temporary copy of standard input or of a named pipe, and any other path as it is."""
    path = Path(source)
    is_open_stdin = path == files.STDIN and sys.stdin is not None
    if not (is_open_stdin or (os.path.exists(path) and path.is_fifo())):
        yield source
        return
    with TemporaryDirectory(prefix="paras-db-") as directory:
        copy = Path(directory, files.get_display_name(path))
        try:
            with copy.open("wb") as target:
                if path == files.STDIN:
                    shutil.copyfileobj(sys.stdin.buffer, target)
                else:
                    with path.open("rb") as pipe:
                        shutil.copyfileobj(pipe, target)
        except OSError as error:
            raise DataError(
                "Cannot copy {name} to a temporary file ({reason}).",
                hint="Name a file, or set TMPDIR to a directory with free space.",
                code="pipe_copy_failed",
                name=copy.name,
                reason=trim_error_message(error),
            ) from None
        yield copy
