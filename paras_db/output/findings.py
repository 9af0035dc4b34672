"""Sentences that describe findings."""

from paras_db.messages import Message, join_messages
from paras_db.model.thresholds import Setting, format_threshold
from paras_db.output.customers import format_customer_sentence
from paras_db.output.table_columns import get_display_sides
from paras_db.query.reingest import build_stratification_hint
from paras_db.runtime.formatting import (
    format_count,
    format_decimal,
    format_item_list,
    format_percent,
    quote_item,
)
from paras_db.storage.info import IndexInfo
from paras_db.storage.session import Row, Session

RELATED_ITEM_COUNT = 3
"""The maximum number of related items that follow a headline."""
_MIN_INTEGER_EXPECTED_COUNT = 10
"""A smaller expected count is shown with a decimal."""


def is_prediction(finding: Row, info: IndexInfo) -> bool:
    """Return whether the consequent of `finding` is a target of the index."""
    return finding["consequent"][0] in info.targets


def format_headline(finding: Row, info: IndexInfo | None = None) -> str:
    """Return the rule of `finding` as a clause, such as "flour + sugar go with eggs".

    With `info`, a rule for one of its targets is a prediction, with its confidence and base rate.
    """
    antecedent, consequent = get_display_sides(finding)
    if info is None or not is_prediction(finding, info):
        verb = "goes" if len(antecedent) == 1 else "go"
        return f"{_format_side(antecedent)} {verb} with {_format_side(consequent)}"
    noun = info.basket_noun
    confidence = finding["confidence"]
    share = "All" if confidence == 1 else format_percent(confidence, 1)
    return (
        f"{share} of the {format_count(finding['antecedent_count'], noun)} "
        f"with {_format_side(antecedent)} have {_format_side(consequent)}, "
        f"against {format_percent(finding['consequent_support'])} of all {noun}s"
    )


def format_related_items(finding: Row, info: IndexInfo) -> str:
    """Return the continuation of the headline that lists related items, or "" if there are none."""
    if not finding["related"]:
        return ""
    items = format_item_list(finding["related"])
    if is_prediction(finding, info):
        return f". They also have {items} more often"
    return f", and also with {items}"


def format_evidence(finding: Row, info: IndexInfo) -> str:
    """Return the observed and expected counts of `finding`, and its revenue if there is any."""
    noun = info.basket_noun
    if is_prediction(finding, info):  # The headline has the confidence.
        observed = f"That is {format_count(finding['support_count'], noun)}"
    else:
        antecedent, _ = get_display_sides(finding)
        observed = (
            f"{'For' if info.group_by else 'In'} {finding['support_count']:,} of the "
            f"{format_count(finding['antecedent_count'], noun)} with {_format_side(antecedent)} "
            f"({format_percent(finding['confidence'])})"
        )
    text = (
        f"{observed}, "
        f"where {format_expected_count(finding['expected_count'], finding['support_count'])} "
        f"are expected {_describe_expectation(finding, noun)}."
    )
    if "revenue" in finding:
        text += (
            f" Revenue {finding['revenue']:,.0f}, "
            f"of which {finding['excess_revenue']:,.0f} is from the excess."
        )
    if customer_sentence := format_customer_sentence(finding, info):
        text += f" {customer_sentence}"
    return text


def format_expected_count(expected_count: float, observed_count: int) -> str:
    """Return `expected_count` with enough decimals to differ from 0 and from `observed_count`."""
    decimals = 0 if expected_count >= _MIN_INTEGER_EXPECTED_COUNT else 1
    return format_decimal(expected_count, decimals, 0, observed_count)


def format_standalone_evidence(finding: Row, info: IndexInfo) -> str:
    """Return `format_evidence`, after the headline if that is a prediction."""
    evidence = format_evidence(finding, info)
    if is_prediction(finding, info):
        return f"{format_headline(finding, info)}. {evidence}"
    return evidence


def describe_no_findings(info: IndexInfo, setting: Setting | None = None) -> str:
    """State that no rule passes at `setting`, or at the floors. Rarer rules were not tested."""
    support, confidence = setting or (info.min_support, info.min_confidence)
    limits = f"support {format_threshold(support, info.baskets)}"
    if confidence:
        limits += f" and confidence {format_threshold(confidence, info.baskets)}"
    return f"Nothing here is clearly more than chance, down to {limits}."


def describe_unstratified_index(info: IndexInfo) -> str | None:
    """State that the findings of `info` do not allow for basket size, or return None if they do.

    A table needs no such statement, because the size of a row has no meaning.
    """
    if info.is_stratified or info.layout == "table":
        return None
    return (
        "Basket size was not allowed for, because this index was tested without its baskets. "
        "Items may seem to go together only because both are in large baskets."
    )


def build_unstratified_note(session: Session) -> Message | None:
    """Return `describe_unstratified_index` with the command that builds a stratified index."""
    description = describe_unstratified_index(session.info)
    if description is None:
        return None
    return join_messages([description, build_stratification_hint(session)])


def _describe_expectation(finding: Row, noun: str) -> str:
    """Return the phrase after "expected", which names the parent and the strata of that count."""
    phrases = []
    if len(finding["antecedent"]) > 1:
        phrases.append("if one of those items made no difference")
    if finding["expected_for"]:
        _, _, strata = finding["expected_for"].partition(" ")
        phrases.append(f"for {noun}s {strata}")
    return ", ".join(phrases) or "for independent items"


def _format_side(labels: list[str]) -> str:
    """Join `labels` with " + ", and quote any that could be read as several items."""
    return " + ".join(
        quote_item(label) if " + " in label else format_item_list([label]) for label in labels
    )
