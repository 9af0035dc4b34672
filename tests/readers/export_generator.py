"""A seeded generator of order exports whose baskets and revenue are known."""

import csv
import io
import random
import string
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from unittest.mock import patch

from paras_db.readers import ReadOptions, read_dataset
from paras_db.readers.ambiguity import AmbiguousInputError
from paras_db.readers.previews import CandidatePreviewer

KEY_KINDS = ("number", "code", "daily", "store_daily", "customer_day", "first_line")
SUMMARY_WORDS = ("Subtotal", "Summe", "Итого", "合計", "Sous-total")
MONEY_FORMATS = (
    lambda cents: f"{cents / 100:.2f}",
    lambda cents: f"${cents / 100:,.2f}",
    lambda cents: f"{cents / 100:.2f} zł".replace(".", ","),
    lambda cents: f"CHF {cents / 100:.2f}",
)
DATE_FORMATS = ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y")


@dataclass
class Export:
    """The text of a generated file, and what it means.

    Attributes:
        names: The header of each role's column, such as "item" or "receipt".
        baskets: The sorted item names of each order, sorted.
        name_by_code: The item name of each value of the column "code".
    """

    text: str
    names: dict[str, str]
    baskets: list[list[str]]
    revenue: float
    key_kind: str
    name_by_code: dict[str, str] = field(default_factory=dict)


def generate_word(generator, syllable_count):
    syllables = (
        generator.choice("bdfgklmnprstvz") + generator.choice("aeiou")
        for _ in range(syllable_count)
    )
    return "".join(syllables)


def generate_products(generator):
    categories = [generate_word(generator, 3) for _ in range(generator.randint(3, 8))]
    count = generator.choice([12, 40, 200])
    names = dict.fromkeys(
        f"{generate_word(generator, 2)} {generate_word(generator, 3)}" for _ in range(count)
    )
    return [
        {
            "item": name,
            "code": f"{generator.choice('ABC')}{1000 + 7 * index}",
            "category": generator.choice(categories),
            "cents": generator.randint(80, 4000),
        }
        for index, name in enumerate(names)
    ]


