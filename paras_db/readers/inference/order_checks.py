"""Checks that raise where sampled order lines contradict the options that read them."""

import numpy as np

from paras_db.messages import Message, Option
from paras_db.readers.ambiguity import LayoutCandidate, OptionChanges, make_ambiguity_error
from paras_db.readers.context import ReadContext, format_names, format_value
from paras_db.readers.frames import Frame
from paras_db.readers.inference.order_keys import OrderKey, list_date_columns, rank_order_keys
from paras_db.readers.inference.order_readings import find_returns
from paras_db.readers.inference.order_values import find_line_values, is_order_total
from paras_db.readers.inference.sampled_column import SampledColumn, sample_frame_columns
from paras_db.readers.inference.subtotals import SummaryIdDetector, find_subtotal_labels
from paras_db.readers.sources.headers import SampleRows
from paras_db.runtime.arrays import Bools
from paras_db.runtime.formatting import format_count
from paras_db.runtime.sql_quoting import quote_identifier

_MIN_CONTRADICTING_ORDERS = 3
_MIN_CONTRADICTING_SHARE = 0.05
_MIN_MISSING_ID_SHARE = 0.02
_APPEND_OPTIONS = {"fill_down", "on_conflict", "sql"}


class OrderSample:
    """Sampled order lines as the options of `context` read them, without summary rows.

    Attributes:
        subtotal_labels: The items that mark subtotal rows, in this input or an earlier one.
        id_detector: Recognizes the labels of summary rows in the first id column.
        key: The key of the remaining rows.
    """

    def __init__(self, frame: Frame, rows: SampleRows, context: ReadContext) -> None:
        self._frame, self._rows, self._context = frame, rows, context
        self._columns = sample_frame_columns(frame, range(len(frame.header)), rows)
        for name in context.options.get_values("fill_down"):
            index = frame.resolve_column(name)
            self._columns[index] = self._columns[index].fill_down()
        [id_column, *_], [item] = self._get_columns("id"), self._get_columns("item")
        self.id_detector = SummaryIdDetector(id_column, item)
        labels, is_subtotal = find_subtotal_labels(self._columns, id_column, item)
        self.subtotal_labels = sorted({*labels, *(context.conventions.subtotal_labels or [])})
        self._unfiltered_columns = self._columns
        self._keep_rows(item.is_filled & ~is_subtotal)
        self.key = OrderKey(self._get_columns("id"), self._columns)

    def check_missing_ids(self) -> None:
        """Raise if an id column has its value on the first line of each order only."""
        # The id may also be on a line of its own, without an item.
        unfiltered_ids = [
            self._unfiltered_columns[self._columns.index(c)] for c in self.key.members
        ]
        sparse_ids = [
            column
            for column, unfiltered in zip(self.key.members, unfiltered_ids, strict=True)
            if unfiltered.is_first_line_only
            and column.cells.count("") >= max(2, _MIN_MISSING_ID_SHARE * len(column.cells))
        ]
        if not sparse_ids:
            return
        options = self._context.options
        names = [column.name for column in self.key.members if "" in column.cells]
        candidates = [
            LayoutCandidate(
                "such a line belongs to the order above it",
                {"fill_down": options.get_values("fill_down") + names},
            )
        ]
        if not options.is_set("sql") and all(name in self._frame.header for name in names):
            conditions = (f"length(trim({quote_identifier(name)}::VARCHAR)) > 0" for name in names)
            query = f"FROM input WHERE {' AND '.join(conditions)}"
            candidates.append(LayoutCandidate("it belongs to no order", {"sql": query}))
        cause = Message(
            "{column} of {source_name} is empty in {missing_count:,} of the first {line_count:,} "
            "lines, as if only an order's first line had its id",
            column=format_value(sparse_ids[0].name),
            source_name=self._frame.name,
            missing_count=sparse_ids[0].cells.count(""),
            line_count=len(sparse_ids[0].cells),
        )
        raise self._make_error(cause, candidates, "id_on_first_line")

    def check_key(self) -> None:
        """Raise if the key merges orders of several days or stores, unless that is requested."""
        context = self._context
        is_accepted = context.options.on_conflict == "merge" or context.conventions.has_merged_keys
        if is_accepted and context.conventions.has_merged_keys:
            return
        if not self._is_frequent(self._find_suspect_orders(self.key)):
            return
        key = self.key.select_rows(~find_returns(self._columns))
        contradiction = self._find_day_contradiction(key) or self._find_run_contradiction(key)
        if contradiction and is_accepted:
            context.inferred["has_merged_keys"] = True
        elif contradiction:
            cause, candidates = contradiction
            merge = LayoutCandidate("all lines of an id are one basket", {"on_conflict": "merge"})
            is_shipping = key.is_contiguous and any(
                map(key.has_shipping_dates, self._get_dates(key))
            )
            other_dates = [
                candidate for candidate in candidates if "date" in candidate.option_changes
            ]
            other_keys = [candidate for candidate in candidates if candidate not in other_dates]
            ranked = [merge, *other_keys] if is_shipping else [*other_keys, merge]
            raise self._make_error(cause, [*other_dates, *ranked], "key_merges_orders")

    @property
    def has_runs(self) -> bool:
        """Whether the lines of an id tend to be adjacent, unlike those of a shuffled file."""
        return self.key.groups.run_count <= 0.95 * len(self.key.groups.codes)

    def has_recurring_runs(self) -> bool:
        """Return whether the lines come in runs of one id, and many ids have several runs."""
        return self.has_runs and self._is_frequent(self.key.groups.find_fragmented())

    def check_amounts(self) -> None:
        """Raise if the price or amount is the total of the whole order."""
        option_name = "price" if self._context.options.is_set("price") else "amount"
        orders, quantity = self.key.groups, next(iter(self._get_columns("quantity")), None)
        for column in self._get_columns(option_name):
            if not is_order_total(column, orders, quantity) or column.numbers is None:
                continue
            [item] = self._get_columns("item")
            other_columns = [c for c in self.key.other_columns if c not in (item, column)]
            values = find_line_values(other_columns, orders, item, quantity)
            changes: OptionChanges = {"price": None, "amount": None}
            candidates = [LayoutCandidate("the lines have no amounts of their own", changes.copy())]
            if line_column := values.price or values.amount:
                changes["price" if values.price else "amount"] = line_column.name
                if values.price and values.quantity and not quantity:
                    changes["quantity"] = values.quantity.name
                description = f"{line_column.name!r} belongs to each line"
                candidates.insert(0, LayoutCandidate(description, changes))
            cause = Message(
                "{name} {column} has one value for each order, so it is the order's total and not "
                "a line's: the first {orders} total {total}",
                name=Option(option_name),
                column=format_value(column.name),
                orders=format_count(len(orders), "order"),
                total=f"{np.nansum(orders.reduce_values(np.fmax, column.numbers)):,.2f}",
            )
            raise self._make_error(cause, candidates, "order_total_as_amount")

    def _find_suspect_orders(self, key: OrderKey) -> Bools:
        """Return which orders have several runs or dates. This parses no value, so it is fast."""
        is_suspect = key.groups.find_fragmented()
        for date in self._get_columns("date")[:1]:
            is_suspect |= key.groups.find_varying(date.groups)
        return is_suspect

    def _get_dates(self, key: OrderKey) -> list[SampledColumn]:
        """Return the column of the option `date`, or else all that may be the date of an order."""
        columns = key.sample_columns
        if names := self._context.options.get_values("date"):
            return [c for name in names if (c := columns[self._frame.resolve_column(name)]).is_date]
        item = columns[self._frame.resolve_column(str(self._context.options.item))]
        dates = list_date_columns(column for column in columns if column is not item)
        return [
            date
            for date in dates
            if len(date.values) > 1
            and not (item.groups.pair_count > 2 and date.is_determined_by(item))
        ]

    def _find_day_contradiction(
        self, key: OrderKey
    ) -> tuple[Message, list[LayoutCandidate]] | None:
        """Return the cause and the remedies, if orders have several days in each date column."""
        dates = self._get_dates(key)
        if not dates or not all(self._is_frequent(key.find_multi_day_orders(d)) for d in dates):
            return None
        is_multi_day = key.find_multi_day_orders(dates[0])
        example_row = key.groups.first_rows[is_multi_day.argmax()]
        cause = Message(
            "{count:,} of {order_count:,} sampled ids in {source_name}, such as {example}, have "
            "lines on several days in {column}",
            count=int(is_multi_day.sum()),
            order_count=len(key.groups),
            source_name=self._frame.name,
            example=format_value(" | ".join(member.cells[example_row] for member in key.members)),
            column=format_value(dates[0].name),
        )
        candidates = [
            LayoutCandidate(
                f"{date.name!r} is the date of the order",
                {"date": [date.name], "date_format": None},
            )
            for date in list_date_columns(key.other_columns)
            if date.days is not None
            and key.is_contiguous
            and len(date.values) > 1
            and not key.find_multi_day_orders(date).any()
        ]
        compound_keys = [
            compound_key
            for compound_key in self._rank_compound_keys(key)
            if not self._is_frequent(compound_key.find_multi_day_orders(dates[0]))
            and (compound_key.groups.pair_count or any(m.is_date for m in compound_key.members))
        ]
        return cause, [
            *candidates[:1],
            *(self._build_key_candidate(key, k) for k in compound_keys[:1]),
        ]

    def _find_run_contradiction(
        self, key: OrderKey
    ) -> tuple[Message, list[LayoutCandidate]] | None:
        """Return the cause and the remedy, if ids recur in runs that another column separates."""
        if not self.has_recurring_runs():
            return None
        is_fragmented, run_count = key.groups.find_fragmented(), key.groups.run_count
        item = key.sample_columns[self._frame.resolve_column(str(self._context.options.item))]
        for column in key.other_columns:
            # A store or a till has many orders, and is not a property of the item.
            if (
                not 1 < len(column.values) <= run_count / 3
                or column.is_measure
                or not column.is_filled.all()
            ):
                continue
            compound_groups = key.groups.intersect(column.groups)
            separates_runs = compound_groups.find_fragmented().sum() <= 0.1 * is_fragmented.sum()
            if (
                separates_runs
                and len(compound_groups) <= 1.5 * run_count
                and column is not item
                and not column.is_determined_by(item)
            ):
                cause = Message(
                    "{count:,} of {order_count:,} sampled ids in {source_name} recur with another "
                    "{column}",
                    count=int(key.groups.find_varying(column.groups).sum()),
                    order_count=len(key.groups),
                    source_name=self._frame.name,
                    column=format_value(column.name),
                )
                compound_key = OrderKey([*key.members, column], key.sample_columns)
                return cause, [self._build_key_candidate(key, compound_key)]
        return None

    def _rank_compound_keys(self, key: OrderKey) -> list[OrderKey]:
        line_columns = self._context.options.get_values("item", "quantity", "price", "amount")
        line_names = {self._columns[self._frame.resolve_column(name)].name for name in line_columns}
        return [
            compound_key
            for compound_key in rank_order_keys(key.sample_columns, key.members)
            if line_names.isdisjoint(compound_key.names)
            and compound_key.filled_names == key.filled_names
            and not (compound_key.query and self._context.options.is_set("sql"))
        ]

    def _build_key_candidate(self, key: OrderKey, compound_key: OrderKey) -> LayoutCandidate:
        added_names = compound_key.names[len(key.members) :]
        changes: OptionChanges = {"id": self._context.options.get_values("id") + added_names}
        if compound_key.query:
            changes["sql"] = compound_key.query
        return LayoutCandidate(
            f"each id with its {format_names(added_names)} is one order", changes
        )

    def _is_frequent(self, is_contradicting: Bools) -> bool:
        """Return whether more orders contradict the key than late corrections would explain."""
        count, order_count = int(is_contradicting.sum()), len(is_contradicting)
        min_count = max(_MIN_CONTRADICTING_ORDERS, _MIN_CONTRADICTING_SHARE * order_count)
        return count >= min_count

    def _get_columns(self, option_name: str) -> list[SampledColumn]:
        names = self._context.options.get_values(option_name)
        return [self._columns[self._frame.resolve_column(name)] for name in names]

    def _keep_rows(self, mask: Bools) -> None:
        if not mask.all():
            self._columns = [column.select_rows(mask) for column in self._columns]

    def _make_error(self, cause: str, candidates: list[LayoutCandidate], code: str) -> Exception:
        if self._context.is_append:
            candidates = [c for c in candidates if c.option_changes.keys() <= _APPEND_OPTIONS]
            cause = Message("{cause}, and only a new ingest can change the columns", cause=cause)
        sample_rows = [self._frame.header, *self._rows]
        return make_ambiguity_error(cause, sample_rows, candidates, self._context, code=code)
