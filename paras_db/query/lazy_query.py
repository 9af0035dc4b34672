"""A query on an index that runs only when its result is fetched, in one of several forms."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from duckdb import DuckDBPyRelation

from paras_db.query.option_values import parse_integer_option
from paras_db.runtime.sql_quoting import SqlValue, format_macro_call
from paras_db.storage.duckdb_errors import translate_duckdb_errors
from paras_db.storage.session import Row, Session

if TYPE_CHECKING:
    import pyarrow as pa

Conversion = Callable[[DuckDBPyRelation], DuckDBPyRelation]

_PAGE_ROWS = 256
_BATCH_ROWS = 122_880
_BATCH_BYTES = 48_000_000
_DUCKDB_VECTOR_ROWS = 2048
"""DuckDB evaluates this many rows at once, however few are fetched."""
_CONVERSION_THREADS = 2


@dataclass(frozen=True)
class MacroCall:
    """A call of one of the table macros that an index stores.

    Attributes:
        macro: Its name.
        arguments: Its positional arguments.
        options: Its named arguments.
        has_sides: Whether it returns `antecedent` and `consequent`, and so takes `item_names`.
    """

    macro: str
    arguments: Sequence[SqlValue]
    options: Mapping[str, SqlValue] = field(default_factory=dict)
    has_sides: bool = False

    def to_sql(self, item_names: bool = True) -> str:
        """Return the call as SQL. Without `item_names`, the sides are itemset ids."""
        options = self.options
        if self.has_sides and not item_names:
            options = {**options, "item_names": False}
        return format_macro_call(self.macro, self.arguments, options)

    def to_count_call(self) -> "MacroCall":
        """Return a call whose one row has the number of this call's rows, as `rules`."""
        statement = f"SELECT count(*) AS rules FROM {self.to_sql(item_names=False)}"
        return MacroCall("query", [statement])


