"""The sentence on the customers of a finding. `explain.sql.jinja` has the same one for verdicts."""

from paras_db.model.customer_constants import MAX_UNREPORTED_REVENUE_SHARE
from paras_db.runtime.formatting import format_percent
from paras_db.storage.info import IndexInfo
from paras_db.storage.session import Row


def format_customer_sentence(finding: Row, info: IndexInfo) -> str | None:
    """Return the number of customers and a dominant one's share, or None without customers."""
    customer_count = finding["customer_count"]
    if customer_count is None:
        return None
    top_share = finding.get("top_customer_share") or 0
    revenue_clause = None
    if top_share > MAX_UNREPORTED_REVENUE_SHARE:
        revenue_clause = f"accounts for {format_percent(top_share)} of the revenue"
    if info.group_by:  # The support count is the number of customers.
        return revenue_clause and f"One customer {revenue_clause}."
    if customer_count == 1:
        return "One customer placed all of these orders."
    text = f"{customer_count:,} customers placed these orders"
    return f"{text}, and one of them {revenue_clause}." if revenue_clause else f"{text}."
