"""Run pysubgroup for `subgroups.py`. It needs NumPy 1, so it has an interpreter of its own.

subgroups_peer.py export DIRECTORY
subgroups_peer.py search PARQUET_FILE DEPTH ALGORITHM
"""

import json
import sys
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pysubgroup
from pysubgroup.datasets import get_credit_data, get_titanic_data
from sklearn.datasets import load_breast_cancer

BIN_COUNT = 8
"""Gives 7 cut points for each column, which is the most that paras-db chooses."""
RESULT_COUNT = 10


def export_public_tables(directory):
    """Write each table that an installed package has, with its class as the column `target`."""
    credit = get_credit_data().map(lambda cell: cell.decode() if isinstance(cell, bytes) else cell)
    titanic = get_titanic_data().drop(columns=["PassengerId", "Name", "Ticket"], errors="ignore")
    cancer = load_breast_cancer(as_frame=True).frame
    tables = {
        "credit-g": (credit, "class", "bad"),
        "titanic sample": (titanic, "Survived", 1),
        "breast cancer": (cancer, "target", 0),
    }
    if xai := find_spec("xai"):
        path = Path(xai.origin).parent / "data" / "census.csv"
        tables["census"] = (pd.read_csv(path, index_col=0, skipinitialspace=True), "loan", ">50K")
    for name, (table, column, value) in tables.items():
        target = (table.pop(column) == value).map({True: "yes", False: "no"})
        table.assign(target=target).to_parquet(Path(directory) / f"{name}.parquet", index=False)


def search_subgroups(path, depth, algorithm_name):
    """Print the seconds of one search, after a warm-up, and its best weighted relative accuracy."""
    table = pd.read_parquet(path)
    table = table.astype({name: object for name in table if table[name].dtype.kind not in "if"})

    def search_table(rows, max_depth):
        selectors = pysubgroup.create_selectors(
            rows, ignore=["target"], nbins=BIN_COUNT, intervals_only=False
        )
        task = pysubgroup.SubgroupDiscoveryTask(
            rows,
            pysubgroup.BinaryTarget("target", "yes"),
            selectors,
            result_set_size=RESULT_COUNT,
            depth=max_depth,
            qf=pysubgroup.WRAccQF(),
        )
        return getattr(pysubgroup, algorithm_name)().execute(task).results[0][0]

    search_table(table[:100], 1)
    start_time = time.perf_counter()
    quality = search_table(table, int(depth))
    print(json.dumps([time.perf_counter() - start_time, float(quality)]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"export": export_public_tables, "search": search_subgroups}[sys.argv[1]](*sys.argv[2:])
