"""Assertions that several test modules share."""

from contextlib import contextmanager

import pytest


@contextmanager
def assert_raises_code(error_type, code, **expected_fields):
    """Assert that the block raises `error_type` with this `code` and at least these fields."""
    with pytest.raises(error_type) as exception_info:
        yield exception_info
    error = exception_info.value
    assert error.code == code, error.message
    assert {name: error.fields.get(name) for name in expected_fields} == expected_fields
