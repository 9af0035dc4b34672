"""No message shows a password. None of these inputs leads to a connection attempt."""

import pytest
from assertions import assert_raises_code
from loading import load

from paras_db.errors import DataError, ParasError, UsageError
from paras_db.runtime.redaction import redact_credentials

CONNECTION_STRINGS = [
    "jdbc:postgresql://ann:hunter2@db.invalid/shop",
    "jdbc:postgresql://db.invalid/shop?user=ann&password=hunter2",
    "jdbc:sqlserver://db.invalid;user=ann;password=hunter2",
    "jdbc:oracle:thin:ann/hunter2@db.invalid:1521/shop",
    "postgresql:/ann:hunter2@db.invalid/shop",
    "postgresql:/ann:a b/c@hunter2@db.invalid/shop",
    "postgresql//ann:hunter2@db.invalid/shop",
    r"postgresql:\\ann:hunter2@db.invalid\shop",
    " postgresql://ann:hunter2@db.invalid/shop",
    "DATABASE_URL=postgresql://ann:hunter2@db.invalid/shop",
    "unknown://ann:hunter2@db.invalid/shop",
    "sqlite:///missing.db;password=hunter2",
    "ann:hunter2@tcp(db.invalid)/shop",
    "ann/hunter2@db.invalid",
    "host=db.invalid password = 'a hunter2'",
    "Driver={SQL Server};Server=db.invalid;PWD={a;hunter2}",
    "md:shop?motherduck_token=hunter2",
]


@pytest.mark.parametrize("options", [{}, {"sql": "SELECT 1"}])
@pytest.mark.parametrize("source", CONNECTION_STRINGS)
def test_input_error_has_no_password(source, options):
    with pytest.raises(ParasError) as exception_info:
        load(source, **options)
    assert "hunter2" not in f"{exception_info.value} {exception_info.value.fields}"


def test_catalog_error_has_no_password():
    with pytest.raises(ParasError) as exception_info:
        load([["tea"]], catalog=CONNECTION_STRINGS[0], label="name")
    assert "hunter2" not in f"{exception_info.value} {exception_info.value.fields}"


@pytest.mark.parametrize("password", ["a@hunter2", "a@b/hunter2", "a@b?hunter2"])
def test_unescaped_at_sign_is_rejected(password):
    with assert_raises_code(UsageError, "unescaped_at_sign"):
        load(f"unknown://ann:{password}@db.invalid/shop", sql="SELECT 1")


@pytest.mark.parametrize(
    "text", ["has_token=yes", "ann@example.com", "spark://master:7077", "s3a://sales/a@2024/"]
)
def test_text_without_credentials_is_unchanged(text):
    assert redact_credentials(text) == text


def test_missing_file_with_at_sign_is_named(tmp_path):
    with assert_raises_code(DataError, "file_not_found", path=tmp_path / "sales@2024.csv"):
        load(tmp_path / "sales@2024.csv")


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [["ingest"], ["stream"], ["info"], ["info", "--db"], [], ["ingest", "a", "--db"]]
)
def test_command_line_error_has_no_password(cli, arguments):
    result = cli(*arguments, CONNECTION_STRINGS[0])
    assert result.code != 0
    assert "hunter2" not in result.out + result.err
