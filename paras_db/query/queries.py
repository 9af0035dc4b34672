"""Every query of an index, written once. Subclasses convert each to their form of result."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar, Unpack

from paras_db.errors import UsageError
from paras_db.messages import Option
from paras_db.model.finding_orders import FINDING_ORDERS, FindingOrder
from paras_db.model.keywords import (
    CountKeywords,
    DiffKeywords,
    FilteredSettingKeywords,
    ItemsetKeywords,
    ItemTerms,
    MeasureName,
    RecommendKeywords,
    RuleIdentityKeywords,
    RulesKeywords,
    ScoringKeywords,
    SelectionKeywords,
    SliceSettingKeywords,
)
from paras_db.model.measures import list_available_measures
from paras_db.model.thresholds import DEFAULT_ALPHA, Threshold, parse_threshold
from paras_db.query.coverage import (
    QueryRequirements,
    parse_covered_setting,
    parse_covered_thresholds,
)
from paras_db.query.explain import ResolvedRule, resolve_rule
from paras_db.query.index_resolver import IndexRequest, IndexResolver, resolve_index_with_baskets
from paras_db.query.lazy_query import LazyQuery, MacroCall, wrap_table
from paras_db.query.option_values import (
    normalize_item_terms,
    parse_fraction_option,
    parse_integer_option,
    validate_choice,
)
from paras_db.query.options import (
    BasketSelection,
    RecommendationOptions,
    RuleFilters,
    RuleOptions,
    check_keyword_names,
    check_rule_keyword_names,
    get_optional_threshold,
    get_read_keywords,
    get_required_threshold,
    make_inapplicable_option_error,
    require_amounts,
)
from paras_db.query.recommend import RecommendationQueries
from paras_db.query.rule_query import RuleQuery
from paras_db.query.sequences import (
    RepurchaseKeywords,
    SequenceKeywords,
    query_repurchases,
    query_sequences,
)
from paras_db.query.suggest import RuleCounter, suggest_settings
from paras_db.runtime.sql_quoting import SqlValue
from paras_db.storage.session import Session

Result = TypeVar("Result")

_DEFAULT_EVALUATION_LIMIT = 5


class Queries(ABC, Generic[Result]):
    """The queries of an index.

    A threshold is a number, a Fraction, or text such as "5%", "1/20" or "12/N". The keywords
    `min_support` and `min_confidence` can replace the positional thresholds. On an index that keeps
    its baskets, `where` and `level` select the baskets of a query. The types in
    `paras_db.model.keywords` describe every keyword.
    """

    def __init__(self, resolver: IndexResolver, selection: BasketSelection | None = None) -> None:
        self._resolver = resolver
        self._session = resolver.session
        self._default_selection = selection or BasketSelection()

    @abstractmethod
    def _to_result(self, query: LazyQuery) -> Result:
        """Convert `query` to the form of result that this class returns."""

    def sql(self, statement: str, **tables: object) -> Result:
        """Run a read-only SQL statement.

        Args:
            statement: The statement, which can use the views and macros of the index.
            **tables: Arrow, pandas or Polars tables that the statement reads under these names.
        """
        session = self._resolver.resolve_request(
            IndexRequest(self._default_selection, QueryRequirements(), needs_lower_settings=True)
        )
        session.install_macros()
        return self._to_result(LazyQuery(session, statement, input_tables=[tables]))

    def findings(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        *,
        sort: FindingOrder = "excess",
        cross_category: str | None = None,
        related: int = 0,
        limit: int | None = None,
        **keywords: Unpack[FilteredSettingKeywords],
    ) -> Result:
        """Return the top rules that size, period and segments do not explain, no item twice.

        Args:
            support, confidence: The thresholds. They default to the floors.
            sort: Rank by the "excess" over the expected count, by the "revenue" of that excess, or
                by "confidence" or "lift".
            cross_category: A category column. No two items of a finding have the same value in it.
            related: The maximum number of related items to list with each finding.
            limit: The maximum number of findings.
            **keywords: The filters of `rules`, `where` and `level`. `sound` defaults to 0.05.
        """
        check_keyword_names(keywords, FilteredSettingKeywords)
        support = get_optional_threshold("support", support, keywords)
        confidence = get_optional_threshold("confidence", confidence, keywords)
        filters = RuleFilters.from_keywords(keywords)
        session = self._resolver.resolve_request(
            IndexRequest(
                self._parse_selection(keywords),
                QueryRequirements("findings", filters),
                [support],
                [confidence],
                needs_lower_settings=True,
            )
        )
        thresholds = zip("sc", parse_covered_thresholds(session, support, confidence), strict=True)
        options: dict[str, SqlValue] = {
            name: threshold for name, threshold in thresholds if threshold is not None
        }
        options |= filters.to_macro_options(session.info)
        if limit is not None:
            options["top"] = parse_integer_option(limit, "limit", minimum=0)
        if validate_choice(sort, Option("sort"), FINDING_ORDERS) == "revenue":
            require_amounts(session.info)
        if sort != "excess":
            options["sort"] = sort
        if cross_category is not None:
            if session.level is not None:
                raise UsageError(
                    "With {option.level}, the items are categories and have none of their own.",
                    hint="Leave out {option.cross_category} or {option.level}.",
                    code="conflicting_options",
                )
            options["cross_category"] = cross_category
        if related:
            options["related"] = parse_integer_option(related, "related", minimum=0)
        self._report_unstratified_index(session)
        return self._call_macro(session, MacroCall("findings", [], options, has_sides=True))

    def rules(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        **keywords: Unpack[RulesKeywords],
    ) -> Result:
        """Q1: return the rules at a setting. They are sorted only with `sort` or `limit`.

        Args:
            support: The inclusive lower bound on support. The default is the floor.
            confidence: The inclusive lower bound on confidence. The default is the floor.
            **keywords: Filters such as `non_redundant`, `productive`, `consequent` and `min_lift`;
                `sort`, `ascending`, `limit` and `skip`; `via`, `where` and `level`.
        """
        session, query = self._resolve_rules(support, confidence, keywords)
        return self._to_result(query.bind_session(session))

    def region(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        **keywords: Unpack[FilteredSettingKeywords],
    ) -> Result:
        """Q2: return the stable region of a setting, and the next settings that add rules.

        Args:
            support, confidence: The thresholds.
            **keywords: The filters of `rules`, `where` and `level`. Each lower bound on a measure
                is one more axis of the region.
        """
        session, query = self._resolve_region(
            support, confidence, keywords, FilteredSettingKeywords
        )
        return self._call_macro(session, MacroCall("q2", query.setting, query.to_options()))

    def region_steps(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        **keywords: Unpack[FilteredSettingKeywords],
    ) -> Result:
        """Return for each axis of `region` where the rule count halves, doubles and jumps.

        Args:
            support, confidence: The thresholds.
            **keywords: Those of `region`, except `non_redundant`.
        """
        session, query = self._resolve_region(
            support, confidence, keywords, FilteredSettingKeywords
        )
        if query.non_redundant:
            raise make_inapplicable_option_error("non_redundant")
        return self._call_macro(session, MacroCall("q2_steps", query.setting, query.to_options()))

    def region_rules(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        **keywords: Unpack[RulesKeywords],
    ) -> Result:
        """Q3: return the rules that the region of a setting owns.

        Args:
            support, confidence: The thresholds.
            **keywords: Those of `rules`.
        """
        session, query = self._resolve_rules(support, confidence, keywords, owned=True)
        return self._to_result(query.bind_session(session))

    def neighbors(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        depth: int | None = 1,
        *,
        rules: bool = False,
        **keywords: Unpack[SliceSettingKeywords],
    ) -> Result:
        """Q4: return the region of a setting and its neighbors.

        Args:
            support, confidence: The thresholds.
            depth: The maximum number of edges from the region, or None for no limit.
            rules: Return a row for each rule that those regions own.
            **keywords: `where` and `level`.
        """
        if depth is not None:
            depth = parse_integer_option(depth, "depth", minimum=0)
        session, query = self._resolve_region(support, confidence, keywords, SliceSettingKeywords)
        macro = "q4_rules" if rules else "q4"
        return self._call_macro(session, MacroCall(macro, query.setting, {"depth": depth}))

    def dominators(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        *,
        lenders: bool = False,
        **keywords: Unpack[SliceSettingKeywords],
    ) -> Result:
        """Q5: return the dominating locations of the rules that the region of a setting owns.

        Args:
            support, confidence: The thresholds.
            lenders: For a region that owns no rules, use those of its direct lenders.
            **keywords: `where` and `level`.
        """
        session, query = self._resolve_region(support, confidence, keywords, SliceSettingKeywords)
        options = {"lenders": True} if lenders else {}
        return self._call_macro(session, MacroCall("q5", query.setting, options, has_sides=True))

    def diff(
        self,
        support: Threshold,
        confidence: Threshold,
        new_support: Threshold,
        new_confidence: Threshold,
        **keywords: Unpack[DiffKeywords],
    ) -> Result:
        """Return the rules that are gained or lost from one setting to another.

        Args:
            support, confidence: The earlier setting.
            new_support, new_confidence: The later setting.
            **keywords: The filters and the paging of `rules`, `change`, `where` and `level`.
        """
        session, query = self._resolve_diff(
            (support, confidence), (new_support, new_confidence), keywords
        )
        return self._to_result(query.bind_session(session))

    def compare(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        versus: str | None = None,
        **keywords: Unpack[FilteredSettingKeywords],
    ) -> Result:
        """Return how rules differ between two slices, each with its counts in both.

        Args:
            support, confidence: The thresholds, which apply within each slice. Without both, the
                findings of either slice are compared.
            versus: A SQL predicate for the second slice. The default is all other baskets.
            **keywords: `where`, which selects the first slice, `level` and the filters of `rules`.
        """
        from paras_db.query.compare import compare_slices

        check_keyword_names(keywords, FilteredSettingKeywords)
        thresholds = (
            get_optional_threshold("support", support, keywords),
            get_optional_threshold("confidence", confidence, keywords),
        )
        filters = RuleFilters.from_keywords(keywords)
        self._resolver.require_mining()
        selection = self._parse_selection(keywords)
        table = compare_slices(self._session, selection, versus, thresholds, filters)
        return self._to_result(wrap_table(self._session, table))

    def substitutes(
        self,
        within: str | None = None,
        *,
        min_support: Threshold = 0,
        alpha: Threshold = DEFAULT_ALPHA,
        **keywords: Unpack[SelectionKeywords],
    ) -> Result:
        """Return the pairs of items that share fewer baskets than every test expects.

        Args:
            within: A category column. Only items with the same value in it are paired.
            min_support: The lower bound on the support of each item.
            alpha: The significance level of the test, before correction.
            **keywords: `where` and `level`.
        """
        check_keyword_names(keywords, SelectionKeywords)
        selection = self._parse_selection(keywords)
        session = resolve_index_with_baskets(self._session, selection, "substitutes")
        self._resolver.report_temporary_index(session)
        options = {
            "category": within,
            "s": parse_threshold(min_support, "support", session.info.baskets),
            "alpha": parse_fraction_option(alpha, "alpha"),
        }
        return self._call_macro(session, MacroCall("substitutes", [], options))

    def find_sequences(self, **keywords: Unpack[SequenceKeywords]) -> Result:
        """Return what customers first buy soon after first buying something else, by excess.

        Args:
            **keywords: `within_days` (30 by default), `min_customers`, `alpha`, `all_pairs`, the
                item filters, `limit`, `where` and `level`.
        """
        selection = self._parse_selection(keywords)
        return self._to_result(query_sequences(self._resolver, selection, keywords))

    def find_repurchases(self, **keywords: Unpack[RepurchaseKeywords]) -> Result:
        """Return for each item the share of its customers who buy it again, and how soon.

        Args:
            **keywords: `within_days` (90 by default), `item`, `item_any`, `item_none`, `patterns`,
                `limit`, `where` and `level`.
        """
        selection = self._parse_selection(keywords)
        return self._to_result(query_repurchases(self._resolver, selection, keywords))

    def suggest(
        self,
        rules: int,
        *,
        by: MeasureName = "confidence",
        settings: int = 8,
        **keywords: Unpack[CountKeywords],
    ) -> Result:
        """Return the settings whose number of rules is nearest to a requested one.

        Args:
            rules: The requested number of rules.
            by: The measure whose lower bound makes a setting together with the support.
            settings: The maximum number of settings.
            **keywords: The filters of `rules`, `min_confidence`, `where` and `level`.
        """
        counter = self._create_counter(by, [], [], keywords, needs_lower_settings=True)
        max_settings = parse_integer_option(settings, "settings", minimum=1)
        rule_count = parse_integer_option(rules, "rules", minimum=1)
        return self._to_result(suggest_settings(counter, rule_count, max_settings))

    def rule_counts(
        self,
        supports: Iterable[Threshold],
        values: Iterable[Threshold],
        *,
        by: MeasureName = "confidence",
        **keywords: Unpack[CountKeywords],
    ) -> Result:
        """Return the number of rules at each pair of thresholds.

        Args:
            supports: The lower bounds on support.
            values: The lower bounds on the measure `by`.
            by: The measure of the second axis.
            **keywords: Those of `suggest`.
        """
        supports, bounds = list(supports), list(values)
        counter = self._create_counter(by, supports, bounds if by == "confidence" else [], keywords)
        session = counter.session
        support_axis = [parse_covered_setting(session, support, 1)[0] for support in supports]
        if by == "confidence":
            measure_axis = [parse_covered_setting(session, 1, bound)[1] for bound in bounds]
        else:
            measure_axis = [float(bound) for bound in bounds]
        # As text, because DuckDB rounds a list of decimal literals to one common type.
        axes = [list(map(repr, axis)) for axis in (support_axis, measure_axis)]
        return self._call_macro(session, MacroCall("rule_counts", axes, counter.to_macro_options()))

    def explain(
        self,
        rule_id: int | None = None,
        *,
        by: str | None = None,
        baskets: int | None = None,
        limit: int | None = None,
        **keywords: Unpack[RuleIdentityKeywords],
    ) -> Result:
        """Return one row with a rule, its 2x2 counts, its tests and a verdict in words.

        Args:
            rule_id: The id of the rule.
            by: Return instead the rule's counts by this segment or period, such as "month".
            baskets: Return instead up to this many kept baskets that contain the rule's items.
            limit: The maximum number of rows of `by`.
            **keywords: `antecedent` and `consequent` in place of the id, `where` and `level`.
        """
        if by is not None and baskets is not None:
            raise UsageError(
                "{option.by} and {option.baskets} give different rows.",
                hint="Set one of them at a time.",
                code="conflicting_options",
            )
        rule = self._resolve_rule(rule_id, keywords)
        if by is not None or limit is not None:
            return self._to_result(rule.query_breakdown(by, limit))
        if baskets is not None:
            return self._to_result(rule.query_baskets(baskets))
        return self._to_result(rule.query_details())

    def dominating_rules(
        self, rule_id: int | None = None, **keywords: Unpack[RuleIdentityKeywords]
    ) -> Result:
        """Return the rules that make a rule redundant at the settings where they hold.

        Args:
            rule_id: The id of the rule.
            **keywords: `antecedent` and `consequent` in place of the id, `where` and `level`.
        """
        return self._to_result(self._resolve_rule(rule_id, keywords).query_dominators())

    def shorter_rules(
        self, rule_id: int | None = None, **keywords: Unpack[RuleIdentityKeywords]
    ) -> Result:
        """Return a rule with each subset of its antecedent, by descending confidence.

        Args:
            rule_id: The id of the rule.
            **keywords: `antecedent` and `consequent` in place of the id, `where` and `level`.
        """
        return self._to_result(self._resolve_rule(rule_id, keywords).query_shorter_rules())

    def itemsets(
        self, support: Threshold | None = None, **keywords: Unpack[ItemsetKeywords]
    ) -> Result:
        """Return the frequent itemsets.

        Args:
            support: The inclusive lower bound on support.
            **keywords: `closed`, `maximal`, `item`, `item_any`, `item_none`, `patterns`,
                `min_size`, `max_size`, `where` and `level`.
        """
        check_keyword_names(keywords, ItemsetKeywords)
        support = get_required_threshold("support", support, keywords)
        filters = RuleFilters.from_itemset_keywords(keywords)
        are_closed = filters.values.get("closed") or filters.values.get("maximal")
        requirements = QueryRequirements(
            "closed_itemsets" if are_closed else "itemsets", description="A list of itemsets"
        )
        session = self._resolver.resolve_request(
            IndexRequest(self._parse_selection(keywords), requirements, [support])
        )
        min_support, _ = parse_covered_setting(session, support, 1)
        options = filters.to_macro_options(session.info)
        return self._call_macro(session, MacroCall("frequent_itemsets", [min_support], options))

    def recommend(
        self,
        items: ItemTerms = (),
        *,
        every_item: bool = False,
        **keywords: Unpack[RecommendKeywords],
    ) -> Result:
        """Return the items to add to a basket, each with the rule that supports it.

        Args:
            items: The items of the basket. One that the index does not know is ignored.
            every_item: Recommend for each item on its own, in place of `items`.
            **keywords: `min_support`, `min_confidence`, `min_lift`, the item filters, `sort`,
                `limit` (10 by default; None for all), `fill_best_sellers`, `where` and `level`.
        """
        check_keyword_names(keywords, RecommendKeywords)
        terms = normalize_item_terms(items)
        if every_item and terms:
            raise UsageError(
                "Give either the items of one basket, or {option.every_item}.",
                code="conflicting_options",
            )
        recommender = self._create_recommender(keywords)
        if every_item:
            return self._to_result(recommender.query_every_item())
        self._report_unknown_items(recommender.session, terms)
        return self._to_result(recommender.query_basket(terms))

    def recommend_many(self, baskets: object, **keywords: Unpack[ScoringKeywords]) -> Result:
        """Return the result of `recommend` for each of many baskets.

        Args:
            baskets: A list of baskets, which are numbered from 1, a table with the columns
                `basket_id` and `items`, or any input of `ingest`. That is read with the columns
                and bins of the index.
            **keywords: Those of `recommend`, and read options that override the stored ones.
        """
        from paras_db.query.recommend_input import read_query_baskets

        check_keyword_names(keywords, ScoringKeywords)
        level = self._parse_selection(keywords).level
        batches = read_query_baskets(self._session, baskets, get_read_keywords(keywords), level)
        recommender = self._create_recommender(keywords)
        return self._to_result(recommender.query_baskets(batches))

    def evaluate(self, source: object = None, **keywords: Unpack[ScoringKeywords]) -> Result:
        """Return one row with the hit rates of recommendations and findings on held-out baskets.

        Baskets of `source` that the index knows are left out, and counted in `known_count`.
        `held_out` is None unless the index can tell that it was mined from none of the others.

        Args:
            source: The baskets to test on, which are read as for `recommend_many`.
            **keywords: Those of `recommend_many`; `limit` defaults to 5. In place of `source`,
                `where` selects kept baskets to test on, and the others are mined again.
        """
        from paras_db.query.evaluate import evaluate_index

        self._resolver.require_mining()
        check_keyword_names(keywords, ScoringKeywords)
        options = RecommendationOptions.from_keywords(keywords)
        if keywords.get("limit") is None:
            is_prediction = self._session.info.predicts_from_ranges
            options = replace(options, limit=1 if is_prediction else _DEFAULT_EVALUATION_LIMIT)
        training_session = self._session
        if source is not None:
            training_session = self._resolver.resolve_request(
                IndexRequest(
                    BasketSelection(),
                    self._get_recommendation_requirements(),
                    needs_lower_settings=True,
                )
            )
        selection, read_keywords = self._parse_selection(keywords), get_read_keywords(keywords)
        table = evaluate_index(
            self._session, training_session, selection, source, read_keywords, options
        )
        return self._to_result(wrap_table(self._session, table))

    def _call_macro(self, session: Session, call: MacroCall) -> Result:
        return self._to_result(LazyQuery(session, call))

    def _report_unknown_items(self, session: Session, terms: list[str]) -> None:
        """Report the basket's `terms` that match no item. By default, the caller does that."""

    def _report_unstratified_index(self, session: Session) -> None:
        """Report if the findings of `session` ignore basket size. By default, the caller does."""

    def _parse_selection(self, keywords: Mapping[str, Any]) -> BasketSelection:
        return self._default_selection.merge_keywords(keywords)

    def _resolve_rules(
        self,
        support: Threshold | None,
        confidence: Threshold | None,
        keywords: Mapping[str, Any],
        *,
        owned: bool = False,
    ) -> tuple[Session, RuleQuery]:
        """Return the index and the query for the rules at a setting, or those its region owns."""
        check_rule_keyword_names(keywords, RulesKeywords)
        session, query = self._resolve_setting(support, confidence, keywords, uses_regions=owned)
        return session, replace(query, owned=owned)

    def _resolve_region(
        self,
        support: Threshold | None,
        confidence: Threshold | None,
        keywords: Mapping[str, Any],
        keyword_type: type,
    ) -> tuple[Session, RuleQuery]:
        """Return the index and the query for a region, whose bounds depend on lower settings."""
        check_rule_keyword_names(keywords, keyword_type)
        return self._resolve_setting(
            support, confidence, keywords, uses_regions=True, needs_lower_settings=True
        )

    def _resolve_setting(
        self,
        support: Threshold | None,
        confidence: Threshold | None,
        keywords: Mapping[str, Any],
        *,
        uses_regions: bool,
        needs_lower_settings: bool = False,
    ) -> tuple[Session, RuleQuery]:
        """Parse the arguments of a query at one setting, and resolve them for its index.

        Unless the query `uses_regions`, a missing threshold is the floor. The support floor of a
        slice is automatic.
        """
        get_threshold = get_required_threshold if uses_regions else get_optional_threshold
        support = get_threshold("support", support, keywords)
        confidence = get_threshold("confidence", confidence, keywords)
        if confidence is None:
            confidence = self._session.info.min_confidence
        options = RuleOptions.from_keywords(keywords)
        session = self._resolver.resolve_request(
            IndexRequest(
                self._parse_selection(keywords),
                QueryRequirements("rules", options.filters, uses_regions=uses_regions),
                [support],
                [confidence],
                needs_lower_settings or support is None,
            )
        )
        if support is None:
            support = session.info.min_support
        setting = parse_covered_setting(session, support, confidence)
        return session, RuleQuery.create(setting, options, session.info)

    def _resolve_diff(
        self,
        old_thresholds: tuple[Threshold, Threshold],
        new_thresholds: tuple[Threshold, Threshold],
        keywords: Mapping[str, Any],
    ) -> tuple[Session, RuleQuery]:
        """Return an index that reaches both settings, and the query for their difference."""
        check_rule_keyword_names(keywords, DiffKeywords)
        options = RuleOptions.from_keywords(keywords)
        supports, confidences = zip(new_thresholds, old_thresholds, strict=True)
        requirements = QueryRequirements("rules", options.filters)
        session = self._resolver.resolve_request(
            IndexRequest(self._parse_selection(keywords), requirements, supports, confidences)
        )
        old_setting = parse_covered_setting(session, *old_thresholds)
        new_setting = parse_covered_setting(session, *new_thresholds)
        return session, RuleQuery.create(new_setting, options, session.info, since=old_setting)

    def _resolve_rule(self, rule_id: int | None, keywords: Mapping[str, Any]) -> ResolvedRule:
        check_keyword_names(keywords, RuleIdentityKeywords)
        rule = resolve_rule(
            self._session,
            self._parse_selection(keywords),
            rule_id,
            keywords.get("antecedent"),
            keywords.get("consequent"),
        )
        self._resolver.report_temporary_index(rule.session)
        return rule

    def _create_counter(
        self,
        measure: str,
        supports: Sequence[Threshold],
        confidences: Sequence[Threshold],
        keywords: Mapping[str, Any],
        *,
        needs_lower_settings: bool = False,
    ) -> RuleCounter:
        """Parse the arguments of a count along `measure`, and resolve them for its index."""
        check_keyword_names(keywords, CountKeywords)
        measures = list_available_measures(self._session.info)
        validate_choice(
            measure, "The second axis", [name for name in measures if name != "support"]
        )
        filters, min_confidence = (
            RuleFilters.from_keywords(keywords),
            keywords.get("min_confidence"),
        )
        requirements = QueryRequirements(
            "counts" if measure == "confidence" else "measure_counts",
            filters,
            description=Option(f"min_{measure}"),
        )
        session = self._resolver.resolve_request(
            IndexRequest(
                self._parse_selection(keywords),
                requirements,
                supports,
                [*confidences, min_confidence],
                needs_lower_settings,
            )
        )
        _, confidence = parse_covered_thresholds(session, None, min_confidence)
        return RuleCounter(session, filters, measure, confidence)

    def _get_recommendation_requirements(self) -> QueryRequirements:
        """An index of targets and range items recommends its targets. Any other needs all rules."""
        if self._session.info.predicts_from_ranges:
            return QueryRequirements()
        return QueryRequirements("all_rules", description="Recommending")

    def _create_recommender(self, keywords: Mapping[str, Any]) -> RecommendationQueries:
        """Parse the recommendation options among `keywords`, and resolve them for their index."""
        options = RecommendationOptions.from_keywords(keywords)
        session = self._resolver.resolve_request(
            IndexRequest(
                self._parse_selection(keywords),
                self._get_recommendation_requirements(),
                [options.min_support],
                [options.min_confidence],
                needs_lower_settings=True,
            )
        )
        return RecommendationQueries.create(session, options)
