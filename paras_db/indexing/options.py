"""The validated options of an index build, parsed once from keyword arguments."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Unpack

from paras_db.errors import UsageError
from paras_db.indexing.keywords import BuildKeywords, IngestKeywords
from paras_db.messages import Option
from paras_db.model.item_names import normalize_item_name
from paras_db.model.keywords import ItemTerms
from paras_db.model.scope import Scope
from paras_db.model.thresholds import Threshold, parse_threshold
from paras_db.readers import ReadOptions
from paras_db.runtime.resources import Resources, validate_integer

MAX_STORABLE_RULES = 2_000_000_000
"""Rule ids are 32-bit."""


class PreviousFloor(NamedTuple):
    """The support floor of an existing index, and its number of baskets."""

    min_support: float
    basket_count: int


@dataclass(frozen=True, kw_only=True)
class MiningSettings:
    """The floors, limits and scope of an index. None means automatic, or inherited."""

    min_support: Threshold | None = None
    min_confidence: float | None = None
    max_length: int | None = None
    max_rules: int | None = None
    non_redundant: bool | None = None
    targets: list[str] | None = None
    inherited_count: int | None = None
    """A lower bound on the support floor in baskets, from the index that they came from."""
    previous_floor: PreviousFloor | None = None
    """The floor before an append or a copy, which an automatic floor keeps while it fits."""

    def __post_init__(self) -> None:
        if self.min_support is not None and not self.is_support_a_count:
            parse_threshold(self.min_support, "support")
        if self.max_length is not None:
            validate_integer(self.max_length, Option("max_length"), 1)
        if self.max_rules is not None:
            validate_integer(self.max_rules, Option("max_rules"), 1, MAX_STORABLE_RULES)
        if self.non_redundant and self.targets:
            raise UsageError(
                "An index has one scope.",
                hint="Give either {option.non_redundant} or {option.target}.",
                code="conflicting_scopes",
            )
        if self.non_redundant and self.max_length:
            raise UsageError(
                "{option.non_redundant} stores the longest form of each rule.",
                hint="Leave out {option.max_length}.",
                code="non_redundant_with_max_length",
            )

    @property
    def is_support_a_count(self) -> bool:
        """Whether `min_support` is a number of baskets, such as "12/N"."""
        return str(self.min_support).upper().endswith("/N")

    @property
    def scope(self) -> Scope:
        """The rules to store."""
        return Scope(non_redundant=bool(self.non_redundant), targets=self.targets or [])

    @property
    def scope_option_name(self) -> str | None:
        """The keyword that selects the scope, or None if all rules are stored."""
        if self.non_redundant:
            return "non_redundant"
        return "target" if self.targets else None


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """The options that apply to every source. `BuildKeywords` describes them."""

    settings: MiningSettings
    resources: Resources
    all_rules: bool
    keep_baskets: bool
    force: bool


@dataclass(frozen=True, kw_only=True)
class IngestOptions:
    """The options of `ingest`. `IngestKeywords` describes them."""

    build: BuildOptions
    read_keywords: Mapping[str, Any]
    """The fields of `ReadOptions` that are set. An append merges them with the stored ones before
    their combination can be validated."""
    append: bool
    where: str | None
    level: str | None
    group_by: str | None
    spark: Any


def parse_build_options(**keywords: Unpack[BuildKeywords]) -> BuildOptions:
    """Validate `keywords`, so that a UsageError is raised before any input is read."""
    return _parse_build_keywords(keywords)


def parse_ingest_options(**keywords: Unpack[IngestKeywords]) -> IngestOptions:
    """Validate `keywords`, other than the read options, and reject unknown ones."""
    allowed_names = IngestKeywords.__annotations__.keys()
    if unknown_names := keywords.keys() - allowed_names:
        raise UsageError(
            "ingest has no option {name!r}.",
            hint="It has {allowed_names}.",
            code="unknown_option",
            name=min(unknown_names),
            allowed_names=", ".join(allowed_names),
        )
    read_option_names = {field.name for field in fields(ReadOptions)}
    return IngestOptions(
        build=_parse_build_keywords(keywords),
        read_keywords={
            name: value
            for name, value in keywords.items()
            if name in read_option_names and _is_set(value)
        },
        append=bool(keywords.get("append")),
        where=keywords.get("where"),
        level=keywords.get("level"),
        group_by=keywords.get("group_by"),
        spark=keywords.get("spark"),
    )


def _parse_build_keywords(keywords: BuildKeywords) -> BuildOptions:
    confidence = keywords.get("min_confidence")
    settings = MiningSettings(
        min_support=keywords.get("min_support"),
        min_confidence=None if confidence is None else parse_threshold(confidence, "confidence"),
        max_length=keywords.get("max_length"),
        max_rules=keywords.get("max_rules"),
        non_redundant=True if keywords.get("non_redundant") else None,
        targets=_parse_target_terms(keywords.get("target")),
    )
    return BuildOptions(
        settings=settings,
        resources=Resources.from_options(keywords.get("threads"), keywords.get("memory_limit")),
        all_rules=bool(keywords.get("all_rules")),
        keep_baskets=bool(keywords.get("keep_baskets")),
        force=bool(keywords.get("force")),
    )


def _parse_target_terms(target: ItemTerms | None) -> list[str] | None:
    """Return the normalized terms of `target`, or None if there are none."""
    if target is None:
        return None
    terms = [target] if isinstance(target, str) or not isinstance(target, Iterable) else target
    return [normalize_item_name(str(term)) for term in terms] or None


def _is_set(value: object) -> bool:
    """The command line passes an empty tuple for a repeatable option that is not set."""
    return value is not None and not (isinstance(value, tuple | list) and not value)
