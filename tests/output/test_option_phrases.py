"""Options rendered as phrases, as in the explorer and in captions."""

import pytest

from paras_db.messages import Message
from paras_db.output.option_phrases import render_with_phrases


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("Raise {option.min_support}.", "Raise the support threshold."),
        ("Use {option.min_lift:2}.", "Use the lift threshold set to 2."),
        ("Use {option.date:COLUMN}.", "Use the date option."),
        ("Use {option.header:False}.", "Use the header option turned off."),
        ("{option.where} fails. {option.level} too.", "A slice fails. A level too."),
    ],
)
def test_option_is_rendered_as_phrase(template, expected):
    assert render_with_phrases(Message(template)) == expected


def test_field_that_resembles_flag_is_unchanged():
    assert render_with_phrases(Message("No item {name}.", name="--where")) == "No item --where."
