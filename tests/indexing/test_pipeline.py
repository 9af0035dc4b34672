"""The options of `ingest`, and the contract between the pipeline and its sources."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import fields
from datetime import datetime
from itertools import pairwise

import pyarrow as pa
import pytest
from assertions import assert_raises_code

import paras_db
from paras_db import UsageError
from paras_db.index import get_session
from paras_db.indexing.destination import MemoryDestination
from paras_db.indexing.input_options import InputOptions
from paras_db.indexing.input_source import PlainInputSource, StoredInputSource
from paras_db.indexing.keywords import IngestKeywords
from paras_db.indexing.options import MiningSettings
from paras_db.indexing.pipeline import run_pipeline
from paras_db.messages import Option, Placeholder
from paras_db.readers import ReadOptions
from paras_db.runtime.resources import Resources

LINES = pa.table(
    {
        "id": [1, 1, 2, 2, 2],
        "item": ["a", "b", "a", "b", "rare"],
        "day": ["2024-01-31"] * 2 + ["2024-02-01"] * 3,
        "shop": ["north"] * 2 + [None] * 3,
    }
)


class RereadingPipeline(MemoryDestination):
    """A source and destination that reads the baskets of `source` again after the write."""

    def __init__(self, source):
        super().__init__()
        self.source = source

    @contextmanager
    def load(self, settings, context):
        with self.source.load(settings, context) as self.loaded:
            yield self.loaded

    def write_index(self, *arguments):
        super().write_index(*arguments)
        if self.loaded.stored_baskets is None:
            self.batches = list(self.loaded.store.iter_baskets())
        else:
            self.batches = list(self.loaded.stored_baskets.iter_baskets(with_attributes=True))


def reread_baskets(source):
    """Return the batches of a second pass, after mining only the items in every basket."""
    pipeline = RereadingPipeline(source)
    run_pipeline(pipeline, MiningSettings(min_support=1), pipeline, Resources(1, 10**9))
    pipeline.open_session().close()
    return pipeline.batches


def count_baskets(batches):
    return Counter(
        frozenset(batch.names.take(batch.items[start:end]).to_pylist())
        for batch in batches
        for start, end in pairwise(batch.offsets)
    )


def test_plain_source_can_be_read_again_with_infrequent_items():
    batches = reread_baskets(PlainInputSource(LINES, ReadOptions(id="id", item="item")))
    assert count_baskets(batches) == {frozenset("ab"): 1, frozenset(["a", "b", "rare"]): 1}


def test_stored_source_can_be_read_again_with_dates_and_segments():
    options = ReadOptions(id="id", item="item", date="day", segment="shop")
    (batch,) = reread_baskets(StoredInputSource(LINES, options, None, None, keep_baskets=True))
    assert count_baskets([batch]) == {frozenset("ab"): 1, frozenset(["a", "b", "rare"]): 1}
    assert batch.attributes.to_pydict() == {
        "date": [datetime(2024, 1, 31), datetime(2024, 2, 1)],
        "shop": ["north", None],
    }


def test_ingest_rejects_an_unknown_keyword():
    with assert_raises_code(UsageError, "unknown_option", name="min_suport"):
        paras_db.ingest([["a"]], ":memory:", min_suport=0.1)


def test_every_read_option_is_a_keyword_of_ingest():
    assert {field.name for field in fields(ReadOptions)} <= IngestKeywords.__annotations__.keys()


def test_docstring_of_ingest_describes_every_keyword():
    arguments = paras_db.ingest.__doc__.partition("Args:")[2]
    described = {
        name.strip() for line in arguments.splitlines() for name in line.split(":")[0].split(",")
    }
    assert IngestKeywords.__annotations__.keys() <= described


@pytest.mark.parametrize("options", [{"keep_baskets": True}, {"where": "true"}, {"target": "a"}])
def test_spark_rejects_options_that_need_local_baskets(options):
    with assert_raises_code(UsageError, "inapplicable_option", subject="Spark") as error:
        paras_db.ingest("baskets.csv", ":memory:", spark="local", **options)
    assert error.value.option_names == list(options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, []),
        ({"max_basket_size": 9}, [Option("max_basket_size", "9")]),
        ({"sql": "FROM input"}, [Option("sql", Placeholder("QUERY"))]),
        ({"where": "true"}, [Option("where", Placeholder("PREDICATE"))]),
    ],
)
def test_manifest_stores_the_given_input_options(options, expected):
    expected_options = InputOptions((Option("id", "id"), Option("item", "item"), *expected))
    with paras_db.ingest(LINES, ":memory:", id="id", item="item", **options) as index:
        assert InputOptions.from_session(get_session(index)) == expected_options
        assert index.info.input_options == expected_options.format_arguments()
