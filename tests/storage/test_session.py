"""Running statements in a session."""

from contextlib import closing

import pyarrow as pa
import pytest
from assertions import assert_raises_code

from paras_db import UsageError
from paras_db.messages import Option
from paras_db.storage.session import open_session, require_baskets


@pytest.fixture
def session(paper):
    with closing(open_session(paper.path)) as session:
        yield session


@pytest.mark.parametrize("value", ["it's", "a\0b", "$name", 0.1, None, ["a", "b"]])
def test_parameter_is_bound_unchanged(session, value):
    statement, parameters = "SELECT $value AS value", {"value": value}
    assert session.fetch_rows(statement, parameters) == [parameters]
    assert session.fetch_table(statement, parameters).to_pylist() == [parameters]
    with session.open_relation(statement, parameters) as relation:
        assert relation.fetchall() == [(value,)]


def test_table_may_have_the_name_of_an_argument(session):
    table = pa.table({"number": [2]})
    result = session.fetch_table(
        "SELECT $n * parameters.number * statement.number AS result FROM parameters, statement",
        {"n": 3},
        parameters=table,
        statement=table,
    )
    assert result.to_pylist() == [{"result": 12}]


def test_each_session_has_its_own_cache(session, paper):
    session.get_cache(list).append("entry")
    assert session.get_cache(list) == ["entry"]
    with closing(open_session(paper.path)) as other_session:
        assert other_session.get_cache(list) == []


def test_close_drops_the_caches(session):
    session.get_cache(list).append("entry")
    session.close()
    assert session.get_cache(list) == []


def test_statement_without_result_is_rejected(session):
    with assert_raises_code(UsageError, "not_a_query"):
        session.fetch_table("-- only a comment")


def test_missing_baskets_error_names_the_option(session):
    with assert_raises_code(UsageError, "baskets_not_kept") as raised:
        require_baskets(session, Option("where"))
    assert raised.value.option_names[:2] == ["where", "keep_baskets"]
