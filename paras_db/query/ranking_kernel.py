"""Rank the items to add to baskets, from rules in memory.

`select_recommendations` in `sql/templates/recommend.sql.jinja` gives the same ranking in SQL.
"""

from typing import NamedTuple

import numpy as np

from paras_db.model.recommendation_constants import SCORE_SCALE
from paras_db.runtime.arrays import Bools, Floats, Int32s, Int64s, UInt8s
from paras_db.runtime.jit import compile_helper, compile_kernel, grow_array
from paras_db.runtime.top_rows import is_row_greater, sort_top_rows

EMPTY_ANTECEDENT = 0
"""The antecedent of best sellers. Antecedents 1 to n are the n items, and longer ones follow."""
SCORE_KEY, LIFT_KEY, COUNT_KEY = range(3)
"""The first columns of `RuleArrays.keys`."""
_UNSEEN, _IN_BASKET, _CANDIDATE = range(3)
_NO_RULE = -1


class RuleArrays(NamedTuple):
    """The arguments of `rank_items` that describe the rules."""

    rule_offsets: Int64s
    """The rules of antecedent k are at `rule_offsets[k]:rule_offsets[k + 1]`, the best first."""
    keys: Floats
    """A row for each rule. The better rule has the lexicographically greater row."""
    consequents: Int32s
    is_combined: Bools
    """Whether the rule counts towards its item's 4-norm. Such rules precede the others."""
    missing_scores: Floats
    """By item: an upper bound on the scores of its rules that are not here, or -inf if all are."""
    anchor_offsets: Int64s
    anchored_antecedents: Int32s
    """The multi-item antecedents whose rarest item is i, at `anchor_offsets[i]` and after."""
    member_offsets: Int64s
    members: Int32s
    """The items of antecedent k, at `member_offsets[k]` and after."""


@compile_kernel
def rank_items(
    basket_offsets: Int64s,
    basket_items: Int32s,
    limit: int,
    rule_offsets: Int64s,
    keys: Floats,
    consequents: Int32s,
    is_combined: Bools,
    missing_scores: Floats,
    anchor_offsets: Int64s,
    anchored_antecedents: Int32s,
    member_offsets: Int64s,
    members: Int32s,
) -> tuple[Int64s, Int64s, Floats]:
    """Return the number of results of each basket, and the rule and the score of each result.

    The number is -1, with no results, if a rule that is missing could change them. A basket may
    repeat an item, and the item 0 is ignored.
    """
    item_count, basket_count = len(missing_scores), len(basket_offsets) - 1
    states = np.zeros(item_count, np.uint8)
    antecedents = np.empty(len(rule_offsets), np.int64)
    slot_by_item = np.empty(item_count, np.int32)
    best_rules = np.empty((item_count, 2), np.int64)  # By slot: not combined, and combined.
    power_sums = np.empty(item_count, np.float64)
    slot_keys = np.empty((item_count, 1 + keys.shape[1]), np.float64)
    slots = np.empty(item_count, np.int64)
    result_counts = np.empty(basket_count, np.int64)
    result_rules, result_scores = np.empty(0, np.int64), np.empty(0, np.float64)
    total_count = basket_count * 0  # A literal 0 would compile `grow_array` a second time.
    for basket in range(basket_count):
        items = basket_items[basket_offsets[basket] : basket_offsets[basket + 1]]
        antecedent_count = _find_antecedents(
            items,
            states,
            antecedents,
            anchor_offsets,
            anchored_antecedents,
            member_offsets,
            members,
        )
        slot_count, max_missing_score = basket * 0, -np.inf
        for antecedent in antecedents[:antecedent_count]:
            usable_count = 0
            for rule in range(rule_offsets[antecedent], rule_offsets[antecedent + 1]):
                if usable_count >= limit and not is_combined[rule]:
                    break
                item = consequents[rule]
                if states[item] == _IN_BASKET:
                    continue
                usable_count += 1
                if states[item] == _UNSEEN:
                    states[item] = _CANDIDATE
                    slot_by_item[item] = slot_count
                    best_rules[slot_count, 0] = best_rules[slot_count, 1] = _NO_RULE
                    power_sums[slot_count] = 0
                    slot_count += 1
                slot, kind = slot_by_item[item], np.int64(is_combined[rule])
                best_rule = best_rules[slot, kind]
                if best_rule == _NO_RULE or is_row_greater(keys, rule, best_rule):
                    best_rules[slot, kind] = rule
                if is_combined[rule]:
                    square = keys[rule, SCORE_KEY] * keys[rule, SCORE_KEY]
                    power_sums[slot] += square * square
            if usable_count < limit and antecedent < item_count:
                max_missing_score = max(max_missing_score, missing_scores[antecedent])

        for slot in range(slot_count):
            rule, score = _choose_rule(
                keys, best_rules[slot, 0], best_rules[slot, 1], power_sums[slot]
            )
            best_rules[slot, 0] = rule
            slots[slot] = slot
            slot_keys[slot, SCORE_KEY] = score
            for column in range(keys.shape[1]):
                slot_keys[slot, 1 + column] = keys[rule, column]
            states[consequents[rule]] = _UNSEEN
        for item in items:
            states[item] = _UNSEEN

        result_count = sort_top_rows(slot_keys, slots, slot_count, limit)
        if max_missing_score > -np.inf and (
            result_count < limit or slot_keys[slots[limit - 1], SCORE_KEY] <= max_missing_score
        ):
            result_counts[basket] = -1
            continue
        result_counts[basket] = result_count
        if total_count + result_count > len(result_rules):
            result_rules = grow_array(result_rules, total_count, total_count + result_count)
            result_scores = grow_array(result_scores, total_count, total_count + result_count)
        for slot in slots[:result_count]:
            result_rules[total_count] = best_rules[slot, 0]
            result_scores[total_count] = max(slot_keys[slot, SCORE_KEY], 0.0)
            total_count += 1
    return result_counts, result_rules[:total_count], result_scores[:total_count]


@compile_helper
def _find_antecedents(
    items: Int32s,
    states: UInt8s,
    antecedents: Int64s,
    anchor_offsets: Int64s,
    anchored_antecedents: Int32s,
    member_offsets: Int64s,
    members: Int32s,
) -> int:
    """Mark `items` in `states`, write the antecedents among them, and return their number."""
    antecedents[0] = EMPTY_ANTECEDENT
    count = 1
    for item in items:
        if item != EMPTY_ANTECEDENT and states[item] != _IN_BASKET:
            states[item] = _IN_BASKET
            antecedents[count] = item
            count += 1
    for index in range(1, count):
        anchor = antecedents[index]
        for antecedent in anchored_antecedents[anchor_offsets[anchor] : anchor_offsets[anchor + 1]]:
            entry, end = member_offsets[antecedent], member_offsets[antecedent + 1]
            while entry < end and states[members[entry]] == _IN_BASKET:
                entry += 1
            if entry == end:
                antecedents[count] = antecedent
                count += 1
    return count


@compile_helper
def _choose_rule(
    keys: Floats, rule: int, combined_rule: int, power_sum: float
) -> tuple[int, float]:
    """Return an item's supporting rule and its score, given its best rule of either kind."""
    if combined_rule == _NO_RULE:
        return rule, keys[rule, SCORE_KEY]
    norm = np.floor(np.sqrt(np.sqrt(power_sum)) * SCORE_SCALE + 0.5) / SCORE_SCALE
    if (
        rule != _NO_RULE
        and keys[rule, SCORE_KEY] >= norm
        and is_row_greater(keys, rule, combined_rule)
    ):
        return rule, keys[rule, SCORE_KEY]
    return combined_rule, norm
