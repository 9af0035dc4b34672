"""Stream compared with a reference implementation of CARMA, and with true counts."""

import math
import random
import re
from collections import Counter
from fractions import Fraction
from itertools import combinations

import pyarrow as pa
import pytest
from assertions import assert_raises_code
from oracle import generate_drifting_baskets, iter_subsets
from streams import (
    PHASE_ONE_ONLY,
    assert_stream_invariants,
    get_lattice,
    ignore_stream_warnings,
    make_stream,
)

import paras_db
from paras_db import Stream
from paras_db.model.filters import ITEM_FILTERS

pytestmark = ignore_stream_warnings


class ReferenceCarma:
    """Phase I as the paper defines it. `lattice` has [count, firstTrans, maxMissed]."""

    def __init__(self, max_length=None):
        self.max_length, self.lattice, self.ceiling = max_length, {}, []
        self.ceiling_sum, self.pruned_at = 0, 0

    def get_upper_bound(self, itemset):
        return self.lattice[itemset][0] + self.lattice[itemset][2]

    def add(self, basket, sigma):
        i, new = len(self.ceiling) + 1, {}
        for itemset in iter_subsets(set(basket), 1, self.max_length):
            proper_subsets = list(iter_subsets(itemset, 1, len(itemset) - 1))
            if itemset in self.lattice:
                self.lattice[itemset][0] += 1
            elif not proper_subsets:
                new[itemset] = [1, i, 0]
            elif all(
                part in self.lattice and self.get_upper_bound(part) >= sigma * i
                for part in proper_subsets
            ):
                bound = math.floor(self.ceiling_sum) + len(itemset) - 1
                new[itemset] = [
                    1,
                    i,
                    min(bound, *(self.get_upper_bound(part) - 1 for part in proper_subsets)),
                ]
        self.lattice |= new
        self.ceiling.append(0)
        for j in reversed(range(i)):
            if self.ceiling[j] >= sigma:
                break
            self.ceiling_sum += sigma - self.ceiling[j]
            self.ceiling[j] = sigma
        if i - self.pruned_at >= max(math.ceil(1 / sigma), 500):
            self.pruned_at = i
            self.lattice = {
                itemset: entry
                for itemset, entry in self.lattice.items()
                if len(itemset) == 1 or self.get_upper_bound(itemset) >= sigma * i
            }


def test_lattice_matches_the_example_in_the_paper():
    stream = Stream()
    for basket, stream.min_support in [("ab", 0.3), ("abc", 0.9), ("bc", 0.5)]:
        stream.add([list(basket)])
    expected = {"a": [2, 1, 0], "b": [3, 1, 0], "c": [2, 2, 0], "ab": [1, 2, 1], "bc": [1, 3, 1]}
    assert get_lattice(stream) == {frozenset(items): entry for items, entry in expected.items()}


@pytest.mark.parametrize(
    "seed", [2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (0, 1, 3, 4, 5))]
)
def test_lattice_matches_the_reference_after_each_basket(seed):
    rng, cap = random.Random(seed), [None, None, 3][seed % 3]
    stream, reference, true_counts = (
        Stream(max_length=cap, **PHASE_ONE_ONLY),
        ReferenceCarma(cap),
        Counter(),
    )
    sigma, was_pruned = Fraction(1, 10), False
    for basket in generate_drifting_baskets(seed, 1100):
        if rng.random() < 0.02:
            sigma = Fraction(rng.randint(1, 9), rng.choice([30, 70, 100]))
        stream.min_support, size = sigma, stream.lattice_size
        stream.add([basket])
        reference.add(basket, sigma)
        true_counts.update(iter_subsets(basket, 1, cap))
        assert assert_stream_invariants(stream, true_counts) == reference.lattice
        count = math.floor(reference.ceiling_sum) + max(map(len, reference.lattice), default=0) + 1
        assert stream.guaranteed_support == count / stream.baskets
        was_pruned |= stream.lattice_size < size
    assert was_pruned


@pytest.mark.parametrize("items", [63, 64, 65, 128, 140])
def test_basket_longer_than_one_mask_word_inserts_all_eligible_itemsets(items):
    rng = random.Random(items)
    names = [f"{item:03}" for item in range(items)]
    short_baskets = [rng.sample(names[:3] + names[60:67] + names[-3:], 5) for _ in range(60)]
    baskets = [*([name] for name in names), *short_baskets, names]
    reference = ReferenceCarma(4)
    for basket in baskets[:-1]:
        reference.add(basket, Fraction(1, 1000))
    initial_itemsets = set(reference.lattice)
    expected = initial_itemsets | {
        superset
        for itemset in initial_itemsets
        for name in names
        if len(superset := itemset | {name}) <= 4
        and all(superset - {one} in initial_itemsets for one in superset)
    }
    stream = make_stream(baskets, 0.001, max_length=4, **PHASE_ONE_ONLY)
    lattice = get_lattice(stream)
    assert set(lattice) == expected
    assert all(lattice[itemset][0] == entry[0] + 1 for itemset, entry in reference.lattice.items())