@dataclass(frozen=True)
class LazyQuery:
    """A statement on an index. Nothing runs until a method fetches or counts its rows.

    Attributes:
        session: The index.
        source: A macro call, or a complete statement.
        select_clause: The SELECT clause in front of a macro call, if any.
        trailing_clauses: The ORDER BY and LIMIT clauses after a macro call, if any.
        input_tables: The tables that the statement reads, by name. It runs once for each mapping,
            and the results are concatenated.
    """

    session: Session
    source: MacroCall | str
    select_clause: str = ""
    trailing_clauses: str = ""
    input_tables: Iterable[Mapping[str, Any]] = ({},)

    @property
    def can_repeat(self) -> bool:
        """Whether the query can run twice. An iterator of input tables is consumed by one run."""
        return not isinstance(self.input_tables, Iterator)

    def to_sql(self, item_names: bool = True) -> str:
        """Return the statement. Without `item_names`, the sides of rules are itemset ids."""
        if isinstance(self.source, str):
            return self.source
        call = self.source.to_sql(item_names)
        return f"{self.select_clause} FROM {call} {self.trailing_clauses}".strip()

    def order_by(self, columns: str) -> Self:
        """Return this macro call sorted by the SQL expressions `columns`."""
        return replace(self, trailing_clauses=f"{self.trailing_clauses} ORDER BY {columns}")

    def apply_limit(self, limit: int | None) -> Self:
        """Return this macro call with at most `limit` rows. None sets no limit."""
        if limit is None:
            return self
        row_count = parse_integer_option(limit, "limit", minimum=0)
        return replace(self, trailing_clauses=f"{self.trailing_clauses} LIMIT {row_count}")

    def fetch_table(self) -> "pa.Table":
        """Return the whole result as an Arrow table."""
        import pyarrow as pa

        if isinstance(self.source, MacroCall) and not (self.select_clause or self.trailing_clauses):
            table = self.session.call_macro(self.source.to_sql(item_names=False))
        else:
            statement = self.to_sql(item_names=False)
            table = pa.concat_tables(
                self.session.fetch_table(statement, **tables) for tables in self.input_tables
            )
        return self._decode_names(table)

    def fetch_rows(self) -> list[Row]:
        """Return a small result as dictionaries, without importing Arrow or using input tables."""
        return self.session.fetch_rows(self.to_sql())

    def iter_rows(self, first: int | None = None) -> Iterator[Row]:
        """Yield all rows as dictionaries, or only the `first` ones without importing Arrow.

        A repeated column name gets its position as a suffix, as in "name:3".
        """
        return islice(self._iter_relation_rows(first), first)

    def count_rows(self) -> int:
        """Return the number of rows."""
        with translate_duckdb_errors(self.session.path):
            relations = self._iter_relations(item_names=False)
            return sum(relation.count("*").fetchall()[0][0] for relation in relations)

    def count_rows_if_cheap(self) -> int | None:
        """Return the number of rows if counting is much faster than fetching them, or else None."""
        return None

    def iter_batches(self, convert: Conversion | None = None) -> Iterator["pa.Table"]:
        """Yield all rows in one or more tables of a bounded size, each after `convert`.

        Rules are sorted as ids and decoded one batch at a time, so item names never reach the sort.
        """
        from paras_db.runtime.parallel import map_in_order

        batch_rows = max(1, min(_BATCH_ROWS, _BATCH_BYTES // self.session.max_row_bytes))
        if not self._has_sides and batch_rows >= _DUCKDB_VECTOR_ROWS:
            return self._stream_tables(batch_rows, convert)

        def decode_and_convert(table: "pa.Table") -> "pa.Table":
            table = self._decode_names(table)
            if convert is None:
                return table
            with self.session.open_relation("FROM batch", batch=table) as relation:
                return convert(relation).to_arrow_table()

        tables = self._stream_tables(batch_rows, convert=None)
        return map_in_order(decode_and_convert, tables, _CONVERSION_THREADS)

    @property
    def _has_sides(self) -> bool:
        return isinstance(self.source, MacroCall) and self.source.has_sides

    def _decode_names(self, table: "pa.Table") -> "pa.Table":
        return self.session.decode_names(table) if self._has_sides else table

    def _stream_tables(self, batch_rows: int, convert: Conversion | None) -> Iterator["pa.Table"]:
        statement = self.to_sql(item_names=False)
        for tables in self.input_tables:
            yield from self.session.stream_tables(statement, tables, batch_rows, convert)

    def _iter_relations(self, item_names: bool) -> Iterator[DuckDBPyRelation]:
        for tables in self.input_tables:
            with self.session.open_relation(self.to_sql(item_names), **tables) as relation:
                yield relation

    def _iter_relation_rows(self, limit: int | None) -> Iterator[Row]:
        """Yield up to `limit` rows of the result for each mapping of input tables."""
        for relation in self._iter_relations(item_names=True):
            column_names = _make_names_unique(relation.columns)
            with translate_duckdb_errors(self.session.path):
                rows = _iter_tuples(relation) if limit is None else relation.limit(limit).fetchall()
                for values in rows:
                    yield dict(zip(column_names, values, strict=True))


def wrap_table(session: Session, table: "pa.Table") -> LazyQuery:
    """Return a query whose result is `table`, which has already been computed."""
    return LazyQuery(session, "FROM result_table", input_tables=[{"result_table": table}])


def _make_names_unique(column_names: list[str]) -> list[str]:
    unique_names: list[str] = []
    for position, name in enumerate(column_names, start=1):
        unique_names.append(f"{name}:{position}" if name in unique_names else name)
    return unique_names


def _iter_tuples(relation: DuckDBPyRelation) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of `relation` without holding more than one page of them."""
    reader: Any = relation.to_arrow_reader(_PAGE_ROWS)
    for page in reader:
        yield from zip(*(column.to_pylist() for column in page.columns), strict=True)
