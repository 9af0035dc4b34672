"""Find a rule by its id or by its items, and build the queries that explain it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from paras_db.errors import UsageError
from paras_db.messages import Option
from paras_db.model.keywords import ItemTerms
from paras_db.model.ranges import split_intervals
from paras_db.model.thresholds import AXES, DEFAULT_ALPHA
from paras_db.query.coverage import QueryRequirements, make_scope_error
from paras_db.query.index_resolver import IndexRequest, resolve_index, resolve_index_with_baskets
from paras_db.query.item_search import resolve_unique_items
from paras_db.query.lazy_query import LazyQuery, MacroCall
from paras_db.query.option_values import normalize_item_terms, parse_integer_option
from paras_db.query.options import BasketSelection
from paras_db.runtime.formatting import format_itemset
from paras_db.runtime.resources import count_usable_cores, validate_integer
from paras_db.runtime.sql_quoting import SqlValue, format_macro_call
from paras_db.sql.loader import compose_statement, load_statement
from paras_db.storage.info import IndexInfo
from paras_db.storage.session import Row, Session, require_baskets

if TYPE_CHECKING:
    from paras_db.indexing.baskets.store import StoredBaskets

_STORED_RULE_COLUMNS = (
    *("rule_id", "region_id"),
    *(f"{kind}_{axis}" for kind in ("simple", "strict") for axis in AXES),
)
"""The columns of `explain_rule` that depend on the other rules of the index."""


@dataclass(frozen=True)
class ResolvedRule:
    """A rule, and an index that contains it.

    Attributes:
        origin: The index that the rule was requested from.
        selection: The baskets of `origin` that the rule is counted in.
        is_stored: False if the index was mined from only the rule's own items. Its ids and
            dominating rules then have no meaning, and are left out of every result.
        sides: The item names of the antecedent and the consequent, if the request gave them.
    """

    session: Session
    rule_id: int
    origin: Session
    selection: BasketSelection
    is_stored: bool = True
    sides: tuple[list[str], list[str]] | None = None

    def fetch_description(self) -> Row:
        """Return the rule's measures, sentence and 2x2 counts, without running its tests."""
        return dict(self._description)

    def fetch_sides(self) -> tuple[list[str], list[str]]:
        """Return the item names of the antecedent and of the consequent."""
        return self.sides or (self._description["antecedent"], self._description["consequent"])

    def query_details(self) -> LazyQuery:
        """Return the row of `explain_rule`. Kept baskets supply the tests that are not stored."""
        if not self.is_stored:
            return self._query_row(self._build_counted_call())
        rows = self.session.fetch_rows(
            load_statement("classify_stored_rule"), {"rule_id": self.rule_id}
        )
        if not rows:  # The macro raises the error for an unknown id.
            return LazyQuery(self.session, MacroCall("explain_rule", [self.rule_id]))
        rule, info = rows[0], self.session.info
        has_stored_tests = rule["min_alpha"] is not None
        if (
            not has_stored_tests
            and info.keeps_baskets
            and (rule["is_candidate"] or info.has_customers)
        ):
            return self._query_row(self._build_counted_call())
        # Only the verdict on an unsound candidate names a shorter rule. The factor covers rounding.
        is_sound = has_stored_tests and rule["min_alpha"] < DEFAULT_ALPHA * (1 - 1e-9)
        needs_shorter_rule = rule["is_candidate"] and rule["has_shorter_rule"] and not is_sound
        call = MacroCall("_paras_store.explain_stored_rule", [self.rule_id, needs_shorter_rule])
        return LazyQuery(self.session, call)

    def query_dominators(self) -> LazyQuery:
        """Return the rules that dominate this one."""
        call = MacroCall("dominating_rules", [self.rule_id], has_sides=True)
        return LazyQuery(self.session, call).apply_limit(None if self.is_stored else 0)

    def query_details_with_dominators(self) -> LazyQuery:
        """Return the row of `query_details`, with the dominating rules in `dominated_by`."""
        statement = compose_statement(
            "explain_with_dominators",
            details=self.query_details().to_sql(),
            dominators=self.query_dominators().to_sql(),
        )
        return LazyQuery(self.session, statement)

    def query_shorter_rules(self) -> LazyQuery:
        """Return the rules with the same consequent and each subset of the antecedent."""
        rule = self._rule_with_subsets
        call = MacroCall("shorter_rules", [rule.rule_id])
        if rule.is_stored:
            return LazyQuery(rule.session, call)
        # The correction counts all frequent items, and not only those of the rule's own index.
        antecedent, consequent = self.fetch_sides()
        rule_size = len(antecedent) + len(consequent)
        info = self._findings_info
        item_count = max(info.count_search_items(info.items), rule_size)
        bound = format_macro_call(
            "_paras_store.compute_sound_bound",
            [rule_size, len(consequent), item_count, DEFAULT_ALPHA],
            {},
        )
        select_clause = f"SELECT * REPLACE ({bound} AS sound_bound)"
        return LazyQuery(rule.session, call, select_clause=select_clause)

    def query_breakdown(self, by: str | None, limit: int | None = None) -> LazyQuery:
        """Return the rule's counts for the first `limit` values of the segment or period `by`."""
        if by is None:
            raise UsageError(
                "{option.limit} applies to the rows of {option.by}.",
                hint="Set both, or neither.",
                code="limit_without_breakdown",
            )
        require_baskets(self.session, Option("by"))
        call = MacroCall("rule_by", [*self.fetch_sides(), str(by)])
        return LazyQuery(self.session, call).apply_limit(limit)

    def query_baskets(self, limit: int) -> LazyQuery:
        """Return up to `limit` kept baskets that contain all items of the rule."""
        require_baskets(self.session, Option("baskets"))
        options = {"top": parse_integer_option(limit, "baskets", minimum=1)}
        return LazyQuery(self.session, MacroCall("rule_baskets", self.fetch_sides(), options))

    @cached_property
    def _description(self) -> Row:
        call = MacroCall("_paras_store.describe_rule", [self.rule_id])
        (row,) = self._query_row(call).fetch_rows()
        return row

    @cached_property
    def _rule_with_subsets(self) -> "ResolvedRule":
        """This rule in an index that has the counts of all subsets of its items."""
        info = self.session.info
        if info.coverage.supports("shorter_rules"):
            return self
        if not info.keeps_baskets:
            support = self._description["support"]
            raise make_scope_error(self.session, "A list of shorter rules", support)
        return _mine_rule(self.origin, self.selection, *self.fetch_sides())

    @cached_property
    def _findings_info(self) -> IndexInfo:
        """The metadata of the index that `findings` reads for the same selection."""
        if self.is_stored:
            return self.session.info
        request = IndexRequest(
            self.selection, QueryRequirements("findings"), needs_lower_settings=True
        )
        return resolve_index(self.origin, request).info

    def _query_row(self, call: MacroCall) -> LazyQuery:
        """Return the row of `call`, with NULL in the columns that only a stored rule has."""
        if self.is_stored:
            return LazyQuery(self.session, call)
        # nullif(x, x) is a NULL of the column's own type.
        nulls = ", ".join(f"nullif({name}, {name}) AS {name}" for name in _STORED_RULE_COLUMNS)
        return LazyQuery(self.session, call, select_clause=f"SELECT * REPLACE ({nulls})")

    def _build_counted_call(self) -> MacroCall:
        """Test the rule on the kept baskets, and return the call that adds the results to it."""
        from paras_db.indexing.temporary_index import select_baskets

        antecedent, consequent = self.fetch_sides()
        test_lists: list[list[SqlValue]] = [[], [], [], [], []]
        customer_values: list[SqlValue] = []
        is_candidate, has_customers = len(consequent) == 1, self.session.info.has_customers
        if is_candidate or has_customers:
            baskets = select_baskets(self.session, None, None)
            if is_candidate:
                test_lists = _run_tests(baskets, antecedent, consequent, self.session.info.layout)
            if has_customers:
                customer_values = _count_customers(baskets, antecedent + consequent)
        shorter_items = None
        if is_candidate and len(antecedent) > 1:
            rule = self._rule_with_subsets
            call = MacroCall("_paras_store.find_explaining_antecedent", [rule.rule_id])
            shorter_items = LazyQuery(rule.session, call).fetch_rows()[0]["antecedent"]
        info = self._findings_info
        is_covered = _is_covered_by_index(self._description, info)
        item_count = info.count_search_items(info.items)
        return MacroCall(
            "_paras_store.explain_counted_rule",
            [self.rule_id, *test_lists, customer_values, shorter_items, item_count, is_covered],
        )


