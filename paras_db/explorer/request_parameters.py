"""Parse and validate a request's query string, the only input that the browser sends."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from werkzeug.datastructures import MultiDict
from werkzeug.exceptions import Conflict

from paras_db.errors import LimitError, UsageError
from paras_db.explorer.controls import parse_searches, require_control
from paras_db.explorer.index_loader import IndexLoader, IndexVersion
from paras_db.explorer.slices import SEGMENT_PREFIX, make_slice_limit_error, parse_selection
from paras_db.model.measures import MEASURES
from paras_db.model.thresholds import AXES, Setting, parse_threshold
from paras_db.output.charts.grid import list_y_measures
from paras_db.output.charts.spec import Size
from paras_db.query.builder import QueryBuilder
from paras_db.query.option_values import validate_choice
from paras_db.query.options import BasketSelection, RuleFilters, RuleOptions
from paras_db.query.rule_query import RuleQuery
from paras_db.runtime.resources import validate_integer

_SEARCH_PARAMETERS = ("item", "antecedent", "consequent")
_KNOWN_PARAMETERS = (
    *("support", "confidence", "y", "least", "pin_support", "pin_confidence", "change"),
    *("non_redundant", "productive", *_SEARCH_PARAMETERS),
    *("sort", "ascending", "page", "rule", "if", "then", "focus", "cross_category"),
    *("from", "to", "level", "group_by", "etag", "width", "height"),
)
_MAX_SEARCH_TERMS = 20
_MAX_INTEGER_DIGITS = 20
_MAX_PAGE = 10**9
_MIN_CHART_PIXELS = 300
_MAX_CHART_PIXELS = 2000


@dataclass(frozen=True)
class RequestParameters:
    """The query string of one request. Each accessor raises UsageError for an invalid value."""

    loader: IndexLoader
    arguments: MultiDict[str, str]

    def __post_init__(self) -> None:
        for name in self.arguments:
            if name not in _KNOWN_PARAMETERS and not name.startswith(SEGMENT_PREFIX):
                raise UsageError(
                    "There is no parameter {name!r}.",
                    hint="Use {known_names}.",
                    code="unknown_parameter",
                    name=name,
                    known_names=", ".join(_KNOWN_PARAMETERS),
                )

    @cached_property
    def index_version(self) -> IndexVersion:
        """The current index. Raises Conflict if the page was loaded from another version."""
        version = self.loader.get_current_version()
        if self.arguments.get("etag", version.etag) != version.etag:
            raise Conflict("The index has been replaced. Reload the page.")
        return version

    @cached_property
    def requested_selection(self) -> BasketSelection:
        """The slice and the level of the request, without those that started the explorer."""
        return parse_selection(self.arguments, self.index_version.session.info)

    @cached_property
    def builder(self) -> QueryBuilder:
        """A query builder for the requested slice and level."""
        session, requested = self.index_version.session, self.requested_selection
        try:
            return self.loader.resolve_slice(session, requested)
        except LimitError:
            raise make_slice_limit_error(session, self.loader.merge_selection(requested)) from None

    @cached_property
    def setting_builder(self) -> QueryBuilder:
        """A builder for the same baskets, which reaches the setting and the pinned one."""
        basket_count = self.builder.info.baskets
        thresholds = [
            min(
                parse_threshold(text, axis, basket_count if axis == "support" else None)
                for text in (self.get_required(axis), *self.arguments.getlist(f"pin_{axis}"))
            )
            for axis in AXES
        ]
        return self.loader.resolve_setting(self.builder, (thresholds[0], thresholds[1]))

    def get_required(self, name: str) -> str:
        """Return the text of the parameter `name`, which must be present."""
        if name not in self.arguments:
            raise UsageError(
                "The parameter {name} is missing.",
                hint="Add it to the address.",
                code="missing_parameter",
                name=name,
            )
        return self.arguments[name]

    def parse_boolean(self, name: str) -> bool:
        """Parse "0" or "1". The default is False."""
        return validate_choice(self.arguments.get(name, "0"), name, ("0", "1")) == "1"

    def parse_page(self) -> int:
        """Parse the page number. The default is 1."""
        return self._parse_integer("page", 1, _MAX_PAGE)

    def parse_rule_sides(self) -> tuple[list[str], list[str]]:
        """Parse the item names in `if` and `then`, or look up those of the rule id in `rule`."""
        if "rule" in self.arguments:
            rule_id = self._parse_integer("rule", 1, max(1, self.builder.info.rules))
            return self.builder.resolve_rule(rule_id).fetch_sides()
        for name in ("if", "then"):
            self.get_required(name)
        return self.arguments.getlist("if"), self.arguments.getlist("then")

    def parse_cross_category(self) -> str | None:
        """Parse the category in which no two items of a finding may be the same."""
        if "cross_category" not in self.arguments:
            return None
        require_control(self.builder.session, "cross_category")
        categories = tuple(self.builder.info.categories)
        return validate_choice(self.arguments["cross_category"], "cross_category", categories)

    def parse_chart_size(self) -> Size:
        return (
            self._parse_integer("width", _MIN_CHART_PIXELS, _MAX_CHART_PIXELS),
            self._parse_integer("height", _MIN_CHART_PIXELS, _MAX_CHART_PIXELS),
        )

    def parse_y_measure(self) -> str:
        """Parse the measure on the map's vertical axis."""
        measure = self.arguments.get("y", "confidence")
        if measure != "confidence":
            require_control(self.builder.session, "y")
        return validate_choice(measure, "y", list_y_measures(self.builder.info))

    def parse_filters(self) -> RuleFilters:
        """Parse the item searches, `productive` and `non_redundant`."""
        return RuleFilters.from_keywords(self._parse_filter_keywords())

    def parse_rule_query(self) -> RuleQuery:
        """Parse the table's query: the rules at the setting, or with `change`, a diff."""
        keywords = self._parse_filter_keywords()
        keywords["ascending"] = self.parse_boolean("ascending")
        sort = self.arguments.get("sort", "lift")
        keywords["sort"] = validate_choice(sort, "sort", tuple(MEASURES))
        y_measure = self.parse_y_measure()
        if y_measure != "confidence":
            keywords[f"min_{y_measure}"] = self.get_required("least")
        since = None
        if "change" in self.arguments:
            choices = ("changed", "gained", "lost")
            change = validate_choice(self.arguments["change"], "change", choices)
            keywords["change"] = None if change == "changed" else change
            since = self._parse_setting("pin_support", "pin_confidence")
        setting = self._parse_setting("support", "confidence")
        options = RuleOptions.from_keywords(keywords)
        return RuleQuery.create(setting, options, self.builder.info, since)

    def parse_pinned_setting(self) -> Setting | None:
        if "pin_support" not in self.arguments and "pin_confidence" not in self.arguments:
            return None
        return self._parse_setting("pin_support", "pin_confidence")

    def _parse_setting(self, support_name: str, confidence_name: str) -> Setting:
        support, confidence = self.get_required(support_name), self.get_required(confidence_name)
        return self.setting_builder.parse_setting(support, confidence)

    def _parse_filter_keywords(self) -> dict[str, Any]:
        terms_by_side = {
            side: [term for term in self.arguments.getlist(side) if term]
            for side in _SEARCH_PARAMETERS
        }
        if sum(map(len, terms_by_side.values())) > _MAX_SEARCH_TERMS:
            raise UsageError(
                "There are more than {maximum} item searches.",
                hint="Remove some.",
                code="too_many_searches",
                maximum=_MAX_SEARCH_TERMS,
            )
        session, is_productive = self.builder.session, self.parse_boolean("productive")
        if is_productive:
            require_control(session, "productive")
        return {
            **parse_searches(session, terms_by_side),
            "productive": is_productive,
            "non_redundant": self.parse_boolean("non_redundant"),
        }

    def _parse_integer(self, name: str, minimum: int, maximum: int) -> int:
        """Parse an integer in a range. The default is `minimum`."""
        text = self.arguments.get(name, str(minimum))
        is_integer = text.isdecimal() and len(text) <= _MAX_INTEGER_DIGITS
        return validate_integer(int(text) if is_integer else text, name, minimum, maximum)
