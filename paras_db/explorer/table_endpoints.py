"""Endpoints for the rule table: its counts, its pages and its statements."""

from dataclasses import replace

from paras_db.explorer.request_parameters import RequestParameters
from paras_db.explorer.serialization import JsonObject, serialize_rule, serialize_setting
from paras_db.output.hints import format_query_command
from paras_db.query.summaries import count_changes, count_matching_rules

PAGE_SIZE = 20


def get_counts(parameters: RequestParameters) -> JsonObject:
    """Return the rule counts at the setting, and those of the changes since a pinned setting."""
    session = parameters.setting_builder.session
    query = replace(parameters.parse_rule_query(), since=parameters.parse_pinned_setting())
    counts: JsonObject = count_matching_rules(session, query)
    if query.since:
        counts |= count_changes(session, query)
        counts["pinned_setting"] = serialize_setting(session, query.since)
    return counts


def get_rule_page(parameters: RequestParameters) -> JsonObject:
    """Return one page of the rule table, and its sort order."""
    session, query = parameters.setting_builder.session, parameters.parse_rule_query()
    offset = (parameters.parse_page() - 1) * PAGE_SIZE
    rows = replace(query, limit=PAGE_SIZE, skip=offset).bind_session(session).iter_rows()
    return {
        "rules": [serialize_rule(session, row) for row in rows],
        "sort": query.sort,
        "ascending": query.ascending,
        "has_sql": not session.in_memory,
    }


def get_statements(parameters: RequestParameters) -> JsonObject:
    """Return the table's query as a shell command, and as SQL unless it needs mined baskets."""
    session, query = parameters.setting_builder.session, parameters.parse_rule_query()
    return {
        "sql": None if session.in_memory else query.bind_session(session).to_sql(),
        "command": format_query_command(parameters.builder.session, query, db=session.path),
    }
