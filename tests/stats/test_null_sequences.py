"""Sequences on generated histories: none where items are independent, and the planted ones."""

import pytest
from null_data import HISTORY_COLUMNS, generate_customer_histories, plant_sequence

import paras_db


def find_sequence_pairs(lines):
    with paras_db.ingest(lines, ":memory:", min_support=0.9, **HISTORY_COLUMNS) as index:
        rows = index.find_sequences().to_pylist()
    return [(*row["antecedent"], *row["consequent"]) for row in rows]


@pytest.mark.slow
def test_heavy_buyers_launches_and_seasons_give_no_sequence_in_19_of_20_datasets():
    datasets = (generate_customer_histories(seed, repeats=seed % 2 == 0) for seed in range(20))
    assert sum(not find_sequence_pairs(lines) for lines in datasets) >= 19


@pytest.mark.slow
@pytest.mark.parametrize("item_count", [8, 40])
def test_customers_who_have_most_of_the_season_s_items_give_no_sequence(item_count):
    lines = generate_customer_histories(0, 5000, item_count, repeats=False)
    assert find_sequence_pairs(lines) == []


@pytest.mark.parametrize("seed", range(2))
def test_result_is_exactly_the_planted_sequence(seed):
    lines = plant_sequence(generate_customer_histories(seed), "printer", "ink", seed)
    assert find_sequence_pairs(lines) == [("printer", "ink")]
