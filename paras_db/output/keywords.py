"""The keyword arguments of `plot` and `write_report`. Importing them needs no extra."""

from typing import Literal, TypeAlias

from paras_db.model.finding_orders import FindingOrder
from paras_db.model.keywords import FilteredSettingKeywords, MeasureName

ChartKind: TypeAlias = Literal["space", "network", "matrix"]


class PlotKeywords(FilteredSettingKeywords, total=False):
    """All keywords of `plot`.

    Attributes:
        kind: The parameter "space" (the default), or a "network" or "matrix" of items.
        y: The measure on the vertical axis of the parameter space. The default is confidence.
        log_support: Whether the support axis is logarithmic. The default depends on the data.
    """

    kind: ChartKind
    y: MeasureName
    log_support: bool | None


class ReportKeywords(FilteredSettingKeywords, total=False):
    """All keywords of `write_report`.

    Attributes:
        sort: The order of the findings. The default is "excess".
        cross_category: A category column. No two items of a finding have the same value in it.
    """

    sort: FindingOrder
    cross_category: str | None
