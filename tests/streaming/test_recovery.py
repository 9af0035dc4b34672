"""Recovery from a lowered cap, saving and loading, Phase II and `finish`."""

import json
import os
import pickle
import random
import signal
import time
import warnings
import zipfile
from collections import Counter
from contextlib import suppress
from functools import partial

import pytest
from assertions import assert_raises_code
from oracle import generate_drifting_baskets
from streams import (
    assert_same_index,
    assert_stream_invariants,
    count_itemsets,
    get_lattice,
    ignore_stream_warnings,
    make_stream,
)

import paras_db
from paras_db import Stream
from paras_db.runtime.signals import interrupt_main_thread, resend_interrupt
from paras_db.streaming.spool import Spool

pytestmark = ignore_stream_warnings
LONG_BASKETS = [[f"long{item}" for item in range(10)]] * 9


def assert_exact(stream, true_counts):
    expected = {
        itemset: count
        for itemset, count in true_counts.items()
        if len(itemset) == 1 or count / stream.baskets >= stream.min_support
    }
    lattice = get_lattice(stream)
    assert {
        itemset: low for itemset, (low, _, max_missed) in lattice.items() if not max_missed
    } == expected
    assert len(lattice) == len(expected)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (0, 2, 3, 4, 5))]
)
def test_invariants_are_preserved_across_recoveries_and_restarts(seed, tmp_path):
    rng, baskets, max_length = (
        random.Random(seed),
        list(generate_drifting_baskets(seed, 4500)),
        [None, 4][seed % 2],
    )
    for offset in (rng.randrange(30), rng.randrange(2100, 3000)):
        baskets[offset:offset] = LONG_BASKETS * (1 + offset // 400)
    uninterrupted, resumed = (Stream(0.02, max_length=max_length, max_work=1000) for _ in range(2))
    true_counts, is_capped_by_batch = Counter(), []
    while batch := baskets[uninterrupted.baskets :][: rng.randint(1, 300)]:
        if rng.random() < 0.15:
            uninterrupted.min_support = resumed.min_support = rng.choice([0.01, 0.02, 0.05])
        uninterrupted.add(batch)
        resumed.add(batch)
        true_counts += count_itemsets(batch, max_length)
        assert_stream_invariants(resumed, true_counts)
        assert resumed.length_cap == max_length
        is_capped_by_batch.append(bool(resumed._engine.lattice.get_state("cap_lowered_at")))
        if rng.random() < 0.3:
            resumed.recount()
            assert_exact(resumed, true_counts)
        resumed.save(tmp_path / "s")
        resumed = Stream.load(tmp_path / "s")
    assert any(is_capped_by_batch)
    assert not is_capped_by_batch[-1]
    assert resumed.itemsets() == uninterrupted.itemsets()
    assert resumed.rules() == uninterrupted.rules()
    assert resumed.guaranteed_support == uninterrupted.guaranteed_support


@pytest.mark.parametrize("seed_count", [25, pytest.param(150, marks=pytest.mark.slow)])
def test_recount_is_exact_by_phase_two_or_by_mining(seed_count):
    phase_two_count = 0
    for seed in range(seed_count):
        rng = random.Random(seed)
        baskets = list(
            generate_drifting_baskets(seed, rng.choice([12, 60, 400, 1300]), item_count=6)
        )
        baskets += [list("vwxyz")] * rng.randrange(9)
        min_support = rng.choice([0.02, 0.05, 0.1])
        stream = make_stream(baskets, min_support, support_factor=rng.choice([1, None]))
        true_counts = count_itemsets(baskets)
        assert_stream_invariants(stream, true_counts)
        stream.recount()
        assert_exact(stream, true_counts)
        phase_two_count += stream._engine.was_recounted
    assert seed_count / 2 < phase_two_count < seed_count


def test_guaranteed_support_rises_towards_min_support():
    stream, baskets = Stream(0.1), list(generate_drifting_baskets(0, 20_000))
    stream.add(baskets[:2000])
    assert 0.09 < stream.guaranteed_support < 0.095
    stream.add(baskets[2000:])
    assert 0.098 < stream.guaranteed_support <= 0.1
    assert stream.is_complete


def test_lowering_support_gives_exact_counts_immediately():
    baskets = list(generate_drifting_baskets(1, 3000))
    stream = make_stream(baskets, 0.2)
    stream.min_support = 0.01
    assert_exact(stream, count_itemsets(baskets))


@pytest.mark.parametrize("query", [Stream.itemsets, partial(Stream.rules, limit=1)])
def test_incomplete_result_warns_and_names_keywords(query):
    stream = make_stream([range(40)] * 10)
    with pytest.warns(paras_db.StreamWarning, match="max_work") as records:
        query(stream)
    (warning,) = (record.message for record in records)
    assert (warning.code, warning.fields["length_cap"]) == ("incomplete_result", "4 items")


def test_result_does_not_warn_after_recovery():
    stream = make_stream([range(40)] * 10)
    stream.add([["a", "b"]] * 1000)
    with warnings.catch_warnings(action="error"):
        assert len(stream.rules()) == 2


def test_baskets_are_discarded_when_they_exceed_spool_mb(tmp_path):
    stream = make_stream([["a", "b", "c"]] * 30_000, spool_mb=1, max_work=900)
    stream.recount()
    assert stream.is_exact
    stream.add([["a", "b", "c"]] * 30_000 + LONG_BASKETS * 80)
    with assert_raises_code(paras_db.LimitError, "recount_failed") as exception_info:
        stream.recount()
    assert exception_info.value.option_names == ["spool_mb"]
    stream.save(tmp_path / "s")
    assert (tmp_path / "s").stat().st_size < 30_000
    assert Stream.load(tmp_path / "s").itemsets() == stream.itemsets()


@pytest.fixture
def default_sigint_handler():
    """Make SIGINT raise KeyboardInterrupt. A background job inherits SIG_IGN."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def test_interrupted_add_can_be_resumed(default_sigint_handler, monkeypatch):
    baskets, stream, add = list(generate_drifting_baskets(2, 3000)), Stream(), Spool.add_chunk
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            Spool,
            "add_chunk",
            lambda *arguments: (signal.raise_signal(signal.SIGINT), add(*arguments)),
        )
        stream.add(baskets)
    stream.add(baskets[stream.baskets :])
    stream.recount()
    assert_exact(stream, count_itemsets(baskets))


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_suppressed_interrupt_is_sent_again(default_sigint_handler):
    with pytest.raises(KeyboardInterrupt), resend_interrupt():
        with suppress(KeyboardInterrupt):
            interrupt_main_thread()
            time.sleep(30)
        time.sleep(30)


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: data[:-30], lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:]],
    ids=["truncated", "flipped_bit"],
)
def test_load_rejects_a_corrupt_file(tmp_path, corrupt):
    path = tmp_path / "s"
    make_stream(list(generate_drifting_baskets(3, 500))).save(path)
    path.write_bytes(corrupt(path.read_bytes()))
    with assert_raises_code(paras_db.DataError, "invalid_stream_file", path=path):
        Stream.load(path)


def test_load_rejects_a_newer_format(tmp_path):
    with zipfile.ZipFile(tmp_path / "s", "w") as archive:
        archive.writestr("paras-db-stream.json", json.dumps({"version": 2}))
    with assert_raises_code(paras_db.DataError, "newer_stream_format"):
        Stream.load(tmp_path / "s")


def test_load_rejects_a_missing_file(tmp_path):
    with assert_raises_code(paras_db.DataError, "unreadable_stream"):
        Stream.load(tmp_path / "missing")


def test_load_rejects_a_different_max_length(tmp_path):
    Stream(max_length=3).save(tmp_path / "s")
    with assert_raises_code(paras_db.UsageError, "max_length_changed"):
        Stream.load(tmp_path / "s", max_length=2)


def test_load_restores_the_settings_that_are_not_overridden(tmp_path):
    Stream(0.3, 0.7, 3).save(tmp_path / "s")
    stream = Stream.load(tmp_path / "s", min_confidence=0.2)
    assert (stream.min_support, stream.min_confidence, stream.max_length) == (0.3, 0.2, 3)


def test_pickle_is_compact_and_includes_the_baskets():
    stream = make_stream(list(generate_drifting_baskets(4, 1500)))
    pickled = pickle.dumps(stream)
    assert len(pickled) < 60_000
    copy = pickle.loads(pickled)
    assert copy.itemsets() == stream.itemsets()
    copy.recount()
    assert_exact(copy, count_itemsets(generate_drifting_baskets(4, 1500)))


def test_save_does_not_overwrite_another_kind_of_file(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("a,b\n")
    with assert_raises_code(paras_db.IndexFileError, "not_a_saved_stream"):
        Stream().save(path)
    assert path.read_text() == "a,b\n"


def test_finish_in_memory_creates_no_file(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stream = make_stream(examples / "shop.csv")
    with stream.finish(":memory:") as index:
        assert index.count(0.01, 0.5) == len(stream.rules()) > 0
        assert not index.info.keeps_baskets
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_kept_baskets_can_be_sliced_and_appended_to(examples, tmp_path):
    source, db, state = examples / "orders.csv", tmp_path / "s.duckdb", tmp_path / "s"
    columns, floors = {"id": "order", "item": "product"}, {"min_support": 0.02}
    stream = Stream(0.02, 0)
    stream.add(source, **columns)
    stream.save(state)
    with Stream.load(state).finish(db, keep_baskets=True) as index:
        ingested = paras_db.ingest(source, ":memory:", keep_baskets=True, **columns, **floors)
        assert index.sql("FROM baskets").to_pylist() == ingested.sql("FROM baskets").to_pylist()
        where = "len(items) > 2"
        assert index.rules(0.1, 0.5, where=where) == ingested.rules(0.1, 0.5, where=where)
    assert_same_index(db, source, **columns, **floors)
    (tmp_path / "new.csv").write_text("order,product\nnew,tea\n")
    with paras_db.ingest([source], db, append=True) as index:
        assert index.info.baskets == stream.baskets
    with paras_db.ingest(tmp_path / "new.csv", db, append=True) as index:
        assert (index.info.baskets, index.info.min_support) == (stream.baskets + 1, 0.02)


@pytest.mark.slow
def test_append_skips_a_file_that_the_stream_read(examples, tmp_path):
    make_stream(examples / "shop.csv").finish(tmp_path / "s.duckdb", keep_baskets=True).close()
    with paras_db.ingest(examples / "shop.csv", tmp_path / "s.duckdb", append=True) as index:
        assert index.info.baskets == 2000


@pytest.mark.slow
def test_real_orders_give_a_complete_result_with_default_limits(real_data):
    stream = Stream()
    stream.add(real_data / "online_retail.csv.xz", id="InvoiceNo", item="StockCode")
    assert stream.is_complete
    assert len(stream.rules()) == 375
