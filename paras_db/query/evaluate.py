"""Evaluate the recommendations and findings of an index on baskets that it was not mined from."""

import random
from collections.abc import Iterable, Mapping
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from paras_db.errors import DataError, UsageError
from paras_db.indexing.temporary_index import build_temporary_index, select_baskets
from paras_db.model.dataset import BasketBatch
from paras_db.model.thresholds import DEFAULT_ALPHA
from paras_db.query.basket_ranker import BasketRanker
from paras_db.query.evaluation_set import EvaluationSet, read_evaluation_set
from paras_db.query.options import BasketSelection, RecommendationOptions
from paras_db.query.recommend import RecommendationQueries
from paras_db.query.recommend_input import to_name_lists
from paras_db.runtime.arrays import compute_offsets
from paras_db.runtime.resources import count_usable_cores
from paras_db.stats.customers import count_customers_of_named_itemsets
from paras_db.stats.rule_tests import run_tests_on_named_rules
from paras_db.storage.session import Session

_MAX_TRIALS = 10_000


class _Trial(NamedTuple):
    """One basket, split in two. It is a hit if a hidden item is recommended for the query items."""

    query_items: list[str]
    hidden_items: set[str]


def evaluate_index(
    session: Session,
    training_session: Session,
    selection: BasketSelection,
    source: Any,
    read_keywords: Mapping[str, Any],
    options: RecommendationOptions,
) -> pa.Table:
    """Return one row of scores on `source`, or on the kept baskets in `selection.where`.

    `source` is tested with the rules of `training_session`, which is `session` or a full index of
    its baskets. Kept baskets are tested with rules mined from all the other kept baskets.
    """
    has_source = source is not None
    if has_source == (selection.where is not None) or (read_keywords and not has_source):
        raise UsageError(
            "Give the baskets to test on either as an input, or as {option.where}.",
            code="test_baskets_ambiguous",
        )
    if not has_source:
        return _evaluate_kept_baskets(session, selection, options)
    if selection.level is not None:
        raise UsageError(
            "{option.level} needs the categories of kept baskets.",
            hint="Test with {option.where}.",
            code="level_with_test_input",
        )
    if selection.group_by is not None:
        raise UsageError(
            "{option.group_by} applies to kept baskets, and not to an input.",
            hint="Test with {option.where}.",
            code="group_by_with_test_input",
        )
    baskets = read_evaluation_set(session, source, read_keywords)
    return _build_result(training_session, baskets, options)


def _evaluate_kept_baskets(
    session: Session, selection: BasketSelection, options: RecommendationOptions
) -> pa.Table:
    """Hold out the baskets in `selection`, mine the others, and return the row of scores."""
    selection.validate(session)
    test_baskets = select_baskets(session, **selection.to_keywords())
    batches = list(test_baskets.iter_baskets(with_attributes=True))
    baskets = EvaluationSet(batches, known_count=0, is_held_out=True)
    training_baskets = select_baskets(session, **selection.to_keywords(), invert=True)
    keeps_scope = session.info.predicts_from_ranges and selection.level is None
    scope = session.info.scope if keeps_scope else None
    training_index = build_temporary_index(session, training_baskets, None, 0.0, scope=scope)
    with closing(training_index.session) as training_session:
        return _build_result(training_session, baskets, options)


def _build_result(
    session: Session, baskets: EvaluationSet, options: RecommendationOptions
) -> pa.Table:
    """Return the row of basket counts and scores for the rules of `session` on `baskets`."""
    counts = {
        "trained_on": session.info.baskets,
        "tested_on": baskets.count,
        "held_out": baskets.count if baskets.is_held_out else None,
        "known_count": baskets.known_count,
    }
    item_lists = pa.chunked_array(list(map(to_name_lists, baskets.batches)))
    scores = {
        **_score_recommendations(session, item_lists, options),
        **_replicate_findings(session, baskets.batches),
    }
    columns = {name: pa.array([count], pa.int64()) for name, count in counts.items()}
    return pa.table(columns | {name: [score] for name, score in scores.items()})


def _score_recommendations(
    session: Session, item_lists: pa.ChunkedArray, options: RecommendationOptions
) -> dict[str, float]:
    """Return the hit rate, the best sellers' hit rate and the coverage of two tasks.

    A cart has all items of a basket but one. A product page shows one item, and hides the others.
    An index of targets and range items is tested on its targets, which both tasks hide.
    """
    baskets = _sample_shuffled_baskets(item_lists)
    targets = set(session.info.targets) if session.info.predicts_from_ranges else None
    if targets is None:
        trials_by_task = {
            "cart": [_Trial(items[1:], {items[0]}) for items in baskets],
            "page": [_Trial([items[1]], {items[0], *items[2:]}) for items in baskets],
        }
    else:
        trials_by_task = _create_target_trials(baskets, targets)
    ranker = RecommendationQueries.create(session, options).get_ranker()
    limit = options.limit
    assert limit is not None  # `Index.evaluate` sets a default.
    max_query_size = max(map(len, baskets)) - 1
    names_by_count = (ranker.items.vocabulary.names[i] for i in ranker.items.list_ids_by_count())
    offered_names = (name for name in names_by_count if targets is None or name in targets)
    best_sellers = list(islice(offered_names, limit + max_query_size))

    scores: dict[str, float] = {"trials": len(trials_by_task["cart"]), "suggestions": limit}
    for task, trials in trials_by_task.items():
        recommendations = _recommend_items(ranker, [trial.query_items for trial in trials], limit)
        baseline = (_choose_best_sellers(best_sellers, trial, limit) for trial in trials)
        scores[f"{task}_hit_rate"] = _compute_hit_rate(recommendations, trials)
        scores[f"{task}_best_sellers"] = _compute_hit_rate(baseline, trials)
        scores[f"{task}_coverage"] = sum(1 for items in recommendations if items) / len(trials)
    return scores


