"""The summary that is printed after an index is written."""

import json
from dataclasses import asdict

from paras_db.messages import Message, format_as_flag, render_message
from paras_db.model.thresholds import format_threshold
from paras_db.output.hints import format_command
from paras_db.output.terminal import print_stderr
from paras_db.output.writers import to_json_rows
from paras_db.query.lazy_query import LazyQuery
from paras_db.query.summaries import choose_initial_setting
from paras_db.runtime.formatting import format_count
from paras_db.storage.info import IndexInfo
from paras_db.storage.session import Session


def print_ingest_summary(session: Session, seconds: float) -> None:
    """Print what was read, what was written in `seconds`, and the commands to run next."""
    info = session.info
    baskets = format_count(info.baskets, info.basket_noun)
    print_stderr(f"Read {baskets} in the {info.layout} layout.")
    _print_notes(session)
    megabytes = session.path.stat().st_size / 1e6
    print_stderr(
        f"Wrote {session.path} ({megabytes:,.1f} MB) in {seconds:.1f} s: {_format_counts(info)}."
    )
    if info.is_scoped:
        print_stderr(Message("  Scope: {scope}.", scope=info.describe_scope()))
    length_limit = f", at most {info.max_length} items a rule" if info.max_length else ""
    print_stderr(
        f"  Floors: support {format_threshold(info.min_support, info.baskets)}, "
        f"confidence {format_threshold(info.min_confidence, info.baskets)}{length_limit}."
    )
    if info.keeps_baskets:
        print_stderr(
            f"  The file holds {describe_stored_baskets(info)}. "
            "Share it only with those who may see them."
        )
    if info.rules:
        print_stderr(
            f"Next: {format_command(session, 'findings')}",
            f"  or: {format_command(session, 'query', 'q1', *choose_initial_setting(session))}",
        )
    else:
        print_stderr(
            "There are no rules at these floors. Lower them, or check the sample basket above."
        )


def print_append_summary(session: Session, seconds: float) -> None:
    """Print what an append changed in `seconds` on one line, and then its notes."""
    info, counts = session.info, _get_ingest_counts(session)
    changes = ", ".join(
        f"{count:,} {name.removesuffix('_count')}" for name, count in counts.items()
    )
    totals = f"{format_count(info.baskets, 'basket')} and {format_count(info.rules, 'rule')}"
    if session.ingest_counts and session.ingest_counts.is_unchanged:
        print_stderr(f"{session.path} is unchanged: {changes}. It has {totals}.")
    else:
        print_stderr(f"Updated {session.path} in {seconds:.1f} s: {changes}. It has {totals}.")
    _print_notes(session)


def format_ingest_json(session: Session) -> str:
    """Return one JSON object with the fields of `info`, the ingest's counts and its notes."""
    batch = next(LazyQuery(session, "FROM info").iter_batches(to_json_rows))
    (info_json,) = batch.column(0).to_pylist()
    notes = [render_message(note, format_as_flag) for note in session.notes]
    return json.dumps({**json.loads(info_json), **_get_ingest_counts(session), "notes": notes})


def describe_stored_baskets(info: IndexInfo) -> str:
    """Return a noun phrase for the stored baskets that lists their attributes."""
    is_stored = {
        "order ids": info.has_ids,
        "dates": info.has_dates,
        "customers": info.has_customers,
        "amounts": info.has_amounts,
    }
    attributes = [name for name in is_stored if is_stored[name]]
    attributes += info.segments
    if not attributes:
        return "the baskets themselves"
    return f"the baskets themselves, with {', '.join(attributes)}"


def _print_notes(session: Session) -> None:
    print_stderr(*(Message("  {note}", note=note) for note in session.notes))


def _get_ingest_counts(session: Session) -> dict[str, int]:
    assert session.ingest_counts is not None
    counts = asdict(session.ingest_counts)
    return {name: count for name, count in counts.items() if name.endswith("_count")}


def _format_counts(info: IndexInfo) -> str:
    """List the numbers of itemsets, rules and regions. A target scope omits the itemsets."""
    counts = [format_count(info.rules, "rule"), format_count(info.regions, "region")]
    if not info.targets:
        noun = "closed itemset" if info.non_redundant else "itemset"
        counts.insert(0, format_count(info.itemsets, noun))
    return ", ".join(counts)
