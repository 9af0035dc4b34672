"""`paras_db.Index`, the Python interface to an open index."""

import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, Unpack

from paras_db.errors import ParasError
from paras_db.indexing.keywords import BuildKeywords
from paras_db.model.keywords import (
    FilePath,
    ItemsetKeywords,
    RecommendKeywords,
    RulesKeywords,
    SelectionKeywords,
)
from paras_db.model.thresholds import Threshold
from paras_db.output.findings import build_unstratified_note
from paras_db.output.keywords import PlotKeywords, ReportKeywords
from paras_db.output.notebook_progress import resolve_progress
from paras_db.query.builder import QueryBuilder
from paras_db.query.index_resolver import IndexResolver
from paras_db.query.lazy_query import LazyQuery
from paras_db.query.options import check_keyword_names
from paras_db.query.queries import Queries
from paras_db.query.recommend import describe_unknown_terms
from paras_db.query.result_forms import QueryBatches, QueryText
from paras_db.runtime.progress import ProgressCallback, ignore_progress
from paras_db.runtime.signals import propagate_interrupts_in_methods
from paras_db.runtime.warning_location import get_caller_stack_level
from paras_db.storage.connection import IN_MEMORY
from paras_db.storage.session import Session, open_session

if TYPE_CHECKING:
    import pandas
    import pyarrow as pa
    from sqlalchemy import Engine

    from paras_db.output.charts import Picture
    from paras_db.query.recommender import Recommender


