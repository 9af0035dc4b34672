"""The floors, `max_length` and scope that an index inherits from the index it is built from."""

from dataclasses import replace

from paras_db.errors import DataError
from paras_db.indexing.manifest import IngestManifest
from paras_db.indexing.options import MiningSettings
from paras_db.indexing.stored_input import StoredInput
from paras_db.indexing.support_search import MIN_AUTOMATIC_COUNT, get_min_automatic_count
from paras_db.model.thresholds import compute_min_count
from paras_db.runtime.formatting import format_item_list
from paras_db.storage.session import Session


def inherit_settings(
    requested: MiningSettings, parent: Session, selected: StoredInput, all_rules: bool
) -> MiningSettings:
    """Fill the unset fields of `requested` from `parent`, of which `selected` are the baskets.

    With `all_rules`, the scope and `max_length` are not inherited.
    """
    settings = selected.manifest.fill_settings(requested, all_rules)
    if settings.targets and not requested.targets:
        settings = replace(settings, targets=_select_targets(settings.targets, parent, selected))
    if requested.min_support is not None:
        return settings

    parent_count = compute_min_count(parent.info.min_support, parent.info.baskets)
    if settings.is_support_a_count and parent_count > selected.baskets.rows.count:
        settings = replace(settings, min_support=1)
    min_count = min(parent_count, MIN_AUTOMATIC_COUNT)
    if settings.min_support is None:  # Version 0.2 chose 1 basket for inputs of up to 999.
        min_count = max(min_count, get_min_automatic_count(parent.info.baskets))
    return replace(settings, inherited_count=max(min_count, settings.inherited_count or 1))


def _select_targets(terms: list[str], parent: Session, selected: StoredInput) -> list[str] | None:
    """Return the inherited target `terms`, without the items that `selected` lacks."""
    if selected.manifest.level != IngestManifest.from_session(parent).level:
        return None  # The targets are items, and the selection contains categories.
    parent_targets = parent.info.targets
    names = set(selected.baskets.item_names.to_pylist())
    present_targets = [target for target in parent_targets if target in names]
    if not present_targets:
        raise DataError(
            "No selected basket contains the inherited target {targets}.",
            hint="Give another {option.target}, or {option.all_rules:True}.",
            code="inherited_target_absent",
            targets=format_item_list(parent_targets),
        )
    return terms if present_targets == parent_targets else present_targets
