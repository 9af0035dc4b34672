"""The cache of compiled kernels, tested in new processes on a copy of the runtime package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import paras_db

pytestmark = pytest.mark.slow

HELPER_MODULE = """
from paras_db.runtime.jit import compile_helper

@compile_helper
def get_constant():
    return {constant}
"""

KERNEL_MODULE = """
from paras_db.constants import get_constant
from paras_db.runtime.jit import compile_kernel

@compile_kernel
def add_constant(number):
    return number + get_constant()
"""

PRINT_RESULT_AND_CACHE_HITS = """
from paras_db.kernels import add_constant
print(add_constant(1), len(add_constant.stats.cache_hits))
"""


@pytest.fixture
def package(tmp_path):
    """A package whose one kernel calls a helper in another file."""
    directory = tmp_path / "paras_db"
    source = Path(paras_db.__file__).parent / "runtime"
    shutil.copytree(source, directory / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    (directory / "__init__.py").touch()
    (directory / "constants.py").write_text(HELPER_MODULE.format(constant=10))
    (directory / "kernels.py").write_text(KERNEL_MODULE)
    return directory


def run_python(directory, code, **variables):
    """Run `code` in `directory` with extra environment variables, and return its output."""
    unset_names = ("NUMBA_CACHE_DIR", "PYTHONSAFEPATH")
    environment = {name: value for name, value in os.environ.items() if name not in unset_names}
    return subprocess.check_output(
        [sys.executable, "-B", "-c", code], cwd=directory, env=environment | variables, text=True
    ).strip()


def run_kernel(package, **variables):
    """Return the kernel's result and its number of cache hits in a new process."""
    output = run_python(package.parent, PRINT_RESULT_AND_CACHE_HITS, **variables)
    return tuple(map(int, output.split()))


def test_second_process_loads_the_cached_kernel(package):
    assert [run_kernel(package), run_kernel(package)] == [(11, 0), (11, 1)]


def test_changed_helper_in_another_file_invalidates_the_kernel(package):
    run_kernel(package)
    (package / "constants.py").write_text(HELPER_MODULE.format(constant=20))
    assert run_kernel(package) == (21, 0)


def test_numba_cache_dir_holds_only_the_kernels_of_the_current_sources(package, tmp_path):
    cache_directory = tmp_path / "cache"
    run_kernel(package, NUMBA_CACHE_DIR=str(cache_directory))
    (package / "constants.py").write_text(HELPER_MODULE.format(constant=20))
    assert run_kernel(package, NUMBA_CACHE_DIR=str(cache_directory)) == (21, 0)
    assert len(list(cache_directory.rglob("*.nbi"))) == 1


def test_user_cache_directory_replaces_an_unwritable_package_directory(package, tmp_path):
    (package / "__pycache__").touch()
    home = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "home"))
    assert [run_kernel(package, **home), run_kernel(package, **home)] == [(11, 0), (11, 1)]


def test_kernel_runs_where_no_cache_directory_is_writable(package, tmp_path):
    (package / "__pycache__").touch()
    (tmp_path / "file").touch()
    blocked = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "file"))
    assert run_kernel(package, **blocked) == (11, 0)


def test_cache_setting_of_other_libraries_is_unchanged(package):
    code = "import numba, paras_db.kernels; print(repr(numba.config.CACHE_DIR))"
    assert run_python(package.parent, code) == "''"


FIRST_INGEST = """
import sys
from numba.core import event
import paras_db

with event.install_recorder("numba:compile") as recorder:
    index = paras_db.ingest([["a", "b"], ["a"]], "first.duckdb", threads=2, force=True)
dispatchers = [record.data["dispatcher"] for _, record in recorder.buffer if record.is_start]
compiled = [each.__name__ for each in dispatchers if each.stats.cache_path]
print(index.info.rules, len(compiled), len(set(compiled)))
"""


def test_first_ingest_shares_the_compilation_with_a_second_process(tmp_path):
    cache_directory = tmp_path / "cache"
    output = run_python(tmp_path, FIRST_INGEST, NUMBA_CACHE_DIR=str(cache_directory))
    rule_count, compilation_count, kernel_count = map(int, output.split())
    cached_count = len(list(cache_directory.rglob("*.nbc")))
    assert rule_count == 2
    assert 0 < kernel_count == compilation_count < cached_count
    assert run_python(tmp_path, FIRST_INGEST, NUMBA_CACHE_DIR=str(cache_directory)) == "2 0 0"
