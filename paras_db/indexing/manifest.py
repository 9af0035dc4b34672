"""How an index's baskets were read and mined, so that later input is read in the same way."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from paras_db.errors import UsageError
from paras_db.indexing.input_options import (
    MANIFEST_KEY,
    PLACEHOLDERS,
    REPEATABLE_OPTIONS,
    InputOptions,
)
from paras_db.indexing.options import MiningSettings
from paras_db.messages import Option
from paras_db.model.dataset import BasketDataset, Conventions
from paras_db.readers import ReadOptions
from paras_db.readers.sources.files import expand_wildcards
from paras_db.storage.duckdb_errors import make_damaged_file_error
from paras_db.storage.session import Session

_FILE_FORMAT_OPTIONS = ("separator", "decimal", "encoding", "skip", "header", "sheet")
"""These are reused only for files with the same extension, and an append may override them."""
_UNSTORED_OPTIONS = ("sql", "catalog", "on_conflict")
_OVERRIDABLE_OPTIONS = (
    *_FILE_FORMAT_OPTIONS,
    *_UNSTORED_OPTIONS,
    "date_format",
    "layout",
    "fill_down",
)
"""The read options of an append that may differ from the stored ones."""
_MINING_KEYS = (
    "min_support",
    "min_confidence",
    "max_length",
    "max_rules",
    "non_redundant",
    "targets",
    "inherited_count",
)
"""The JSON keys of the stored mining settings, which are also fields of `MiningSettings`."""
_LABEL_FIELD = ""
"""The `field` of a label among the item attributes."""


@dataclass(frozen=True, kw_only=True)
class IngestManifest:
    """The manifest of an index, which is stored as JSON.

    Attributes:
        read_options: The read options that were set or detected, by keyword.
        input_options: The options that were given, for `info` and for suggested commands.
        file_extension: The extension of the first input file, or "".
        has_query: Whether the input was the result of `sql`, whose text is not stored.
        conventions: What the readers inferred.
        level: The category that replaced each item.
        lacks_credit_notes: Whether the amounts of this slice are net of credit notes that only its
            source has. An append would derive them again, without those.
        mining_settings: The requested settings, by `_MINING_KEYS`.
        content_hashes: Of the files and the content of inputs whose baskets have no ids.
        file_sizes: The size of each of those files by its hash, to recognize one that has grown.
        sequence_lengths: The number of baskets of each of those inputs, by a hash of their names.
    """

    read_options: dict[str, Any] = field(default_factory=dict)
    input_options: InputOptions = field(default_factory=InputOptions)
    file_extension: str = ""
    has_query: bool = False
    conventions: Conventions = field(default_factory=Conventions)
    level: str | None = None
    lacks_credit_notes: bool = False
    mining_settings: dict[str, Any] = field(default_factory=dict)
    content_hashes: list[str] = field(default_factory=list)
    file_sizes: dict[str, int] = field(default_factory=dict)
    sequence_lengths: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Restore the result of `to_json`. Version 0.2 stored `bins` in place of `conventions`."""
        return cls(
            read_options=stored.get("reading", {}),
            input_options=InputOptions.from_json(stored.get(MANIFEST_KEY, [])),
            file_extension=stored.get("ending", ""),
            has_query=stored.get("had_query", False),
            conventions=Conventions(**stored.get("conventions", {"bins": stored.get("bins")})),
            level=stored.get("level"),
            lacks_credit_notes=stored.get("lacks_credit_notes", False),
            mining_settings=stored.get("mining", {}),
            content_hashes=stored.get("seen", []),
            file_sizes=stored.get("file_sizes", {}),
            sequence_lengths=stored.get("sequence_lengths", {}),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the fields under the keys of the file format."""
        return {
            "reading": self.read_options,
            MANIFEST_KEY: self.input_options.to_json(),
            "ending": self.file_extension,
            "had_query": self.has_query,
            "conventions": asdict(self.conventions),
            "level": self.level,
            "lacks_credit_notes": self.lacks_credit_notes,
            "mining": self.mining_settings,
            "seen": self.content_hashes,
            "file_sizes": self.file_sizes,
            "sequence_lengths": self.sequence_lengths,
        }

    @classmethod
    def from_session(cls, session: Session) -> Self:
        """Read the manifest of an open index."""
        (row,) = session.fetch_rows("SELECT manifest FROM _paras_store.metadata")
        try:
            return cls.from_json(json.loads(row["manifest"]))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise make_damaged_file_error(session.path) from None

    @classmethod
    def from_input(cls, source: Any, options: ReadOptions) -> Self:
        """Return the manifest of reading `source` with `options`, before anything is detected."""
        names = [option.name for option in fields(options) if option.name not in _UNSTORED_OPTIONS]
        return cls(
            read_options={
                name: _get_json_value(options, name) for name in names if options.is_set(name)
            },
            input_options=_redact_read_options(options),
            file_extension=get_file_extension(source),
            has_query=options.is_set("sql"),
        )

    def merge_detected_options(self, dataset: BasketDataset) -> Self:
        """Add what the reader of `dataset` detected, which a short input may not show."""
        detected = {}
        if dataset.date_format:
            detected["date_format"] = dataset.date_format
        if dataset.layout != "baskets":
            detected["layout"] = dataset.layout
        return replace(
            self, read_options=detected | self.read_options, conventions=dataset.conventions
        )

    def merge_append_options(self, dataset: BasketDataset, options: ReadOptions) -> Self:
        """Like `merge_detected_options`, and also store the `exclude` that a copy lacked."""
        manifest = self.merge_detected_options(dataset)
        if not options.is_set("exclude"):
            return manifest
        read_options = manifest.read_options | {"exclude": options.get_values("exclude")}
        return replace(manifest, read_options=read_options)

    def has_mining_settings(self, settings: MiningSettings) -> bool:
        """Return whether `settings` are the stored ones."""
        values = self.merge_mining_settings(settings).mining_settings
        return all(values[name] == self.mining_settings.get(name) for name in _MINING_KEYS)

    def merge_mining_settings(self, settings: MiningSettings) -> Self:
        """Replace the stored mining settings."""
        values = {name: getattr(settings, name) for name in _MINING_KEYS}
        if settings.min_support is not None:
            values["min_support"] = str(settings.min_support)
        return replace(self, mining_settings=values)

    def rename_targets(self, new_names: dict[str, str]) -> Self:
        """Replace each stored target term that is a key of `new_names` by its value."""
        targets = [new_names.get(term, term) for term in self.mining_settings.get("targets") or []]
        return replace(self, mining_settings=self.mining_settings | {"targets": targets or None})

    def serialize(self) -> str:
        """Return the JSON text for an index that keeps its baskets."""
        return json.dumps(self.to_json(), default=int)  # Options may be NumPy integers.

    def serialize_without_baskets(self, frequent_items: list[str]) -> str:
        """Return the JSON text for an index without baskets: only what scoring needs.

        It has no content hashes, and no name of a rare item.
        """
        manifest = self.restrict_to_items(frequent_items)
        return replace(
            manifest, mining_settings={}, content_hashes=[], file_sizes={}, sequence_lengths={}
        ).serialize()

    def restrict_to_items(self, item_names: list[str]) -> Self:
        """Omit the columns of one-hot input, which are items, that are not in `item_names`."""
        conventions = self.conventions
        if conventions.column_names and self.read_options.get("layout") == "onehot":
            kept_names = set(item_names)
            names = [name for name in conventions.column_names if name in kept_names]
            conventions = replace(conventions, column_names=names)
        return replace(self, conventions=conventions)

    def get_read_options(self, source: Any) -> dict[str, Any]:
        """Return the stored read options that apply to `source`."""
        ignored = set(_UNSTORED_OPTIONS)
        if get_file_extension(source) != self.file_extension:
            ignored.update(_FILE_FORMAT_OPTIONS)
        return {name: value for name, value in self.read_options.items() if name not in ignored}

    def fill_settings(self, requested: MiningSettings, all_rules: bool) -> MiningSettings:
        """Fill the unset fields of `requested` with the stored settings that do not conflict.

        With `all_rules`, the stored scope and `max_length` are ignored.
        """
        ignored = {name for name in _MINING_KEYS if getattr(requested, name) is not None}
        if requested.min_support is not None:
            ignored.add("inherited_count")
        if all_rules or requested.non_redundant:
            ignored |= {"non_redundant", "targets", "max_length"}
        if requested.targets or requested.max_length:
            ignored.add("non_redundant")
        stored: dict[str, Any] = {
            name: self.mining_settings.get(name) for name in _MINING_KEYS if name not in ignored
        }
        return replace(requested, **stored)

    def build_append_options(
        self, source: Any, read_keywords: Mapping[str, Any], catalog_fields: set[str]
    ) -> ReadOptions:
        """Merge the `read_keywords` of an append of `source` with the stored read options.

        `catalog_fields` are the item attributes that came from a catalog, and not from order
        lines. They are read only if the append gives one.

        Raises:
            UsageError: The index cannot be appended to, or a keyword differs from the stored one.
        """
        if self.level is not None:
            raise UsageError(
                "This index was made with {option.level}.",
                hint="Append to the one with the items.",
                code="append_to_level",
            )
        if self.input_options.get_values("group_by"):
            raise UsageError(
                "This index was made with {option.group_by}.",
                hint="Append to the one with the orders.",
                code="append_to_grouped",
            )
        if self.lacks_credit_notes:
            raise UsageError(
                "This index is a slice whose amounts are net of credit notes that it lacks.",
                hint="Append to the one that it came from, and save the slice again.",
                code="append_to_credited_slice",
            )
        if self.has_query and not read_keywords.get("sql"):
            raise UsageError(
                "This index was read with {option.sql}, whose text it does not store.",
                hint="Give it again.",
                code="append_needs_query",
            )
        stored = self.get_read_options(source)
        if self.input_options.get_values("exclude") and "exclude" not in stored:
            if "exclude" not in read_keywords:
                raise UsageError(
                    "This index is a copy of one that was read with {option.exclude}, whose text "
                    "it does not store.",
                    hint="Give it again.",
                    code="append_needs_exclusions",
                )
            stored["exclude"] = ReadOptions(exclude=read_keywords["exclude"]).get_values("exclude")
        options = ReadOptions(**{**stored, **read_keywords})
        for name in read_keywords:
            if name in _OVERRIDABLE_OPTIONS or _get_json_value(options, name) == stored.get(name):
                continue
            raise UsageError(
                "{option.append} reads as the first ingest did, and {changed} differs.",
                hint="Leave it out, or ingest everything again with {option.force:True}.",
                code="append_option_differs",
                changed=Option(name),
            )
        if options.is_set("catalog"):
            return options
        line_fields = set[str]()
        if options.explicit_layout == "orders":
            line_fields = {_LABEL_FIELD, *options.get_values("category")} - catalog_fields
        return replace(
            options,
            label=options.label if _LABEL_FIELD in line_fields else None,
            category=[name for name in options.get_values("category") if name in line_fields],
        )


def compute_file_hashes(source: Any, options: ReadOptions) -> dict[str, Any]:
    """Return the paths of the files in `source`, by a hash of their bytes, `sheet` and `sql`."""
    path_by_hash = {}
    for path in filter(os.path.isfile, list_input_files(source)):
        with open(path, "rb") as file:
            path_by_hash[salt_file_hash(hashlib.file_digest(file, "sha256"), options)] = path
    return path_by_hash


def salt_file_hash(digest: Any, options: ReadOptions) -> str:
    """Add `sheet` and `sql` to the `digest` of a file's bytes, and return it as text."""
    digest.update(repr((options.sheet, options.sql)).encode())
    return str(digest.hexdigest())


def list_input_files(source: Any) -> list[Any]:
    """Like `list_input_paths`, with wildcards expanded. A URL stays as it is."""
    return [
        path
        for pattern in list_input_paths(source)
        for path in ([pattern] if "://" in str(pattern) else expand_wildcards(pattern))
    ]


def list_input_paths(source: Any) -> list[Any]:
    """Return `source` as a list of paths, or an empty list if it is another kind of input."""
    inputs = source if isinstance(source, list | tuple) else [source]
    return list(inputs) if inputs and isinstance(inputs[0], str | os.PathLike) else []


def _redact_read_options(read_options: ReadOptions) -> InputOptions:
    """Return the options that are set, without the text of a query or any directory."""
    options = []
    for name in filter(read_options.is_set, (option.name for option in fields(read_options))):
        if name == "catalog" and isinstance(read_options.catalog, str | os.PathLike):
            options.append(Option(name, os.path.basename(read_options.catalog)))
        elif name in ("sql", "catalog"):
            options.append(Option(name, PLACEHOLDERS[name]))
        else:
            options += read_options.list_options(name)
    return InputOptions(tuple(options))


def _get_json_value(options: ReadOptions, name: str) -> Any:
    """Return the option `name` as it is stored: a list of strings if it is repeatable."""
    return options.get_values(name) if name in REPEATABLE_OPTIONS else getattr(options, name)


def get_file_extension(source: Any) -> str:
    """Return the extension of the first file. URLs are skipped: one may end in a password."""
    files = [Path(path) for path in list_input_paths(source) if "://" not in str(path)]
    return files[0].suffix.lower() if files else ""
