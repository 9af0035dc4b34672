"""Read input into plain Python values."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from paras_db.readers import ReadOptions, read_dataset

ORDER_COLUMNS = {"id": "id", "item": "item"}


def unpack_baskets(batches):
    """Return the sorted distinct item names of each basket in `batches`."""
    baskets = []
    for batch in batches:
        names = batch.names.to_pylist()
        assert len(set(names)) == len(names)
        for start, end in pairwise(batch.offsets):
            baskets.append(sorted({names[item] for item in batch.items[start:end]}))
    return baskets


def load_with_notes(source, **options):
    """Return the baskets or itemsets of `source`, and the notes as one string."""
    dataset = read_dataset(source, ReadOptions(**options), threads=2)
    baskets = unpack_baskets(
        [dataset.itemsets] if dataset.layout == "itemsets" else dataset.batches
    )
    return baskets, " ".join(dataset.notes)


def load(source, **options):
    """Return the baskets or itemsets of `source`."""
    return load_with_notes(source, **options)[0]


def load_dates(source, **options):
    """Return each basket's date from the column `day`."""
    dataset = read_dataset(source, ReadOptions(date="day", **options), threads=2)
    return [date for batch in dataset.batches for date in batch.attributes["date"].to_pylist()]


@dataclass
class Basket:
    """A basket with the total amount of each item, or its count if there are no amounts."""

    id: str | None
    attributes: dict
    amounts: dict


def load_with_attributes(source, threads=2, **options):
    """Return the dataset, and a `Basket` for each of its baskets."""
    dataset = read_dataset(source, ReadOptions(**options), threads=threads)
    baskets = []
    for batch in dataset.batches:
        names = batch.names.take(batch.items).to_pylist()
        ids = batch.ids.to_pylist() if batch.ids else [None] * len(batch)
        attributes = batch.attributes.to_pylist() if batch.attributes else [{}] * len(batch)
        for index, (start, end) in enumerate(pairwise(batch.offsets)):
            amounts = Counter()
            for entry in range(start, end):
                amounts[names[entry]] += 1 if batch.amounts is None else batch.amounts[entry]
            baskets.append(Basket(ids[index], attributes[index], dict(amounts)))
    return dataset, baskets
