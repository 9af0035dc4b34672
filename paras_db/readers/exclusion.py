"""Match item names against the patterns of the option `exclude`."""

from collections.abc import Iterable

import pyarrow as pa

from paras_db.model.item_names import normalize_item_name
from paras_db.readers.values import strings
from paras_db.runtime.arrays import Bools

_REGEX_BY_WILDCARD = {"*": ".*", "?": "."}


def match_exclude_pattern(names: pa.Array, pattern: str) -> Bools:
    """Return which `names` match `pattern`, ignoring case. Its wildcards are `*` and `?`."""
    regex = "".join(
        _REGEX_BY_WILDCARD.get(character, rf"\x{{{ord(character):x}}}")
        for character in normalize_item_name(pattern)
    )
    return strings.match_pattern(names, regex)


def is_item_excluded(name: str, patterns: Iterable[str]) -> bool:
    """Return whether `name` matches any of `patterns`."""
    names = strings.to_strings([name])
    return any(match_exclude_pattern(names, pattern)[0] for pattern in patterns)
