"""The names of the rule filters, which are the same as macro parameters, keywords and flags."""

from paras_db.model.measures import MEASURES

SIDES = ("antecedent", "consequent")
ITEM_FILTERS = tuple(side + mode for side in (*SIDES, "item") for mode in ("", "_any", "_none"))
SIZE_FILTERS = tuple(f"{bound}_{side}" for side in SIDES for bound in ("min", "max"))
MEASURE_BOUNDS = tuple(
    f"{bound}_{measure}"
    for measure in MEASURES
    for bound in ("min", "max")
    if f"{bound}_{measure}" not in ("min_support", "min_confidence")  # Those are the setting.
)
RULE_FILTERS = (
    *("productive", "significant", *ITEM_FILTERS, "patterns", *SIZE_FILTERS, *MEASURE_BOUNDS),
    "sound",
)
"""All filters, in the order of the macros' parameters."""
STATISTICAL_TESTS = ("significant", "sound")
"""Their correction depends on the setting, so a rule may pass at one and fail at a looser one."""
RECOMMENDATION_FILTERS = tuple(name for name in ITEM_FILTERS if name != "item")
"""The item filters of recommendations, where `item` names a column of the input."""
INHERITED_FILTERS = (
    *("item", "item_any", "consequent", "consequent_any", "antecedent_none", "patterns"),
    *("max_antecedent", "min_consequent", "max_support", "max_confidence"),
    *("min_antecedent_support", "max_consequent_support"),
)
"""If a rule passes one of these filters, so does every rule that dominates it."""
