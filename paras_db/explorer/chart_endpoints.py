"""Endpoints that return Vega-Lite charts."""

from paras_db.explorer.request_parameters import RequestParameters
from paras_db.model.filters import INHERITED_FILTERS
from paras_db.model.thresholds import parse_threshold
from paras_db.output.charts.grid import MapQuery
from paras_db.output.charts.network import build_network_spec
from paras_db.output.charts.parameter_space import build_space_spec
from paras_db.output.charts.spec import Spec
from paras_db.query.builder import QueryBuilder
from paras_db.query.item_pairs import Links, RuleSelection, build_links, find_strongest_links
from paras_db.query.labels import qualify_labels
from paras_db.query.rule_query import RuleQuery

_MAP_SIZE = (390, 320)
_FIXED_PADDING = {"autosize": "none", "padding": {"left": 62, "top": 9, "right": 70, "bottom": 38}}
"""Keeps the plot area in the same position when the legend's width changes."""
_MAX_NETWORK_FINDINGS = 100


def get_map(parameters: RequestParameters) -> Spec:
    """Return the map of the parameter space for the requested filters and vertical axis."""
    builder, min_confidence = parameters.builder, None
    y_measure, filters = parameters.parse_y_measure(), parameters.parse_filters()
    if y_measure != "confidence":
        min_confidence = parse_threshold(parameters.get_required("confidence"), "confidence")
        setting = builder.info.min_support, min_confidence
        builder = parameters.loader.resolve_setting(builder, setting)
    map_query = MapQuery.create(builder, y_measure, filters, min_confidence)
    # With any other filter, redundancy must be recomputed for each cell, which is too slow.
    has_stored_redundancy = all(name in INHERITED_FILTERS for name in map_query.to_keywords())
    non_redundant = (filters.non_redundant or builder.info.non_redundant) and has_stored_redundancy
    return build_space_spec(builder, _MAP_SIZE, map_query, non_redundant) | _FIXED_PADDING


def get_network(parameters: RequestParameters) -> Spec:
    """Return the item network at the requested size."""
    builder = parameters.builder
    size, category = parameters.parse_chart_size(), parameters.parse_cross_category()
    return build_network_spec(_select_all_rules(builder), fetch_links(builder, category), size)


class _LinkCache(dict[str | None, Links]):
    """The links of one index, by the category within which pairs are left out."""


def fetch_links(builder: QueryBuilder, category: str | None = None) -> Links:
    """Return the links of the network, which are the same at every size, from a cache.

    Only `findings` can leave out pairs within a `category`, and works in every scope. In those two
    cases, the links are therefore the findings alone.
    """
    cache = builder.session.get_cache(_LinkCache)
    if category in cache:
        return cache[category]
    if category is None and not builder.info.is_scoped:
        cache[category] = find_strongest_links(_select_all_rules(builder))
    else:
        findings = builder.findings(cross_category=category, limit=_MAX_NETWORK_FINDINGS)
        cache[category] = build_links(qualify_labels(builder.session, findings.fetch_rows()))
    return cache[category]


def _select_all_rules(builder: QueryBuilder) -> RuleSelection:
    floors = builder.info.min_support, builder.info.min_confidence
    return RuleSelection(builder.session, RuleQuery(floors))
