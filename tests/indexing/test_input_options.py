"""The input options in the manifest, and their recovery from the arguments of older files."""

import json
import shlex
from pathlib import Path

import pyarrow as pa
import pytest

import paras_db
from paras_db.index import get_session
from paras_db.indexing.input_options import InputOptions
from paras_db.indexing.legacy_arguments import parse_input_arguments, recover_manifest
from paras_db.indexing.manifest import IngestManifest
from paras_db.indexing.stream_source import StreamProvenance
from paras_db.messages import Option, Placeholder
from paras_db.model.scope import Scope
from paras_db.query.reingest import build_reingest_hint
from paras_db.readers import ReadOptions

READ_OPTIONS = ReadOptions(
    id=["store", "--exclude"],
    item="sku",
    separator="\t",
    skip=2,
    header=False,
    sql="SELECT 1",
    exclude=["bag", "gift*"],
    label="name",
    catalog=Path("private", "items.csv"),
)
INPUT_OPTIONS = IngestManifest.from_input("lines.csv", READ_OPTIONS).input_options


def test_arguments_omit_query_and_directory():
    assert shlex.join(INPUT_OPTIONS.format_arguments()) == (
        "--id store --id --exclude --item sku --separator tab --skip 2 --no-header --sql QUERY "
        "--exclude bag --exclude 'gift*' --label name --catalog items.csv"
    )


def test_options_round_trip_through_json():
    assert InputOptions.from_json(json.loads(json.dumps(INPUT_OPTIONS.to_json()))) == INPUT_OPTIONS


def test_redaction_replaces_only_the_patterns_of_exclude():
    redacted = INPUT_OPTIONS.redact_exclusions()
    assert redacted.get_values("exclude") == [Placeholder("PATTERN")] * 2
    assert redacted.get_values("item") == ["sku"]
    assert redacted.list_placeholders() == [Placeholder("QUERY"), Placeholder("PATTERN")]


def test_selection_has_one_predicate_and_the_last_level():
    options = INPUT_OPTIONS.add_selection(True, "shelf").add_selection(True, "aisle")
    assert options.get_selection().options == (
        Option("where", Placeholder("PREDICATE")),
        Option("level", "aisle"),
    )


@pytest.mark.parametrize(
    ("selection", "expected_inputs"),
    [
        ({}, "INPUT --id order --item sku --exclude PATTERN"),
        ({"where": "true"}, "INDEX --where PREDICATE"),
    ],
)
def test_reingest_hint_of_a_copy_has_placeholders(selection, expected_inputs):
    lines = pa.table({"order": [1, 1, 1], "sku": ["tea", "jam", "bag"]})
    options = {"id": "order", "item": "sku", "exclude": "bag", "keep_baskets": True}
    with (
        paras_db.ingest(lines, ":memory:", **options) as parent,
        paras_db.ingest(parent, ":memory:", **selection) as copy,
    ):
        hint = build_reingest_hint(get_session(copy), None, 0.5, Scope(targets=["tea"]))
    expected_command = f"paras-db ingest {expected_inputs} --target tea --min-confidence 0.5"
    assert hint.fields["command_line"] == expected_command


def test_legacy_arguments_parse_to_the_options_that_they_show():
    options = INPUT_OPTIONS.add_selection(True, "aisle")
    assert parse_input_arguments(options.format_arguments()) == options


def test_legacy_argument_without_value_is_rejected():
    with pytest.raises(ValueError, match="--item has no value"):
        parse_input_arguments(["--id", "order", "--item"])


def test_recovered_manifest_has_typed_read_options():
    options = INPUT_OPTIONS.add_selection(True, "aisle")
    manifest = recover_manifest("orders", ["lines.csv"], options)
    assert (manifest.has_query, manifest.level, manifest.input_options) == (True, "aisle", options)
    assert manifest.get_read_options("more.csv") == {
        "layout": "orders",
        "id": ["store", "--exclude"],
        "item": "sku",
        "separator": "tab",
        "skip": 2,
        "header": False,
        "exclude": ["bag", "gift*"],
        "label": "name",
    }


def test_stream_saved_without_structured_options_recovers_them():
    saved = StreamProvenance(manifest=IngestManifest(input_options=INPUT_OPTIONS)).to_json()
    del saved["recipe"]["input_options"]
    assert StreamProvenance.from_json(saved).manifest.input_options == INPUT_OPTIONS
