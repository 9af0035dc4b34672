"""The examples and the manual's commands run and print the documented output."""

import re
import runpy
import shlex
import shutil

import duckdb
import pytest


def test_generator_reproduces_the_example_files(examples, tmp_path):
    runpy.run_path(examples / "generate_shop.py")["main"](tmp_path)
    for name in ("shop.csv", "orders.csv", "customers.csv"):
        assert (tmp_path / name).read_bytes() == (examples / name).read_bytes()


@pytest.mark.slow
def test_python_tour_prints_recommendations(examples, capsys):
    runpy.run_path(examples / "tour.py")
    assert "With pasta, offer: ['tomato sauce', 'parmesan', " in capsys.readouterr().out


def test_every_sql_tour_query_returns_rows(examples, shop):
    statements = duckdb.extract_statements((examples / "tour.sql").read_text())
    assert len(statements) > 10
    assert all(shop.sql(statement.query).num_rows for statement in statements)


@pytest.mark.parametrize("page", ["README.md", "docs/walkthrough.md", "docs/customers.md"])
@pytest.mark.slow
def test_commands_print_the_documented_output(cli, examples, tmp_path, page):
    (tmp_path / "examples").symlink_to(examples)
    text = (examples.parent / page).read_text()
    for command_line in re.findall(r"&& paras-db ([^&\n]*)", text):
        assert cli(*shlex.split(command_line)).code == 0
    commands = re.findall(r"^\$ paras-db (.*)\n((?:(?!\$ |```).*\n)*)", text, re.MULTILINE)
    assert commands
    for command_line, documented_output in commands:
        exit_code, stdout, _ = cli(*shlex.split(command_line))
        assert exit_code == 0
        assert stdout.startswith(documented_output.removesuffix("...\n"))


@pytest.mark.slow
def test_sql_and_python_in_the_readme_return_rules(shop, examples, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shop.path, "paras.duckdb")
    text = (examples.parent / "README.md").read_text()
    (statement,) = re.findall(r'duckdb -readonly paras.duckdb "(.*)"', text)
    with duckdb.connect("paras.duckdb", read_only=True) as connection:
        assert len(connection.sql(statement).fetchall()) == 10
    (program,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(program, {})
    assert "antecedent" in capsys.readouterr().out


def list_anchors(page):
    """Return the anchor of each heading of a Markdown page."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_relative_link_targets_exist(examples):
    broken_links = []
    for page in [*examples.parent.glob("*.md"), *examples.parent.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append(f"{page.name} links to {path}#{anchor}")
    assert broken_links == []
