"""Recognize the errors of database drivers that a retry can fix."""

import re

from paras_db.errors import DataError

DUCKDB_LOCK_PATTERN = r"Could not set lock|another process"

_SQLITE_ERROR_NAMES = ("SQLITE_BUSY", "SQLITE_LOCKED")
_SQLSTATE_PREFIXES = (
    "080",  # The connection failed.
    "40001",  # A serialization failure.
    "40P01",  # A deadlock.
    "53300",  # Too many connections.
    "55P03",  # A lock timeout.
    "57P01",  # The server is shutting down, has crashed, or is starting.
    "57P02",
    "57P03",
)
_MYSQL_ERROR_NUMBERS = (
    *(1040, 1203),  # Too many connections.
    *(1053, 1927),  # The server is shutting down, or ended the connection.
    *(1205, 1213),  # A lock timeout or a deadlock.
    *(2006, 2013),  # The connection was lost.
)
# A failure to connect has no SQLSTATE in libpq, and one number for every cause in MySQL.
_NETWORK_PATTERN = (
    r"(?i)connection refused|actively refused|connection reset|timed out|timeout expired"
    r"|unreachable|no route to host|temporary failure in name resolution"
    r"|server closed the connection|is the server running|can't connect to .*No such file"
)
_POSTGRESQL_BUSY_PATTERN = (
    r"the database system is|too many (clients|connections)|remaining connection slots"
    r"|terminating connection"
)


def is_transient_error(error: BaseException) -> bool:
    """Return whether `error`, from SQLAlchemy or a driver, reports an outage or a lock.

    A wrong password, an unknown host or database, and invalid SQL are not transient.
    """
    if getattr(error, "connection_invalidated", False):
        return True
    error = getattr(error, "orig", None) or error
    message = str(error)
    if error_name := getattr(error, "sqlite_errorname", None):
        return bool(error_name.startswith(_SQLITE_ERROR_NAMES))
    if error.args and error.args[0] in _MYSQL_ERROR_NUMBERS:
        return True
    if sqlstate := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None):
        return bool(sqlstate.startswith(_SQLSTATE_PREFIXES))
    if message.startswith("IO Error"):
        return re.search(DUCKDB_LOCK_PATTERN, message) is not None
    if type(error).__name__ not in ("OperationalError", "InterfaceError", "ConnectionTimeout"):
        return False
    # libpq lists one attempt for each address of the host. A server's reply decides.
    if replies := re.findall(r"FATAL: .*", message):
        return all(re.search(_POSTGRESQL_BUSY_PATTERN, reply) for reply in replies)
    return re.search(_NETWORK_PATTERN, message) is not None


def make_unavailable_error(reason: str) -> DataError:
    """Return the retryable error for a transient failure whose redacted message is `reason`."""
    return DataError(
        "The database is unavailable or locked ({reason}).",
        hint="Run the command again later.",
        code="database_unavailable",
        reason=reason,
    )
