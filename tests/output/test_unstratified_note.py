"""An index that was tested without baskets says so wherever it shows findings."""

import shlex
import shutil

import duckdb
import pytest

import paras_db

NOTE = "Basket size was not allowed for"


@pytest.mark.parametrize(
    "arguments", [["findings"], ["findings", "--format", "csv"], ["info"], ["upgrade"]]
)
def test_command_prints_the_note_once_on_stderr(cli, paper, tmp_path, arguments):
    shutil.copy(paper.path, tmp_path / "paras.duckdb")
    outcome = cli(*arguments)
    assert (outcome.code, outcome.err.count(NOTE), outcome.out.count(NOTE)) == (0, 1, 0)


@pytest.mark.parametrize("command", ["findings", "info"])
def test_stratified_index_has_no_note(cli, shop, command):
    assert NOTE not in cli(command, "--db", shop.path).err


def test_python_warns_at_the_calling_line(paper):
    with pytest.warns(UserWarning, match=NOTE) as warnings:
        paper.findings()
    assert [warning.filename for warning in warnings] == [__file__]


def test_notebook_display_has_the_note(paper):
    assert NOTE in paper._repr_html_()


@pytest.mark.slow
def test_report_has_the_note(paper, tmp_path):
    pytest.importorskip("paras_db.output.report", reason="install paras-db[explore]")
    assert NOTE in paper.report(tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_suggested_command_builds_the_same_index_with_strata(cli, examples, tmp_path):
    shutil.copy(examples / "shop.csv", tmp_path)
    cli("ingest", "shop.csv", "--min-support", "2%", "--min-confidence", 0.3, "--max-length", 3)
    with duckdb.connect(tmp_path / "paras.duckdb") as connection:
        connection.execute("UPDATE _paras_store.metadata SET is_stratified = false")
        ((rule_count,),) = connection.execute("SELECT rules FROM info").fetchall()
    command = cli("findings").err.partition("To allow for it: paras-db ")[2]
    assert cli(*shlex.split(command)).code == 0
    with paras_db.open(tmp_path / "paras.duckdb") as index:
        assert (index.info.is_stratified, index.info.rules) == (True, rule_count)
