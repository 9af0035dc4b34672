"""The scopes of an index, and the one table of the queries that each scope can answer.

`query.coverage` reads the table to refuse a query in Python, and the SQL templates read it to
generate the same refusals in the stored macros.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from paras_db.messages import Option
from paras_db.model.filters import INHERITED_FILTERS, RULE_FILTERS
from paras_db.runtime.formatting import format_item_list

ScopeName: TypeAlias = Literal["full", "non_redundant", "target"]
QueryKind: TypeAlias = Literal[
    "rules",  # q1, q2, q3, rules_at, diff and region: the rules at a setting.
    "counts",  # suggest and count_grid along confidence.
    "measure_counts",  # The same along any other measure.
    "findings",
    "itemsets",  # All frequent itemsets.
    "closed_itemsets",  # Closed or maximal itemsets, and the view `itemsets`.
    "shorter_rules",  # The rules that `explain` lists for parts of the antecedent.
    "all_rules",  # recommend, evaluate, plots of items, and explain for any rule.
]
QUERY_KINDS: tuple[QueryKind, ...] = get_args(QueryKind)

NON_REDUNDANT_SCOPE_FILTERS = (
    *INHERITED_FILTERS,
    *("min_lift", "min_leverage", "min_conviction", "min_jaccard", "min_cosine", "min_kulczynski"),
    *("min_certainty", "min_zhangs_metric", "max_antecedent_support"),
)
"""The filters that stay exact in the non-redundant scope. If a rule passes one, so does the stored
rule at its location that dominates it, whose consequent has at most the same count."""

_MAX_LISTED_TARGETS = 8


@dataclass(frozen=True)
class ScopeCoverage:
    """The queries that a scope answers exactly.

    Attributes:
        supported_filters: The filters that each kind of query may use. A kind that is not a key is
            refused, whatever its filters.
        max_consequent_size: The size of the longest stored consequent, if it is bounded. A greater
            `min_consequent` is refused.
        requires_target_consequent: Whether consequents contain only targets, and antecedents none.
            A required item term is refused if none of its matches can occur on its side.
    """

    supported_filters: Mapping[QueryKind, tuple[str, ...]]
    max_consequent_size: int | None = None
    requires_target_consequent: bool = False

    def supports(self, kind: QueryKind) -> bool:
        """Return whether the scope answers an unfiltered query of this `kind`."""
        return kind in self.supported_filters

    def list_refused_filters(self, kind: QueryKind) -> list[str]:
        """Return the filters that a query of this `kind` may not use, in declaration order."""
        supported = self.supported_filters.get(kind, ())
        return [name for name in RULE_FILTERS if name not in supported]


SCOPE_COVERAGE: Mapping[ScopeName, ScopeCoverage] = {
    "full": ScopeCoverage(dict.fromkeys(QUERY_KINDS, RULE_FILTERS)),
    "non_redundant": ScopeCoverage(
        {
            "rules": NON_REDUNDANT_SCOPE_FILTERS,
            "counts": INHERITED_FILTERS,
            "findings": RULE_FILTERS,
            "closed_itemsets": RULE_FILTERS,
        }
    ),
    "target": ScopeCoverage(
        dict.fromkeys(
            ("rules", "counts", "measure_counts", "findings", "shorter_rules"), RULE_FILTERS
        ),
        max_consequent_size=1,
        requires_target_consequent=True,
    ),
}


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Which rules an index stores. The default is all of them.

    Attributes:
        non_redundant: Only the rules that are non-redundant at some setting.
        targets: Only the productive rules that predict one of these items from none of them.
    """

    non_redundant: bool = False
    targets: list[str] = field(default_factory=list)

    @property
    def is_scoped(self) -> bool:
        return self.non_redundant or bool(self.targets)

    @property
    def scope(self) -> "Scope":
        """A plain `Scope`, without the fields that a subclass adds."""
        return Scope(non_redundant=self.non_redundant, targets=self.targets)

    @property
    def coverage(self) -> ScopeCoverage:
        """This scope's row of `SCOPE_COVERAGE`."""
        if self.targets:
            return SCOPE_COVERAGE["target"]
        return SCOPE_COVERAGE["non_redundant" if self.non_redundant else "full"]

    def describe_scope(self) -> str:
        """Return a noun phrase for the stored rules, such as "the non-redundant rules"."""
        if not self.targets:
            return "the non-redundant rules" if self.non_redundant else "all rules"
        target_list = format_item_list(self.targets[:_MAX_LISTED_TARGETS])
        if len(self.targets) > _MAX_LISTED_TARGETS:
            target_list += f" and {len(self.targets) - _MAX_LISTED_TARGETS:,} more"
        return f"the productive rules for {target_list}"

    def list_scope_options(self) -> list[Option]:
        """Return the options of an ingest that select this scope."""
        options = [Option("non_redundant", True)] if self.non_redundant else []
        return options + [Option("target", target) for target in self.targets]
