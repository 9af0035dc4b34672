"""Messages and errors, which each front end renders in its own syntax."""

import ast
import pickle
import string
from pathlib import Path

import pytest

import paras_db
from paras_db.messages import (
    Message,
    Option,
    Placeholder,
    format_as_flag,
    join_messages,
    render_message,
)
from paras_db.shell import format_shell_command

SOURCE_FILES = sorted(Path(paras_db.__file__).parent.rglob("*.py"))
ERROR_TYPES = {"UsageError", "DataError", "LimitError", "IndexFileError", "BelowFloorError"}


@pytest.mark.parametrize(
    ("option", "flag", "keyword"),
    [
        (Option("db"), "--db", "db"),
        (Option("force", True), "--force", "force=True"),
        (Option("header", False), "--no-header", "header=False"),
        (Option("max_length", 4), "--max-length 4", "max_length=4"),
        (Option("min_support", "0.05"), "--min-support 0.05", "min_support=0.05"),
        (Option("min_support", "3/7"), "--min-support 3/7", 'min_support="3/7"'),
        (Option("target", "007"), "--target 007", 'target="007"'),
        (Option("level", "sub group"), "--level 'sub group'", 'level="sub group"'),
        (Option("id", Placeholder("COLUMN")), "--id COLUMN", "id=COLUMN"),
    ],
)
def test_option_is_a_flag_on_the_command_line_and_a_keyword_in_python(option, flag, keyword):
    message = Message("{suggestion}", suggestion=option)
    assert (render_message(message, format_as_flag), message) == (flag, keyword)


def test_template_shorthand_takes_switches_values_and_placeholders():
    message = Message("{option.db} {option.force:True} {option.layout:table} {option.id:COLUMN}")
    assert message == 'db force=True layout="table" id=COLUMN'


def test_field_values_are_never_interpreted():
    message = Message("No item {name}.", name="--force {option.db}")
    assert render_message(message, format_as_flag) == message == "No item --force {option.db}."


def test_joined_messages_keep_their_options():
    message = join_messages([Message("Set {option.max_length}."), "", "Or {not}."])
    assert render_message(message, format_as_flag) == "Set --max-length. Or {not}."


def test_error_exposes_its_code_fields_and_options():
    error = paras_db.LimitError("{count:,} rules.", "Set {option.max_rules}.", code="x", count=1000)
    assert (error.code, error.fields, error.option_names) == ("x", {"count": 1000}, ["max_rules"])
    assert error.message == "1,000 rules. Set --max-rules."
    assert str(error) == "1,000 rules. Set max_rules."


def test_error_survives_pickling():
    error = paras_db.DataError("{name}?", "Set {option.skip}.", code="x", details=["a"], name="{")
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), restored.message) == (paras_db.DataError, "{? Set --skip.")
    assert vars(restored) == vars(error)


def test_existing_index_error_suggests_force(paper):
    with pytest.raises(paras_db.IndexFileError, match="force=True"):
        paras_db.ingest([["a"]], paper.path)


def test_commands_are_quoted_for_windows(monkeypatch):
    arguments = [r"C:\my data\a.csv", "it's", "a&b", "a,b", 'a "b"', "5%", r"C:\a b" + "\\"]
    monkeypatch.setattr("sys.platform", "win32")
    assert format_shell_command(arguments) == (
        r'''"C:\my data\a.csv" "it's" "a&b" "a,b" "a \"b\"" 5% "C:\a b\\"'''
    )


def find_template_defects(call):
    """Yield what would make the constructor `call` fail or interpret a user's text."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    for template in [*call.args, keywords.get("hint")]:
        if isinstance(template, ast.JoinedStr | ast.BinOp):
            yield "the template is not a literal"
        elif isinstance(template, ast.Constant) and None not in keywords:
            for _, field, _, _ in string.Formatter().parse(template.value):
                if field and not field.startswith("option.") and get_root(field) not in keywords:
                    yield f"the field {field!r} has no value"


def get_root(field):
    return field.partition(".")[0].partition("[")[0]


def test_every_template_is_a_literal_with_all_of_its_fields():
    defects = [
        f"{path.name}:{node.lineno}: {defect}"
        for path in SOURCE_FILES
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in {"Message", *ERROR_TYPES}
        for defect in find_template_defects(node)
    ]
    assert defects == []
