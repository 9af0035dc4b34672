"""Choose the index that answers a query: the stored one, or a temporary one of its kept baskets."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from paras_db.errors import DerivedWarning, UsageError
from paras_db.messages import Message, Option
from paras_db.model.scope import Scope
from paras_db.model.thresholds import Threshold, parse_threshold
from paras_db.query.coverage import CONSEQUENT_FILTERS, QueryRequirements, make_scope_error
from paras_db.query.options import BasketSelection, RuleFilters
from paras_db.runtime.warning_location import get_caller_stack_level
from paras_db.storage.session import Session, require_baskets

NoteCallback: TypeAlias = Callable[[str], object]

_MAX_CACHED_INDEXES = 3
_BELOW_FLOORS_NOTE = "That is below this index's floors, so the answer was mined from its baskets."
_OUTSIDE_SCOPE_NOTE = (
    "That is outside this index's scope, so the answer is a full index's, mined from its baskets."
)


@dataclass(frozen=True)
class IndexRequest:
    """What the index that answers a query must contain.

    Attributes:
        selection: The baskets that it is mined from.
        requirements: What its scope must cover.
        supports, confidences: The thresholds that its floors must reach. None is ignored.
        needs_lower_settings: Whether the result also depends on the rules below those thresholds,
            so that a temporary index must reach an automatic floor too.
    """

    selection: BasketSelection
    requirements: QueryRequirements
    supports: Sequence[Threshold | None] = ()
    confidences: Sequence[Threshold | None] = ()
    needs_lower_settings: bool = False

    def parse_min_support(self, basket_count: int) -> float | None:
        """Return the lowest of `supports` among `basket_count` baskets, if there is one."""
        supports = [support for support in self.supports if support is not None]
        return min((parse_threshold(s, "support", basket_count) for s in supports), default=None)

    def parse_min_confidence(self) -> float:
        """Return the lowest of `confidences`, or 1 if there is none."""
        confidences = [confidence for confidence in self.confidences if confidence is not None]
        return min((parse_threshold(c, "confidence") for c in confidences), default=1.0)

    def is_within_floors(self, session: Session) -> bool:
        """Return whether the floors of the index reach all thresholds."""
        info = session.info
        if self.parse_min_confidence() < info.min_confidence:
            return False
        support = self.parse_min_support(info.baskets)
        return support is None or support >= info.min_support


@dataclass(frozen=True)
class _CachedIndex:
    """A temporary index, and the request that it was mined for."""

    session: Session
    selection: BasketSelection
    scope: Scope
    has_automatic_floor: bool


class _TemporaryIndexCache:
    """The temporary indexes that were mined last from one index, the newest first."""

    def __init__(self) -> None:
        self._entries: tuple[_CachedIndex, ...] = ()

    def find_index(self, request: IndexRequest, scope: Scope) -> Session | None:
        """Return a cached index with this scope that satisfies `request`, if there is one."""
        for entry in self._entries:
            if (
                (entry.selection, entry.scope) == (request.selection, scope)
                and (entry.has_automatic_floor or not request.needs_lower_settings)
                and request.is_within_floors(entry.session)
            ):
                return entry.session
        return None

    def add(self, entry: _CachedIndex) -> None:
        """Add `entry`. An evicted index is not closed, because a result may still be reading it."""
        self._entries = (entry, *self._entries[: _MAX_CACHED_INDEXES - 1])


def warn_about_derived_result(note: str) -> None:
    """Issue `note` as a DerivedWarning from the caller's own code."""
    warnings.warn(note, DerivedWarning, stacklevel=get_caller_stack_level())


@dataclass(frozen=True)
class IndexResolver:
    """Resolves each query to an index, and reports what the user should know about that choice.

    Attributes:
        session: The stored index.
        on_note: Receives each note.
        allows_mining: Whether a result may come from a temporary index.
    """

    session: Session
    on_note: NoteCallback = warn_about_derived_result
    allows_mining: bool = True

    def resolve_request(self, request: IndexRequest) -> Session:
        """Return the index for `request`, and report why it is not the stored one."""
        if request.selection:
            self.require_mining()
        if not self.allows_mining:
            return self.session
        session = resolve_index(self.session, request)
        for note in _describe_sparse_consequents(session, request.requirements.filters):
            self.on_note(note)
        stored_info = self.session.info
        if stored_info.is_scoped and session.info.scope != stored_info.scope:
            self.report_temporary_index(session, _OUTSIDE_SCOPE_NOTE)
        else:
            self.report_temporary_index(session, None if request.selection else _BELOW_FLOORS_NOTE)
        return session

    def report_temporary_index(self, session: Session, reason: str | None = None) -> None:
        """Report `reason` and the notes of `session`, unless that is the stored index."""
        if session is self.session:
            return
        self.require_mining()
        if reason:
            self.on_note(reason)
        for note in session.notes:
            self.on_note(note)

    def require_mining(self) -> None:
        """Raise UsageError if results must come from the stored index."""
        if not self.allows_mining:
            raise UsageError(
                "Plain SQL cannot mine baskets.",
                hint="Save them as an index with `slice` first.",
                code="mining_in_sql",
            )


