"""The keyword arguments that several public functions share, as types for `Unpack`.

Each key is also an option of the command line: `min_lift` is `--min-lift`. None means not set.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from paras_db.model.thresholds import Threshold

FilePath: TypeAlias = str | os.PathLike[str]
ItemTerms: TypeAlias = str | int | Iterable[str | int]
"""One or more items, each given by its name, its label or its category."""
Column: TypeAlias = str | int
"""A column's name, or its position: 1 is the first and -1 the last."""
Columns: TypeAlias = Column | Sequence[Column]
Layout: TypeAlias = Literal["baskets", "orders", "table", "onehot", "itemsets"]
MeasureName: TypeAlias = Literal[
    "support",
    "confidence",
    "lift",
    "leverage",
    "conviction",
    "jaccard",
    "cosine",
    "kulczynski",
    "certainty",
    "zhangs_metric",
    "antecedent_support",
    "consequent_support",
    "revenue",
]


class ReadKeywords(TypedDict, total=False):
    """How to read baskets from an input.

    Attributes:
        layout: How the input is arranged. It is inferred where that is unambiguous.
        id: The column that identifies a basket, or several for a compound key.
        item: The column that contains the items.
        quantity: The column of quantities. An order line of 0 or less is no purchase.
        fill_down: Columns of order lines in which an empty cell takes the value above it.
        keep: The only columns to read.
        drop: Columns to leave out.
        bins: The number of quantile bins for numeric columns, or a number or edges by column.
        separator: The character between cells, or its name, such as "tab".
        item_separator: The character between the items in one cell.
        decimal: The decimal mark.
        encoding: The encoding of text files.
        skip: The number of lines to skip at the start of each file.
        header: Whether the first line names the columns.
        sheet: The sheet of a workbook.
        sql: A query whose result is the input.
        exclude: Patterns of item names to leave out.
        max_basket_size: Baskets with more distinct items than this are left out.
        on_conflict: For an order that is stored already, or is in two files, with other lines:
            raise (the default), take the later version, or combine their lines.
    """

    layout: Layout | None
    id: Columns | None
    item: Column | None
    quantity: Column | None
    fill_down: Columns | None
    keep: Columns | None
    drop: Columns | None
    bins: int | str | Sequence[int | str] | Mapping[str, int | Sequence[float]] | None
    separator: str | None
    item_separator: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    skip: int | None
    header: bool | None
    sheet: str | None
    sql: str | None
    exclude: str | Sequence[str] | None
    max_basket_size: int | None
    on_conflict: Literal["error", "replace", "merge"] | None


class AttributeKeywords(TypedDict, total=False):
    """What else to read about baskets and items.

    Attributes:
        date: The column of dates, or those of a day and a time. A basket has its earliest line's.
        date_format: The order of day, month and year, in `strptime` codes.
        price: The column of unit prices, which `quantity` multiplies.
        amount: The column of line totals, in place of `price`.
        segment: Columns that describe a whole basket, such as its country.
        customer: The column that identifies a basket's customer. An empty cell is anonymous.
        label: The column of readable item names.
        category: Columns that group items.
        catalog: A file or table with a row for each item, which has `label` and `category`.
    """

    date: Columns | None
    date_format: str | None
    price: Column | None
    amount: Column | None
    segment: Columns | None
    customer: Column | None
    label: Column | None
    category: Columns | None
    catalog: Any


class SelectionKeywords(TypedDict, total=False):
    """Which of an index's kept baskets to use.

    Attributes:
        where: A SQL predicate over the view `baskets`.
        level: A category that replaces each item.
        group_by: With "customer", the baskets of each customer that pass `where` become one.
    """

    where: str | None
    level: str | None
    group_by: Literal["customer"] | None


class SettingKeywords(TypedDict, total=False):
    """The thresholds of a query, as keywords.

    Attributes:
        min_support: The inclusive lower bound on support, such as 0.05, "5%" or "12/N".
        min_confidence: The inclusive lower bound on confidence.
    """

    min_support: Threshold | None
    min_confidence: Threshold | None


class SideFilterKeywords(TypedDict, total=False):
    """Filters on the items of a rule, other than `item`, which can also name a column.

    Attributes:
        antecedent, consequent: That side contains all of these items.
        antecedent_any, consequent_any, item_any: That side, or either, contains at least one.
        antecedent_none, consequent_none, item_none: That side, or both, contain none.
        patterns: Read each item as a pattern with `*`, `?` and `[abc]`.
    """

    antecedent: ItemTerms | None
    antecedent_any: ItemTerms | None
    antecedent_none: ItemTerms | None
    consequent: ItemTerms | None
    consequent_any: ItemTerms | None
    consequent_none: ItemTerms | None
    item_any: ItemTerms | None
    item_none: ItemTerms | None
    patterns: bool | None


class ItemFilterKeywords(SideFilterKeywords, total=False):
    """All filters on the items of a rule.

    Attributes:
        item: The rule contains all of these items, on either side.
    """

    item: ItemTerms | None


