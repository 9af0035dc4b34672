"""The entry points of the command line: process set-up, signals and exit codes."""

import gc
import os
import sys

import click

from paras_db.cli.errors import (
    format_os_error,
    format_paras_error,
    format_usage_error,
    prompt_for_correction,
)
from paras_db.cli.group import discard_stdout, dispatch_command
from paras_db.errors import ParasError, UsageError
from paras_db.output.terminal import print_stderr
from paras_db.runtime.signals import (
    INTERRUPTED_EXIT_CODE,
    Watchdog,
    handle_termination_as_interrupt,
    ignore_stop_signals,
    propagate_interrupts,
)

_FAILURE_EXIT_CODE = 1
_USAGE_EXIT_CODE = 2
_RETRY_EXIT_CODE = 75
"""EX_TEMPFAIL of sysexits.h."""
_LONG_RUNNING_COMMANDS = ("explore", "stream")
"""Ctrl-C is the normal way to end these. They handle it themselves, without a timeout."""


def main() -> None:
    """Run the command in `sys.argv`, and exit with its code."""
    arguments = sys.argv[1:]
    if sys.stdout is None:  # The process was started with stdout closed.
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    _reduce_import_time()
    handle_termination_as_interrupt()
    watchdog = Watchdog()
    if arguments and arguments[0] not in _LONG_RUNNING_COMMANDS:
        watchdog.start_thread()
    try:
        exit_code = run(arguments)
    except Exception:
        # Ctrl-C during an import or a compilation can surface as another exception.
        if not watchdog.interrupted.wait(0.1):
            raise
        print_stderr("Stopped.")
        exit_code = INTERRUPTED_EXIT_CODE
    ignore_stop_signals()  # Only cleanup remains.
    watchdog.exit_reported.set()
    try:
        sys.stdout.flush()
    except OSError:  # Only a command that has already failed leaves output in the buffer.
        discard_stdout()
    # The interpreter would spend a third of a second collecting the libraries' objects at exit.
    gc.freeze()
    sys.exit(exit_code)


def run(arguments: list[str]) -> int:
    """Run a command and return its exit code. Expected errors are printed to stderr."""
    invoke_command = dispatch_command.main
    if not arguments or arguments[0] not in _LONG_RUNNING_COMMANDS:
        invoke_command = propagate_interrupts(invoke_command)
    try:
        invoke_command(arguments, "paras-db", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return _USAGE_EXIT_CODE
    except click.UsageError as error:
        print_stderr(format_usage_error(error, arguments))
        return _USAGE_EXIT_CODE
    except ParasError as error:
        print_stderr(*format_paras_error(error, arguments))
        try:
            corrected_arguments = prompt_for_correction(error, arguments)
        except KeyboardInterrupt:
            print_stderr("Stopped.")
            return INTERRUPTED_EXIT_CODE
        if corrected_arguments:
            return run(corrected_arguments)
        if error.is_retryable:
            return _RETRY_EXIT_CODE
        return _USAGE_EXIT_CODE if isinstance(error, UsageError) else _FAILURE_EXIT_CODE
    except (click.Abort, KeyboardInterrupt):
        print_stderr("Stopped.")
        return INTERRUPTED_EXIT_CODE
    except MemoryError:
        print_stderr("Error: Out of memory. Raise --min-support, or set --max-length.")
        return _FAILURE_EXIT_CODE
    except OSError as error:
        print_stderr(format_os_error(error))
        discard_stdout()
        return _FAILURE_EXIT_CODE
    return 0


def _reduce_import_time() -> None:
    """Make imports faster, since they dominate the run time of a short command."""
    gc.set_threshold(200_000)
    # No command uses linear algebra, for which NumPy would start threads on import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
