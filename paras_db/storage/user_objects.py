"""Distinguish the database objects that a user added to an index from the built-in ones."""

from typing import NamedTuple

from duckdb import BinderException, CatalogException, DuckDBPyConnection

from paras_db.runtime.sql_quoting import quote_identifier
from paras_db.sql.definitions import PRIVATE_SCHEMA
from paras_db.sql.loader import load_statement
from paras_db.storage.macro_installer import list_public_objects


class _AddedNames(NamedTuple):
    """The public views and table macros that a format introduced, separated by spaces."""

    views: str
    macros: str
    views_with_baskets: str = ""
    macros_with_baskets: str = ""


_NAMES_ADDED_BY_FORMAT = {
    1: _AddedNames(
        views="dominating_locations help info itemsets neighbor_edges regions rules",
        macros="count_rules diff dominating_rules explain_rule find_rules frequent_itemsets q1 "
        "q1_by_neighbors q2 q3 q4 q5 recommend recommend_for rule_counts similar_items suggest",
    ),
    2: _AddedNames(
        views="",
        macros="bought_together findings q2_steps q4_rules shorter_rules",
        views_with_baskets="baskets items",
        macros_with_baskets="rule_baskets rule_by substitutes",
    ),
}
"""One entry for each superseded format. The names of the current format come from `sql/`."""


class DatabaseObject(NamedTuple):
    """A view, table, macro, type or sequence."""

    kind: str
    """The keywords that follow DROP, such as VIEW or MACRO TABLE."""
    schema: str
    name: str


class IndexCatalog(NamedTuple):
    """The database objects of an index file, by origin."""

    builtin_objects: list[DatabaseObject]
    user_objects: list[DatabaseObject]
    keeps_baskets: bool


def read_catalog(connection: DuckDBPyConnection, database: str) -> IndexCatalog:
    """List the objects of the index attached as `database`, which may have an older format."""
    store = f"{quote_identifier(database)}.{PRIVATE_SCHEMA}"
    ((version,),) = connection.execute(f"SELECT version_num FROM {store}.format").fetchall()
    rows = connection.execute(
        load_statement("list_database_objects"), {"database": database}
    ).fetchall()
    all_objects = [DatabaseObject(*row) for row in rows]
    keeps_baskets = read_keeps_baskets(connection, database)
    builtin_names = _get_builtin_names(int(version), keeps_baskets)
    catalog = IndexCatalog([], [], keeps_baskets)
    for entry in all_objects:
        is_public_builtin = entry.schema == "main" and (entry.kind, entry.name) in builtin_names
        if is_public_builtin or entry.schema == PRIVATE_SCHEMA:
            catalog.builtin_objects.append(entry)
        else:
            catalog.user_objects.append(entry)
    return catalog


def read_keeps_baskets(connection: DuckDBPyConnection, database: str) -> bool:
    """Return whether the index attached as `database` stores its baskets."""
    metadata = f"{quote_identifier(database)}.{PRIVATE_SCHEMA}.metadata"
    try:
        return (True,) in connection.execute(f"SELECT keeps_baskets FROM {metadata}").fetchall()
    except (BinderException, CatalogException):  # Format 1 has no such column.
        return False


def describe_name_conflicts(user_objects: list[DatabaseObject], keeps_baskets: bool) -> str:
    """List the `user_objects` whose names an index of the current format needs, or return "".

    DuckDB's names ignore case. Tables and views share a namespace; each other kind has its own.
    """
    reserved_names = list_public_objects(keeps_baskets)
    conflicts = []
    for kind, schema, name in user_objects:
        namespace = "VIEW" if kind == "TABLE" else kind
        if schema == "main" and (namespace, name.lower()) in reserved_names:
            conflicts.append(f"{kind.removesuffix(' TABLE').lower()} {name}")
    return ", ".join(conflicts)


def _get_builtin_names(version: int, keeps_baskets: bool) -> set[tuple[str, str]]:
    """Return the kind and name of each public view and macro of an index of format `version`."""
    if version not in _NAMES_ADDED_BY_FORMAT:
        return list_public_objects(keeps_baskets)
    views: list[str] = []
    macros: list[str] = []
    for earlier_version in range(1, version + 1):
        added_names = _NAMES_ADDED_BY_FORMAT[earlier_version]
        views += added_names.views.split()
        macros += added_names.macros.split()
        if keeps_baskets:
            views += added_names.views_with_baskets.split()
            macros += added_names.macros_with_baskets.split()
    return {("VIEW", name) for name in views} | {("MACRO TABLE", name) for name in macros}
