"""Create the views and macros of an index, all at once or on demand."""

import threading
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from paras_db.model.index_features import IndexFeatures
from paras_db.runtime.sql_quoting import quote_identifier
from paras_db.sql.definitions import PRIVATE_SCHEMA, Definition
from paras_db.sql.render import IndexParameters, render_index_definitions

TableLoader = Callable[[DuckDBPyConnection], object]


class MacroInstaller:
    """Tracks the definitions and table contents that a new index does not have yet.

    Creating every macro takes longer than mining a small slice, so an index in memory creates each
    one when a statement first needs it.

    Args:
        metadata: The row of `_paras_store.metadata`.
        loaders: For qualified table names, functions that insert the rows. Each is called once,
            when its table is first needed.
    """

    def __init__(
        self, metadata: Mapping[str, Any], loaders: Mapping[str, TableLoader] | None = None
    ) -> None:
        self._parameters = IndexParameters.from_metadata(metadata)
        self._pending_loaders = dict(loaders or {})
        self._lock = threading.Lock()

    @cached_property
    def _pending_definitions(self) -> dict[str, Definition]:
        """Rendered on first use, so that the thread that creates the macros does the work."""
        return render_index_definitions(self._parameters)

    def install_required(
        self, connection: DuckDBPyConnection, statement: str | None = None
    ) -> None:
        """Load the tables and create the definitions that `statement` needs, or all if None."""
        with self._lock:
            if not (self._pending_loaders or self._pending_definitions):
                return
            if statement is None:
                required_names = {*self._pending_loaders, *self._pending_definitions}
            else:
                required_names = self._resolve_dependencies(_find_referenced_names(statement))
            for name, load_table in list(self._pending_loaders.items()):
                if name in required_names:
                    load_table(connection)
                    del self._pending_loaders[name]
            for name, definition in list(self._pending_definitions.items()):
                if name in required_names:
                    connection.execute(definition.sql)
                    del self._pending_definitions[name]

    def add_loader(self, table_name: str, loader: TableLoader) -> None:
        """Call `loader` when a statement first needs the table with this qualified name."""
        with self._lock:
            self._pending_loaders[table_name] = loader

    def install_views_and_macros(self, connection: DuckDBPyConnection) -> None:
        """Create all views and macros. They read no rows, so the tables may still be empty."""
        with self._lock:
            sql_by_key = {
                key: definition.sql
                for key, definition in self._pending_definitions.items()
                if definition.kind != "derived_table"
            }
            connection.execute(";\n".join(sql_by_key.values()))
            for key in sql_by_key:
                del self._pending_definitions[key]

    def _resolve_dependencies(self, names: Iterable[str]) -> set[str]:
        """Return `names` and everything that their pending definitions refer to, transitively."""
        required_names = set(names)
        unvisited_names = list(required_names)
        while unvisited_names:
            if definition := self._pending_definitions.get(unvisited_names.pop()):
                unvisited_names += definition.references - required_names
                required_names |= definition.references
        return required_names


def replace_views_and_macros(connection: DuckDBPyConnection) -> None:
    """Replace the views and macros of an existing index, and drop obsolete private macros."""
    private_macros = connection.execute(
        """SELECT DISTINCT function_type, function_name FROM system.main.duckdb_functions()
           WHERE schema_name = '_paras_store'"""
    ).fetchall()
    for function_type, name in private_macros:
        kind = "MACRO TABLE" if function_type == "table_macro" else "MACRO"
        connection.execute(f"DROP {kind} {PRIVATE_SCHEMA}.{quote_identifier(name)}")
    metadata = connection.sql(f"FROM {PRIVATE_SCHEMA}.metadata")
    (row,) = metadata.fetchall()
    MacroInstaller(dict(zip(metadata.columns, row, strict=True))).install_required(connection)


def list_public_objects(keeps_baskets: bool) -> set[tuple[str, str]]:
    """Return the kind ("VIEW" or "MACRO TABLE") and name of each public object of an index."""
    parameters = IndexParameters(features=IndexFeatures(keeps_baskets=keeps_baskets))
    return {
        ("VIEW" if definition.kind == "view" else "MACRO TABLE", definition.name)
        for definition in render_index_definitions(parameters).values()
        if not definition.name.startswith(f"{PRIVATE_SCHEMA}.")
    }


def _find_referenced_names(statement: str) -> set[str]:
    """Return the names that `statement` calls, selects from or qualifies with the private schema.

    Other identifiers are ignored, because columns such as `items` have the names of views. String
    arguments are searched too, as they can be the SQL of query() or the table of query_table().
    """
    tokens = ["", "", *_split_tokens(statement), ""]
    names = set()
    for index in range(2, len(tokens) - 1):
        qualifier, previous, token, following = tokens[index - 2 : index + 2]
        if token.startswith("'"):
            if qualifier == "query" or PRIVATE_SCHEMA in token:
                names |= _find_referenced_names(token[1:-1].replace("''", "'"))
        elif (qualifier, previous) == (PRIVATE_SCHEMA, "."):
            names.add(f"{PRIVATE_SCHEMA}.{token}")
        elif following == "(" or previous in ("from", "join"):
            names.add(token)
    return names


def _split_tokens(statement: str) -> list[str]:
    """Return the tokens of `statement` in lower case, without comments or identifier quotes."""
    encoded = statement.encode(errors="replace")  # DuckDB reports byte offsets.
    token_starts = [*duckdb.tokenize(encoded.decode()), (len(encoded), None)]
    return [
        encoded[start:end].decode(errors="replace").strip().strip('"').lower()
        for (start, token_type), (end, _) in pairwise(token_starts)
        if token_type != duckdb.token_type.comment
    ]
