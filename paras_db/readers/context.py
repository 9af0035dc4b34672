"""The state that all readers of one input share, and the formatting of values in their messages."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any, LiteralString, TypedDict

from paras_db.messages import Message
from paras_db.model.dataset import Conventions
from paras_db.readers.options import ReadOptions
from paras_db.runtime.formatting import format_count
from paras_db.runtime.parallel import Result, Task, map_in_order

_MAX_VALUE_LENGTH = 60
_MAX_LIBRARY_MESSAGE_LENGTH = 300


@dataclass(frozen=True)
class _CountedMessage:
    """A message whose field `{count}` is a running total, such as "3 lines"."""

    template: LiteralString
    noun: str
    template_fields: Mapping[str, Any]
    total: int

    def build_message(self) -> Message:
        count = format_count(self.total, self.noun)
        return Message(self.template, count=count, **self.template_fields)


class MessageLog:
    """The notes about one input, one for each topic. It is thread-safe and can be pickled.

    Attributes:
        sentences: The notes in order of first occurrence. It is updated in place during reading.
    """

    def __init__(self) -> None:
        self.messages: list[str] = []
        self._index_by_topic: dict[str, int] = {}
        self._counted_by_topic: dict[str, _CountedMessage] = {}
        self._lock = Lock()

    def add_message(self, message: str, topic: str | None = None) -> None:
        """Add `message`, unless `topic`, which defaults to the message, already has one."""
        with self._lock:
            self._add_if_absent(topic or message, message)

    def add_count(
        self,
        template: LiteralString,
        count: int,
        noun: str,
        /,
        *,
        topic: str | None = None,
        **template_fields: Any,
    ) -> None:
        """Add `count` to the total that `{count}` shows in `template`, followed by `noun`.

        A count of 0 adds nothing. Any other count replaces a message that `add` gave `topic`.
        """
        if count:
            counted = _CountedMessage(template, noun, template_fields, int(count))
            self._add_to_total(topic or replace(counted, total=0).build_message(), counted)

    def count(self, template: str, number: int, noun: str) -> None:
        """Like `add_count`, for a plain string with `{}` in place of the total."""
        before, _, after = template.partition("{}")
        self.add_count(
            "{before}{count}{after}", number, noun, topic=template, before=before, after=after
        )

    def get_count(self, topic: str) -> int:
        """Return the total that `add_count` has for `topic`."""
        counted = self._counted_by_topic.get(topic)
        return counted.total if counted else 0

    def list_messages(self, excluded_topic: str) -> list[str]:
        """Return the messages of all topics other than `excluded_topic`."""
        indices = self._index_by_topic.items()
        return [self.messages[index] for topic, index in indices if topic != excluded_topic]

    def merge_log(self, other: "MessageLog") -> None:
        """Add the messages of `other`, and sum the totals of those that both logs count."""
        for topic, index in other._index_by_topic.items():
            if topic in other._counted_by_topic:
                self._add_to_total(topic, other._counted_by_topic[topic])
            else:
                self.add_message(other.messages[index], topic)

    def _add_to_total(self, topic: str, counted: _CountedMessage) -> None:
        with self._lock:
            if previous := self._counted_by_topic.get(topic):
                counted = replace(counted, total=previous.total + counted.total)
            self._counted_by_topic[topic] = counted
            message = counted.build_message()
            self.messages[self._add_if_absent(topic, message)] = message

    def _add_if_absent(self, topic: str, message: str) -> int:
        """Append `message` if `topic` is new, and return the index of the topic's message."""
        if topic not in self._index_by_topic:
            self._index_by_topic[topic] = len(self.messages)
            self.messages.append(message)
        return self._index_by_topic[topic]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=Lock())


class InferredValues(TypedDict, total=False):
    """The date format of an input, and its new values for the fields of `Conventions`."""

    date_format: str | None
    bins: dict[str, Any]
    decimal_mark: str | None
    column_names: list[str]
    separator: str
    subtotal_labels: list[str]
    has_merged_keys: bool


@dataclass(frozen=True)
class ReadContext:
    """The settings and the accumulated results of one call of `read_dataset`."""

    options: ReadOptions
    threads: int = 1
    memory_limit: int | None = None
    live: bool = False
    """Whether each batch must be yielded as soon as its lines have arrived."""
    notes: MessageLog = field(default_factory=MessageLog)
    conventions: Conventions = field(default_factory=Conventions)
    """The conventions of the earlier inputs."""
    targets: Sequence[str] = ()
    """The terms of the option `target`: items, or columns of a table."""
    is_ingest: bool = False
    """Whether the caller accepts `ATTRIBUTE_OPTIONS`, so that an error may suggest them."""
    is_append: bool = False
    """Whether the columns must stay those of an earlier ingest."""
    checks_keys: bool = True
    """Whether it is an error that an id has the lines of several days or stores."""
    inferred: InferredValues = field(default_factory=lambda: InferredValues())
    """What readers have determined from this input so far."""

    def get_updated_conventions(self) -> Conventions:
        """Return `conventions` with the values that were inferred from this input."""
        changes: dict[str, Any] = {**self.inferred}
        changes.pop("date_format", None)
        return replace(self.conventions, **changes)

    def map_tasks(
        self, function: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """Apply `function` to `tasks` in order. Live input is not read ahead by threads."""
        if self.live or self.threads == 1:
            return map(function, tasks)
        return map_in_order(function, tasks, self.threads)


def format_value(value: object) -> str:
    """Return `value` quoted, on one line, and truncated if it is long."""
    text = str(value)
    if len(text) > _MAX_VALUE_LENGTH:
        text = text[: _MAX_VALUE_LENGTH - 3] + "..."
    return repr(text)


def format_names(names: Iterable[str], max_count: int = 30) -> str:
    """Return the first `max_count` of `names`, quoted, and the number of the others."""
    quoted_names = [format_value(name) for name in names]
    text = ", ".join(quoted_names[:max_count])
    if len(quoted_names) > max_count:
        text += f" and {len(quoted_names) - max_count:,} more"
    return text


def trim_error_message(error: BaseException) -> str:
    """Return the first line of a library's error message, truncated, to quote in another."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0][:_MAX_LIBRARY_MESSAGE_LENGTH].rstrip(".")
