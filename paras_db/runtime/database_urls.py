"""Parse SQLAlchemy URLs and connect to them, with errors that contain no credentials."""

import re
import sys
from typing import TYPE_CHECKING, Any, TypeGuard

from paras_db.errors import UsageError
from paras_db.runtime.redaction import MASK, can_contain_credentials, redact_credentials

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection, Engine

FILE_DIALECTS = ("duckdb", "sqlite")
MYSQL_DIALECTS = ("mysql", "mariadb")
# SQLAlchemy ends the password at its first @, and errors would show the rest as the host.
_UNESCAPED_AT_SIGN = r"[^/]*//[^:/]*:[^@]*@[^?]*(\?[^=]*)?@"
_MAX_REASON_LENGTH = 300


def is_url(value: object) -> bool:
    """Return whether `value` is a string with a scheme. A single letter is a Windows drive."""
    return isinstance(value, str) and re.match(r"[\w+]{2,}://", value) is not None


def is_engine(value: object) -> TypeGuard["Engine"]:
    """Return whether `value` is a SQLAlchemy Engine, without importing SQLAlchemy."""
    return "sqlalchemy" in sys.modules and isinstance(value, sys.modules["sqlalchemy"].Engine)


def parse_database_url(url: str) -> "URL":
    """Return `url` parsed, or raise UsageError. The scheme `postgres` means `postgresql`."""
    import sqlalchemy

    if re.match(_UNESCAPED_AT_SIGN, url) and not url.startswith(FILE_DIALECTS):
        raise UsageError(
            "The URL has more than one @.",
            hint="Write an @ in the password as %40.",
            code="unescaped_at_sign",
        )
    try:
        return sqlalchemy.make_url(re.sub(r"^postgres\b", "postgresql", url))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise _make_invalid_url_error() from None


def create_unpooled_engine(url: "URL", **engine_options: Any) -> "Engine":
    """Return an engine without a pool. Raise UsageError for an unknown dialect or driver."""
    import sqlalchemy

    try:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, **engine_options)
    except ImportError as error:
        raise UsageError(
            "This database needs the driver {driver}.",
            hint="Install it.",
            code="missing_driver",
            driver=error.name,
        ) from None
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise _make_invalid_url_error() from None


def connect_engine(engine: "Engine") -> "Connection":
    """Return a connection. Raise UsageError if the driver rejects the URL's parameters."""
    try:
        return engine.connect()
    except (TypeError, ValueError, OSError) as error:
        raise UsageError(
            "The driver rejects the URL ({reason}).",
            hint="Correct its parameters.",
            code="invalid_url_parameters",
            reason=describe_driver_error(error, engine.url),
        ) from None


def describe_driver_error(error: BaseException, url: "URL") -> str:
    """Return the first line of the driver's message, without the secrets in `url`."""
    error = getattr(error, "orig", None) or error
    secrets = [url.password]
    for key, values in url.normalized_query.items():
        secrets += [value for value in values if can_contain_credentials(f"{key}={value}")]
    message = str(error).strip() or type(error).__name__
    for secret in filter(None, secrets):
        message = message.replace(secret, MASK)
    return redact_credentials(message).splitlines()[0][:_MAX_REASON_LENGTH].rstrip(".")


def _make_invalid_url_error() -> UsageError:
    return UsageError(
        "That is not a SQLAlchemy URL of a known database, such as postgresql://user@host/shop.",
        hint="A file must be on this machine.",
        code="invalid_database_url",
    )