def generate_orders(generator, key_kind, products):
    """Return orders over at least 5 days from the 13th of a month, each with its `lines`."""
    order_count, day_count = generator.choice([40, 80, 160]), generator.randint(5, 10)
    customers = [f"K{number}" for number in generator.sample(range(100, 999), order_count // 2)]
    cities = {
        customer: generator.choice(["Ur", "Troy", "Tyre", "Susa", "Kish"]) for customer in customers
    }
    mean_extra_lines = generator.choice([0.4, 1.5, 4])
    weights = [1 / (3 + rank) for rank in range(len(products))]
    start = datetime(2025, generator.randint(1, 12), 13, 8)
    minutes = sorted(
        1440 * generator.randrange(day_count) + generator.randrange(600) for _ in range(order_count)
    )
    orders, receipt_counts, visits = [], {}, set()
    for index, minute in enumerate(minutes):
        time, store = (
            start + timedelta(minutes=minute),
            generator.choice(["north", "south", "mall"]),
        )
        customer = generator.choice([c for c in customers if (c, time.date()) not in visits])
        visits.add((customer, time.date()))
        counter = time.date(), store if key_kind == "store_daily" else None
        receipt_counts[counter] = receipt_counts.get(counter, 0) + 1
        receipt = {
            "code": "".join(generator.choices(string.ascii_uppercase + string.digits, k=10)),
            "daily": receipt_counts[counter],
            "store_daily": receipt_counts[counter],
        }.get(key_kind, 5001 + index)
        size = 1 + round(generator.expovariate(1 / mean_extra_lines))
        chosen = {
            product["item"]: product for product in generator.choices(products, weights, k=size)
        }
        lines = [
            product | {"quantity": generator.choice([1, 1, 1, 2, 3])} for product in chosen.values()
        ]
        orders.append(
            {"receipt": receipt, "time": time, "store": store, "customer": customer,
             "city": cities[customer], "payment": "card" if index % 7 % 3 else "cash",
             "lines": lines}
        )  # fmt: skip
    return orders


def choose_roles(generator, key_kind, required_roles):
    optional_roles = "code category quantity price amount total customer city store payment clock"
    optional_roles += " line_number row_number option note tax"
    roles = {"item", "date", *required_roles}
    roles |= {role for role in optional_roles.split() if generator.random() < 0.45}
    roles |= {"customer"} if key_kind == "customer_day" else {"receipt"}
    if key_kind == "store_daily":
        roles.add("store")
    if "price" in roles:
        roles.add("quantity")
    if not roles & {"price", "amount"}:
        roles.discard("tax")
    return generator.sample(sorted(roles), len(roles))


def generate_export(seed, key_kind=None, summary=None, required_roles=()):
    """Return an export with shuffled columns, meaningless names and decoy columns.

    `summary` is "none", "footer", "id_subtotals" or "item_subtotals". Each default is random.
    """
    generator = random.Random(seed)
    key_kind = key_kind or generator.choice(KEY_KINDS)
    summary = summary or generator.choice(
        ["none"] * 4 + ["footer", "id_subtotals", "item_subtotals"]
    )
    if key_kind in ("customer_day", "first_line") and summary == "id_subtotals":
        summary = "footer"
    roles = choose_roles(generator, key_kind, [*required_roles, *["amount"] * (summary != "none")])
    products = generate_products(generator)
    orders = generate_orders(generator, key_kind, products)
    format_money, date_format = generator.choice(MONEY_FORMATS), generator.choice(DATE_FORMATS)
    if "clock" not in roles and key_kind != "customer_day" and generator.random() < 0.4:
        date_format += " %H:%M"
    summary_word, id_role = (
        generator.choice(SUMMARY_WORDS),
        "customer" if key_kind == "customer_day" else "receipt",
    )
    rows, total_cents = [], 0
    for order in orders:
        order_cents = sum(line["cents"] * line["quantity"] for line in order["lines"])
        total_cents += order_cents
        order_cells = order | {
            "date": order["time"].strftime(date_format),
            "clock": order["time"].strftime("%H:%M"),
            "total": format_money(order_cents),
        }
        for position, line in enumerate(order["lines"]):
            cents = line["cents"] * line["quantity"]
            row = order_cells | line | {
                "price": format_money(line["cents"]),
                "amount": format_money(cents),
                "tax": format_money(round(0.08 * cents)),
                "line_number": position + 1,
                "row_number": 70001 + len(rows),
                "option": generator.choice(["small", "medium", "large", ""]),
                "note": generate_word(generator, 4) if generator.random() < 0.05 else "",
            }  # fmt: skip
            if key_kind == "first_line" and position:
                row |= dict.fromkeys(["receipt", "customer", "total", "payment"], "")
            rows.append(row)
        if summary == "id_subtotals":
            rows.append(
                {id_role: f"{order[id_role]} {summary_word}", "amount": order_cells["total"]}
            )
        elif summary == "item_subtotals":
            labeled = order_cells | {"item": summary_word, "amount": order_cells["total"]}
            rows.append(labeled | ({"receipt": ""} if key_kind == "first_line" else {}))
    if summary == "none" and key_kind in ("number", "code") and generator.random() < 0.25:
        generator.shuffle(rows)
    if summary in ("footer", "id_subtotals"):
        rows.append({id_role: summary_word, "amount": format_money(total_cents)})
    names = {
        role: f"{generate_word(generator, 2)}{'xq'[i % 2]}{string.ascii_lowercase[i]}"
        for i, role in enumerate(roles)
    }
    text = io.StringIO()
    writer = csv.writer(text, delimiter=generator.choice(",;\t"))
    writer.writerows([names.values(), *([row.get(role, "") for role in roles] for row in rows)])
    baskets = sorted(sorted(line["item"] for line in order["lines"]) for order in orders)
    name_by_code = {product["code"]: product["item"] for product in products}
    return Export(text.getvalue(), names, baskets, total_cents / 100, key_kind, name_by_code)


def is_read_correctly(path, export, options):
    """Return whether `options` give the baskets of `export`, and its revenue if it has any."""
    baskets, revenue = [], 0
    for batch in read_dataset(path, ReadOptions(**options)).batches:
        names = batch.names.take(batch.items).to_pylist()
        names = [export.name_by_code.get(name, name) for name in names]
        baskets += [sorted(set(names[start:end])) for start, end in pairwise(batch.offsets)]
        revenue += 0 if batch.amounts is None else batch.amounts.sum()
    expected_revenue = export.revenue if export.names.keys() & {"price", "amount"} else 0
    return sorted(baskets) == export.baskets and abs(revenue - expected_revenue) < 0.01


def is_first_candidate_right(seed, path):
    """Write the export of `seed` to `path`, and return whether its first suggestion is right."""
    export = generate_export(seed)
    path.write_bytes(export.text.encode())
    try:
        with patch.object(CandidatePreviewer, "_update_candidates"):  # Previews only cost time.
            read_dataset(path, ReadOptions(), is_ingest=True)
    except AmbiguousInputError as error:
        with suppress(AmbiguousInputError):
            return is_read_correctly(path, export, error.candidates[0].option_changes)
    return False
