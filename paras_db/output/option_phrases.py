"""Render options as phrases, for front ends that have neither flags nor keywords."""

from paras_db.messages import Option, Placeholder, render_message

_PHRASE_BY_OPTION = {
    "antecedent": "the “If” search",
    "consequent": "the “Then” search",
    "group_by": "grouping by customer",
    "item": "the item search",
    "item_any": "a search for any of several items",
    "keep_baskets": "the option to keep baskets",
    "level": "a level",
    "max_length": "the maximum rule length",
    "where": "a slice",
    "y": "the vertical axis",
}


def format_as_phrase(option: Option) -> str:
    """Return `option` as a noun phrase, such as "the support threshold set to 3/7"."""
    words = option.name.replace("_", " ")
    if option.name in _PHRASE_BY_OPTION:
        phrase = _PHRASE_BY_OPTION[option.name]
    elif words.startswith("min "):
        phrase = f"the {words.removeprefix('min ')} threshold"
    else:
        phrase = f"the {words} option"
    match option.value:
        case None | True | Placeholder():
            return phrase
        case False:
            return f"{phrase} turned off"
        case value:
            return f"{phrase} set to {value}"


def render_with_phrases(message: str) -> str:
    """Return `message` with each option as a phrase, capitalized if it starts a sentence."""
    marker = "\ufdd0"  # A noncharacter, which Unicode reserves for internal use.
    text = render_message(message, lambda option: marker + format_as_phrase(option))
    result, *remaining_parts = text.split(marker)
    for part in remaining_parts:
        starts_sentence = not result or result.endswith((". ", "? "))
        result += part[:1].upper() + part[1:] if starts_sentence else part
    return result
