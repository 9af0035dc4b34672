"""Column names that become part of item names."""

from paras_db.readers.context import ReadContext
from paras_db.readers.frames import normalize_column_name


def match_column_names(names: list[str], context: ReadContext) -> list[str]:
    """Return `names` as earlier inputs spelled them, ignoring letter case, and record new ones."""
    stored_names = context.conventions.column_names or []
    if not stored_names:
        context.inferred["column_names"] = names
        return names
    stored_set, current_set = set(stored_names), set(names)
    absent_names = {
        normalize_column_name(name): name for name in stored_names if name not in current_set
    }
    matched_names = [
        name if name in stored_set else absent_names.pop(normalize_column_name(name), name)
        for name in names
    ]
    context.inferred["column_names"] = list(dict.fromkeys([*stored_names, *matched_names]))
    return matched_names
