"""Decode bytes in any supported encoding to chunks of UTF-8 whose lines end with LF.

The errors here are raised after the text that precedes the fault has been yielded. The caller
counts lines, and turns them into a `DataError` with a line number.
"""

import codecs
import re
from collections.abc import Iterator

from paras_db.messages import Message
from paras_db.readers.context import ReadContext
from paras_db.readers.limits import SAMPLE_BYTES

_UNICODE_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_LEGACY_ENCODINGS = ["cp1251", "koi8-r", "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"]
# chardet is trained on prose, not item names, so its candidates are restricted. One accented word
# scores about the same in several of them, and Windows-1252 is the most frequent.
_ENCODING_WEIGHTS = {"cp1252": 1.5} | dict.fromkeys(_UNICODE_ENCODINGS + _LEGACY_ENCODINGS, 1)
# An invalid byte after this many is reported with its line, and does not change the encoding.
_DETECTION_BYTES = 2048
_DETECTION_CONTEXT_BYTES = 64


class InvalidEncodingError(Exception):
    """The next bytes are not valid in `encoding`."""

    def __init__(self, encoding: str | None) -> None:
        super().__init__(encoding)
        self.encoding = encoding


class TooManyZeroBytesError(Exception):
    """The next chunk has so many zero bytes that it is binary data."""


def iter_utf8_chunks(
    chunks: Iterator[bytes], source_name: str, context: ReadContext
) -> Iterator[bytes]:
    """Yield `chunks` as UTF-8 without byte-order marks, zero bytes or carriage returns."""
    follows_carriage_return = False
    for chunk in _transcode_chunks(chunks, source_name, context):
        if b"\0" in chunk:
            zero_count = chunk.count(b"\0")
            if zero_count > SAMPLE_BYTES:
                raise TooManyZeroBytesError
            context.notes.add_count("Read past {count}.", zero_count, "zero byte")
            chunk = chunk.replace(b"\0", b"")
        if follows_carriage_return:
            chunk = chunk.removeprefix(b"\n")
        follows_carriage_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield chunk


def _transcode_chunks(
    chunks: Iterator[bytes], source_name: str, context: ReadContext
) -> Iterator[bytes]:
    """Pass ASCII through, and detect the encoding from the first chunk that is not ASCII."""
    encoding = context.options.encoding
    decoder = None
    try:
        for chunk in chunks:
            if encoding is None and (b"\0" in chunk or not chunk.isascii()):
                encoding = _detect_encoding(chunk)
                if encoding and not encoding.startswith("utf-8"):
                    note = Message(
                        "Read {source_name} as {encoding}; if names look wrong, "
                        "give {option.encoding}.",
                        source_name=source_name,
                        encoding=encoding,
                    )
                    context.notes.add_message(note)
            if encoding:
                decoder = decoder or codecs.getincrementaldecoder(encoding)()
                # Concatenated files also have byte-order marks in the middle.
                chunk = decoder.decode(chunk).replace("\ufeff", "").encode()
            yield chunk
        if decoder:
            decoder.decode(b"", final=True)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            yield error.object[: error.start].decode(encoding or "ascii", "ignore").encode()
        raise InvalidEncodingError(encoding) from None


def _detect_encoding(chunk: bytes) -> str | None:
    """Return the most likely encoding of `chunk`, or None for ASCII with some zero bytes."""
    import chardet

    first_non_ascii = re.search(rb"[\x80-\xff]", chunk)
    start = 0
    if first_non_ascii:
        # A multiple of 4 keeps the code units of UTF-16 and UTF-32 aligned.
        start = max(0, first_non_ascii.start() - _DETECTION_CONTEXT_BYTES) // 4 * 4
    results = chardet.detect_all(
        chunk[start : start + _DETECTION_BYTES],
        ignore_threshold=True,
        include_encodings=_ENCODING_WEIGHTS,
        compat_names=False,
    )
    best_result = max(
        results,
        key=lambda result: (
            result["confidence"] * _ENCODING_WEIGHTS.get(result["encoding"] or "", 0)
        ),
    )
    return best_result["encoding"] or ("utf-8" if first_non_ascii else None)