def resolve_index(session: Session, request: IndexRequest) -> Session:
    """Return `session` if it satisfies `request`, and otherwise an index mined from its baskets.

    Without kept baskets, a request outside the scope raises BelowFloorError. One below the floors
    returns `session`, for `parse_covered_setting` to refuse.
    """
    info, selection = session.info, request.selection
    selection.validate(session)
    is_within_floors = request.is_within_floors(session)
    scope = choose_scope(
        session,
        selection,
        request.requirements,
        request.parse_min_support(info.baskets),
        request.parse_min_confidence(),
    )
    if scope == info.scope and not selection and (is_within_floors or not info.keeps_baskets):
        return session

    # The rules of one target are far fewer than all rules, so they can be mined at a lower support.
    has_support = request.parse_min_support(info.baskets) is not None
    exceeds_stored_index = info.is_scoped or not is_within_floors
    if has_support and exceeds_stored_index and selection.level is None and not scope.is_scoped:
        target_scope = request.requirements.find_equivalent_target_scope(session)
        if target_scope is not None:
            scope, request = target_scope, replace(request, needs_lower_settings=False)

    cache = session.get_cache(_TemporaryIndexCache)
    temporary_index = cache.find_index(request, scope)
    if temporary_index is None:
        temporary_index = _mine_temporary_index(session, request, scope)
        cache.add(_CachedIndex(temporary_index, selection, scope, request.needs_lower_settings))
    return temporary_index


def choose_scope(
    session: Session,
    selection: BasketSelection,
    requirements: QueryRequirements,
    support: float | None = None,
    confidence: float = 0.0,
) -> Scope:
    """Return the index's own scope if that covers the query, and otherwise the full scope.

    Raises BelowFloorError in the second case if the index keeps no baskets. `support` and
    `confidence` are the floors of the ingest that the error suggests.
    """
    info = session.info
    if selection.level is not None and info.targets:  # Categories replace the target items.
        return Scope()
    uncovered_part = requirements.describe_uncovered_part(session, info.scope)
    if uncovered_part is None:
        return info.scope
    if info.keeps_baskets:
        return Scope()
    new_scope = requirements.suggest_covering_scope(session)
    raise make_scope_error(session, uncovered_part, support, confidence, new_scope)


def resolve_index_with_baskets(
    session: Session,
    selection: BasketSelection,
    feature: str | Option,
    items: list[str] | None = None,
) -> Session:
    """Return an index that keeps the selected baskets, for a query that needs few rules or none.

    With `items`, it has all rules among them. `feature` names the query in the error for an index
    without kept baskets.
    """
    if selection.group_by is not None:
        selection.validate(session)
    require_baskets(session, feature)
    if not selection and items is None:
        return session

    from paras_db.indexing.temporary_index import build_temporary_index, select_baskets

    baskets = select_baskets(session, **selection.to_keywords())
    return build_temporary_index(
        session,
        baskets,
        0,
        0,
        mined_items=items or [],
        where=selection.where,
        level=selection.level,
    ).session


def _mine_temporary_index(session: Session, request: IndexRequest, scope: Scope) -> Session:
    from paras_db.indexing.temporary_index import build_temporary_index, select_baskets

    selection, confidence = request.selection, request.parse_min_confidence()
    baskets = select_baskets(session, **selection.to_keywords())
    # Rule ids depend on the confidence floor, so the stored floor keeps the stored ids.
    preferred_confidence = 0.0 if selection else min(confidence, session.info.min_confidence)
    return build_temporary_index(
        session,
        baskets,
        request.parse_min_support(baskets.rows.count),
        confidence,
        preferred_confidence,
        include_automatic_floor=request.needs_lower_settings,
        scope=scope,
        where=selection.where,
        level=selection.level,
    ).session


def _describe_sparse_consequents(session: Session, filters: RuleFilters) -> list[Message]:
    """Return a note for each often empty column of a table that the consequent filters name."""
    terms = [term for name in CONSEQUENT_FILTERS for term in filters.values.get(name, ())]
    return [
        Message(
            "Many cells of {column!r} are empty, and each counts against these rules. To leave "
            "such rows out, ingest with {target}.",
            column=column,
            target=Option("target", column),
        )
        for column in session.info.sparse_columns
        if any(term.startswith(f"{column}=") for term in terms)
    ]