def _run_tests(
    baskets: "StoredBaskets", antecedent: list[str], consequent: list[str], layout: str
) -> list[list[SqlValue]]:
    """Test a rule on all items of `baskets`. Return the lists of `explain_counted_rule`."""
    from paras_db.stats.rule_tests import run_tests_on_named_rules

    _, results = run_tests_on_named_rules(
        [(antecedent, consequent)],
        baskets.iter_baskets(with_attributes=True),
        is_table=layout == "table",
        threads=count_usable_cores(),
    )
    stratifications = results.stratifications
    # The numbers are text, because SQL reads a literal with a decimal point as a DECIMAL.
    return [
        [None, *(stratification.name for stratification in stratifications)],
        [None, *(stratification.unit for stratification in stratifications)],
        [None, *(stratification.by_size for stratification in stratifications)],
        list(map(repr, results.expected_counts[0].tolist())),
        list(map(repr, results.p_values[0].tolist())),
    ]


def _count_customers(baskets: "StoredBaskets", items: list[str]) -> list[SqlValue]:
    """Return the parameter `customers` of `explain_counted_rule` for a rule of `items`."""
    from paras_db.stats.customers import count_customers_of_named_itemsets

    counts = count_customers_of_named_itemsets([items], baskets.iter_baskets, count_usable_cores())
    values = (column[0].as_py() for column in counts.to_columns().values())
    return [None if value is None else repr(value) for value in values]


