"""`paras_db.ingest`."""

import os
from typing import Any, Unpack

from paras_db.index import Index, get_session
from paras_db.indexing.ingest import ingest_source
from paras_db.indexing.keywords import IngestKeywords
from paras_db.output.notebook_progress import resolve_progress
from paras_db.runtime.signals import propagate_interrupts


@propagate_interrupts
def ingest(
    source: Any = None, db: str | os.PathLike[str] | None = None, **options: Unpack[IngestKeywords]
) -> Index:
    """Mine `source` into the index file `db`, and open it. `index.notes` says how it was read.

    Each keyword is also an option of `paras-db ingest`. None means not set.

    Args:
        source: A path, several paths, an iterable of baskets, an Arrow, pandas, Polars, DuckDB or
            Spark table, a SQLAlchemy URL or `Engine` with `sql`, or an index that keeps its
            baskets. Such an index gives the defaults of the floors, `max_length` and the scope.
        db: The index file. With ":memory:", no file is written.
        min_support: The support floor, such as 0.001, "0.1%" or "12/N". The default is the lowest
            that stays within `max_rules`.
        min_confidence: The confidence floor. The default is 0.
        max_length: The maximum number of items in a rule.
        max_rules: The maximum number of rules. The default is 1,000,000, or 100,000,000 if
            `min_support` is set.
        non_redundant: Store only the non-redundant rules.
        target: Store only the productive rules that predict these items or table columns.
        all_rules: Do not inherit the scope and `max_length` of an existing index.
        keep_baskets: Store the baskets too, to slice, compare and append later.
        append: Add `source` to the baskets that `db` keeps, or create `db` if it is missing.
            `index.ingest_counts` says what changed.
        where: A SQL predicate over the view `baskets`. Only baskets that pass it are mined.
        level: A category that replaces each item.
        group_by: With "customer", the baskets of each customer become one.
        force: Replace an existing index file.
        spark: A Spark master URL or `SparkSession` on which to read and mine paths.
        threads: The number of threads. The default is the number of usable cores.
        memory_limit: The memory for buffered input and for DuckDB, in bytes or such as "4GB".
        progress: Called with the name of a stage and its completed fraction, or None if unknown.
            By default, a notebook shows a progress bar.
        layout: "baskets", "orders", "table", "onehot" or "itemsets". The default is to infer it.
        id, item, quantity: The columns of an order line's basket, item and quantity.
        fill_down: Columns of order lines in which an empty cell takes the value above it.
        keep, drop: The only columns to read, or the columns to leave out.
        bins: The number of quantile bins for numeric columns, or a number or edges by column.
        baskets: The number of baskets in which the itemsets of an "itemsets" input were counted.
        separator, item_separator: The characters between cells, and between the items of a cell.
        decimal: The decimal mark, "point" or "comma".
        encoding: The encoding of text files.
        skip: The number of lines to skip at the start of each file.
        header: Whether the first line names the columns.
        sheet: The sheet of a workbook.
        sql: A query whose result is the input.
        exclude: Patterns of item names to leave out.
        max_basket_size: Baskets with more distinct items than this are left out.
        date, date_format: The column or columns of the date, and its format in `strptime` codes.
        price, amount: The column of unit prices, or the column of line totals.
        segment: Columns that describe a whole basket, such as its country.
        customer: The column that identifies a basket's customer.
        on_conflict: For an order that differs between two files, or from the stored one: "error"
            (the default), "replace" or "merge".
        label, category: The column of readable item names, and columns that group items.
        catalog: A file or table with a row for each item, which has `label` and `category`.

    Raises:
        UsageError: An option is unknown or invalid.
        DataError: The input is missing, malformed or ambiguous.
        LimitError: The rules or itemsets at `min_support` exceed the limits.
        IndexFileError: `db` exists without `force` or `append`, or cannot be written.
    """
    if isinstance(source, Index):
        source = get_session(source)
    with resolve_progress(options.get("progress")) as progress:
        keywords: IngestKeywords = {**options, "progress": progress}
        return Index(ingest_source(source, db, **keywords))
