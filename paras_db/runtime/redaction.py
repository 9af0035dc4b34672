"""Detect and remove credentials in URLs and connection strings."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

MASK = "***"
_SECRET_KEY = r"(?:password|passwd|pwd|secret|token|api_?key|access_?key|account_?key|signature)"
# `pathlib` collapses the two slashes of a URL to one, or to a backslash on Windows.
_URL_PASSWORD = re.compile(r"(?i)(\b[a-z][\w+.-]+:[/\\]+[^\s:/\\]*:)(?!\d+/[^@]*$)\S*@")
# Other keys count only inside a URL or connection string, as `token=yes` can be an item.
_SECRET_PARAMETER = re.compile(
    rf"""(?i)((?:[?&;][\w-]*{_SECRET_KEY}|(?:\b|%3B)(?:password|pwd))(?:=|%3D))"""
    rf"""(?:'[^']*'|"[^"]*"|\{{[^}}]*\}}|[^\s&;'")]+)"""
)


def redact_credentials(text: str) -> str:
    """Mask URL passwords and the values of parameters such as `password=` in free text."""
    text = _URL_PASSWORD.sub(rf"\1{MASK}@", text)
    return _SECRET_PARAMETER.sub(rf"\1{MASK}", text)


def redact_arguments(text: str, arguments: Iterable[str]) -> str:
    """Mask each command-line argument in `text` that may be a connection string with a password."""
    for argument in filter(can_contain_credentials, arguments):
        text = text.replace(argument, MASK)
    return redact_credentials(text)


def can_contain_credentials(argument: str) -> bool:
    """Return whether a whole argument may be a connection string with a password.

    A password can contain any character, so callers omit such an argument instead of masking a
    part of it. An existing path is not a connection string.
    """
    if os.path.lexists(argument):
        return False
    if re.search(rf"(?i){_SECRET_KEY}\s*=", unquote(argument)):
        return True
    user_info = os.path.splitdrive(argument)[1].rpartition("@")[0]
    if ":" in re.sub(r"^[\w+]+://", "", user_info):
        return True
    # Oracle's form is user/password@host.
    user, slash, _ = user_info.partition("/")
    return bool(slash) and user.isidentifier() and not os.path.isdir(user)
