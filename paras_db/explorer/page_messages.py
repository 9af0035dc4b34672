"""Messages for the page. Their text has no SQL and no flags; a command is a separate field."""

from typing import TypedDict

from paras_db.errors import LimitError, ParasError
from paras_db.messages import Message
from paras_db.model.thresholds import format_rounded
from paras_db.output.option_phrases import render_with_phrases
from paras_db.storage.info import IndexInfo

_TEXT_BY_ERROR_CODE = {
    "customers_not_kept": "This index does not keep the customer of each basket.",
    "empty_selection": "No basket is in this slice. Choose another value, or more days.",
    "invalid_predicate": "The slice that the explorer was started with does not fit this index. "
    "Start the explorer again.",
    "query_failed": "The index could not answer this. The explorer's terminal has the reason.",
    "query_out_of_memory": "That needs too much memory. Raise the support or the confidence.",
    "rule_without_support": "None of these baskets has all the items of this rule.",
    "temporary_index_too_large": "These baskets have too many combinations of items to count.",
}
"""The errors whose own text quotes SQL, or gives a remedy that the page does not offer."""


class PageMessage(TypedDict):
    """Text to show, and a shell command that is offered for copying."""

    text: str
    command: str | None


def describe_error(error: ParasError) -> PageMessage:
    """Return the message that the page shows for `error`."""
    if error.code in _TEXT_BY_ERROR_CODE:
        return {"text": _TEXT_BY_ERROR_CODE[error.code], "command": None}
    if error.code == "baskets_not_kept":
        feature = render_with_phrases(Message("{feature}", feature=error.fields["feature"]))
        text = f"{feature} needs the baskets, which this index does not keep."
        return {"text": text, "command": None}
    return build_page_message(error.cause, error.hint)


def build_page_message(cause: str, hint: Message) -> PageMessage:
    """Join `cause` and `hint`. The command of a hint from `query.reingest` is kept apart."""
    command = hint.fields.get("command_line")
    remedy = f"{hint.fields['purpose']}, run:" if command else render_with_phrases(hint)
    return {"text": f"{render_with_phrases(cause)} {remedy}".strip(), "command": command}


def make_setting_limit_error(info: IndexInfo) -> LimitError:
    """Return the error for a setting that is too far below the floors of `info` to mine."""
    return LimitError(
        "That setting has too many rules to list.",
        hint="Raise the support toward {floor}, or raise the confidence.",
        code="too_many_rules_at_setting",
        floor=format_rounded(info.min_support),
    )
