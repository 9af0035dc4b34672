"""A temporary index in memory, for a query that the stored index cannot answer."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from paras_db.errors import LimitError
from paras_db.indexing.baskets.selection import fetch_baskets
from paras_db.indexing.baskets.store import BasketRows, StoredBaskets
from paras_db.indexing.baskets_by_customer import group_baskets
from paras_db.indexing.destination import MemoryDestination
from paras_db.indexing.manifest import IngestManifest
from paras_db.indexing.options import MiningSettings
from paras_db.indexing.pipeline import run_pipeline
from paras_db.indexing.rule_miner import MinedRules, RuleMiner
from paras_db.indexing.source import LoadContext, LoadedSource
from paras_db.messages import Message, join_messages
from paras_db.model.dataset import Dataset
from paras_db.model.scope import Scope
from paras_db.rules.rule_set import RuleSet
from paras_db.runtime.resources import Resources, count_usable_cores
from paras_db.storage.info import IndexInfo
from paras_db.storage.session import Session

_MAX_INEXPENSIVE_RULES = 300_000
_SINGLE_CONSEQUENT_HINT = Message(
    "Or ask for one {option.consequent}, with {option.productive:True} and "
    "{option.max_consequent:1}."
)


@dataclass(frozen=True)
class TemporaryIndex:
    """An open temporary index, with its rules and its baskets, which have all their items."""

    session: Session
    rule_set: RuleSet
    baskets: StoredBaskets


@dataclass(frozen=True)
class _SelectionSource:
    """Baskets that were selected from an index. If `mined_items` is set, no other item is mined."""

    parent_info: IndexInfo
    parent_manifest: IngestManifest
    baskets: StoredBaskets
    mined_items: list[str] | None

    @contextmanager
    def load(self, settings: MiningSettings, context: LoadContext) -> Iterator[LoadedSource]:
        info, baskets = self.parent_info, self.baskets
        mined = baskets if self.mined_items is None else baskets.restrict_to_items(self.mined_items)
        with closing(context.create_store()) as store:
            store.add_batches(mined.iter_baskets(), context.resources.threads)
            yield LoadedSource(
                dataset=Dataset(layout=info.layout, sources=info.sources, notes=baskets.notes),
                settings=settings,
                manifest=replace(self.parent_manifest, mining_settings={}, content_hashes=[]),
                store=store,
                stored_baskets=baskets,
                keep_baskets=True,
                hides_equivalent_findings=bool(info.targets),
                release_store=store.close,
            )


@dataclass(frozen=True)
class _QueryFloors:
    """The floors that a query needs. `build_temporary_index` describes the fields."""

    min_support: float | None
    min_confidence: float
    preferred_confidence: float
    include_automatic_floor: bool

    def mine_rules(self, miner: RuleMiner) -> MinedRules:
        """Mine at these floors or below. The result has no notes: the floors are not the user's."""
        if self.min_support is None or self.include_automatic_floor:
            mined = miner.mine_at_floors(None, self.preferred_confidence)
            if self.min_support is None or mined.min_support <= self.min_support:
                return replace(mined, notes=[])
        is_inexpensive = (
            self.preferred_confidence == self.min_confidence
            or bool(miner.settings.targets)
            or miner.has_at_most_rules(self.min_support, _MAX_INEXPENSIVE_RULES)
        )
        confidence = self.preferred_confidence if is_inexpensive else self.min_confidence
        return miner.mine_at_floors(self.min_support, confidence)


def select_baskets(
    parent: Session,
    where: str | None,
    level: str | None,
    group_by: str | None = None,
    *,
    invert: bool = False,
) -> StoredBaskets:
    """Return the baskets of `parent` that pass `where`, or with `invert` all that do not.

    With `level`, each item is replaced by its value of that category. With `group_by`, the
    selected baskets of each customer become one.
    """
    rows = BasketRows(parent.memory_bytes // 4, None)
    baskets = fetch_baskets(parent, rows, where, invert=invert)
    if level is not None:
        baskets = baskets.map_to_category(level)
    return group_baskets(baskets, group_by)


def build_temporary_index(
    parent: Session,
    baskets: StoredBaskets,
    min_support: float | None,
    min_confidence: float,
    preferred_confidence: float | None = None,
    *,
    include_automatic_floor: bool = False,
    mined_items: list[str] | None = None,
    scope: Scope | None = None,
    where: str | None = None,
    level: str | None = None,
) -> TemporaryIndex:
    """Mine `baskets` into an index in memory.

    Args:
        parent: The index that `baskets` were selected from.
        baskets: The baskets to mine and keep.
        min_support: The highest acceptable support floor, or None for the automatic one.
        min_confidence: The highest acceptable confidence floor.
        preferred_confidence: A lower confidence floor to use where it costs little. Rule ids
            depend on the confidence floor, but not on the support floor.
        include_automatic_floor: Use the automatic support floor if it is below `min_support`.
        mined_items: The only items to mine, with no limit on the length of a rule.
        scope: The rules to store. The default is all of them.
        where, level: The selection that gave `baskets`, which the session records.

    Raises:
        LimitError: There are too many rules or itemsets at these floors.
    """
    scope = scope or Scope()
    settings = MiningSettings(
        max_length=parent.info.max_length if mined_items is None else None,
        non_redundant=scope.non_redundant,
        targets=scope.targets,
    )
    if preferred_confidence is None:
        preferred_confidence = min_confidence
    floors = _QueryFloors(
        min_support, min_confidence, preferred_confidence, include_automatic_floor
    )
    source = _SelectionSource(
        parent.info, IngestManifest.from_session(parent), baskets, mined_items
    )
    destination = MemoryDestination(parent.path, where, level)
    resources = Resources(count_usable_cores(), parent.memory_bytes)
    try:
        rule_set = run_pipeline(
            source, settings, destination, resources, mine_rules=floors.mine_rules
        )
    except LimitError as error:
        raise _make_query_limit_error(error, parent, scope) from None
    return TemporaryIndex(destination.open_session(), rule_set, baskets)


def _make_query_limit_error(error: LimitError, parent: Session, scope: Scope) -> LimitError:
    """Restate the `error` of an ingest for a query, and keep its remedies."""
    hints = [Message("Raise it, or ingest {path} into a new file.", path=parent.path), error.hint]
    if not scope.is_scoped:
        hints.append(_SINGLE_CONSEQUENT_HINT)
    return LimitError(
        "That setting has too many rules to mine for one answer.",
        hint=join_messages(hints),
        code="temporary_index_too_large",
        path=parent.path,
    )
