"""Endpoints for the item search, and for each section of an item's page."""

from paras_db.explorer.request_parameters import RequestParameters
from paras_db.explorer.serialization import (
    JsonObject,
    serialize_count,
    serialize_finding,
    serialize_share,
    serialize_sides,
)
from paras_db.model.customer_constants import DEFAULT_REPURCHASE_DAYS, DEFAULT_SEQUENCE_DAYS
from paras_db.model.recommendation_constants import MIN_PAIR_COUNT
from paras_db.model.thresholds import compute_min_count
from paras_db.output.tables import format_cell
from paras_db.query.item_lookup import (
    ItemMatch,
    get_item_counts,
    search_items,
    select_choices,
    select_unique_match,
)
from paras_db.query.labels import get_display_labels
from paras_db.query.lazy_query import LazyQuery
from paras_db.runtime.formatting import format_count
from paras_db.storage.info import IndexInfo
from paras_db.storage.session import Row, Session

_MAX_SUGGESTIONS = 10
_MAX_CHOICES = 100
_MAX_SECTION_ROWS = 10


def list_item_sections(info: IndexInfo) -> list[str]:
    """Return the endpoints of the sections of an item's page for which `info` has the data."""
    # Recommending needs all rules, but every scope has findings.
    sections = ["item-findings" if info.is_scoped else "recommendations"]
    if info.keeps_baskets and info.layout != "table":
        sections.append("substitutes")
    if info.has_customers and info.has_dates and not info.group_by:
        sections += ["sequences", "repurchases"]
    return sections


def get_item_suggestions(parameters: RequestParameters) -> list[JsonObject]:
    """Return the items that best match the parameter `item`."""
    matches = search_items(parameters.builder.session, parameters.get_required("item"))
    return list(map(_serialize_match, matches[:_MAX_SUGGESTIONS]))


def get_item(parameters: RequestParameters) -> JsonObject:
    """Return the `item` that the text `focus` means, or else the `choices` that it may mean."""
    text = parameters.get_required("focus")
    matches = select_choices(search_items(parameters.builder.session, text))
    if match := select_unique_match(matches):
        return {"item": _serialize_match(match)}
    choices = list(map(_serialize_match, matches[:_MAX_CHOICES]))
    return {"text": text, "choices": choices, "omitted_count": len(matches) - len(choices)}


def get_recommendations(parameters: RequestParameters) -> JsonObject:
    """Return the items that go with the item `focus`."""
    builder, name = parameters.builder, parameters.get_required("focus")
    rules = builder.recommend([name], limit=_MAX_SECTION_ROWS).iter_rows(_MAX_SECTION_ROWS)
    return {
        "rules": [
            serialize_sides(builder.session, rule)
            | serialize_share(rule["support_count"], rule["antecedent_count"])
            | {"lift": format_cell("lift", rule["lift"])}
            for rule in rules
        ],
        "empty_message": _describe_no_recommendations(builder.session, name),
    }


def get_item_findings(parameters: RequestParameters) -> JsonObject:
    """Return the largest findings that have the item `focus`."""
    builder = parameters.builder
    query = builder.findings(item=parameters.get_required("focus"), limit=_MAX_SECTION_ROWS)
    return {"findings": [serialize_finding(builder.session, row) for row in query.fetch_rows()]}


def get_substitutes(parameters: RequestParameters) -> JsonObject:
    """Return the items that share too few baskets with `focus`, within its first category."""
    builder, name = parameters.builder, parameters.get_required("focus")
    category = next(iter(builder.info.categories), None)
    rows = _fetch_once(builder.substitutes(category))
    pairs = [row for row in rows if name in (row["item_a"], row["item_b"])][:_MAX_SECTION_ROWS]
    names = [pair["item_b" if pair["item_a"] == name else "item_a"] for pair in pairs]
    labels = get_display_labels(builder.session, names)
    return {
        "category": category,
        "substitutes": [
            {
                "name": other_name,
                "label": label,
                "observed": serialize_count(pair["support_count"]),
                "expected": serialize_count(pair["expected_count"]),
            }
            for pair, other_name, label in zip(pairs, names, labels, strict=True)
        ],
    }


def get_sequences(parameters: RequestParameters) -> JsonObject:
    """Return what customers first buy soon after first buying the item `focus`."""
    builder, name = parameters.builder, parameters.get_required("focus")
    rows = _fetch_once(builder.find_sequences(within_days=DEFAULT_SEQUENCE_DAYS))
    item_rows = [row for row in rows if row["antecedent"] == [name]]
    return {
        "within_days": DEFAULT_SEQUENCE_DAYS,
        "sequences": [
            serialize_sides(builder.session, row)
            | serialize_share(row["customer_count"], row["antecedent_count"])
            | {"expected": serialize_count(row["expected_count"])}
            | {"median_days": row["median_days"]}
            for row in item_rows[:_MAX_SECTION_ROWS]
        ],
    }


def get_repurchases(parameters: RequestParameters) -> JsonObject:
    """Return how many customers of the item `focus` buy it again, and how soon."""
    name = parameters.get_required("focus")
    query = parameters.builder.find_repurchases(within_days=DEFAULT_REPURCHASE_DAYS)
    rows = [row for row in _fetch_once(query) if row["item"] == name]
    if not rows:
        return {"within_days": DEFAULT_REPURCHASE_DAYS, "customer_count": 0}
    columns = ("customer_count", "observed_count", "repurchase_count", "median_days")
    return {
        "within_days": DEFAULT_REPURCHASE_DAYS,
        "share": serialize_share(rows[0]["repurchase_count"], rows[0]["observed_count"])["share"],
        **{column: rows[0][column] for column in columns},
    }


class _RowCache(dict[str, list[Row]]):
    """The results of the queries over all items of one index, by their SQL."""


def _fetch_once(query: LazyQuery) -> list[Row]:
    """Return the rows of `query` from a cache. All items take little longer than one does."""
    cache, statement = query.session.get_cache(_RowCache), query.to_sql()
    if statement not in cache:
        cache[statement] = query.fetch_rows()
    return cache[statement]


def _serialize_match(match: ItemMatch) -> JsonObject:
    """Return an item, with the most readable `term` that selects only that item in a search."""
    return {
        "name": match.name,
        "label": match.label,
        "term": match.name if match.is_shared else match.label,
        "basket_count": match.basket_count,
    }


def _describe_no_recommendations(session: Session, name: str) -> str:
    """State that the item `name` has no recommendation, and down to which count that is known."""
    info, basket_count = session.info, get_item_counts(session).get(name, 0)
    noun = info.basket_noun
    if not basket_count:
        return f"It is in none of these {noun}s."
    min_count = compute_min_count(info.min_support, info.baskets)
    if info.keeps_baskets:
        min_count = min(min_count, MIN_PAIR_COUNT)
    else:
        min_count = max(min_count, compute_min_count(info.min_confidence, basket_count))
    prefix = f"It is in {format_count(basket_count, noun)}"
    if info.group_by:
        prefix = f"{format_count(basket_count, 'customer')} bought it"
    if basket_count < min_count:
        return f"{prefix}, which is too few to tell what goes with it."
    return (
        f"{prefix}. No item that is in {min_count:,} or more of them comes with it more often "
        "than chance."
    )
