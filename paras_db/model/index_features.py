"""The optional data that an index stores in addition to its counts."""

from dataclasses import dataclass, field

from paras_db.errors import UsageError
from paras_db.messages import Option


@dataclass(frozen=True, kw_only=True)
class IndexFeatures:
    """Which optional data an index has.

    Attributes:
        keeps_baskets: Whether the baskets are stored.
        has_ids, has_dates: Whether the stored baskets have order ids, and dates.
        has_customers: Whether the stored baskets have customers.
        segments: The names of the stored baskets' segment columns.
        has_labels: Whether items have labels.
        has_amounts: Whether rules have revenue.
        categories: The names of the items' category columns.
        group_by: "customer" if each basket merges all baskets of one customer.
    """

    keeps_baskets: bool = False
    has_ids: bool = False
    has_dates: bool = False
    has_customers: bool = False
    segments: list[str] = field(default_factory=list)
    has_labels: bool = False
    has_amounts: bool = False
    categories: list[str] = field(default_factory=list)
    group_by: str | None = None

    def choose_basket_noun(self, *, is_table: bool) -> str:
        """Return what messages call one of the baskets that were mined."""
        if self.group_by:
            return "customer"
        return "row" if is_table else "basket"


def check_group_by(group_by: object) -> None:
    """Raise UsageError unless `group_by` is "customer" or None."""
    if group_by not in (None, "customer"):
        raise UsageError(
            "Cannot group baskets by {value!r}.",
            hint="Use {option.group_by:customer}, whatever the name of the customer's column.",
            code="invalid_group_by",
            value=group_by,
        )


def check_column_names(features: IndexFeatures) -> None:
    """Raise if a segment or category cannot be a column of the view `baskets` or `items`.

    The built-in columns are those that the views always have.
    """
    basket_columns = {
        **dict.fromkeys(("basket_id", "items"), True),
        "date": features.has_dates,
        "customer": features.has_customers,
        "amount": features.has_amounts,
    }
    item_columns = {
        **dict.fromkeys(("item_id", "item", "support_count", "support"), True),
        "label": features.has_labels,
        "revenue": features.has_amounts,
    }
    _check_unique_names(Option("segment"), features.segments, "baskets", basket_columns)
    _check_unique_names(Option("category"), features.categories, "items", item_columns)


def _check_unique_names(
    option: Option, names: list[str], view: str, is_built_in: dict[str, bool]
) -> None:
    """Names are compared in any letter case, as SQL identifiers are."""
    previous_names: set[str] = set()
    for name in names:
        folded_name = name.casefold()
        if not name.strip():
            raise UsageError(
                "{kind} needs a column with a name.",
                hint="Name it in the header.",
                code="unnamed_column",
                kind=option,
            )
        if is_built_in.get(folded_name):
            raise UsageError(
                "{kind} {name!r} conflicts with a built-in column of the view `{view}`.",
                hint="Rename the column in the input.",
                code="reserved_column_name",
                kind=option,
                name=name,
                view=view,
            )
        if folded_name in previous_names:
            raise UsageError(
                "{kind} {name!r} is given twice; letter case does not distinguish column names.",
                hint="Leave one out, or rename the column in the input.",
                code="duplicate_column_name",
                kind=option,
                name=name,
            )
        previous_names.add(folded_name)