def test_stream_is_incomplete_if_phase_one_missed_a_frequent_itemset():
    stream = make_stream([["c"]] * 90 + [["a", "b", "d"]] * 10, 0.1, **PHASE_ONE_ONLY)
    assert frozenset("abd") not in get_lattice(stream)
    assert stream.guaranteed_support == 0.13
    assert not stream.is_complete


@pytest.mark.parametrize(
    ("support", "baskets", "floor"),
    [(0.1, 10, 1), ("1/3", 3, 1), (0.29, 100, 29), (0.1 + 1e-17 + 2**-55, 9000, 900), (0, 5, 0)],
)
def test_guaranteed_support_has_no_rounding_error(support, baskets, floor):
    assert (
        make_stream([["a"]] * baskets, support, **PHASE_ONE_ONLY).guaranteed_support
        == (floor + 2) / baskets
    )


def test_threshold_without_baskets_does_not_affect_guaranteed_support():
    stream = make_stream([["a"]] * 100, 0.1, **PHASE_ONE_ONLY)
    stream.min_support = 0.9
    stream.min_support = 0.1
    stream.add([["a"]] * 100)
    assert stream.guaranteed_support == 22 / 200


@pytest.mark.parametrize("limits", [{}, {"max_work": 300}, {"max_itemsets": 400}])
def test_results_are_independent_of_batch_size(limits):
    rng, baskets = random.Random(1), list(generate_drifting_baskets(2, 1500, item_count=14))
    single_batch = make_stream(baskets, 0.02, **limits)
    many_batches = Stream(0.02, **limits)
    while many_batches.baskets < len(baskets):
        batch = [
            basket[::-1] * 2 for basket in baskets[many_batches.baskets :][: rng.randint(0, 90)]
        ]
        many_batches.add(rng.choice([batch, iter(batch), pa.array(batch, pa.list_(pa.string()))]))
    assert single_batch.is_exact == bool(limits)  # A lowered cap makes each result a recovery.
    assert (many_batches.length_cap, many_batches.cap_lowered_at) == (
        single_batch.length_cap,
        single_batch.cap_lowered_at,
    )
    assert many_batches.itemsets() == single_batch.itemsets()
    assert many_batches.rules(limit=50) == single_batch.rules(limit=50)


@pytest.mark.parametrize("limits", [{"max_work": 100}, {"max_itemsets": 150}, {"max_work": 1}])
def test_lowered_cap_gives_the_lattice_of_that_max_length(limits):
    baskets = list(generate_drifting_baskets(3, 1200, item_count=10))
    stream = make_stream(baskets, 0.02, **limits, **PHASE_ONE_ONLY)
    assert stream.length_cap < 5
    assert not stream.is_complete
    capped = make_stream(baskets, 0.02, max_length=stream.length_cap, **PHASE_ONE_ONLY)
    assert get_lattice(stream) == get_lattice(capped)
    assert_stream_invariants(
        stream, Counter(part for basket in baskets for part in iter_subsets(basket))
    )


@pytest.mark.parametrize(("length", "repeats", "cap"), [(30, 10, 5), (1000, 3, 2), (50_000, 2, 1)])
def test_repeated_long_baskets_lower_the_cap(length, repeats, cap):
    stream = make_stream(
        [*[range(length)] * repeats, *generate_drifting_baskets(4, 1000)], 0.01, **PHASE_ONE_ONLY
    )
    assert (stream.baskets, stream.length_cap) == (1000 + repeats, cap)
    assert stream.cap_lowered_at <= repeats


def test_lattice_size_is_bounded_on_a_stationary_stream():
    rng = random.Random(5)
    baskets = [rng.sample(range(100), 6) for _ in range(5000)]
    stream, sizes = Stream(0.01), []
    for _ in range(10):
        stream.add(baskets)
        sizes.append(stream.lattice_size)
    assert sizes[-1] < 1.2 * sizes[0]


