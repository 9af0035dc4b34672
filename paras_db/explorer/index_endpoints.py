"""Endpoints for the metadata that the page loads first."""

from paras_db.explorer.controls import list_disabled_controls, list_implied_filters
from paras_db.explorer.item_endpoints import list_item_sections
from paras_db.explorer.page_messages import PageMessage
from paras_db.explorer.request_parameters import RequestParameters
from paras_db.explorer.serialization import JsonObject, serialize_setting
from paras_db.explorer.table_endpoints import PAGE_SIZE
from paras_db.model.measures import list_available_measures
from paras_db.output.captions import describe_index
from paras_db.output.hints import format_command
from paras_db.output.option_phrases import render_with_phrases
from paras_db.query.options import BasketSelection
from paras_db.query.predicates import fetch_frequent_values
from paras_db.query.segments import fetch_basket_summary
from paras_db.query.summaries import choose_initial_setting
from paras_db.runtime.formatting import format_count, format_item_list
from paras_db.storage.session import Session

_MAX_SEGMENT_VALUES = 5000
_MAX_NAMED_VALUES = 4


def get_file(parameters: RequestParameters) -> JsonObject:
    """Return the index file's name and `etag`, and the slices and levels that it offers.

    The slices are those within the selection that the explorer was started with.
    """
    etag, stored = parameters.index_version
    session = parameters.loader.resolve_slice(stored, BasketSelection()).session
    return {
        "name": stored.path.name,
        "etag": etag,
        "segments": [
            {"name": name, "values": _fetch_segment_values(session, name)}
            for name in stored.info.segments
        ],
        "date_range": _fetch_date_range(session),
        "levels": stored.info.categories if stored.info.keeps_baskets else [],
        "groupings": ["customer"] if stored.info.has_customers else [],
        "initial_level": session.level,
        "initial_grouping": session.info.group_by,
        "initial_slice": None if session.where is None else _describe_slice(stored, session),
    }


def get_summary(parameters: RequestParameters) -> JsonObject:
    """Return the description, floors and capabilities of the requested slice."""
    session = parameters.builder.session
    info = session.info
    sentences = [describe_index(info), *map(render_with_phrases, session.notes)]
    if session.level is not None:
        sentences.append(f"Each item counts as its {session.level}.")
    return {
        "description": " ".join(sentences),
        "basket_noun": info.basket_noun,
        "keeps_baskets": info.keeps_baskets,
        "is_slice": session.where is not None,
        "is_non_redundant": info.non_redundant,
        "has_targets": bool(info.targets),
        "categories": info.categories,
        "disabled_controls": list_disabled_controls(session),
        "implied_filters": list_implied_filters(session),
        "item_sections": list_item_sections(info),
        "rule_count": info.rules,
        "floors": serialize_setting(session, (info.min_support, info.min_confidence)),
        "initial_setting": serialize_setting(session, choose_initial_setting(session)),
        "measures": list_available_measures(info),
        "page_size": PAGE_SIZE,
    }


def _fetch_segment_values(session: Session, segment: str) -> list[str]:
    return fetch_frequent_values(session, segment, _MAX_SEGMENT_VALUES)


def _fetch_date_range(session: Session) -> list[str] | None:
    summary = fetch_basket_summary(session)
    if summary["first_date"] is None:
        return None
    return [str(summary[key].date()) for key in ("first_date", "last_date")]


def _describe_slice(stored: Session, session: Session) -> PageMessage:
    """Name the slice `session` of `stored` by its size, its segments' values and its dates.

    Its predicate is SQL, so only the command has that.
    """
    baskets = format_count(stored.info.baskets, stored.info.basket_noun)
    parts = [f"Started on a slice, {session.info.baskets:,} of the {baskets}"]
    for segment in stored.info.segments:
        values = _fetch_segment_values(session, segment)
        is_restricted = len(values) < len(_fetch_segment_values(stored, segment))
        if is_restricted and 0 < len(values) <= _MAX_NAMED_VALUES:
            parts.append(f"{segment} {format_item_list(values)}")
    if date_range := _fetch_date_range(session):
        parts.append(" to ".join(date_range))
    return {"text": f"{'; '.join(parts)}.", "command": format_command(session, "explore")}
