"""The keyword arguments that build an index, as types for `Unpack`. None means not set."""

from typing import Any, TypedDict

from paras_db.model.keywords import AttributeKeywords, ItemTerms, ReadKeywords, SelectionKeywords
from paras_db.model.thresholds import Threshold
from paras_db.runtime.progress import ProgressCallback


class BuildKeywords(TypedDict, total=False):
    """How to mine baskets and write their index.

    Attributes:
        min_support: The support floor, such as 0.001, "0.1%" or "12/N". The default is the lowest
            that stays within `max_rules`.
        min_confidence: The confidence floor. The default is 0.
        max_length: The maximum number of items in a rule.
        max_rules: The maximum number of rules. The default is 1,000,000, or 100,000,000 if
            `min_support` is set.
        non_redundant: Store only the non-redundant rules.
        target: Store only the productive rules that predict these items, or the values of these
            columns of a table.
        all_rules: Do not inherit the scope and `max_length` of an existing index.
        keep_baskets: Store the baskets too. `date`, `price`, `amount`, `segment` and `category`
            imply it.
        force: Replace an existing index file.
        threads: The number of threads. The default is the number of usable cores.
        memory_limit: The memory for buffered input and for DuckDB, in bytes or such as "4GB".
        progress: Called with the name of a stage and its completed fraction, or None if unknown.
    """

    min_support: Threshold | None
    min_confidence: Threshold | None
    max_length: int | None
    max_rules: int | None
    non_redundant: bool | None
    target: ItemTerms | None
    all_rules: bool | None
    keep_baskets: bool | None
    force: bool | None
    threads: int | None
    memory_limit: int | str | None
    progress: ProgressCallback | None


class IngestKeywords(
    BuildKeywords, SelectionKeywords, ReadKeywords, AttributeKeywords, total=False
):
    """All keyword arguments of `ingest`.

    Attributes:
        append: Add the input to the baskets that the index keeps, and mine them all again.
        spark: A Spark master URL or `SparkSession` on which to read and mine paths.
        baskets: The number of baskets in which the itemsets of an "itemsets" input were counted.
    """

    append: bool | None
    spark: Any
    baskets: int | None
