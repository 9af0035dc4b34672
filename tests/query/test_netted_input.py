"""Returns cancel purchases in the input of a stream and of a query, as they do in an ingest."""

from itertools import pairwise

import pytest

import paras_db
from paras_db.index import get_session
from paras_db.query.scoring_input import open_scoring_input

COLUMNS = {"id": "order", "item": "item", "quantity": "quantity"}
LINES = """order,item,aisle,quantity
1,tea,drinks,2
2,milk,drinks,1
1,jam,food,1
1,tea,drinks,-1
1,jam,food,-1
2,tea,drinks,-1
2,ham,food,1
3,jam,food,-1
"""


@pytest.mark.parametrize(
    ("level", "expected"),
    [(None, [{"tea"}, {"milk", "ham"}]), ("aisle", [{"drinks"}, {"drinks", "food"}])],
)
def test_scoring_input_is_netted_by_item(saved, level, expected):
    path = saved(LINES, "lines.csv")
    with (
        paras_db.ingest(path, ":memory:", category="aisle", **COLUMNS) as index,
        open_scoring_input(get_session(index), path, {}, level=level) as scoring_input,
    ):
        (batch,) = scoring_input.batches
    names = [batch.names[item].as_py() for item in batch.items]
    assert [set(names[start:end]) for start, end in pairwise(batch.offsets)] == expected


def test_stream_is_netted_by_item(cli, saved):
    options = [f"--{name}={column}" for name, column in COLUMNS.items()]
    outcome = cli(
        "stream", saved(LINES, "lines.csv"), *options, "--min-support=0.1", "--db=s.duckdb"
    )
    assert outcome.code == 0, outcome.err
    with paras_db.open("s.duckdb") as index:
        assert index.info.baskets == 2
        itemsets = index.sql("FROM itemsets")["items"].to_pylist()
    assert sorted(itemsets) == [["ham"], ["ham", "milk"], ["milk"], ["tea"]]
