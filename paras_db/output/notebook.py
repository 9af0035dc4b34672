"""The HTML representations of an index and of a stream in a notebook."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

from paras_db.output.findings import (
    build_unstratified_note,
    describe_no_findings,
    format_evidence,
    format_headline,
)
from paras_db.output.terminal import escape_control_characters
from paras_db.query.builder import QueryBuilder
from paras_db.query.labels import qualify_labels
from paras_db.runtime.formatting import format_count

if TYPE_CHECKING:
    from paras_db.output.stream_snapshot import Snapshot

DISPLAYED_RULE_COUNT = 5


def render_index_html(builder: QueryBuilder, notes: Iterable[str]) -> str:
    """Return an HTML fragment with the index's size, `notes`, top findings and the next steps."""
    info = builder.info
    findings = qualify_labels(
        builder.session, builder.findings(limit=DISPLAYED_RULE_COUNT).fetch_rows()
    )
    list_items = "".join(
        f"<li><b>{_escape_text(format_headline(finding, info))}.</b><br>"
        f"{_escape_text(format_evidence(finding, info))}</li>"
        for finding in findings
    )
    body = f"<ol>{list_items}</ol>" if list_items else f"<p>{describe_no_findings(info)}</p>"
    if note := build_unstratified_note(builder.session):
        body += f"<p>{_escape_text(note)}</p>"
    return _disable_math_typesetting(
        f"<p><b>{_escape_text(builder.path.name)}</b>: "
        f"{format_count(info.rules, 'rule')} from "
        f"{format_count(info.baskets, info.basket_noun)}.</p>"
        f"{_render_paragraphs(notes)}{body}"
        '<p>Next: <code>.findings()</code>, <code>.plot(kind="network")</code> or '
        '<code>.report("report.html")</code></p>'
    )


def render_stream_html(snapshot: "Snapshot") -> str:
    """Return an HTML fragment with the stream's size, its guarantee and its top rules."""
    size = (
        f"<p><b>Stream</b>: {format_count(snapshot.baskets, 'basket')}, "
        f"{format_count(snapshot.lattice_size, 'itemset')} in the lattice.</p>"
    )
    table = "<p>No rules pass the thresholds so far.</p>"
    if rows := snapshot.format_rules():
        header = _render_table_row("th", rows[0])
        body = "".join(_render_table_row("td", row.values()) for row in rows)
        table = f"<table><thead>{header}</thead><tbody>{body}</tbody></table>"
    next_steps = (
        "<p>Next: <code>.add(baskets)</code>, <code>.rules()</code> or "
        '<code>.finish("paras.duckdb")</code></p>'
    )
    details = _render_paragraphs(snapshot.format_details())
    return _disable_math_typesetting(size + details + table + next_steps)


def _disable_math_typesetting(html: str) -> str:
    """Without these classes, Jupyter typesets a name with two dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _render_paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{_escape_text(text)}</p>" for text in texts)


def _render_table_row(cell_tag: str, texts: Iterable[str]) -> str:
    cells = "".join(f"<{cell_tag}>{_escape_text(text)}</{cell_tag}>" for text in texts)
    return f"<tr>{cells}</tr>"


def _escape_text(text: str) -> str:
    return escape(escape_control_characters(text))
