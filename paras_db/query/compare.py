"""Compare the rules of two slices: count each rule in both, test it, and classify its change."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from paras_db.errors import LimitError, UsageError
from paras_db.indexing.baskets.store import StoredBaskets
from paras_db.indexing.temporary_index import build_temporary_index, select_baskets
from paras_db.model.filters import SIDES
from paras_db.model.scope import Scope
from paras_db.model.thresholds import DEFAULT_ALPHA, Setting, Threshold, parse_threshold
from paras_db.query.changes import SliceCounts, mark_association_changes
from paras_db.query.coverage import QueryRequirements
from paras_db.query.index_resolver import choose_scope
from paras_db.query.lazy_query import MacroCall
from paras_db.query.options import BasketSelection, RuleFilters, RuleOptions
from paras_db.query.rule_query import RuleQuery
from paras_db.rules.itemset_totals import compute_totals_by_itemset
from paras_db.runtime.arrays import Floats, compute_offsets, to_arrow, to_numpy
from paras_db.runtime.resources import count_usable_cores
from paras_db.sql.loader import load_statement
from paras_db.stats.fisher import compute_two_sided_p_values
from paras_db.stats.soundness import compute_log_corrections
from paras_db.storage.session import Session, require_baskets

_MAX_RULES_PER_SLICE = 5_000_000
_SYMMETRIC_MEASURES = ("support", "lift", "leverage", "jaccard", "cosine", "kulczynski", "revenue")
_SYMMETRIC_FILTERS = {
    *("item", "item_any", "item_none", "patterns", "productive", "significant", "sound"),
    *(f"{bound}_{name}" for bound in ("min", "max") for name in (*SIDES, *_SYMMETRIC_MEASURES)),
}
"""The filters that a pair of items passes in both directions, or in neither."""


class _Slices(NamedTuple):
    """The baskets of both slices, which have one catalog. Field names are the column suffixes."""

    a: StoredBaskets
    b: StoredBaskets


class _Candidates(NamedTuple):
    """The rules that one slice contributes, with their counts in both, and its frequent items."""

    rules: pa.Table
    frequent_items: list[str]


def compare_slices(
    session: Session,
    selection: BasketSelection,
    versus: str | None,
    thresholds: tuple[Threshold | None, Threshold | None],
    filters: RuleFilters,
) -> pa.Table:
    """Return each rule that reaches `thresholds` in either slice, with real changes first.

    Slice a is `selection.where`. Slice b is `versus`, or all other baskets if that is None.
    Without thresholds, the rules are the findings of either slice, with one for each itemset.
    """
    support, confidence = thresholds
    if (support is None) != (confidence is None):
        raise UsageError(
            "The {axis} is missing.",
            hint="Give both thresholds, or neither to compare the findings of the two slices.",
            code="missing_threshold",
            axis="support" if support is None else "confidence",
        )
    if selection.where is None:
        raise UsageError(
            "Say which baskets to compare with the rest, in {option.where}.", code="where_required"
        )
    require_baskets(session, "compare")
    selection.validate(session)
    requirements = QueryRequirements("findings" if support is None else "rules", filters)
    scope = choose_scope(session, selection, requirements)
    slices = _Slices(
        select_baskets(session, **selection.to_keywords()),
        select_baskets(
            session,
            selection.where if versus is None else versus,
            selection.level,
            selection.group_by,
            invert=versus is None,
        ),
    )
    candidates_a, candidates_b = (
        _count_findings(session, baskets, slices, filters, scope)
        if support is None or confidence is None
        else _count_rules(session, baskets, slices, (support, confidence), filters, scope)
        for baskets in slices
    )
    rules = session.fetch_table(
        load_statement("merge_slice_rules"), rules_a=candidates_a.rules, rules_b=candidates_b.rules
    )
    item_count = len({*candidates_a.frequent_items, *candidates_b.frequent_items})
    item_count = session.info.count_search_items(item_count)
    tested_rules = _test_changes(rules, slices, item_count, is_table=session.info.layout == "table")
    changes = session.fetch_table(
        load_statement("classify_changes"),
        {
            "alpha": DEFAULT_ALPHA,
            "baskets_a": slices.a.rows.count,
            "baskets_b": slices.b.rows.count,
        },
        tested_rules=tested_rules,
    )
    return _deduplicate_by_itemset(changes) if support is None else changes


def _count_findings(
    session: Session,
    mined_baskets: StoredBaskets,
    slices: _Slices,
    filters: RuleFilters,
    scope: Scope,
) -> _Candidates:
    """Return the findings of `mined_baskets` at its automatic floor, counted in both `slices`.

    A finding of two items has one direction, but the change may show only in the other. So that
    is included too, unless the filters or the targets fix the direction.
    """
    index = build_temporary_index(session, mined_baskets, None, 0.0, scope=scope)
    with closing(index.session):
        options = filters.to_macro_options(index.session.info)
        call = MacroCall("findings", [], options, has_sides=True)
        side_ids = index.session.call_macro(call.to_sql(item_names=False)).select(SIDES)
        if not scope.targets and filters.values.keys() <= _SYMMETRIC_FILTERS:
            reversed_ids = side_ids.select(SIDES[::-1]).rename_columns(SIDES)
            side_ids = pa.concat_tables([side_ids, reversed_ids])
        rules = index.session.decode_names(side_ids)
        frequent_items = _fetch_frequent_items(index.session)
    rules = rules.filter(to_arrow(to_numpy(pc.list_value_length(rules["consequent"])) == 1))
    for suffix, baskets in slices._asdict().items():
        counts = SliceCounts.from_baskets(rules, baskets, is_table=session.info.layout == "table")
        for column, values in {
            "support_count": counts.support_counts,
            "antecedent_count": counts.antecedent_counts,
            "consequent_count": counts.consequent_counts,
        }.items():
            rules = rules.append_column(f"{column}_{suffix}", to_arrow(values))
    return _Candidates(rules, frequent_items)


def _count_rules(
    session: Session,
    mined_baskets: StoredBaskets,
    slices: _Slices,
    thresholds: tuple[Threshold, Threshold],
    filters: RuleFilters,
    scope: Scope,
) -> _Candidates:
    """Return the rules of `mined_baskets` at `thresholds`, counted in both `slices`.

    There can be millions, so they are counted in the miner's own prefix tree.
    """
    support = parse_threshold(thresholds[0], "support", mined_baskets.rows.count)
    confidence = parse_threshold(thresholds[1], "confidence")
    index = build_temporary_index(session, mined_baskets, support, confidence, scope=scope)
    with closing(index.session):
        rule_ids = _fetch_rule_ids(index.session, (support, confidence), filters)
        rules = index.session.decode_names(rule_ids.select(SIDES))
        frequent_items = _fetch_frequent_items(index.session)

    rule_set, threads = index.rule_set, count_usable_cores()
    itemset_ids_by_column = {
        "support_count": rule_set.get_rule_itemset_ids(threads)[to_numpy(rule_ids["rule_id"]) - 1],
        "antecedent_count": to_numpy(rule_ids["antecedent"]),
        "consequent_count": to_numpy(rule_ids["consequent"]),
    }
    for suffix, baskets in slices._asdict().items():
        if baskets is mined_baskets:
            counts = rule_set.get_itemset_counts()
        else:
            counts, _ = compute_totals_by_itemset(rule_set, baskets.iter_baskets(), threads)
        for column, itemset_ids in itemset_ids_by_column.items():
            rules = rules.append_column(f"{column}_{suffix}", to_arrow(counts[itemset_ids]))
    return _Candidates(rules, frequent_items)


def _fetch_rule_ids(session: Session, setting: Setting, filters: RuleFilters) -> pa.Table:
    """Return the rules at `setting` that pass `filters`, with itemset ids as their sides."""
    query = RuleQuery.create(setting, RuleOptions(filters), session.info)
    if query.bind_session(session).count_rows() > _MAX_RULES_PER_SLICE:
        raise LimitError(
            "A slice has more than {max_rules:,} rules to compare.",
            hint="Raise the thresholds, or add filters.",
            code="too_many_rules_to_compare",
            max_rules=_MAX_RULES_PER_SLICE,
        )
    return session.call_macro(query.to_macro_call().to_sql(item_names=False))


def _fetch_frequent_items(session: Session) -> list[str]:
    return [row["name"] for row in session.fetch_rows("SELECT name FROM _paras_store.items")]


def _test_changes(rules: pa.Table, slices: _Slices, item_count: int, *, is_table: bool) -> pa.Table:
    """Append `p_value`, `adjusted_p_value`, `not_sold` and `association_changed` to `rules`."""
    p_values = compute_two_sided_p_values(
        to_numpy(rules["support_count_a"]),
        to_numpy(rules["antecedent_count_a"]),
        to_numpy(rules["support_count_b"]),
        to_numpy(rules["antecedent_count_b"]),
    )
    corrections = _compute_corrections(rules, item_count)
    adjusted_p_values = np.minimum(p_values * corrections, 1)
    not_sold = _mark_rules_with_absent_items(rules, slices)
    confidence_changed = (adjusted_p_values <= DEFAULT_ALPHA) & ~not_sold
    association_changed = np.zeros(len(rules), np.bool_)
    association_changed[confidence_changed] = mark_association_changes(
        rules.select(SIDES).filter(to_arrow(confidence_changed)),
        slices,
        DEFAULT_ALPHA / corrections[confidence_changed],
        is_table=is_table,
    )
    for column, values in (
        ("p_value", p_values),
        ("adjusted_p_value", adjusted_p_values),
        ("not_sold", not_sold),
        ("association_changed", association_changed),
    ):
        rules = rules.append_column(column, to_arrow(values))
    return rules


def _compute_corrections(rules: pa.Table, item_count: int) -> Floats:
    """Return the layered correction of each rule, in a search among `item_count` items."""
    antecedent_sizes, consequent_sizes = (
        to_numpy(pc.list_value_length(rules[side])) for side in SIDES
    )
    sizes = antecedent_sizes + consequent_sizes
    max_size = int(sizes.max(initial=0))
    log_corrections = np.where(
        consequent_sizes > 1,
        compute_log_corrections(item_count, max_size, has_long_consequent=True)[sizes],
        compute_log_corrections(item_count, max_size)[sizes],
    )
    corrections: Floats = np.exp(log_corrections)
    return corrections


def _mark_rules_with_absent_items(rules: pa.Table, slices: _Slices) -> NDArray[np.bool_]:
    """Return whether each rule has an item that is in no basket of one of the `slices`."""
    names = slices.a.item_names
    min_counts = np.min([baskets.rows.count_items(len(names)) for baskets in slices], axis=0)
    absent_names = names.filter(to_arrow(min_counts == 0))
    has_absent_item = np.zeros(len(rules), np.bool_)
    for side in SIDES:
        is_absent = pc.is_in(pc.list_flatten(rules[side]), absent_names).cast(pa.int8())
        offsets = compute_offsets(to_numpy(pc.list_value_length(rules[side])))
        has_absent_item |= np.diff(compute_offsets(to_numpy(is_absent))[offsets]) > 0
    return has_absent_item


def _deduplicate_by_itemset(rules: pa.Table) -> pa.Table:
    """Drop each rule that has the items of an earlier one, as B => A has those of A => B."""
    first_row_by_itemset: dict[frozenset[str], int] = {}
    for row, rule in enumerate(rules.select(SIDES).to_pylist()):
        first_row_by_itemset.setdefault(frozenset(rule["antecedent"] + rule["consequent"]), row)
    return rules.take(to_arrow(np.array(list(first_row_by_itemset.values()), np.int64)))