@propagate_interrupts_in_methods
class Index(Queries["pa.Table"]):
    """A read-only index. Queries return pyarrow Tables, and threads may share it.

    A threshold is a number, a Fraction, or text such as "5%", "1/20" or "12/N". The types in
    `paras_db.model.keywords` describe every keyword of the queries.

    Args:
        path: The index file. The default is $PARAS_DB, then paras.duckdb.

    Attributes:
        path: The index file.
        info: The row of the view `info`, as attributes.
        notes: After `ingest`, how the input was read and which floors were chosen.
        ingest_counts: After `ingest`, its `added_count`, `replaced_count`, `skipped_count` and
            `deleted_count`, and whether an append left the file untouched (`is_unchanged`).
        as_sql: The same queries, returning their SQL.
        as_batches: The same queries, returning a RecordBatchReader.
    """

    def __init__(self, path: FilePath | Session | None = None) -> None:
        session = path if isinstance(path, Session) else open_session(path)
        super().__init__(IndexResolver(session))
        self._builder = QueryBuilder(session)
        self.path = session.path
        self.info = session.info
        self.notes = list(session.notes)
        self.ingest_counts = session.ingest_counts
        self.as_sql = QueryText(session)
        self.as_batches = QueryBatches(session)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<paras_db.Index {str(self.path)!r}: {self.info.rules:,} rules>"

    def _repr_html_(self) -> str | None:
        """Return the notes and findings for a notebook, or None if the index is closed."""
        from paras_db.output.notebook import render_index_html

        try:
            return render_index_html(self._builder, self.notes)
        except ParasError:
            return None

    def close(self) -> None:
        """Close the file, and delete the temporary indexes and spill files."""
        self._session.close()

    def slice(
        self,
        where: str | None = None,
        level: str | None = None,
        *,
        group_by: Literal["customer"] | None = None,
        db: FilePath | None = IN_MEMORY,
        **keywords: Unpack[BuildKeywords],
    ) -> "Index":
        """Mine a new index from the kept baskets, and open it.

        Args:
            where: A SQL predicate over the view `baskets`. The default is all baskets.
            level: A category that replaces each item.
            group_by: With "customer", the selected baskets of each customer become one.
            db: The file to write. By default, the index stays in memory and keeps its baskets.
            **keywords: The mining options of `ingest`, such as `min_support` and `max_length`.
        """
        from paras_db.indexing.ingest import ingest_source

        with resolve_progress(keywords.get("progress")) as progress:
            options: BuildKeywords = {
                "keep_baskets": db == IN_MEMORY,
                **keywords,
                "progress": progress,
            }
            return Index(
                ingest_source(
                    self._session, db, where=where, level=level, group_by=group_by, **options
                )
            )

    def count(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        **keywords: Unpack[RulesKeywords],
    ) -> int:
        """Return the number of rows that `rules` would return.

        Args:
            support, confidence: The thresholds. They default to the floors.
            **keywords: Those of `rules`.
        """
        return self._builder.rules(support, confidence, **keywords).count_rows()

    def build_recommender(self, **keywords: Unpack[RecommendKeywords]) -> "Recommender":
        """Return an object that recommends from memory, can be pickled, and outlives this index.

        Args:
            **keywords: Those of `recommend`. `limit` is the longest list that it must be able to
                give, if that is over 50.
        """
        check_keyword_names(keywords, RecommendKeywords)
        return self._create_recommender(keywords).build_recommender()

    def mlxtend_rules(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        *,
        metric: str | None = None,
        min_threshold: float | None = None,
        **keywords: Unpack[RulesKeywords],
    ) -> "pandas.DataFrame":
        """Return `rules` in the form of mlxtend's `association_rules`.

        Args:
            support, confidence: The thresholds. They default to the floors.
            metric, min_threshold: A lower bound on a measure. If either is set, the other defaults
                as in mlxtend, to "confidence" or 0.8, and `confidence` defaults to 0.
            **keywords: Those of `rules`.
        """
        from paras_db.output.mlxtend import add_metric_bound, to_mlxtend_rules

        if metric is not None or min_threshold is not None:
            keywords = add_metric_bound(keywords, metric, min_threshold, confidence is not None)
        return to_mlxtend_rules(self.rules(support, confidence, **keywords))

    def mlxtend_itemsets(
        self, support: Threshold | None = None, **keywords: Unpack[ItemsetKeywords]
    ) -> "pandas.DataFrame":
        """Return `itemsets` in the form of mlxtend's `fpgrowth` with `use_colnames=True`.

        Args:
            support: The inclusive lower bound on support.
            **keywords: Those of `itemsets`.
        """
        from paras_db.output.mlxtend import to_mlxtend_itemsets

        return to_mlxtend_itemsets(self.itemsets(support, **keywords))

    def plot(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        **keywords: Unpack[PlotKeywords],
    ) -> "Picture":
        """Return a chart of the parameter space, or a network or a matrix of items.

        Args:
            support, confidence: The setting to mark in the space, or to select the rules with.
            **keywords: `kind`, `y`, `log_support`, the filters of `rules`, `where` and `level`.
        """
        from paras_db.output.charts import plot

        return plot(self._builder, support, confidence, **keywords)

    def report(self, path: FilePath, **keywords: Unpack[ReportKeywords]) -> Path:
        """Write a report as one self-contained page, and return its path.

        Args:
            path: The .html file to write.
            **keywords: The thresholds, filters, `sort` and `cross_category` of `findings`,
                `where` and `level`.
        """
        from paras_db.output.report import write_report

        return write_report(self._builder, path, **keywords).path

    def export(
        self,
        folder: FilePath,
        *,
        force: bool = False,
        baskets: bool = False,
        progress: ProgressCallback = ignore_progress,
        **keywords: Unpack[SelectionKeywords],
    ) -> list[Path]:
        """Write the public relations as Parquet files, and return their paths.

        Args:
            folder: The output directory.
            force: Replace the files of an earlier export.
            baskets: Also write the kept baskets and their items.
            progress: Called with the name of a stage and the completed fraction, or None.
            **keywords: `where` and `level`.
        """
        from paras_db.storage.export import export_index

        session = self._builder.resolve_full_index(**keywords)
        return export_index(session, Path(folder), force, baskets, progress)

    @cached_property
    def engine(self) -> "Engine":
        """A read-only SQLAlchemy Engine. `paras_db.tables` has Core definitions for it."""
        from paras_db.storage.engine import create_sandboxed_engine

        self._session.install_macros()
        return create_sandboxed_engine(self._session.open_connection)

    def _to_result(self, query: LazyQuery) -> "pa.Table":
        return query.fetch_table()

    def _report_unknown_items(self, session: Session, terms: list[str]) -> None:
        for description in describe_unknown_terms(session, terms):
            warnings.warn(f"Ignored: {description}", stacklevel=get_caller_stack_level())

    def _report_unstratified_index(self, session: Session) -> None:
        if note := build_unstratified_note(session):
            warnings.warn(note, stacklevel=get_caller_stack_level())


def get_session(index: Index) -> Session:
    """Return the session of `index`. This is for other modules of the package, not for users."""
    return index._session


def get_query_builder(index: Index) -> QueryBuilder:
    """Return the query builder of `index`. This is for the package's front ends, not for users."""
    return index._builder
