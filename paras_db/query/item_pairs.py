"""Associated pairs of items, for the network chart, the matrix chart and the report."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Self, Unpack, cast

from paras_db.model.keywords import FilteredSettingKeywords, RuleFilterKeywords
from paras_db.model.thresholds import DEFAULT_ALPHA, Threshold
from paras_db.query.builder import QueryBuilder
from paras_db.query.labels import qualify_labels
from paras_db.query.options import (
    BasketSelection,
    RuleFilters,
    check_keyword_names,
    get_optional_threshold,
)
from paras_db.query.rule_query import RuleQuery
from paras_db.runtime.sql_quoting import SqlValue
from paras_db.sql.loader import compose_statement, load_statement
from paras_db.storage.session import Row, Session

Pair = tuple[str, str]
"""The names of an antecedent item and a consequent item."""
Links = dict[Pair, Row]
"""The rule that associates each pair of items."""

_MAX_LINK_RULES = 1000


@dataclass(frozen=True)
class RuleSelection:
    """The rules that a chart or a report shows, and an index that contains them."""

    session: Session
    query: RuleQuery

    @classmethod
    def from_options(
        cls,
        builder: QueryBuilder,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        *,
        needs_all_rules: bool = True,
        **keywords: Unpack[FilteredSettingKeywords],
    ) -> Self:
        """Resolve the index and the query for `keywords`. A threshold defaults to its floor.

        Unless `needs_all_rules`, the rules are those of the index's scope.
        """
        check_keyword_names(keywords, FilteredSettingKeywords)
        selection = builder.selection.merge_keywords(keywords)
        if needs_all_rules and builder.info.is_scoped:
            feature = "A picture of items"
            builder = QueryBuilder(builder.resolve_full_index(feature, **selection.to_keywords()))
            selection = BasketSelection()  # The new builder's index has only those baskets.
        filters = RuleFilters.from_keywords(keywords)
        support = get_optional_threshold("support", support, keywords)
        confidence = get_optional_threshold("confidence", confidence, keywords)
        if support is None or confidence is None:
            info = builder.resolve_full_index(**selection.to_keywords()).info
            support = info.min_support if support is None else support
            confidence = info.min_confidence if confidence is None else confidence
        session, query = builder.resolve_region(
            support, confidence, **selection.to_keywords(), **filters.to_keywords()
        )
        return cls(session, query)

    def fetch_strongest_rules(
        self, limit: int, **default_filters: Unpack[RuleFilterKeywords]
    ) -> list[Row]:
        """Return the `limit` rules of highest leverage.

        The selection's own filters override `default_filters`.
        """
        filters = {**cast(dict[str, SqlValue], default_filters), **self.query.filters}
        query = replace(self.query, filters=filters, sort="leverage", limit=limit)
        return list(qualify_labels(self.session, query.bind_session(self.session).fetch_rows()))

    def fetch_passing_rules(
        self, limit: int, **default_filters: Unpack[RuleFilterKeywords]
    ) -> list[Row]:
        """Return the `limit` rules of highest excess among those that pass the tests for findings.

        The selection's own filters override `default_filters`, and its `sound` is the level.
        """
        filters = {**default_filters, **self.query.filters, "productive": True}
        alpha = filters.pop("sound", DEFAULT_ALPHA)
        rules_call = replace(self.query, filters=filters).to_macro_call().to_sql(item_names=False)
        statement = compose_statement("passing_rules", selected_rules=f"FROM {rules_call}")
        rows = self.session.fetch_rows(statement, {"alpha": alpha, "limit": limit})
        return list(qualify_labels(self.session, rows))


def find_strongest_links(selection: RuleSelection) -> Links:
    """Return pairs of items by descending excess, each with the passing rule that links them.

    Longer rules are used only if no rule has one item on each side. A pair has one direction.
    """
    rules = selection.fetch_passing_rules(_MAX_LINK_RULES, max_antecedent=1, max_consequent=1)
    if not rules:
        rules = selection.fetch_passing_rules(_MAX_LINK_RULES, max_consequent=1)
    return build_links(rules)


def build_links(rules: Iterable[Row]) -> Links:
    """Link each antecedent item of `rules` to each consequent item, by the first rule with both."""
    links: Links = {}
    for rule in rules:
        for antecedent, consequent in product(rule["antecedent"], rule["consequent"]):
            if (consequent, antecedent) not in links:
                links.setdefault((antecedent, consequent), rule)
    return links


def fetch_item_details(session: Session, names: list[str]) -> dict[str, Row]:
    """Return the display `label` and the `support_count` of each frequent item in `names`."""
    item_counts = load_statement("frequent_item_counts")
    statement = compose_statement("item_details", item_counts=item_counts)
    rows = session.fetch_rows(statement, {"names": names})
    return {row["item"]: row for row in rows}


def fetch_pair_measures(session: Session, names: list[str]) -> dict[Pair, Row]:
    """Return `support_count`, `confidence` and `lift` for each frequent ordered pair of `names`."""
    rows = session.fetch_rows(
        load_statement("pair_measures"), {"names": names, "basket_count": session.info.baskets}
    )
    return {(row["antecedent"], row["consequent"]): row for row in rows}
