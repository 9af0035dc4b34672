"""Detect the format of a file from its first bytes, whatever its name."""

import re
from io import BufferedReader

from paras_db.errors import DataError

DATABASE_FORMATS = ("duckdb", "sqlite")
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d1AY&SY",
    "xz": rb"\xfd7zXZ\0",
    "parquet": rb"PAR1[\0-\x08\x15-\x19]",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "duckdb": rb"(?s).{8}DUCK..\0\0",
    "sqlite": rb"SQLite format 3\0",
}
_UNSUPPORTED_SIGNATURES = {
    "an Orange table": rb".*\n(?:(?:[dcst]|discrete|continuous|string|time)(?:\t|\r?\n)){2,}(?<=\n)"
    rb"(?:(?:class|meta|ignore|weight)?\t)+(?:class|meta)?\r?\n",
    "R data": rb"RD[AXB][23]\n|[XB]\n\0\0\0",
    "a pickle or NumPy file": rb"\x80[\x02-\x05]|\x93NUMPY",
    "an SPSS, Stata or SAS file": rb"\$FL[23]|<stata_dta>|\0{12}\xc2\xea",
    "a Feather, ORC, Avro or HDF5 file": rb"ARROW1|FEA1|ORC[\0-\x1f]\0|Obj\x01|\x89HDF",
    "an Access database": rb"\0\x01\0\0Standard",
    "a list of SPMF's results": rb"[^#\n]+ #(?:SUP|UTIL): ",
    "a LIBSVM file": rb"[-+\d.,]+(?: \d+:[-\d.e]+){2,} ?\r?\n",
    "a table split by '::'": rb"\d+::\d+::",
    "a Matrix Market file": rb"%%MatrixMarket",
    "a web page or XML": rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html)",
    "a Markdown block": rb"```",
    "a PDF file or a picture": rb"%PDF-|\x89PNG|\xff\xd8\xff",
    "a 7z, RAR or Zstandard archive": rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd",
    "a Git LFS pointer": rb"version https://git-lfs",
}
_SIGNATURE_BYTES = 16
_UNSUPPORTED_SIGNATURE_BYTES = 1 << 13


def detect_format(stream: BufferedReader) -> str:
    """Return a key of `_SIGNATURES`, or "text". No bytes of `stream` are consumed."""
    prefix = stream.peek(_SIGNATURE_BYTES)
    for file_format, signature in _SIGNATURES.items():
        if re.match(signature, prefix):
            return file_format
    return "text"


def reject_unsupported_format(stream: BufferedReader, source_name: str) -> None:
    """Raise if `stream` is in a known format that would be misread as delimited text."""
    prefix = stream.peek(_UNSUPPORTED_SIGNATURE_BYTES)[:_UNSUPPORTED_SIGNATURE_BYTES]
    for format_name, signature in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, prefix):
            raise DataError(
                "{source_name} is {format_name}, which cannot be read.",
                hint="Save its data as CSV.",
                code="unsupported_format",
                source_name=source_name,
                format_name=format_name,
            )
