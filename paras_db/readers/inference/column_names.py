"""Words that column names commonly contain.

Apart from the columns of itemsets, a name never decides the layout. It only marks input as
ambiguous, and breaks ties between candidates.
"""

import re

ORDER_WORDS = "order|invoice|trans(action)?|basket|receipt|bill(no)?$|ticket|sale|session|cart|tid"
CUSTOMER_WORDS = "customer|user|member"
KEY_WORDS = f"id|no|nr|num|number|{CUSTOMER_WORDS}"
ITEM_WORDS = "(line)?item(list)?|produ[cki]?t[eo]?|sku|arti[ck](el|le)?|descr|stock|goods"
QUANTITY_WORDS = "qty|quantit|menge|cantidad"
ITEMSET_COLUMN_NAMES = ("items", "itemsets", "itemset")
COUNT_COLUMN_NAMES = ("support_count", "count", "freq", "support")


def has_word_prefix(name: str, prefix_pattern: str) -> bool:
    """Return whether a word of a name such as `InvoiceNo` starts with `prefix_pattern`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(re.match(prefix_pattern, word.lower()) for word in words)


def is_key_name(name: str) -> bool:
    """Return whether `name` is typical of a column of ids or items."""
    return has_word_prefix(name, rf"({ORDER_WORDS}|{KEY_WORDS}|{ITEM_WORDS})s?$")
