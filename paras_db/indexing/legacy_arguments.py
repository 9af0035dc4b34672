"""Parse the command-line arguments that index formats 1 and 2 and older saved streams store.

Only an upgrade and the loading of such a stream do so. All other code reads `InputOptions`.
"""

from typing import Any

from paras_db.indexing.input_options import PLACEHOLDERS, REPEATABLE_OPTIONS, InputOptions
from paras_db.indexing.manifest import IngestManifest, get_file_extension
from paras_db.messages import Option, Placeholder

_INTEGER_OPTIONS = ("skip", "baskets", "max_basket_size")


def parse_input_arguments(arguments: list[str]) -> InputOptions:
    """Return `arguments` as options. Raises ValueError if one lacks its value."""
    options = []
    remaining = iter(arguments)
    for flag in remaining:
        name = flag.lstrip("-").replace("-", "_")
        if name in ("header", "no_header"):
            options.append(Option("header", name == "header"))
            continue
        value = next(remaining, None)
        if value is None:
            raise ValueError(f"The stored argument {flag} has no value.")
        is_placeholder = PLACEHOLDERS.get(name) == Placeholder(value)
        options.append(Option(name, Placeholder(value) if is_placeholder else value))
    return InputOptions(tuple(options))


def recover_manifest(layout: str, sources: list[str], options: InputOptions) -> IngestManifest:
    """Return a manifest for an index that has none, whose conventions are therefore unknown."""
    read_options: dict[str, Any] = {} if layout == "baskets" else {"layout": layout}
    for option in options.options:
        name, value = option.name, option.value
        if name in REPEATABLE_OPTIONS and isinstance(value, str):
            read_options.setdefault(name, []).append(value)
        elif name in _INTEGER_OPTIONS and isinstance(value, str):
            read_options[name] = int(value)
        elif not isinstance(value, Placeholder):
            read_options[name] = value
    level = read_options.pop("level", None)
    return IngestManifest(
        read_options=read_options,
        input_options=options,
        file_extension=get_file_extension(sources),
        has_query=bool(options.get_values("sql")),
        level=level,
    )
