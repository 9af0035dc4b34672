"""The functions with which a template declares its views and macros, and their references."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

PRIVATE_SCHEMA = "_paras_store"
USE_GUARD_VIEW = f"{PRIVATE_SCHEMA}.Run_USE_on_the_attached_index_before_calling_its_macros"
"""An empty view whose name is an error message; see `templates/thresholds.sql.jinja`."""

DefinitionKind: TypeAlias = Literal["view", "macro", "derived_table"]
_RenderBody: TypeAlias = Callable[[], str]


@dataclass(frozen=True)
class Definition:
    """One view or macro, or the rows of a table that is computed from other tables.

    Attributes:
        name: The name, which is qualified with its schema if it is private.
        sql: The statements that create the object, or fill the table.
        references: The names of the definitions and stored tables that `sql` uses directly.
        parameters: The parameter list of a macro, with its defaults.
    """

    name: str
    kind: DefinitionKind
    sql: str
    references: frozenset[str]
    parameters: str = ""


class DefinitionCollector:
    """Collects the definitions of one rendering, in template order.

    Each `define_` method is used as `{% call view("name") %}body{% endcall %}`, for which Jinja
    passes the body as `caller`. In a body, `{{ _paras_store.name }}` or `{{ public.name }}` renders
    that name and records it as a reference.

    A view may have the name of an earlier macro. Its key in `definitions` is then "view <name>", so
    a reference to that name means the macro.
    """

    def __init__(self) -> None:
        self.definitions: dict[str, Definition] = {}
        self._references: set[str] = set()

    def get_template_variables(self) -> dict[str, object]:
        """Return the functions and schema objects, by the names that templates use."""
        return {
            "view": self.define_view,
            "scalar_macro": self.define_scalar_macro,
            "table_macro": self.define_table_macro,
            "public_macro": self.define_public_macro,
            "derived_table": self.define_derived_table,
            "get_parameters": lambda name: self.definitions[name].parameters,
            PRIVATE_SCHEMA: _SchemaReferences(f"{PRIVATE_SCHEMA}.", self._references),
            "public": _SchemaReferences("", self._references),
            "USE_GUARD_VIEW": USE_GUARD_VIEW,
        }

    def define_view(self, name: str, *, caller: _RenderBody) -> str:
        """Define a view. The body is its query, which COMMENT statements may follow."""
        return self._add_definition(name, "view", f"CREATE OR REPLACE VIEW {name} AS\n{caller()}")

    def define_scalar_macro(self, name: str, *parameters: str, caller: _RenderBody) -> str:
        """Define a macro whose body is an expression. `parameters` are joined with commas."""
        return self._add_macro(name, parameters, caller())

    def define_table_macro(self, name: str, *parameters: str, caller: _RenderBody) -> str:
        """Define a macro whose body is a query. `parameters` are joined with commas."""
        return self._add_macro(name, parameters, f"TABLE\n{caller()}")

    def define_public_macro(self, name: str, *parameters: str, caller: _RenderBody) -> str:
        """Define a table macro that binds `USE_GUARD_VIEW` before its body."""

        def render_guarded_body() -> str:
            self._references.add(USE_GUARD_VIEW)
            guarded_rows = f"FROM {USE_GUARD_VIEW} UNION ALL BY NAME (\n{caller()})"
            return f"SELECT * EXCLUDE (use_guard) FROM ({guarded_rows})"

        return self.define_table_macro(name, *parameters, caller=render_guarded_body)

    def define_derived_table(self, name: str, *, caller: _RenderBody) -> str:
        """Define the rows of a table that `schema.sql` declares. The body is their query."""
        sql = f"TRUNCATE {name}; INSERT INTO {name} BY NAME\n{caller()}"
        return self._add_definition(name, "derived_table", sql)

    def _add_macro(self, name: str, parameters: Sequence[str], body: str) -> str:
        parameter_list = " ".join(", ".join(parameters).split())
        sql = f"CREATE OR REPLACE MACRO {name}({parameter_list}) AS {body}"
        return self._add_definition(name, "macro", sql, parameter_list)

    def _add_definition(
        self, name: str, kind: DefinitionKind, sql: str, parameters: str = ""
    ) -> str:
        """Store a definition with the references recorded in its body, and render nothing."""
        key = f"{kind} {name}" if name in self.definitions else name
        self.definitions[key] = Definition(name, kind, sql, frozenset(self._references), parameters)
        self._references.clear()
        return ""


class _SchemaReferences:
    """Renders each attribute as `prefix` plus its name, and adds that to `references`."""

    def __init__(self, prefix: str, references: set[str]) -> None:
        self._prefix = prefix
        self._references = references

    def __getitem__(self, name: str) -> str:
        """Jinja evaluates `schema.name` as `schema["name"]` if there is no such attribute."""
        self._references.add(self._prefix + name)
        return self._prefix + name
