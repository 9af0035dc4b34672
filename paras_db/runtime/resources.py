"""The threads and memory that a job may use, and the validation of such options."""

import os
import re
from dataclasses import dataclass
from typing import Self

from paras_db.errors import UsageError
from paras_db.messages import Option

_DEFAULT_MEMORY_BYTES = 2 * 1024**3
_MIN_MEMORY_BYTES = 256 * 1000**2
_MAX_THREADS = 1024
_EXPONENT_BY_PREFIX = {None: 0, "K": 1, "M": 2, "G": 3, "T": 4}


@dataclass(frozen=True)
class Resources:
    """The limits of one job.

    Attributes:
        threads: The number of worker threads.
        memory_bytes: The memory for buffered input and for DuckDB, which spill to disk past it.
    """

    threads: int
    memory_bytes: int

    @classmethod
    def from_options(cls, threads: int | None, memory_limit: int | str | None) -> Self:
        """Validate the two options. They default to all usable cores and 2 GiB."""
        if threads is None:
            threads = count_usable_cores()
        return cls(
            validate_integer(threads, Option("threads"), 1, _MAX_THREADS),
            _DEFAULT_MEMORY_BYTES if memory_limit is None else parse_size(memory_limit),
        )


def count_usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    get_affinity = getattr(os, "sched_getaffinity", None)
    return len(get_affinity(0)) if get_affinity else os.cpu_count() or 1


def validate_integer(
    value: object, name: str | Option, minimum: int, maximum: int = 2**31 - 1
) -> int:
    """Return `value` as an int, or raise a UsageError about `name` if it is not one in range."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise UsageError(
            "{name} must be an integer, not {value!r}.",
            code="not_an_integer",
            name=name,
            value=value,
        )
    number: int = value.__index__()
    if not minimum <= number <= maximum:
        raise UsageError(
            "{name} must be an integer from {minimum} to {maximum:,}, not {value}.",
            code="integer_out_of_range",
            name=name,
            minimum=minimum,
            maximum=maximum,
            value=number,
        )
    return number


def parse_size(size: int | str) -> int:
    """Return the bytes in a memory limit such as "4GB" or "512MiB"."""
    match = re.fullmatch(r"(\d+\.?\d*) *(?:([KMGT])(I?))?B?", str(size).strip().upper())
    if match:
        number, prefix, is_binary = match.groups()
        base = 1024 if is_binary else 1000
        size_bytes = int(float(number) * base ** _EXPONENT_BY_PREFIX[prefix])
        if size_bytes >= _MIN_MEMORY_BYTES:
            return size_bytes
    raise UsageError(
        "{option.memory_limit} must be a size of 256MB or more, such as 4GB, not {value!r}.",
        code="invalid_memory_limit",
        value=size,
    )