def _is_covered_by_index(rule: Row, info: IndexInfo) -> bool:
    """Return whether `rule` is within the floors, the length cap and the targets of an index."""
    items = rule["antecedent"] + rule["consequent"]
    target_items = [item for item in items if item in info.targets]
    return bool(
        rule["support"] >= info.min_support
        and rule["confidence"] >= info.min_confidence
        and (info.max_length is None or len(items) <= info.max_length)
        and (not info.targets or target_items == rule["consequent"])
    )


def resolve_rule(
    session: Session,
    selection: BasketSelection,
    rule_id: int | None,
    antecedent: ItemTerms | None,
    consequent: ItemTerms | None,
) -> ResolvedRule:
    """Find the rule with `rule_id`, or else the one with these sides.

    A rule that is given by its sides and is not stored is mined from the kept baskets.
    """
    antecedent_terms = [] if antecedent is None else normalize_item_terms(antecedent)
    consequent_terms = [] if consequent is None else normalize_item_terms(consequent)
    if rule_id is not None and not antecedent_terms and not consequent_terms:
        request = IndexRequest(selection, QueryRequirements(), needs_lower_settings=True)
        rule_id = validate_integer(rule_id, "A rule id", 0)
        return ResolvedRule(resolve_index(session, request), rule_id, session, selection)
    if rule_id is not None or not antecedent_terms or not consequent_terms:
        raise UsageError(
            "Give either a rule's id, or its items in {option.antecedent} and {option.consequent}.",
            code="rule_not_identified",
        )

    selection.validate(session)
    antecedent_terms = split_intervals(antecedent_terms, session.info.range_columns)
    item_index = session
    if selection.level is not None:  # The terms name categories, which are items of that index.
        item_index = resolve_index_with_baskets(session, selection, Option("level"))
    antecedent_items = resolve_unique_items(item_index, antecedent_terms)
    consequent_items = resolve_unique_items(item_index, consequent_terms)
    if shared_items := sorted(set(antecedent_items) & set(consequent_items)):
        raise UsageError(
            "An item cannot be on both sides of a rule.",
            hint="Leave it out of one.",
            code="item_on_both_sides",
            items=shared_items,
        )
    if not selection and (stored_id := _find_rule_id(session, antecedent_items, consequent_items)):
        sides = antecedent_items, consequent_items
        return ResolvedRule(session, stored_id, session, selection, sides=sides)
    return _mine_rule(session, selection, antecedent_items, consequent_items)


def _mine_rule(
    session: Session, selection: BasketSelection, antecedent: list[str], consequent: list[str]
) -> ResolvedRule:
    """Mine the rule's own items from the selected baskets, without floors."""
    info = session.info
    rule_text = f"{format_itemset(antecedent)} => {format_itemset(consequent)}"
    if not info.coverage.supports("all_rules") and not info.keeps_baskets:
        raise make_scope_error(session, f"{rule_text}, if it reaches the floors,", info.min_support)
    require_baskets(session, f"{rule_text} is below the floors or past the length cap, so it")
    rule_index = resolve_index_with_baskets(session, selection, "explain", antecedent + consequent)
    rule_id = _find_rule_id(rule_index, antecedent, consequent)
    if rule_id is None:
        raise UsageError(
            "No basket contains all items of {rule}, so it is not a rule.",
            hint="Leave out an item.",
            code="rule_without_support",
            rule=rule_text,
        )
    return ResolvedRule(rule_index, rule_id, session, selection, is_stored=False)


def _find_rule_id(session: Session, antecedent: list[str], consequent: list[str]) -> int | None:
    sides = {"antecedent": antecedent, "consequent": consequent}
    rows = session.fetch_rows(load_statement("find_rule_id"), sides)
    return rows[0]["rule_id"] if rows else None
