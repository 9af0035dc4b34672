"""Write a new index: to a file, or into an empty database in memory."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.model.index_features import IndexFeatures
from paras_db.model.ranges import RangeMetadata
from paras_db.model.scope import Scope
from paras_db.rules.lattice import Columns
from paras_db.rules.region_graph import RegionGraph
from paras_db.rules.rule_set import RuleSet
from paras_db.runtime.arrays import Floats, to_arrow, to_numpy
from paras_db.runtime.database import connect_duckdb
from paras_db.runtime.parallel import prefetch_results
from paras_db.runtime.resources import Resources
from paras_db.runtime.sql_quoting import SqlValue, quote_literal
from paras_db.stats.customers import CustomerFunction
from paras_db.stats.rule_tests import MomentFunction
from paras_db.storage.equivalent_rules import BasketIterator, store_equivalent_rules
from paras_db.storage.format import STORAGE_VERSION, create_tables
from paras_db.storage.macro_installer import MacroInstaller
from paras_db.storage.pair_rules import PAIR_RULES_TABLE, store_pair_rules
from paras_db.storage.sound_rules import SOUND_RULES_TABLE, store_sound_rules
from paras_db.version import __version__

_ROW_GROUP_SIZE = 122_880
"""DuckDB compresses row groups of this many rows in parallel."""
_ROW_GROUPS_PER_THREAD = 4
_MAX_ROW_GROUPS_PER_INSERT = 32
_MAX_INSERT_BYTES_PER_THREAD = 48_000_000
_BLOCK_BYTES = 65_536
"""A quarter of the default, which leaves less unused space in the file."""
_DOMINATING_COLUMNS = ("simple_count", "strict_count")
_WRITE_COST_PER_ROW = {"rules": 3, "neighbor_edges": 1}
"""The relative time to write a row, by table, for progress reports."""
_ESTIMATED_EDGES_PER_REGION = 10

TableBatch = tuple[str, pa.Table]
"""The name of a table, and a batch of its rows."""
BasketTables = Mapping[str, Iterable[pa.Table]]
"""The batches of the tables that store the baskets, by table name."""


@dataclass(frozen=True, kw_only=True)
class IndexData:
    """Everything that an index stores. The scalar fields are columns of its metadata."""

    rule_set: RuleSet
    min_support: float
    min_confidence: float
    max_length: int | None
    layout: str
    sources: list[str]
    input_options: list[str]
    scope: Scope
    sparse_columns: list[str]
    features: IndexFeatures
    manifest: str | None
    compute_moments: MomentFunction | None
    """Counts itemsets by stratum in the baskets, for the stratified tests, if they exist."""
    count_customers: CustomerFunction | None = None
    """Counts the customers of itemsets in the baskets, if they have any."""
    catalog: pa.Table | None = None
    """The `name`, `label` and `categories` of all items, frequent or not."""
    revenues: Floats | None = None
    """By itemset id: the total amount of its items in the baskets that contain it."""
    basket_tables: BasketTables = field(default_factory=dict)
    ranges: RangeMetadata = field(default_factory=RangeMetadata)
    iterate_baskets: BasketIterator | None = None
    """The baskets in which to find the equivalent rules of a target, if those are needed."""


def write_index(
    path: Path,
    index_data: IndexData,
    resources: Resources,
    report_progress: Callable[[float], None],
) -> None:
    """Create the index file `path`. A failure leaves a partial file, so `path` must be staged."""
    threads = resources.threads
    with connect_duckdb({"temp_directory": str(path.parent / "spill")}) as connection:
        connection.execute(
            f"""SET threads = {threads};
            SET memory_limit = '{resources.memory_bytes // 2}B';
            SET checkpoint_threshold = '1TB';
            SET max_vacuum_tasks = 0;
            -- A staged file is discarded after a crash, so it needs no write-ahead log.
            ATTACH {quote_literal(str(path))} AS new_index (
                TYPE duckdb, STORAGE_VERSION '{STORAGE_VERSION}', BLOCK_SIZE {_BLOCK_BYTES},
                RECOVERY_MODE no_wal_writes
            );
            USE new_index"""
        )
        metadata = _build_metadata(index_data)
        installer = _initialize_index(connection, metadata, index_data.basket_tables, threads)
        # A second connection creates the macros while this one inserts the rules.
        with connection.cursor() as macro_connection, ThreadPoolExecutor(1) as executor:
            macro_connection.execute("USE new_index")
            macro_task = executor.submit(installer.install_views_and_macros, macro_connection)
            connection.execute("BEGIN")
            _insert_rules(connection, index_data, threads, report_progress)
            _store_test_results(connection, index_data)
            connection.execute("COMMIT")
            macro_task.result()
        installer.install_required(connection.execute("BEGIN"))
        connection.execute("COMMIT; CHECKPOINT")


def fill_index(
    connection: duckdb.DuckDBPyConnection,
    index_data: IndexData,
    threads: int,
    report_progress: Callable[[float], None],
) -> MacroInstaller:
    """Write the rules into an empty database. The result adds macros and baskets on demand."""
    metadata = _build_metadata(index_data)
    installer = _initialize_index(connection, metadata, index_data.basket_tables, threads)
    _insert_rules(connection, index_data, threads, report_progress)
    run_tests = partial(_store_test_results, index_data=index_data)
    if index_data.features.keeps_baskets:  # They stay available, and most queries need no tests.
        installer.add_loader(SOUND_RULES_TABLE, run_tests)
    else:
        run_tests(connection)
    return installer


def fill_index_without_rules(
    connection: duckdb.DuckDBPyConnection,
    features: IndexFeatures,
    basket_count: int,
    basket_tables: BasketTables,
    threads: int,
) -> MacroInstaller:
    """Like `fill_index`, for an index that has only baskets, on which to evaluate a predicate."""
    metadata: dict[str, SqlValue] = {
        **dict.fromkeys(("items", "itemsets", "rules", "regions", "cap_count"), 0),
        **dict.fromkeys(("min_support", "min_confidence"), 1),
        **dict.fromkeys(("layout", "paras_db_version"), ""),
        **dict.fromkeys(("sources", "input_options", "sparse_columns"), ()),
        "baskets": basket_count,
        "is_stratified": False,
        "created_at": "epoch",
        "build_id": str(uuid.uuid4()),
        **asdict(features),
        **asdict(Scope()),
        **asdict(RangeMetadata()),
    }
    return _initialize_index(connection, metadata, basket_tables, threads)


def _store_test_results(connection: duckdb.DuckDBPyConnection, index_data: IndexData) -> None:
    store_sound_rules(connection, index_data.compute_moments, index_data.count_customers)
    store_equivalent_rules(connection, index_data.iterate_baskets)


def _build_metadata(index_data: IndexData) -> dict[str, SqlValue]:
    """Return the one row of `_paras_store.metadata`."""
    rule_set = index_data.rule_set
    return {
        "baskets": rule_set.basket_count,
        "items": len(rule_set.names),
        "itemsets": rule_set.queryable_itemset_count,
        "rules": rule_set.regions.rule_count,
        "regions": len(rule_set.regions),
        "min_support": repr(index_data.min_support),
        "min_confidence": repr(index_data.min_confidence),
        "max_length": index_data.max_length,
        "cap_count": rule_set.get_max_truncated_count(index_data.max_length),
        "layout": index_data.layout,
        "sources": index_data.sources,
        "input_options": index_data.input_options,
        "paras_db_version": __version__,
        "created_at": f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}",
        "build_id": str(uuid.uuid4()),
        "sparse_columns": index_data.sparse_columns,
        "manifest": index_data.manifest,
        "is_stratified": index_data.compute_moments is not None,
        **asdict(index_data.features),
        **asdict(index_data.scope),
        **asdict(index_data.ranges),
    }


def _initialize_index(
    connection: duckdb.DuckDBPyConnection,
    metadata: dict[str, SqlValue],
    basket_tables: BasketTables,
    threads: int,
) -> MacroInstaller:
    """Create the tables and insert `metadata`. The result adds the macros and `basket_tables`."""
    create_tables(connection)
    columns = ", ".join(metadata)
    values = ", ".join(map(quote_literal, metadata.values()))
    connection.execute(f"INSERT INTO _paras_store.metadata ({columns}) VALUES ({values})")
    loaders = {
        f"_paras_store.{table_name}": partial(_insert_batches, table_name, batches, threads)
        for table_name, batches in basket_tables.items()
    }
    loaders[PAIR_RULES_TABLE] = partial(store_pair_rules, threads=threads)
    return MacroInstaller(metadata, loaders)


def _insert_rules(
    connection: duckdb.DuckDBPyConnection,
    index_data: IndexData,
    threads: int,
    report_progress: Callable[[float], None],
) -> None:
    """Fill all tables that derive from the rule set, while another thread builds their batches."""
    regions = index_data.rule_set.regions
    estimated_edge_count = _ESTIMATED_EDGES_PER_REGION * len(regions)
    total_cost = (
        _WRITE_COST_PER_ROW["rules"] * regions.rule_count
        + _WRITE_COST_PER_ROW["neighbor_edges"] * estimated_edge_count
    )
    completed_cost = 0
    report_progress(0)
    for table_name, rows in prefetch_results(_iterate_table_batches(index_data, threads)):
        _insert_rows(connection, table_name, rows)
        completed_cost += _WRITE_COST_PER_ROW.get(table_name, 0) * len(rows)
        report_progress(min(completed_cost / (total_cost + 1), 0.99))


def _insert_batches(
    table_name: str,
    batches: Iterable[pa.Table],
    threads: int,
    connection: duckdb.DuckDBPyConnection,
) -> None:
    for _, rows in _merge_batches(((table_name, batch) for batch in batches), threads):
        _insert_rows(connection, table_name, rows)


def _insert_rows(connection: duckdb.DuckDBPyConnection, table_name: str, rows: pa.Table) -> None:
    connection.register("incoming", rows.to_reader(_ROW_GROUP_SIZE).__arrow_c_stream__())
    connection.execute(f"INSERT INTO _paras_store.{table_name} BY NAME FROM incoming")
    connection.unregister("incoming")


def _iterate_table_batches(index_data: IndexData, threads: int) -> Iterator[TableBatch]:
    """Yield the rows of all tables that derive from the rule set, one insert at a time."""
    rule_set = index_data.rule_set
    yield from _build_itemset_tables(index_data).items()

    def merge_table(table_name: str, batches: Iterable[Columns]) -> Iterator[TableBatch]:
        return _merge_batches(((table_name, _build_table(batch)) for batch in batches), threads)

    add_revenue = partial(_replace_itemset_by_revenue, revenues=index_data.revenues)
    single_rules = map(add_revenue, rule_set.iterate_single_rules(_ROW_GROUP_SIZE))
    yield from merge_table("single_rules", single_rules)
    rules = map(add_revenue, rule_set.iterate_rules(_ROW_GROUP_SIZE, threads))
    yield from _merge_batches(chain.from_iterable(map(_split_rule_tables, rules)), threads)

    graph = RegionGraph(rule_set.regions, rule_set.level_counts)
    yield from merge_table("regions", graph.iterate_regions(_ROW_GROUP_SIZE))
    yield from merge_table("neighbor_edges", graph.iterate_edges(_ROW_GROUP_SIZE))
    yield from merge_table("support_levels", [graph.get_support_levels()])
    yield from merge_table("confidence_levels", [graph.get_confidence_levels()])


def _replace_itemset_by_revenue(rules: Columns, revenues: Floats | None) -> Columns:
    """Return `rules` without the column `itemset`, and with its `revenue` if there is any."""
    columns = {name: column for name, column in rules.items() if name != "itemset"}
    if revenues is not None:
        columns["revenue"] = revenues[rules["itemset"]]
    return columns


def _split_rule_tables(rules: Columns) -> Iterator[TableBatch]:
    """Yield a batch of `rules` as rows of `rules`, `dominating_locations` and `essential_rules`.

    A rule is essential if the counts of both dominating locations differ from its own. By
    Theorem 1, every other rule is redundant at every setting.
    """
    yield (
        "rules",
        _build_table({name: rules[name] for name in rules if name not in _DOMINATING_COLUMNS}),
    )
    simple_counts, support_counts = rules["simple_count"], rules["support_count"]
    is_essential = simple_counts != rules["antecedent_count"]
    is_essential &= rules["strict_count"] < support_counts

    redundant_rows = np.flatnonzero(~is_essential)
    locations = {name: rules[name][redundant_rows] for name in ("rule_id", *_DOMINATING_COLUMNS)}
    yield "dominating_locations", _build_table(locations)

    # Rows are clustered by the confidence of the simple dominating location, in tenths, so that
    # a query can skip row groups. It is 0 if there is no such location.
    essential_rows = np.flatnonzero(is_essential)
    simple_counts = simple_counts[essential_rows]
    tenths = 10 * support_counts[essential_rows] // simple_counts.clip(1)
    tenths = np.where(simple_counts > 0, tenths, 0).astype(np.int8)
    order = np.argsort(tenths, kind="stable")
    essential_rows = essential_rows[order]
    essential_rules = {name: column[essential_rows] for name, column in rules.items()}
    yield "essential_rules", _build_table(essential_rules | {"simple_tenths": tenths[order]})


def _merge_batches(batches: Iterable[TableBatch], threads: int) -> Iterator[TableBatch]:
    """Merge each table's `batches` into inserts with enough whole row groups for `threads`.

    Wide rows give smaller inserts. Each table's remaining rows come last.
    """
    row_group_count = min(_ROW_GROUPS_PER_THREAD * threads, _MAX_ROW_GROUPS_PER_INSERT)
    max_rows = _ROW_GROUP_SIZE * row_group_count
    pending_rows: dict[str, pa.Table] = {}
    for table_name, rows in batches:
        if table_name in pending_rows:
            rows = pa.concat_tables([pending_rows[table_name], rows], promote_options="permissive")
        if len(rows) >= max_rows or rows.nbytes > _MAX_INSERT_BYTES_PER_THREAD * threads:
            yield table_name, rows[:max_rows]
            rows = rows[max_rows:]
        pending_rows[table_name] = rows
    yield from pending_rows.items()


def _build_table(columns: Mapping[str, np.ndarray | pa.Array]) -> pa.Table:
    """Return `columns` as an Arrow table, without copying them."""
    arrays = [
        to_arrow(column) if isinstance(column, np.ndarray) else column
        for column in columns.values()
    ]
    return pa.Table.from_arrays(arrays, list(columns))


def _build_itemset_tables(index_data: IndexData) -> dict[str, pa.Table]:
    """Return the tables `items`, `itemsets` and `itemset_names`."""
    names, offsets, item_ids = index_data.rule_set.get_sorted_items()
    itemset_columns = index_data.rule_set.get_itemset_columns()
    list_offsets = to_arrow(offsets)

    def decode_itemsets(text_by_item: pa.Array) -> pa.Array:
        """Return each itemset as a list of texts. A dictionary array avoids copying each text."""
        texts = pa.DictionaryArray.from_arrays(to_arrow(item_ids - 1), text_by_item)
        return pa.LargeListArray.from_arrays(list_offsets, texts)

    items = {"item_id": np.arange(1, len(names) + 1), "name": names}
    itemset_names = {
        "itemset_id": itemset_columns["itemset_id"],
        "items": decode_itemsets(names),
        "support_count": itemset_columns["support_count"],
    }
    catalog = index_data.catalog
    if catalog is not None:
        catalog_rows = catalog.take(pc.index_in(names, catalog["name"].cast(names.type)))
        items["label"] = catalog_rows["label"].combine_chunks()
        items["categories"] = catalog_rows["categories"].combine_chunks()
        if index_data.features.has_labels:
            items["has_shared_label"] = _mark_shared_labels(items["label"], catalog)
            itemset_names["labels"] = decode_itemsets(items["label"])
    item_id_lists = pa.LargeListArray.from_arrays(list_offsets, to_arrow(item_ids))
    return {
        "items": _build_table(items),
        "itemsets": _build_table({"item_ids": item_id_lists, **itemset_columns}),
        "itemset_names": _build_table(itemset_names),
    }


def _mark_shared_labels(labels: pa.Array, catalog: pa.Table) -> pa.Array:
    """Return whether each of `labels` belongs to more than one item of `catalog`."""
    distinct_labels, item_counts = pc.value_counts(catalog["label"]).flatten()
    return pc.is_in(labels, distinct_labels.filter(to_arrow(to_numpy(item_counts) > 1)))
