"""Load the statements in `sql/statements/`, which Python runs and an index does not store.

They are plain SQL with DuckDB's `$name` parameters, so running one does not import Jinja.
"""

from functools import cache
from importlib.resources import files


@cache
def load_statement(name: str) -> str:
    """Return the text of `sql/statements/NAME.sql`."""
    return files("paras_db.sql").joinpath("statements", f"{name}.sql").read_text("utf-8")


def compose_statement(name: str, /, **ctes: str) -> str:
    """Return the statement `name`, preceded by a CTE for each query in `ctes`.

    A statement's header comment lists the CTEs that it reads.
    """
    definitions = ",\n".join(f"{cte_name} AS (\n{query}\n)" for cte_name, query in ctes.items())
    return f"WITH {definitions}\nFROM (\n{load_statement(name)}\n)"
