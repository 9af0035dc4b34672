"""Choose the directory in which Numba caches the package's compiled kernels.

Numba invalidates a cached kernel only when the kernel's own file changes, although the machine
code includes helpers and constants from other files, and pip leaves the cache in place on an
upgrade. The directory is therefore named after a digest of all of the package's sources.
"""

import hashlib
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
import platformdirs

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent
_DIGEST_LENGTH = 16


@cache
def find_cache_directory() -> Path | None:
    """Return a writable cache directory for the current sources, or None if there is none.

    The system's temporary directory is no candidate, because other users could put code there.
    """
    digest = compute_source_digest()
    for root in _list_cache_roots():
        with suppress(OSError):
            return _prepare_cache_directory(root / digest)
    return None


def compute_source_digest() -> str:
    """Return a hash of the relative path and the content of every Python file in the package."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py")):
        digest.update(bytes(path.relative_to(_PACKAGE_DIRECTORY)))
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:_DIGEST_LENGTH]


def _list_cache_roots() -> list[Path]:
    """Return the candidate parent directories, in order. No other installation uses them."""
    installation_id = hashlib.sha256(bytes(_PACKAGE_DIRECTORY)).hexdigest()[:_DIGEST_LENGTH]
    roots = [
        _PACKAGE_DIRECTORY / "__pycache__" / "kernels",
        platformdirs.user_cache_path("paras-db", appauthor=False) / installation_id,
    ]
    if numba.config.CACHE_DIR:
        roots.insert(0, Path(numba.config.CACHE_DIR) / f"paras-db-{installation_id}")
    return roots


def _prepare_cache_directory(directory: Path) -> Path:
    """Create `directory` and delete its siblings, which hold the kernels of other sources.

    Raises:
        OSError: If `directory` is not writable.
    """
    directory.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=directory).close()
    for sibling in directory.parent.iterdir():
        if sibling != directory:
            shutil.rmtree(sibling, ignore_errors=True)
    return directory
