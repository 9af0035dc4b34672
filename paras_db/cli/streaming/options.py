"""The values of the options of `paras-db stream`, as Click passes them."""

from pathlib import Path

from paras_db.model.keywords import ReadKeywords, SideFilterKeywords


class StreamCommandKeywords(ReadKeywords, SideFilterKeywords):
    """One key for each option. The help of the command describes them."""

    min_support: str | None
    min_confidence: str | None
    max_length: int | None
    format_name: str
    sort: str
    limit: int
    every: int | None
    rate: int | None
    with_item: tuple[str, ...]
    state: Path | None
    db: str | None
    force: bool
    keep_baskets: bool
    max_rules: int | None
    max_itemsets: int | None
    max_work: int | None
    spool_mb: int | None
    baskets: int | None
    threads: int | None
    memory_limit: str | None