@pytest.mark.parametrize("seed", range(4))
def test_rule_intervals_follow_from_the_lattice_and_contain_the_true_values(seed):
    baskets = list(generate_drifting_baskets(seed, 300 + 350 * seed, item_count=8))
    stream, n = make_stream(baskets, 0.03, **PHASE_ONE_ONLY), len(baskets)
    stream.min_support, stream.min_confidence = 0.04, 0.4
    true_counts = Counter(part for basket in baskets for part in iter_subsets(basket))
    low = {itemset: entry[0] for itemset, entry in get_lattice(stream).items()}
    high = {itemset: entry[0] + entry[2] for itemset, entry in get_lattice(stream).items()}
    expected = {
        (a, x - a): (
            low[x] / high[a],
            min(1, high[x] / low[a]),
            low[x] / n >= 0.04 and low[x] / high[a] >= 0.4,
        )
        for x in low
        for a in iter_subsets(x, 1, len(x) - 1)
        if high[x] / n >= 0.04 and high[x] / low[a] >= 0.4
    }
    rules = stream.rules().to_pylist()
    assert len(rules) == len(expected) > 5
    for rule in rules:
        a, b = frozenset(rule["antecedent"]), frozenset(rule["consequent"])
        assert rule["antecedent"] == sorted(a)
        assert (rule["confidence_low"], rule["confidence_high"], rule["certain"]) == expected[a, b]
        assert (rule["support_low"], rule["support_high"]) == (low[a | b] / n, high[a | b] / n)
        assert (
            rule["confidence_low"] <= true_counts[a | b] / true_counts[a] <= rule["confidence_high"]
        )
        assert (
            rule["lift_low"]
            <= true_counts[a | b] * n / (true_counts[a] * true_counts[b])
            <= rule["lift_high"]
        )


@pytest.mark.parametrize("sort", ["support", "confidence", "lift"])
def test_limit_returns_a_prefix_of_the_sorted_rules(sort):
    stream = make_stream(
        [*generate_drifting_baskets(6, 900, item_count=11), *[range(7)] * 30], 0.01, 0.3
    )
    all_rules = sorted(
        stream.rules().to_pylist(),
        key=lambda rule: (-rule["certain"], -rule[f"{sort}_low"], -rule["support_low"]),
    )
    assert len(all_rules) > 2000
    for limit in (0, 1, 20, 700, 10**6, None):
        assert stream.rules(sort, limit).to_pylist() == all_rules[:limit]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))]
)
def test_item_filters_select_the_same_rules_as_in_an_index(seed):
    rng, stream = (
        random.Random(seed),
        make_stream(list(generate_drifting_baskets(seed, 600, item_count=8)), 0.02, 0.2),
    )
    index, matched_count = stream.finish(":memory:"), 0
    for _ in range(12):
        patterns = rng.random() < 0.3
        terms = [f"i{item}" for item in range(8)] + ["I[0-3]", "*5", "?[!12]"] * patterns
        filters = {n: rng.sample(terms, rng.randint(1, 2)) for n in rng.sample(ITEM_FILTERS, 2)}
        actual = stream.rules("lift", patterns=patterns, **filters)
        expected = index.rules(0.02, 0.2, patterns=patterns, **filters)
        assert sorted(get_rule_sides(actual)) == sorted(get_rule_sides(expected))
        assert (
            get_rule_sides(stream.rules(limit=3, patterns=patterns, **filters))
            == get_rule_sides(actual)[:3]
        )
        matched_count += len(actual)
    assert matched_count


def get_rule_sides(rules):
    return [(rule["antecedent"], rule["consequent"]) for rule in rules.to_pylist()]


def test_unmatched_filter_term_emits_a_warning():
    stream = make_stream([["a", "b"]] * 500)
    with pytest.warns(paras_db.StreamWarning, match='"c"') as warnings:
        assert len(stream.rules(item="c")) == 0
    assert [warning.message.code for warning in warnings] == ["unmatched_term"]


def test_unmatched_exclusion_keeps_all_rules():
    assert len(make_stream([["a", "b"]] * 500).rules(item_none="c")) == 2


def test_too_many_rules_require_a_limit(monkeypatch):
    monkeypatch.setattr("paras_db.streaming.rules.MAX_RULES", 1000)
    stream = make_stream([range(9)] * 20)
    with assert_raises_code(paras_db.LimitError, "too_many_rules", max_rules=1000):
        stream.rules()
    assert len(stream.rules(limit=5)) == 5


def test_empty_stream_returns_empty_tables_with_the_usual_schema():
    empty, non_empty = make_stream([]), make_stream([["a", "b"]] * 3)
    assert (len(empty.itemsets()), len(empty.rules()), empty.guaranteed_support) == (0, 0, 1)
    assert empty.rules().schema == non_empty.rules().schema
    assert empty.itemsets().schema == non_empty.itemsets().schema