class RuleFilterKeywords(ItemFilterKeywords, total=False):
    """All filters on rules.

    Attributes:
        non_redundant: Leave out each rule that another rule in the result dominates.
        productive: Keep the rules that are more confident than with any part of their antecedent.
        significant: Keep the rules that pass Fisher's test at this level, at the layered bound.
        sound: Keep the rules that are significantly more confident than each parent, at this level.
        min_antecedent, max_antecedent, min_consequent, max_consequent: Bounds on a side's size.
        min_lift, max_lift, and the same for each measure: Inclusive bounds on that measure.
    """

    non_redundant: bool | None
    productive: bool | None
    significant: Threshold | None
    sound: Threshold | None
    min_antecedent: int | None
    max_antecedent: int | None
    min_consequent: int | None
    max_consequent: int | None
    max_support: Threshold | None
    max_confidence: Threshold | None
    min_lift: float | None
    max_lift: float | None
    min_leverage: float | None
    max_leverage: float | None
    min_conviction: float | None
    max_conviction: float | None
    min_jaccard: float | None
    max_jaccard: float | None
    min_cosine: float | None
    max_cosine: float | None
    min_kulczynski: float | None
    max_kulczynski: float | None
    min_certainty: float | None
    max_certainty: float | None
    min_zhangs_metric: float | None
    max_zhangs_metric: float | None
    min_antecedent_support: Threshold | None
    max_antecedent_support: Threshold | None
    min_consequent_support: Threshold | None
    max_consequent_support: Threshold | None
    min_revenue: float | None
    max_revenue: float | None


class PagingKeywords(TypedDict, total=False):
    """The order of a list of rules, and which part of it to return.

    Attributes:
        sort: The measure to sort by, in descending order. With `limit`, the default is lift.
        ascending: Sort in ascending order.
        limit: The maximum number of rules.
        skip: The number of rules to skip before the first one.
    """

    sort: MeasureName | None
    ascending: bool | None
    limit: int | None
    skip: int | None


class SliceSettingKeywords(SettingKeywords, SelectionKeywords, total=False):
    """The keywords of a query that takes thresholds and a basket selection, but no filters."""


class FilteredSettingKeywords(SliceSettingKeywords, RuleFilterKeywords, total=False):
    """The keywords of a query that takes thresholds, a basket selection and filters."""


class RulesKeywords(FilteredSettingKeywords, PagingKeywords, total=False):
    """The keywords of `Index.rules`.

    Attributes:
        via: Collect the rules by "ranges" of ids (the default), or along the "neighbors" edges.
    """

    via: Literal["ranges", "neighbors"] | None


class DiffKeywords(SelectionKeywords, RuleFilterKeywords, PagingKeywords, total=False):
    """The keywords of `Index.diff`.

    Attributes:
        change: Return only the rules that are "gained", or only those that are "lost".
    """

    change: Literal["gained", "lost"] | None


class CountKeywords(SelectionKeywords, RuleFilterKeywords, total=False):
    """The keywords of `Index.suggest` and `Index.rule_counts`.

    Attributes:
        min_confidence: The lower bound on the confidence of every rule that is counted.
    """

    min_confidence: Threshold | None


class RuleIdentityKeywords(SelectionKeywords, total=False):
    """The keywords that identify a rule by its items, in place of its id.

    Attributes:
        antecedent, consequent: All items of that side.
    """

    antecedent: ItemTerms | None
    consequent: ItemTerms | None


class ItemsetKeywords(SelectionKeywords, total=False):
    """The keywords of `Index.itemsets`.

    Attributes:
        min_support: The inclusive lower bound on support.
        closed: Keep the itemsets that have no superset with the same count.
        maximal: Keep the itemsets that have no frequent superset.
        item, item_any, item_none: The itemset contains all, at least one, or none of these items.
        patterns: Read each item as a pattern with `*`, `?` and `[abc]`.
        min_size, max_size: Inclusive bounds on the number of items.
    """

    min_support: Threshold | None
    closed: bool | None
    maximal: bool | None
    item: ItemTerms | None
    item_any: ItemTerms | None
    item_none: ItemTerms | None
    patterns: bool | None
    min_size: int | None
    max_size: int | None


class RecommendKeywords(SliceSettingKeywords, SideFilterKeywords, total=False):
    """The keywords of `Index.recommend`. The thresholds default to the floors of the index.

    Attributes:
        min_lift: The inclusive lower bound on lift. By default, lift must be above 1.
        sort: The ranking. "score" weighs kept baskets by their size. "confidence_low" is a lower
            bound on confidence, and the default for a table or without kept baskets.
        fill_best_sellers: Complete a short list with the most frequent items.
        limit: The maximum number of items for each basket. The default is 10, and None means all.
    """

    min_lift: float | None
    sort: Literal["score", "confidence_low", "confidence", "lift"] | None
    fill_best_sellers: bool | None
    limit: int | None


class ScoringKeywords(RecommendKeywords, ReadKeywords, AttributeKeywords, total=False):
    """The keywords of `Index.recommend_many` and `Index.evaluate`, which also read an input."""
