"""The SQLAlchemy engine and the Core table definitions."""

import pandas as pd
import pytest
import sqlalchemy as sa

from paras_db import tables
from paras_db.storage.format import PUBLIC_TABLES


@pytest.mark.parametrize("name", PUBLIC_TABLES)
def test_core_table_has_the_columns_of_the_view(paper, name):
    description = paper.sql(f"DESCRIBE {name}").to_pylist()
    declared_columns = [
        (column.name, column.type.compile(paper.engine.dialect).removesuffix(" PRECISION"))
        for column in tables.metadata.tables[name].columns
    ]
    assert declared_columns == [(row["column_name"], row["column_type"]) for row in description]


@pytest.mark.parametrize("name", PUBLIC_TABLES)
def test_core_table_selects_the_rows_of_the_view(paper, name):
    table = tables.metadata.tables[name]
    with paper.engine.connect() as connection:
        rows = connection.execute(sa.select(table).order_by(*table.primary_key)).mappings().all()
    assert rows == paper.sql(f"FROM {name} ORDER BY 1, 2").to_pylist()


@pytest.mark.parametrize(
    "query",
    [
        sa.select(tables.rules).where(
            tables.rules.c.support >= 0.05, tables.rules.c.confidence >= 0.5
        ),
        "FROM q1(0.05, 0.5)",
    ],
    ids=["core", "macro"],
)
def test_pandas_reads_a_query(shop, query):
    expected_ids = sorted(shop.rules(0.05, 0.5)["rule_id"].to_pylist())
    assert expected_ids
    assert sorted(pd.read_sql(query, shop.engine).rule_id) == expected_ids


def test_pandas_reads_a_view_by_name(shop):
    assert len(pd.read_sql("regions", shop.engine)) == shop.info.regions


def test_join_follows_the_foreign_key(paper):
    count_query = sa.select(sa.func.count()).select_from(tables.rules.join(tables.regions))
    with paper.engine.connect() as connection:
        assert connection.scalar(count_query) == paper.info.rules


def test_inspector_lists_the_views(paper):
    assert set(PUBLIC_TABLES) <= set(sa.inspect(paper.engine).get_view_names())


def test_engine_is_read_only(paper):
    with pytest.raises(sa.exc.DBAPIError, match="read-only"), paper.engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM _paras_store.rules")
