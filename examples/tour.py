"""A tour of the Python API on the generated shop. Run it with `python examples/tour.py`."""

import tempfile
from pathlib import Path

import paras_db


def print_rules(title, rules):
    """Print `title`, then each rule of the table `rules` with its lift."""
    print(f"\n{title}")
    for rule in rules.to_pylist():
        print(f"  {rule['antecedent']} => {rule['consequent']}  lift {rule['lift']:.1f}")


with (
    tempfile.TemporaryDirectory() as directory,
    paras_db.ingest(Path(__file__).with_name("shop.csv"), Path(directory, "shop.duckdb")) as index,
):
    print(*index.notes, sep="\n")

    # suggest() finds the thresholds that give a target number of rules.
    setting = index.suggest(30, non_redundant=True).to_pylist()[0]
    support, confidence = setting["min_support"], setting["min_confidence"]
    print(f"\nSupport {support:.3f} and confidence {confidence:.3f} give {setting['rules']} rules.")
    print_rules("The strongest:", index.rules(support, confidence, non_redundant=True, limit=3))

    # region() gives the next lower support at which the result changes.
    next_support = index.region(0.2, 0.4).to_pylist()[0]["next_support"]
    print_rules(
        f"Lowering support from 0.2 to {next_support} adds:",
        index.diff(0.2, 0.4, next_support, 0.4),
    )

    beer_rules = index.rules(
        "1%", "30%", consequent="beer", max_consequent=1, productive=True, limit=3
    )
    print_rules("What leads to beer:", beer_rules)
    print(index.explain(beer_rules["rule_id"][0].as_py())["sentence"][0])

    print(
        "\nWith pasta, offer:",
        index.recommend(["pasta"], min_support=0.02, limit=3)["item"].to_pylist(),
    )
