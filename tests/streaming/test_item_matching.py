"""A stream and an index resolve search terms to the same items."""

import random
import unicodedata

import pytest
from streams import ignore_stream_warnings

import paras_db
from paras_db import Stream

NAME_CHARACTERS = [
    "a",
    "A",
    "e",
    "é",
    "É",
    "e\u0301",
    "ß",
    "İ",
    "ñ",
    "中",
    " ",
    "  ",
    "'",
    "*",
    "[",
]


def get_rule_sides(rules):
    return sorted((rule["antecedent"], rule["consequent"]) for rule in rules.to_pylist())


def generate_term(rng, name):
    start = rng.randrange(len(name))
    unaccented = unicodedata.normalize("NFD", name).replace("\u0301", "").replace("\u0303", "")
    return rng.choice(
        [
            name,
            name.swapcase(),
            name.replace(" ", "   "),
            unicodedata.normalize("NFD", name),
            unaccented,
            f'"{name}"',
            f'"{name.swapcase()}"',
            f"{unaccented[:start]}*",
            f"*{name[start:].upper()}",
            f"{name[:start]}?{name[start + 1 :]}",
            "x[!a-e]*",
        ]
    )


@ignore_stream_warnings
def test_pattern_ignores_case_and_accents():
    stream = Stream()
    stream.add([["Café", "milk"]] * 20)
    assert len(stream.rules(item="cafe*", patterns=True)) == 2


@ignore_stream_warnings
def test_repeated_filter_matches_an_item_added_later():
    stream = Stream()
    stream.add([["tea", "milk"]] * 20)
    assert len(stream.rules(item="cafe*", patterns=True)) == 0
    stream.add([["Café", "milk"]] * 20)
    assert len(stream.rules(consequent="milk", item="cafe*", patterns=True)) == 1


@ignore_stream_warnings
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))]
)
def test_stream_and_index_agree_on_random_names_and_terms(seed):
    rng = random.Random(seed)
    names = [f"x{''.join(rng.choices(NAME_CHARACTERS, k=2))}z" for _ in range(25)]
    stream = Stream(0.01, 0.5)
    stream.add([[name, "common"] for name in names] * 4)
    matched_count = 0
    with stream.finish(":memory:") as index:
        for _ in range(20):
            term = generate_term(rng, rng.choice(names))
            filters = {"item": term, "patterns": rng.random() < 0.8}
            try:
                expected = get_rule_sides(index.rules(0.01, 0.5, **filters))
            except paras_db.UsageError:  # An index rejects a term that matches no item.
                expected = []
            assert get_rule_sides(stream.rules(**filters)) == expected, filters
            matched_count += bool(expected)
    assert matched_count >= 10
