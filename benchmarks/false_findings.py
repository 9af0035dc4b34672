"""The number of rules that each tool reports on public data, as it is and with items permuted.

Permuting keeps basket sizes and item popularity and destroys every association between items, so
each rule reported on permuted data is false. The arules column needs R and arules.
"""

import subprocess

import numpy as np
import pandas as pd
import rusket
import scipy.sparse

import paras_db
from benchmarks.arules import has_arules
from benchmarks.harness import Row
from paras_db.model.thresholds import compute_min_count

ALPHA = 0.05
MAX_LENGTH = 3
MIN_CONFIDENCE = 0.10001
"""No rule sits exactly on it, so tools that compare in floating point find the same rules."""
MIN_LIFTS = (1, 2)
SEED = 0

R_SCRIPT = """
suppressMessages(library(arules))
arguments <- commandArgs(trailingOnly = TRUE)
baskets <- read.transactions(arguments[1], sep = " ")
numbers <- as.numeric(arguments[-1])
limits <- list(support = numbers[1], confidence = numbers[2], minlen = 2, maxlen = numbers[3],
               maxtime = 0)
rules <- suppressWarnings(apriori(baskets, limits, control = list(verbose = FALSE)))
is_significant <- is.significant(rules, baskets, method = "fisher", alpha = numbers[4],
                                 adjust = "bonferroni")
cat(length(rules), sum(is_significant))
"""
PASSING_RULES_SQL = f"""
    SELECT count(*) AS rule_count FROM _paras_store.sound_rules
    WHERE p_value <= {ALPHA} * unit_bound"""


def measure(bench):
    """Yield the rows of this section."""
    use_arules = has_arules()
    for label, lines, support in iter_datasets(bench.data_directory):
        basket_count = lines["id"].nunique()
        # Halfway between two counts, so that each tool rounds it to the same minimum count.
        support = (compute_min_count(support, basket_count) - 0.5) / basket_count
        matrix = build_basket_matrix(lines)
        rule_count, passing_count, finding_count = count_paras_db_rules(lines, support)
        lifts = compute_rusket_lifts(matrix, support)
        assert len(lifts) == rule_count, (label, len(lifts), rule_count)
        counts = {"All rules": rule_count}
        for min_lift in MIN_LIFTS:
            counts[f"rusket, lift over {min_lift}"] = int((lifts > min_lift).sum())
        if use_arules:
            peer_rule_count, significant_count = count_arules_rules(bench, matrix, support)
            assert peer_rule_count == rule_count, (label, peer_rule_count, rule_count)
            counts["arules, significant"] = significant_count
        counts["paras-db, passing rules"] = passing_count
        counts["paras-db, findings"] = finding_count
        for column, count in counts.items():
            yield Row(label, count, unit="", column=column, is_published=True)


def iter_datasets(directory):
    """Yield (label, order lines, minimum support) for each dataset and its permutations."""
    groceries = read_basket_lines(directory / "groceries.csv", ",")
    yield "Groceries", groceries, 0.001
    yield "Groceries, permuted", permute_items(groceries), 0.001
    online_retail = read_online_retail(directory / "online_retail.csv.xz")
    months = online_retail["date"].dt.to_period("M")
    yield "Online Retail", online_retail, 0.004
    yield "Online Retail, permuted", permute_items(online_retail), 0.004
    yield "Online Retail, permuted within months", permute_items(online_retail, months), 0.004
    retail = read_basket_lines(directory / "retail.dat", None)
    yield "retail", retail, 0.0005
    yield "retail, permuted", permute_items(retail), 0.0005


def read_basket_lines(path, separator):
    """Return the columns `id` and `item` of a file with one basket on each line."""
    baskets = pd.Series(path.read_text().splitlines()).str.split(separator)
    return baskets.explode().rename_axis("id").reset_index(name="item")


def read_online_retail(path):
    """Return the columns `id`, `item` and `date`, with one line for each item sold in an order."""
    names = {"InvoiceNo": "id", "StockCode": "item", "InvoiceDate": "date"}
    frame = pd.read_csv(
        path, dtype={"InvoiceNo": str, "StockCode": str}, parse_dates=["InvoiceDate"]
    )
    sold = frame[frame["Quantity"] > 0].rename(columns=names)[list(names.values())]
    return sold.drop_duplicates(["id", "item"])


def permute_items(lines, groups=None):
    """Return `lines` with the column `item` permuted over all lines, or within each of `groups`."""
    if groups is None:
        groups = np.zeros(len(lines))
    rng = np.random.default_rng(SEED)
    items = lines["item"].groupby(groups).transform(lambda group: rng.permutation(group.to_numpy()))
    return lines.assign(item=items).drop_duplicates(["id", "item"])


def build_basket_matrix(lines):
    """Return a sparse Boolean matrix with a row for each basket and a column for each item."""
    coordinates = pd.factorize(lines["id"])[0], pd.factorize(lines["item"])[0]
    return scipy.sparse.csr_matrix((np.ones(len(lines), bool), coordinates))


def count_paras_db_rules(lines, support):
    """Return the numbers of rules with a one-item consequent, of passing rules and of findings."""
    with paras_db.ingest(
        lines,
        ":memory:",
        id="id",
        item="item",
        date="date" if "date" in lines else None,
        min_support=support,
        min_confidence=MIN_CONFIDENCE,
        max_length=MAX_LENGTH,
    ) as index:
        return (
            len(index.rules(support, MIN_CONFIDENCE, max_consequent=1)),
            index.sql(PASSING_RULES_SQL)["rule_count"][0].as_py(),
            len(index.findings(sound=ALPHA)),
        )


def compute_rusket_lifts(matrix, support):
    """Return the lift of each of rusket's rules that has a one-item consequent."""
    itemsets = rusket.fpgrowth(matrix, min_support=support, max_len=MAX_LENGTH)
    rules = rusket.association_rules(
        itemsets, num_itemsets=matrix.shape[0], metric="confidence", min_threshold=MIN_CONFIDENCE
    )
    return rules["lift"][rules["consequents"].map(len) == 1].to_numpy()


def count_arules_rules(bench, matrix, support):
    """Return the number of arules' rules, and of those that `is.significant` accepts."""
    script_path = bench.work_directory / "significant.R"
    script_path.write_text(R_SCRIPT)
    baskets_path = bench.work_directory / "significant.dat"
    baskets = np.split(matrix.indices, matrix.indptr[1:-1])
    baskets_path.write_text("".join(f"{' '.join(map(str, basket))}\n" for basket in baskets))
    arguments = script_path, baskets_path, support, MIN_CONFIDENCE, MAX_LENGTH, ALPHA
    output = subprocess.check_output(["Rscript", *map(str, arguments)], text=True)
    rule_count, significant_count = map(int, output.split())
    return rule_count, significant_count
