"""The exceptions and warnings of paras-db. Each error states a cause, and then a remedy."""

from collections.abc import Sequence
from typing import Any, LiteralString

from paras_db.messages import (
    Message,
    format_as_flag,
    format_as_keyword,
    join_messages,
    list_options,
    render_message,
)

_RETRYABLE_CODES = ("concurrent_writer", "database_unavailable", "index_locked", "target_in_use")


class ParasError(Exception):
    """The base of every error that paras-db raises.

    `str(error)` names options by their Python keywords, and `error.message` by their flags.

    Args:
        cause: What is wrong, as a `Message` template, or a finished `Message`.
        hint: What to do about it, in the same form.
        code: A stable identifier of this kind of failure, such as "below_floor".
        details: Lines to show below the message as they are, such as rows of the input.
        **fields: The values of both templates. They stay available as `error.fields`.
    """

    def __init__(
        self,
        cause: LiteralString | Message,
        /,
        hint: LiteralString | Message = "",
        *,
        code: str,
        details: Sequence[str] = (),
        **fields: Any,
    ) -> None:
        self.cause = cause if isinstance(cause, Message) else Message(cause, **fields)
        self.hint = hint if isinstance(hint, Message) else Message(hint, **fields)
        self.code = code
        self.details = list(details)
        self.fields = {**self.cause.fields, **self.hint.fields, **fields}
        super().__init__(str(self.summary))

    @property
    def summary(self) -> Message:
        """The cause and the hint on one line, for a front end to render."""
        return join_messages([self.cause, self.hint])

    @property
    def message(self) -> str:
        """The summary in the syntax of the command line."""
        return render_message(self.summary, format_as_flag)

    @property
    def option_names(self) -> list[str]:
        """The Python keywords of the options that the summary names, in order."""
        return list(dict.fromkeys(option.name for option in list_options(self.summary)))

    @property
    def is_retryable(self) -> bool:
        """Whether the same call may succeed later, as after an outage or a lock.

        The command line then exits with 75.
        """
        return self.code in _RETRYABLE_CODES

    def __str__(self) -> str:
        return "\n".join([render_message(self.summary, format_as_keyword), *self.details])

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle without `__init__`, whose keyword arguments are not in `args`."""
        return _restore_error, (type(self), self.args), vars(self)


def _restore_error(error_type: type[ParasError], args: tuple[Any, ...]) -> ParasError:
    return error_type.__new__(error_type, *args)


class DerivedWarning(UserWarning):
    """A result was mined from the kept baskets in a way that the caller may not expect."""


class UsageError(ParasError, ValueError):
    """An option or argument is invalid. The command line exits with 2."""


class DataError(ParasError):
    """The input is missing, malformed or ambiguous, or another database reports a failure."""


class LimitError(ParasError):
    """The job would exceed a documented limit."""


class IndexFileError(ParasError):
    """An index file cannot be opened or written."""


class BelowFloorError(ParasError):
    """A query requests rules that the index does not contain."""
