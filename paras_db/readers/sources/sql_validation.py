"""Reject SQL for a database server unless it is one query that only reads.

A read-only transaction is not enough: a second statement can end it, and some servers have none.
"""

import re

from paras_db.errors import UsageError

# Regular expressions for string literals, quoted identifiers and comments. MySQL executes the
# comments that start with /*! or /*M, and servers disagree on nested ones, so neither matches.
_STANDARD_QUOTED = r"""'[^']*'|"[^"]*"|/\*(?![!M])(?:(?!/\*).)*?\*/"""
_ESCAPED_STRING = r"'(?:[^'\\]|\\.)*'"
_MYSQL_QUOTED = (
    rf"""{_ESCAPED_STRING}|"(?:[^"\\]|\\.)*"|{_STANDARD_QUOTED}|`[^`]*`|(?:#|--\s)[^\n]*"""
)
_QUOTED_BY_DIALECT = {
    "postgresql": rf"\bE{_ESCAPED_STRING}|{_STANDARD_QUOTED}|(?<![\w$])(\$\w*\$).*?\1|--[^\r\n]*",
    "mysql": _MYSQL_QUOTED,
    "mariadb": _MYSQL_QUOTED,
    "oracle": rf"{_STANDARD_QUOTED}|--[^\r\n]*",
}
_DEFAULT_QUOTED = rf"{_STANDARD_QUOTED}|`[^`]*`|\[[^\]'\"]*\]|--[^\r\n]*"

READ_ONLY_DIALECTS = frozenset(_QUOTED_BY_DIALECT)
"""The SQLAlchemy dialects that support SET TRANSACTION READ ONLY."""
_WRITE_KEYWORDS = (
    "insert|update|delete|merge|create|alter|drop|truncate|grant|revoke|deny|exec|execute|commit"
    "|backup|restore|dbcc|shutdown"
)


def check_query(query: str, dialect: str) -> None:
    """Raise unless `query` is a single SELECT in the SQLAlchemy `dialect` that cannot write."""
    quoted_pattern = _QUOTED_BY_DIALECT.get(dialect, _DEFAULT_QUOTED)
    code = re.sub(f"(?is){quoted_pattern}", " ", query).rstrip("; \t\r\n")
    forbidden_keywords = "into"
    # Where the database itself prevents writes, the other keywords may be column names.
    if dialect != "sqlite" and dialect not in READ_ONLY_DIALECTS:
        forbidden_keywords += f"|{_WRITE_KEYWORDS}"
    is_select = re.match(r"(?i)[\s(]*(select|with|values|table|from)\b", code)
    if not is_select or re.search(rf"(?i);|/\*|\b({forbidden_keywords})\b", code):
        raise make_not_a_query_error()


def remove_semicolons(query: str, dialect: str) -> str:
    """Remove the statement terminators of a checked query, so that it can be a subquery."""
    pattern = f"(?is){_QUOTED_BY_DIALECT[dialect]}|;"
    return re.sub(pattern, lambda match: "" if match[0] == ";" else match[0], query)


def make_not_a_query_error() -> UsageError:
    return UsageError(
        "{option.sql} must be one query that only reads, such as SELECT * FROM orders.",
        code="not_a_query",
    )
