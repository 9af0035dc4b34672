"""The queries for front ends, which choose the form of each result themselves."""

from functools import cache
from typing import Unpack

from paras_db.model.keywords import (
    DiffKeywords,
    FilteredSettingKeywords,
    RuleIdentityKeywords,
    RulesKeywords,
    SelectionKeywords,
)
from paras_db.model.thresholds import Setting, Threshold
from paras_db.query.coverage import QueryRequirements, parse_covered_setting
from paras_db.query.explain import ResolvedRule
from paras_db.query.index_resolver import (
    IndexRequest,
    IndexResolver,
    NoteCallback,
    warn_about_derived_result,
)
from paras_db.query.lazy_query import LazyQuery
from paras_db.query.options import BasketSelection, check_keyword_names
from paras_db.query.queries import Queries
from paras_db.query.rule_query import RuleQuery
from paras_db.storage.session import Session


class QueryBuilder(Queries[LazyQuery]):
    """Each query returns a `LazyQuery`. The `resolve_` methods return its parts instead.

    Args:
        session: The stored index.
        selection: The baskets of each query that sets no `where` or `level` of its own.
        on_note: Receives each distinct note once. The default issues a DerivedWarning.
    """

    def __init__(
        self,
        session: Session,
        selection: BasketSelection | None = None,
        on_note: NoteCallback | None = None,
    ) -> None:
        self.session = session
        self.path = session.path
        self.info = session.info
        self.selection = selection or BasketSelection()
        resolver = IndexResolver(session, cache(on_note or warn_about_derived_result))
        super().__init__(resolver, self.selection)

    def query_info(self) -> LazyQuery:
        """Return the row of the view `info` for the selected baskets."""
        return LazyQuery(self.resolve_full_index(), "FROM info")

    def parse_setting(self, support: Threshold, confidence: Threshold) -> Setting:
        """Return `support` and `confidence` as numbers, or raise BelowFloorError."""
        return parse_covered_setting(self.session, support, confidence)

    def resolve_rules(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        *,
        owned: bool = False,
        **keywords: Unpack[RulesKeywords],
    ) -> tuple[Session, RuleQuery]:
        """Return the index and the query of `rules`.

        Args:
            support, confidence: The thresholds.
            owned: Resolve `region_rules` instead.
            **keywords: Those of `rules`.
        """
        return self._resolve_rules(support, confidence, keywords, owned=owned)

    def resolve_region(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        **keywords: Unpack[FilteredSettingKeywords],
    ) -> tuple[Session, RuleQuery]:
        """Return the index and the query of `region`. The index also has lower settings.

        Args:
            support, confidence: The thresholds.
            **keywords: Those of `region`.
        """
        return self._resolve_region(support, confidence, keywords, FilteredSettingKeywords)

    def resolve_diff(
        self,
        support: Threshold,
        confidence: Threshold,
        new_support: Threshold,
        new_confidence: Threshold,
        **keywords: Unpack[DiffKeywords],
    ) -> tuple[Session, RuleQuery]:
        """Return the index and the query of `diff`.

        Args:
            support, confidence: The earlier setting.
            new_support, new_confidence: The later setting.
            **keywords: Those of `diff`.
        """
        return self._resolve_diff((support, confidence), (new_support, new_confidence), keywords)

    def resolve_rule(
        self, rule_id: int | None = None, **keywords: Unpack[RuleIdentityKeywords]
    ) -> ResolvedRule:
        """Return the rule of `explain`, with an index that contains it.

        Args:
            rule_id: The id of the rule.
            **keywords: `antecedent` and `consequent` in place of the id, `where` and `level`.
        """
        return self._resolve_rule(rule_id, keywords)

    def resolve_full_index(
        self, feature: str | None = None, **keywords: Unpack[SelectionKeywords]
    ) -> Session:
        """Return the stored index, or one of the selected baskets down to an automatic floor.

        Args:
            feature: The description of a query that needs all rules, which no scope has.
            **keywords: `where` and `level`.
        """
        check_keyword_names(keywords, SelectionKeywords)
        requirements = QueryRequirements()
        if feature is not None:
            requirements = QueryRequirements("all_rules", description=feature)
        selection = self.selection.merge_keywords(keywords)
        return self._resolver.resolve_request(
            IndexRequest(selection, requirements, needs_lower_settings=True)
        )

    def _to_result(self, query: LazyQuery) -> LazyQuery:
        return query
