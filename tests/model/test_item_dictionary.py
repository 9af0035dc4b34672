"""Tests of the ids that item names receive. All names and baskets are generated."""

import random
from contextlib import closing

import pyarrow as pa
import pytest

from paras_db.model.basket_store import BasketStore
from paras_db.model.item_dictionary import ItemDictionary
from paras_db.readers import convert_python_baskets


def generate_name_batches():
    """Return batches of repeating names with NUL and multibyte characters. Some are empty."""
    rng = random.Random(1)
    return [
        ["".join(rng.choices("a\0é", k=rng.randint(1, 11))) for _ in range(batch_size)]
        for batch_size in (0, 1, 5, 300, 4000, 0, 4000)
    ]


def test_names_keep_ids_in_order_of_first_occurrence_across_batches():
    table = ItemDictionary()
    expected_ids = {}
    for names in generate_name_batches():
        for name in names:
            expected_ids.setdefault(name, len(expected_ids))
        array_with_offset = pa.array(["skipped", *names])[1:]
        assert table.assign_ids(array_with_offset).tolist() == [
            expected_ids[name] for name in names
        ]
    assert table.get_names().to_pylist() == list(expected_ids)


def test_lookup_returns_existing_ids_and_minus_one_for_unknown_names():
    table = ItemDictionary()
    expected_ids = {}
    for names in generate_name_batches():
        array = pa.array(names, pa.string())
        assert table.lookup_ids(array).tolist() == [expected_ids.get(name, -1) for name in names]
        expected_ids.update(zip(names, table.assign_ids(array).tolist(), strict=True))


@pytest.mark.parametrize("memory", [0, 10_000, 10**9])
def test_store_reports_dictionary_ids_of_each_added_batch(memory):
    rng = random.Random(2)
    baskets = [rng.choices(range(300), k=rng.randint(0, 7)) for _ in range(900)]
    reported_ids = []

    def record_ids(batch, item_ids):
        reported_ids.extend(item_ids[batch.items])

    with closing(BasketStore(memory)) as store:
        for start in (0, 300, 600):
            store.add_batches(
                [convert_python_baskets(baskets[start : start + 300])], on_batch=record_ids
            )
        names = store.dictionary.get_names().to_pylist()
    expected_names = [str(item) for basket in baskets for item in basket]
    assert [names[item_id] for item_id in reported_ids] == expected_names
