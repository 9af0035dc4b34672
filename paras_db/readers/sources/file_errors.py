"""Translate the errors of file systems, decompressors and Arrow's file readers."""

import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from paras_db.errors import DataError
from paras_db.readers.context import trim_error_message


@contextmanager
def translate_file_errors(source_name: str) -> Iterator[None]:
    """Raise a `DataError` that names the file if the block fails to read it."""
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        raise DataError(
            "Cannot read {source_name} ({reason}).",
            hint="Check that it is complete and that you may read it.",
            code="unreadable_file",
            source_name=source_name,
            reason=getattr(error, "strerror", None) or trim_error_message(error),
        ) from None
