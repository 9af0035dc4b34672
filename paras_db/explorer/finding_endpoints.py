"""Endpoints for the findings, and for how those of a slice differ from the other baskets."""

from collections import Counter

from paras_db.errors import DataError
from paras_db.explorer.index_loader import create_builder
from paras_db.explorer.page_messages import build_page_message
from paras_db.explorer.request_parameters import RequestParameters
from paras_db.explorer.serialization import (
    JsonObject,
    serialize_finding,
    serialize_share,
    serialize_sides,
)
from paras_db.output.findings import describe_no_findings, describe_unstratified_index
from paras_db.query.reingest import build_stratification_hint
from paras_db.storage.session import Row, Session


def get_findings(parameters: RequestParameters) -> JsonObject:
    """Return all findings, the largest first."""
    builder, session = parameters.builder, parameters.builder.session
    findings = builder.findings(cross_category=parameters.parse_cross_category()).fetch_rows()
    unstratified_note = None
    if description := describe_unstratified_index(session.info):
        unstratified_note = build_page_message(description, build_stratification_hint(session))
    return {
        "findings": [serialize_finding(session, finding) for finding in findings],
        "empty_message": describe_no_findings(session.info),
        "unstratified_note": unstratified_note,
    }


def get_changes(parameters: RequestParameters) -> JsonObject:
    """Return the findings that are `stronger` and `weaker` in the slice than elsewhere.

    A slice of the page is compared with the rest of the slice that the explorer was started with.
    """
    from paras_db.indexing.baskets.selection import join_predicates

    loader, requested = parameters.loader, parameters.requested_selection
    session, versus = parameters.builder.session, None
    if loader.selection.where is not None and requested.where is not None:
        versus = join_predicates([loader.selection.where, f"({requested.where}) IS NOT TRUE"])
    builder = create_builder(parameters.index_version.session, loader.merge_selection(requested))
    try:
        rows = list(builder.compare(versus=versus).iter_rows())
    except DataError as error:
        if error.code != "empty_selection":
            raise
        raise DataError(
            "Every basket is in this slice, so there are none to compare it with.",
            code="no_other_baskets",
        ) from None
    return {
        change: [_serialize_change(session, row) for row in rows if row["change"] == change]
        for change in ("stronger", "weaker")
    } | {"counts": Counter(row["change"] for row in rows)}


def _serialize_change(session: Session, row: Row) -> JsonObject:
    """Return a row of `compare`, with the rule's confidence `here` and `elsewhere`."""
    result = serialize_sides(session, row) | {"has_details": row["support_count_a"] > 0}
    for key, suffix in (("here", "a"), ("elsewhere", "b")):
        counts = row[f"support_count_{suffix}"], row[f"antecedent_count_{suffix}"]
        result[key] = serialize_share(*counts) | {"confidence": row[f"confidence_{suffix}"]}
    return result
