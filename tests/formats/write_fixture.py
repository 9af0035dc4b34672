"""Save a small index in the current format. Run it once, when that format is released.

The tests upgrade every saved file and compare its results with those of a new index.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import paras_db
from paras_db.storage.format import FORMAT_VERSION

FIXTURE_DIRECTORY = Path(__file__).parent
BASKETS = [
    ["bread", "butter", "jam"],
    ["bread", "butter"],
    ["bread", "milk"],
    ["bread", "butter", "milk", "thé"],
    ["milk", "thé"],
    ["jam"],
    ["bread", "butter", "jam", "milk"],
]


def build_index(path):
    """Ingest the baskets of every fixture into `path`, and return the open index."""
    return paras_db.ingest(BASKETS, path, min_support=0.1, min_confidence=0.25, max_length=3)


def write_fixture(output_directory):
    """Write the compressed fixture of the current format, and return its path."""
    fixture = output_directory / f"format_{FORMAT_VERSION}.duckdb.gz"
    if fixture.exists():
        sys.exit(f"{fixture} exists. Delete it first, but only if that format was never released.")
    with tempfile.TemporaryDirectory() as temp_directory:
        path = Path(temp_directory, "index.duckdb")
        build_index(path).close()
        fixture.write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    return fixture


if __name__ == "__main__":
    print(write_fixture(FIXTURE_DIRECTORY))
