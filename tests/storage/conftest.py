import tempfile

import pytest
from storage_tools import copy_index_file


@pytest.fixture
def index_path(paper, tmp_path):
    """A copy of the paper's index, at the default path of the `cli` fixture."""
    return copy_index_file(paper, tmp_path)


@pytest.fixture
def reingest_arguments(shop, examples, index_path):
    """A command that replaces `index_path` with the shop's index. `shop` compiles the kernels."""
    return ["ingest", examples / "shop.csv", "--min-support", 0.01, "--db", index_path, "--force"]


@pytest.fixture
def temp_directory(tmp_path_factory, monkeypatch):
    """An empty directory for the temporary files of this process and its children."""
    directory = tmp_path_factory.mktemp("temp")
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory
