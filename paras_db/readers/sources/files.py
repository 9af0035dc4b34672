"""Resolve input paths, and open each file with the reader for its content."""

import bz2
import glob
import gzip
import io
import lzma
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

from paras_db.errors import DataError, UsageError
from paras_db.readers import limits
from paras_db.readers.context import ReadContext
from paras_db.readers.frames import Frame
from paras_db.readers.sources.arff import is_arff, open_arff
from paras_db.readers.sources.blocks import iter_line_blocks, skip_lines
from paras_db.readers.sources.decoding import iter_utf8_chunks
from paras_db.readers.sources.excel import open_sheet
from paras_db.readers.sources.file_errors import translate_file_errors
from paras_db.readers.sources.file_formats import (
    DATABASE_FORMATS,
    detect_format,
    reject_unsupported_format,
)
from paras_db.readers.sources.headers import Lines
from paras_db.readers.sources.json_lines import is_json_lines, open_json_lines
from paras_db.readers.sources.parquet import open_parquet
from paras_db.readers.sources.spmf import SpmfText, is_spmf
from paras_db.readers.sources.text import DelimitedText
from paras_db.runtime.redaction import can_contain_credentials

InputPart: TypeAlias = Lines | Frame
"""One opened file, query result or data frame."""
STDIN = Path("-")
TEXT_OPTIONS = ("separator", "encoding", "skip", "header", "sheet")
"""The options that apply only to text files and workbooks."""
_DECOMPRESSORS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_MAX_CHUNK_EXTENSION_BYTES = 8


def get_display_name(path: Path) -> str:
    """Return the name of `path` for messages, without its directory."""
    return "standard input" if path == STDIN else path.name or path.resolve().name


def is_regular_file(path: Path) -> bool:
    """Return whether `path` is a file on disk, unlike standard input or a named pipe."""
    return path != STDIN and path.is_file()


def expand_wildcards(pattern: str | os.PathLike[str]) -> list[Path]:
    """Expand `~` and wildcards, which Windows shells leave to the program.

    `pattern` itself is returned if a file has that name, or if nothing matches.
    """
    name = os.path.expanduser(pattern)
    if os.path.lexists(name):
        return [Path(name)]
    # Brackets are common in the names of downloads, so only * and ? are wildcards.
    matches = sorted(glob.glob(name.replace("[", "[[]"), recursive=True))
    return list(map(Path, matches or [name]))


def list_input_files(path: Path) -> list[Path]:
    """Return `path` if it is a file that exists, or the Parquet parts if it is a directory."""
    if can_contain_credentials(str(path)):
        raise DataError(
            "The input is neither a file nor a SQLAlchemy URL, and is not shown as it may hold a "
            "password.",
            hint="Check the path, or give {option.sql} and a URL like postgresql://user@host/shop.",
            code="possible_credentials",
        )
    if path == STDIN:
        return [path]
    with translate_file_errors(str(path)):
        if not path.exists():
            raise DataError(
                "There is no file {path}.", hint="Check the path.", code="file_not_found", path=path
            )
        if not path.is_dir():
            return [path]
        # Spark and Hive write metadata files such as _SUCCESS and .part-0.crc.
        entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith((".", "_")))
    if not entries or not all(entry.suffix == ".parquet" and entry.is_file() for entry in entries):
        raise DataError(
            "{path} is a directory, and not one of Parquet parts only.",
            hint="Name its files.",
            code="not_parquet_directory",
            path=path,
        )
    return entries


def detect_file_format(path: Path) -> str:
    """Return the format of a regular file. A pipe can be read only once, and counts as text."""
    if not is_regular_file(path):
        return "text"
    with translate_file_errors(path.name), path.open("rb") as stream:
        return detect_format(stream)


def open_file(path: Path, context: ReadContext) -> InputPart | None:
    """Open a file or standard input, which may be compressed. Return None if it is empty."""
    name, options = get_display_name(path), context.options
    with translate_file_errors(name), ExitStack() as stack:
        stream = _get_stdin_stream() if path == STDIN else stack.enter_context(path.open("rb"))
        decompressor = _DECOMPRESSORS.get(detect_format(stream))
        if decompressor:
            stream = stack.enter_context(decompressor(stream))
        file_format = detect_format(stream)
        if file_format in DATABASE_FORMATS:
            raise UsageError(
                "{source_name} is a database.",
                hint="Give it alone, with a query in {option.sql}.",
                code="database_without_query",
                source_name=name,
            )
        if file_format == "parquet":
            options.reject_options(TEXT_OPTIONS, "Parquet")
            is_seekable = is_regular_file(path) and not decompressor
            return open_parquet(path if is_seekable else pa.py_buffer(stream.read()), name)
        if file_format == "workbook":
            options.reject_options(("separator", "encoding"), "a workbook")
            return open_sheet(stream.read(), name, context)
        options.reject_options(("sheet",), "a text file")
        if not options.skip:
            reject_unsupported_format(stream, name)
        chunks = _read_chunks(stream, name, context.live, stack.pop_all())
    return _open_text(chunks, name, context)


def _open_text(chunks: Iterator[bytes], name: str, context: ReadContext) -> InputPart | None:
    """Open JSON Lines, ARFF, SPMF or delimited text. Return None if all lines are blank."""
    options = context.options
    blocks = iter_line_blocks(iter_utf8_chunks(chunks, name, context), name)
    blocks = skip_lines(blocks, options.skip or 0)
    first_block = next((block for block in blocks if not block.text.isspace()), None)
    if first_block is None:
        return None
    if not context.live and len(first_block.text) < limits.SAMPLE_BYTES:
        # A last line without a newline is a block of its own, and a short file's sample needs it.
        first_block.text.extend(b"".join(block.text for block in islice(blocks, 1)))
    if options.separator is None and is_json_lines(name, first_block):
        return open_json_lines(name, first_block, blocks, context)
    if is_arff(first_block):
        return open_arff(name, chain([first_block], blocks))
    if options.separator in (None, " ") and is_spmf(first_block):
        return SpmfText(name, first_block, blocks, context)
    return DelimitedText(name, first_block, blocks, context)


def _get_stdin_stream() -> Any:
    """Return standard input as a binary stream that supports `peek`."""
    if sys.stdin is None:
        raise DataError(
            "Standard input is closed.",
            hint="Pipe data into it, or name a file.",
            code="stdin_closed",
        )
    stream = sys.stdin.buffer
    return stream if hasattr(stream, "peek") else io.BufferedReader(io.BytesIO(stream.read()))


def _read_chunks(stream: Any, name: str, is_live: bool, stack: ExitStack) -> Iterator[bytes]:
    """Yield the bytes of `stream`, then close `stack`. A live read returns what has arrived."""
    read = stream.read1 if is_live else stream.read
    with stack, translate_file_errors(name):
        while chunk := read(limits.BLOCK_BYTES):
            if chunk[-1] >= 0x80:
                # A truncated UTF-8 character would make the chunk look like another encoding.
                chunk += stream.readline(_MAX_CHUNK_EXTENSION_BYTES)
            yield chunk
