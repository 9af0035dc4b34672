"""Sentences that describe a stable region, the result of Q2."""

import math
from dataclasses import dataclass

from paras_db.model.thresholds import (
    AXES,
    describe_region_bounds,
    format_axis_value,
    list_region_axes,
)
from paras_db.query.rule_query import RuleQuery
from paras_db.runtime.formatting import format_count
from paras_db.storage.session import Row


def describe_region(
    query: RuleQuery, region: Row, steps: list[Row], basket_count: int
) -> list[str]:
    """Return the lines that describe `region`, the Q2 row of `query`, and its `q2_steps` rows."""
    axes = list(list_region_axes(region))
    thresholds: Row = dict(zip(AXES, query.setting, strict=True))
    thresholds |= {axis: query.filters[f"min_{axis}"] for axis in axes if axis not in AXES}
    description = _RegionDescription(query, region, axes, thresholds, basket_count)
    return [
        *description.describe_bounds(),
        *description.describe_next_thresholds(),
        *description.describe_steps(steps),
    ]


def can_raise_threshold(axis: str, upper_bound: float | None) -> bool:
    """Return whether a valid threshold on `axis` exists above a region's `upper_bound`."""
    return upper_bound is not None and upper_bound < (1 if axis in AXES else math.inf)


@dataclass(frozen=True)
class _RegionDescription:
    """The parts of the description. `thresholds` has the requested value on each of `axes`."""

    query: RuleQuery
    region: Row
    axes: list[str]
    thresholds: Row
    basket_count: int

    def describe_bounds(self) -> list[str]:
        """State the rule count, the range on each axis, and the rules that the region owns."""
        region = self.region
        bounds = describe_region_bounds(region, self.basket_count, self.thresholds)
        lines = [f"{format_count(region['total_rules'], 'rule')}. The answer is the same for"]
        lines += [self._format_axis_line(axis, text) for axis, text in bounds.items()]
        if region["own_rules"] and not self.query.filters:
            lines.append(
                f"This is region {region['region_id']}, which owns {region['own_rules']:,} of them."
            )
        return lines

    def describe_next_thresholds(self) -> list[str]:
        """State the nearest thresholds that add rules, and those that remove rules."""
        decreases, increases = [], []
        for axis in self.axes:
            next_value, upper_bound = self.region[f"next_{axis}"], self.region[f"upper_{axis}"]
            if next_value is not None:
                decreases.append(f"lower {axis} to {self._format_value(axis, next_value)}")
            if can_raise_threshold(axis, upper_bound):
                increases.append(f"raise {axis} above {self._format_value(axis, upper_bound)}")
        # One added rule can make several others redundant, so that count is not monotonic.
        noun = "rules, redundant ones included" if self.query.non_redundant else "rules"
        if decreases:
            lines = [f"For more {noun}, {' or '.join(decreases)}."]
        else:
            lines = ["Lowering just one threshold adds no rules that this index holds."]
        if increases:
            lines.append(f"For fewer {noun}, {' or '.join(increases)}.")
        return lines

    def describe_steps(self, steps: list[Row]) -> list[str]:
        """State for each axis where the rule count halves, doubles and drops sharply."""
        lines = [
            self._format_axis_line(step["axis"], text)
            for step in steps
            if (text := self._describe_step(step))
        ]
        if not lines:
            return []
        qualifier = ", redundant ones too" if self.query.non_redundant else ""
        return [f"The number of rules{qualifier}, by", *lines]

    def _describe_step(self, step: Row) -> str:
        axis, phrases = step["axis"], []
        for verb, prefix in (("halves", "half"), ("doubles", "double")):
            threshold, rule_count = step[f"{prefix}_at"], step[f"{prefix}_rules"]
            if threshold is not None and self.region["total_rules"]:
                phrases.append(f"{verb} at {self._format_value(axis, threshold)}: {rule_count:,}")
        if step["cliff_at"] is not None:
            phrases.append(
                f"a cliff at {self._format_value(axis, step['cliff_at'])}: "
                f"{step['cliff_rules']:,}, but {step['past_cliff_rules']:,} above it"
            )
        return "; ".join(phrases)

    def _format_value(self, axis: str, value: float) -> str:
        """Format `value` with enough digits to differ from the threshold and the bounds."""
        lower, upper = self.region[f"lower_{axis}"], self.region[f"upper_{axis}"]
        return format_axis_value(
            axis, value, self.basket_count, self.thresholds[axis], lower, upper
        )

    def _format_axis_line(self, axis: str, text: str) -> str:
        width = max(map(len, self.axes))
        return f"  {axis:<{width}} {text}"
