"""`plot`: select the kind of chart, resolve its rules, and add its title and captions."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Unpack

from paras_db.errors import UsageError
from paras_db.messages import Option
from paras_db.model.keywords import FilteredSettingKeywords, MeasureName
from paras_db.model.thresholds import (
    Threshold,
    describe_region_bounds,
    format_axis_value,
    format_threshold,
)
from paras_db.output.captions import (
    describe_basket_selection,
    describe_filters,
    describe_index,
    describe_rule_selection,
)
from paras_db.output.charts.grid import MapQuery, get_threshold
from paras_db.output.charts.matrix import build_matrix_spec
from paras_db.output.charts.network import build_network_spec
from paras_db.output.charts.parameter_space import build_space_spec, get_region_rectangle
from paras_db.output.charts.picture import Picture
from paras_db.output.charts.spec import Spec
from paras_db.output.findings import describe_unstratified_index
from paras_db.output.keywords import ChartKind, PlotKeywords
from paras_db.output.terminal import escape_control_characters
from paras_db.query.builder import QueryBuilder
from paras_db.query.item_pairs import Links, RuleSelection, find_strongest_links
from paras_db.query.option_values import validate_choice
from paras_db.query.options import RuleFilters, check_keyword_names
from paras_db.query.rule_query import RuleQuery
from paras_db.runtime.formatting import format_count
from paras_db.storage.session import Row

_SPACE_SIZE = (640, 420)
_SUBTITLE_LINE_LENGTH = 120


@dataclass(frozen=True)
class ItemChart:
    """A kind of chart of associated items. `caption` explains how to read it."""

    title: str
    caption: str
    build_spec: Callable[[RuleSelection, Links], Spec]


ITEM_CHARTS = {
    "network": ItemChart(
        "Items that go together",
        "A line joins items that are together clearly more often than expected. "
        "Only the strongest lines are drawn.",
        build_network_spec,
    ),
    "matrix": ItemChart(
        "Pairs of the main items",
        "A number is the lift: how many times as often two items are together as unrelated items "
        "would be, with no allowance for basket size. "
        "Blue is more, and orange less. A gray pair was too rare to be counted.",
        build_matrix_spec,
    ),
}


def plot(
    builder: QueryBuilder,
    support: Threshold | None = None,
    confidence: Threshold | None = None,
    *,
    kind: ChartKind = "space",
    y: MeasureName = "confidence",
    log_support: bool | None = None,
    **keywords: Unpack[FilteredSettingKeywords],
) -> Picture:
    """Return a chart of the rules that `keywords` select. `PlotKeywords` describes the options.

    The parameter space marks `support` and `confidence`, where the latter is a value of `y`.
    The other kinds use them as thresholds.
    """
    check_keyword_names(keywords, PlotKeywords)
    if validate_choice(kind, Option("kind"), ("space", *ITEM_CHARTS)) == "space":
        return _plot_space(builder, support, confidence, y, log_support, **keywords)
    if y != "confidence" or log_support is not None:
        raise UsageError(
            "A {kind} has no axes to choose.",
            hint="Leave out {option.y} and {option.log_support}.",
            code="chart_has_no_axes",
            kind=kind,
        )
    selection = RuleSelection.from_options(builder, support, confidence, **keywords)
    chart = ITEM_CHARTS[kind]
    info = selection.session.info
    source = f"From {format_count(info.baskets, info.basket_noun)}."
    captions = [" ".join([source, *describe_rule_selection(selection)]), chart.caption]
    if note := describe_unstratified_index(selection.session.info):
        captions.append(note)
    spec = chart.build_spec(selection, find_strongest_links(selection))
    return _create_picture(spec, f"{chart.title} in {builder.path.name}", captions)


def _plot_space(
    builder: QueryBuilder,
    support: Threshold | None,
    y_value: Threshold | None,
    y_measure: str,
    log_support: bool | None,
    **keywords: Unpack[FilteredSettingKeywords],
) -> Picture:
    """Plot the parameter space, and mark the point (`support`, `y_value`) if it is given."""
    if (support is None) != (y_value is None):
        raise UsageError(
            "To mark a setting, give both a support and a {measure}.",
            code="incomplete_setting",
            measure=y_measure,
        )
    selection = builder.selection.merge_keywords(keywords)
    if support is None:
        session = builder.resolve_full_index(**selection.to_keywords())
    else:
        confidence = y_value if y_measure == "confidence" else 1
        session, _ = builder.resolve_region(support, confidence, **selection.to_keywords())
    builder = QueryBuilder(session)
    filters = RuleFilters.from_keywords(keywords)
    map_query = MapQuery.create(builder, y_measure, filters, keywords.get("min_confidence"))
    spec = build_space_spec(builder, _SPACE_SIZE, map_query, filters.non_redundant, log_support)
    captions = [
        describe_index(builder.info),
        *describe_basket_selection(selection),
        *describe_filters(map_query.to_keywords()),
    ]
    if support is not None and y_value is not None:
        query = map_query.resolve_at_point(builder, support, y_value)
        (region,) = builder.region(*query.setting, **query.to_options()).fetch_rows()
        point = {"support": query.setting[0], "y": get_threshold(query, y_measure)}
        y_domain = spec["encoding"]["y"]["scale"]["domain"]
        spec["datasets"]["setting"] = [point]
        spec["datasets"]["region"] = [get_region_rectangle(region, y_measure, y_domain)]
        marked_query = replace(query, non_redundant=filters.non_redundant)
        captions += _describe_marked_setting(builder, marked_query, region, y_measure)
    subject = "Stable regions" if spec["usermeta"]["exact"] else "Rules at each setting"
    return _create_picture(spec, f"{subject} of {builder.path.name}", captions)


def _describe_marked_setting(
    builder: QueryBuilder, query: RuleQuery, region: Row, y_measure: str
) -> list[str]:
    """State the thresholds of `query`, its rule count, and the bounds of its `region`."""
    basket_count = builder.info.baskets
    rules = format_count(region["total_rules"], "rule")
    if query.non_redundant:
        rules += f", {query.bind_session(builder.session).count_rows():,} of them non-redundant"
    support_text = format_threshold(query.setting[0], basket_count)
    y_text = format_axis_value(y_measure, get_threshold(query, y_measure), basket_count)
    bounds = describe_region_bounds(region, basket_count)
    return [
        f"At the dot, support {support_text} and {y_measure} {y_text}: {rules}.",
        f"The same for support {bounds['support']}, {y_measure} {bounds[y_measure]}.",
    ]


def _create_picture(spec: Spec, title: str, captions: list[str]) -> Picture:
    """Return `spec` as a picture with `title`, and with `captions` wrapped as its subtitle."""
    subtitle_lines = []
    for caption in captions:
        subtitle_lines += textwrap.wrap(escape_control_characters(caption), _SUBTITLE_LINE_LENGTH)
    title_spec = {
        "text": escape_control_characters(title),
        "subtitle": subtitle_lines,
        "anchor": "start",
        "fontSize": 15,
        "subtitlePadding": 6,
        "subtitleLineHeight": 16,
        "offset": 12,
    }
    return Picture({"padding": 14, **spec, "title": title_spec})
