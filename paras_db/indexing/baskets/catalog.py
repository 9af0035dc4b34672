"""Choose each item's label and categories from the attribute values in the input."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.indexing.baskets.store import CATALOG_VALUE_SCHEMA, build_name_only_catalog
from paras_db.readers.values.strings import join_strings
from paras_db.runtime.arrays import to_arrow
from paras_db.runtime.database import connect_duckdb
from paras_db.sql.loader import load_statement


def build_catalog(
    names: pa.Array, item_attributes: pa.Table | None, categories: list[str]
) -> pa.Table:
    """Return the `name`, `label` and `categories` of each of `names`, in the same order.

    `item_attributes` is as in `BasketDataset`, and `categories` are the fields to list.
    """
    if item_attributes is None:
        return build_name_only_catalog(names)
    item_numbers = to_arrow(np.arange(len(names)))
    with connect_duckdb() as connection:
        connection.register(
            "names", pa.Table.from_arrays([item_numbers, names], ["item_no", "name"])
        )
        connection.register("item_attributes", item_attributes)
        statement = load_statement("build_catalog")
        return connection.sql(statement, params={"categories": categories}).to_arrow_table()


def merge_catalog_values(stored: pa.Table, item_attributes: pa.Table | None) -> pa.Table:
    """Return `stored` with the values of a newer catalog input, which replace the older ones."""
    if item_attributes is None or not len(item_attributes):
        return stored
    incoming = item_attributes.select(CATALOG_VALUE_SCHEMA.names).cast(CATALOG_VALUE_SCHEMA)
    value_rows = pa.concat_tables([incoming, stored])
    keys = join_strings([value_rows["item"], value_rows["field"]], "\0")
    sorted_keys = keys.unique().sort()
    return value_rows.take(pc.index_in(sorted_keys, keys))


def get_labels_by_name(catalog: pa.Table) -> dict[str, str]:
    """Return the label of each item name in `catalog`."""
    return dict(zip(catalog["name"].to_pylist(), catalog["label"].to_pylist(), strict=True))
