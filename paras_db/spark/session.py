"""Obtain a SparkSession, and translate Spark's own errors to errors of one line."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JError  # type: ignore[import-untyped]
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from paras_db.errors import DataError, ParasError, UsageError
from paras_db.readers.context import format_value, trim_error_message
from paras_db.runtime.redaction import redact_credentials

_PYTHON_ERROR_LINE = re.compile(r"(?m)^[\w.]*(?:Error|Exception): .*")
_JAVA_ERROR_LINE = re.compile(r"(?m)^(?:Caused by)?: [\w.$]+\.(\w+.*)")
_QUIET_SETTINGS = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
_LOOPBACK_SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
}


@contextmanager
def open_session(master: object) -> Iterator[SparkSession]:
    """Yield the session for `master`, a master URL or a session.

    A running session is neither reconfigured nor stopped. A new one stops at the end of the block.
    """
    if isinstance(master, SparkSession):
        yield master
    elif not isinstance(master, str) or not master.strip():
        raise UsageError(
            "{option.spark} takes a master URL such as local[*], not {value}.",
            code="invalid_spark_master",
            value=format_value(master),
        )
    elif active_session := _get_active_session():
        if active_session.conf.get("spark.master", None) != master:
            raise UsageError(
                "A SparkSession with another master is running.",
                hint="Stop it, or pass it as {option.spark}.",
                code="spark_master_conflict",
            )
        yield active_session
    else:
        with _start_session(master) as session:
            yield session


def reject_spark_connect(master: object) -> None:
    """Raise if `master` is a session or a URL of Spark Connect, which has no SparkContext."""
    is_connect_session = type(master).__module__.startswith("pyspark.sql.connect")
    if is_connect_session or str(master).startswith("sc://"):
        raise UsageError(
            "Spark Connect is not supported.",
            hint="Use a classic session or master URL.",
            code="spark_connect",
        )


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    """Replace an error of Spark or of the JVM with a `ParasError` that quotes its root cause."""
    try:
        yield
    except (PySparkException, Py4JError, ConnectionError) as error:
        raise _make_spark_error(str(error)) from None


def _get_active_session() -> SparkSession | None:
    try:
        return SparkSession.active()
    except PySparkException:
        return None


def _start_session(master: str) -> SparkSession:
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(java_home, "bin") if java_home else None):
        raise UsageError(
            "Spark needs Java.",
            hint="Install Java 17 or later, or set JAVA_HOME to it.",
            code="java_not_found",
        )
    settings = _QUIET_SETTINGS
    if master.startswith("local"):
        settings = _QUIET_SETTINGS | _LOOPBACK_SETTINGS
        # Spark's default is the first python3 on the PATH, which may not have this package.
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    builder = SparkSession.builder.master(master).appName("paras-db")
    return builder.config(map=dict(settings)).getOrCreate()


def _make_spark_error(stack_trace: str) -> ParasError:
    """Return an error for the last Python or Java exception in Spark's `stack_trace`."""
    if "JAVA_GATEWAY_EXITED" in stack_trace:
        return UsageError(
            "Spark did not start.",
            hint="Check the master URL, and that Java is 17 or later.",
            code="spark_start_failed",
        )
    stack_trace = redact_credentials(stack_trace)
    error_lines = _PYTHON_ERROR_LINE.findall(stack_trace) or _JAVA_ERROR_LINE.findall(stack_trace)
    reason = trim_error_message(Exception(error_lines[-1] if error_lines else stack_trace))
    if "ModuleNotFoundError" in reason:
        return UsageError(
            "An executor lacks a package ({reason}).",
            hint="Install the spark extra there, and name that Python in PYSPARK_PYTHON.",
            code="spark_missing_package",
            reason=reason,
        )
    return DataError(
        "Spark failed ({reason}).",
        hint="Check the input and the master URL.",
        code="spark_failed",
        reason=reason,
    )