def test_path_table_and_list_give_the_same_itemsets(examples):
    baskets = [line.split(",") for line in (examples / "shop.csv").read_text().splitlines()]
    from_table = Stream()
    from_table.add(pa.table({"goods": baskets}), item="goods")
    assert (
        make_stream(examples / "shop.csv").itemsets()
        == make_stream(baskets).itemsets()
        == from_table.itemsets()
    )


def test_later_tables_use_the_bin_edges_of_the_first():
    stream = Stream()
    for ages in (range(100), range(40)):
        stream.add(pa.table({"age": ages}), bins=2)
    assert stream.itemsets()["count_low"].to_pylist() == [90, 50]


def test_public_attributes_are_those_in_the_manual(examples):
    manual = (examples.parent / "docs" / "streaming.md").read_text()
    member_table = manual.partition("| Member | Meaning |")[2].partition("\n\n")[0]
    member_cells = " ".join(row.split("|")[1] for row in member_table.strip().splitlines())
    documented = {"add", *re.findall(r"`(?:Stream\.)?(\w+)[`(]", member_cells)}
    assert {name for name in dir(Stream()) if not name.startswith("_")} == documented


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda: Stream(5), "threshold_out_of_range"),
        (lambda: setattr(Stream(), "min_confidence", "high"), "invalid_threshold"),
        (lambda: Stream().rules(sort="leverage"), "invalid_choice"),
        (lambda: Stream().rules(min_lift=2), "unknown_option"),
        (lambda: Stream().add([["a"]], colour="red"), "unknown_option"),
        (lambda: Stream.load("missing.stream", colour="red"), "unknown_option"),
    ],
)
def test_invalid_argument_raises_usage_error(call, code):
    with assert_raises_code(paras_db.UsageError, code):
        call()


@pytest.mark.parametrize(
    ("call", "error_type", "option_name"),
    [
        (lambda: Stream(max_length=0), paras_db.UsageError, "max_length"),
        (lambda: Stream(spool_mb=-1), paras_db.UsageError, "spool_mb"),
        (lambda: Stream().rules(limit=-1), paras_db.UsageError, "limit"),
        (lambda: Stream().add("x.csv", date="day"), paras_db.UsageError, "date"),
        (lambda: make_stream([["a"]], spool_mb=0).recount(), paras_db.LimitError, "spool_mb"),
        (
            lambda: make_stream([["a"]], spool_mb=0).finish(":memory:"),
            paras_db.LimitError,
            "spool_mb",
        ),
    ],
)
def test_error_names_the_option_to_change(call, error_type, option_name):
    with pytest.raises(error_type) as exception_info:
        call()
    assert exception_info.value.option_names == [option_name]


@pytest.mark.parametrize("source", [["bread", "milk"], 7])
def test_add_rejects_input_that_is_not_baskets(source):
    with pytest.raises(paras_db.ParasError):
        Stream().add(source)


def test_finish_rejects_an_empty_stream():
    with pytest.raises(paras_db.DataError):
        Stream().finish(":memory:")


def test_list_with_an_invalid_basket_adds_no_baskets():
    stream = Stream()
    with pytest.raises(paras_db.DataError):
        stream.add([*[["a"]] * 1000, "b"])
    assert stream.baskets == 0


@pytest.mark.slow
def test_dense_data_lowers_the_cap_and_keeps_valid_pair_intervals(real_data):
    stream = make_stream(real_data / "chess.dat", 0.8, **PHASE_ONE_ONLY)
    assert stream.length_cap == 4
    baskets = [line.split() for line in (real_data / "chess.dat").read_text().splitlines()]
    pairs = Counter(frozenset(pair) for basket in baskets for pair in combinations(basket, 2))
    lattice = get_lattice(stream)
    for pair, count in pairs.items():
        if count / len(baskets) >= stream.guaranteed_support:
            assert lattice[pair][0] <= count <= lattice[pair][0] + lattice[pair][2]


@pytest.mark.slow
def test_stream_recovers_from_long_baskets_in_real_data(real_data):
    lines = (real_data / "T10I4D100K.dat").read_text().splitlines()
    baskets = [line.split() for line in lines]
    frequent_items = [item for item, _ in Counter(i for b in baskets for i in b).most_common(30)]
    stream = make_stream([*baskets[:50_000], *[frequent_items] * 10, *baskets[50_000:]], 0.001)
    assert (stream.baskets, stream.length_cap) == (100_010, None)
    assert stream.is_complete
    assert not stream.is_exact
    assert stream.lattice_size < 300_000
