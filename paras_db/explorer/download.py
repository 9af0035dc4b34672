"""Stream a query's result as CSV, in constant memory."""

import os
import threading
from collections.abc import Generator

from paras_db.output.writers import write_rows
from paras_db.query.lazy_query import LazyQuery

_CHUNK_BYTES = 1 << 18


def iter_csv_chunks(query: LazyQuery) -> Generator[bytes, None, None]:
    """Yield the CSV that a thread writes to a pipe. Closing the generator stops the query."""
    read_descriptor, write_descriptor = os.pipe()
    errors: list[BaseException] = []

    def write_csv() -> None:
        try:
            with open(write_descriptor, "wb") as pipe:
                write_rows(query, "csv", pipe)
        except BaseException as error:
            errors.append(error)

    # An executor joins its threads at exit, so a stalled download would block Ctrl-C.
    writer_thread = threading.Thread(target=write_csv, daemon=True)
    writer_thread.start()
    try:
        with open(read_descriptor, "rb") as pipe:
            while chunk := pipe.read(_CHUNK_BYTES):
                yield chunk
    finally:
        writer_thread.join()
    if errors:  # Raising aborts the response, so the browser reports the file as incomplete.
        raise errors[0]