def _create_target_trials(baskets: list[list[str]], targets: set[str]) -> dict[str, list[_Trial]]:
    """Return the trials of the `baskets` that have both a target and another item."""
    splits = (
        _Trial([item for item in items if item not in targets], targets.intersection(items))
        for items in baskets
    )
    trials = [trial for trial in splits if trial.query_items and trial.hidden_items]
    if not trials:
        raise DataError(
            "No row to test on has a target, so there is nothing to check the predictions against.",
            hint="Give rows with the target's column.",
            code="no_testable_baskets",
        )
    page_trials = [_Trial(trial.query_items[:1], trial.hidden_items) for trial in trials]
    return {"cart": trials, "page": page_trials}


def _sample_shuffled_baskets(item_lists: pa.ChunkedArray) -> list[list[str]]:
    """Return a seeded sample of the baskets with two or more items, each in random order."""
    generator = random.Random(0)
    baskets: list[list[str]] = []
    for index in generator.sample(range(len(item_lists)), len(item_lists)):
        items = sorted(set(item_lists[index].as_py()))
        if len(items) > 1:
            generator.shuffle(items)
            baskets.append(items)
        if len(baskets) == _MAX_TRIALS:
            break
    if not baskets:
        raise DataError(
            "No basket to test on has two items, so there is nothing to predict.",
            code="no_testable_baskets",
        )
    return baskets


def _recommend_items(ranker: BasketRanker, baskets: list[list[str]], limit: int) -> list[list[str]]:
    """Return the recommended items for each of `baskets`."""
    offsets = compute_offsets(np.array([len(basket) for basket in baskets]))
    item_ids = ranker.items.find_item_ids([item for basket in baskets for item in basket])
    ranked = ranker.rank_baskets(offsets, item_ids, limit)
    recommendations: list[list[str]] = [[] for _ in baskets]
    for basket, item_id in zip(ranked.baskets.tolist(), ranked.consequents.tolist(), strict=True):
        recommendations[basket].append(ranker.items.vocabulary.names[item_id])
    return recommendations


def _choose_best_sellers(best_sellers: list[str], trial: _Trial, limit: int) -> list[str]:
    """Return the first `limit` of `best_sellers` that are not query items of `trial`."""
    return list(islice((item for item in best_sellers if item not in trial.query_items), limit))


def _compute_hit_rate(recommendations: Iterable[list[str]], trials: list[_Trial]) -> float:
    """Return the fraction of `trials` whose recommendations include a hidden item."""
    hit_count = sum(
        not trial.hidden_items.isdisjoint(items)
        for items, trial in zip(recommendations, trials, strict=True)
    )
    return hit_count / len(trials)


def _replicate_findings(session: Session, batches: list[BasketBatch]) -> dict[str, object]:
    """Count the findings, those whose antecedent occurs in `batches`, and those that pass again.

    A finding passes if it is significant against each parent, under each of `stratifications`.
    If the baskets have customers, it must also pass the customer test.
    """
    findings = session.fetch_rows("SELECT antecedent, consequent FROM findings()")
    tested_count, replicated_count, stratification_names = 0, 0, []
    if findings:
        antecedent_counts, results = run_tests_on_named_rules(
            [(finding["antecedent"], finding["consequent"]) for finding in findings],
            batches,
            is_table=session.info.layout == "table",
            threads=count_usable_cores(),
        )
        tested_count = int(np.count_nonzero(antecedent_counts))
        is_replicated = results.p_values.max(axis=1) <= DEFAULT_ALPHA
        if any(batch.customers is not None for batch in batches):
            itemsets = [finding["antecedent"] + finding["consequent"] for finding in findings]
            is_replicated &= count_customers_of_named_itemsets(
                itemsets, lambda: batches, count_usable_cores()
            ).is_passing
        replicated_count = int(np.count_nonzero(is_replicated))
        stratification_names = [stratification.name for stratification in results.stratifications]
    return {
        "findings": len(findings),
        "findings_tested": tested_count,
        "findings_held": replicated_count,
        "stratifications": pa.scalar(stratification_names, pa.list_(pa.string())),
    }
