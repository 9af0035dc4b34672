"""The queries of `Index.as_batches` and `Index.as_sql`."""

from itertools import chain
from typing import TYPE_CHECKING, Unpack

from paras_db.model.keywords import RecommendKeywords, RulesKeywords
from paras_db.model.thresholds import Threshold
from paras_db.query.index_resolver import IndexResolver
from paras_db.query.lazy_query import LazyQuery
from paras_db.query.options import check_keyword_names
from paras_db.query.queries import Queries
from paras_db.runtime.signals import propagate_interrupts_in_methods
from paras_db.storage.session import Session

if TYPE_CHECKING:
    import pyarrow as pa


@propagate_interrupts_in_methods
class QueryBatches(Queries["pa.RecordBatchReader"]):
    """Each query returns a RecordBatchReader, for a result that does not fit in memory."""

    def __init__(self, session: Session) -> None:
        super().__init__(IndexResolver(session))

    def _to_result(self, query: LazyQuery) -> "pa.RecordBatchReader":
        import pyarrow as pa

        tables = query.iter_batches()
        first_table = next(tables)
        batches = (batch for table in chain([first_table], tables) for batch in table.to_batches())
        return pa.RecordBatchReader.from_batches(first_table.schema, batches)


@propagate_interrupts_in_methods
class QueryText(Queries[str]):
    """Each query returns its SQL, to run on the index file in any DuckDB client."""

    def __init__(self, session: Session) -> None:
        super().__init__(IndexResolver(session, allows_mining=False))

    def count(
        self,
        support: Threshold | None = None,
        confidence: Threshold | None = None,
        **keywords: Unpack[RulesKeywords],
    ) -> str:
        """Return the SQL that counts the rows of `rules`.

        Args:
            support, confidence: The thresholds.
            **keywords: Those of `rules`.
        """
        _, query = self._resolve_rules(support, confidence, keywords)
        return f"FROM {query.to_count_call().to_sql()}"

    def recommend_many(  # type: ignore[override]
        self, table: str, **keywords: Unpack[RecommendKeywords]
    ) -> str:
        """Return the SQL that recommends items for each basket of a database table.

        Args:
            table: The name of a table with the columns `basket_id` and `items`.
            **keywords: Those of `recommend`.
        """
        check_keyword_names(keywords, RecommendKeywords)
        return self._create_recommender(keywords).query_named_table(table).to_sql()

    def _to_result(self, query: LazyQuery) -> str:
        return query.to_sql()
