"""Render the report's template to a file."""

from pathlib import Path
from typing import NamedTuple, Unpack

from jinja2 import Environment, PackageLoader, StrictUndefined

from paras_db.errors import UsageError
from paras_db.model.finding_orders import FindingOrder
from paras_db.model.keywords import FilePath, FilteredSettingKeywords
from paras_db.model.thresholds import compute_min_count
from paras_db.output.findings import (
    format_evidence,
    format_expected_count,
    format_headline,
    format_related_items,
)
from paras_db.output.keywords import ReportKeywords
from paras_db.output.report.content import build_context
from paras_db.output.report.text import format_integer, format_period, sanitize_value
from paras_db.output.table_columns import get_display_sides
from paras_db.query.builder import QueryBuilder
from paras_db.query.item_pairs import RuleSelection
from paras_db.query.options import check_keyword_names
from paras_db.runtime.formatting import format_count, format_decimal, format_percent
from paras_db.storage.atomic_write import open_output_file
from paras_db.version import __version__


class WrittenReport(NamedTuple):
    """The file of a report, and the segments whose values it contains."""

    path: Path
    segment_names: list[str]


def write_report(
    builder: QueryBuilder,
    path: FilePath,
    *,
    sort: FindingOrder = "excess",
    cross_category: str | None = None,
    **keywords: Unpack[FilteredSettingKeywords],
) -> WrittenReport:
    """Write the report on the rules that `keywords` select.

    `sort` and `cross_category` apply to the findings only.
    """
    check_keyword_names(keywords, ReportKeywords)
    output_path = Path(path).expanduser()
    if output_path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(
            "A report is a web page, so {path} must end in .html.",
            hint="A browser can print it to PDF.",
            code="invalid_report_suffix",
            path=output_path,
        )
    template = _create_environment().get_template("report.html")
    # Kept baskets give the pictures and the productive rules that the non-redundant scope lacks.
    needs_all_rules = builder.info.non_redundant and builder.info.keeps_baskets
    with open_output_file(output_path) as file:
        selection = RuleSelection.from_options(builder, needs_all_rules=needs_all_rules, **keywords)
        context = build_context(selection, sort, cross_category)
        file.write(template.render(context).encode(errors="replace"))
    return WrittenReport(output_path, [segment["name"] for segment in context["segments"]])


def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=sanitize_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(compute_min_count=compute_min_count, version=__version__)
    environment.filters.update(
        format_count=format_count,
        format_decimal=format_decimal,
        format_evidence=format_evidence,
        format_expected_count=format_expected_count,
        format_headline=format_headline,
        format_integer=format_integer,
        format_percent=format_percent,
        format_period=format_period,
        format_related_items=format_related_items,
        get_display_sides=get_display_sides,
    )
    return environment
