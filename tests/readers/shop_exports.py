"""Generated orders, written in the wide shapes that shop systems export."""

# ruff: noqa: E501
import csv
import io
import random
from datetime import datetime, timedelta
from itertools import product

_random = random.Random(11)
PRODUCTS = [
    {"name": f"{material} {thing}", "sku": f"{thing[:3].upper()}-{material[:2].upper()}-{index:03}", "type": thing, "price": _random.randint(3, 60) + 0.95, "grams": 50 * _random.randint(2, 30)}
    for index, (material, thing) in enumerate(product(["Linen", "Oak", "Copper", "Wool", "Glass", "Slate"], ["bowl", "tray, large", "lamp", "mat", "vase"]))
]  # fmt: skip
BUYERS = [
    {"name": f"{first} {last}", "email": f"{first}.{last}@example.com".lower(), "city": _random.choice(["Ur", "Troy", "Tyre", "Susa"]), "zip": _random.randint(10000, 99999)}
    for first, last in product(["Ash", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch"], ["Red", "Green", "Blue", "Grey", "Teal", "Pink"])
]  # fmt: skip


def generate_orders(order_count=90):
    orders, time = [], datetime(2025, 3, 10, 9)
    for number in range(order_count):
        time += timedelta(minutes=_random.randint(1, 400))
        products = _random.sample(PRODUCTS, _random.choice([1, 1, 1, 2, 2, 3, 5]))
        lines = [line | {"quantity": _random.choice([1, 1, 1, 2, 4])} for line in products]
        total = sum(line["price"] * line["quantity"] for line in lines)
        token = f"{_random.getrandbits(80):020x}"
        orders.append({"number": number, "time": time, "buyer": _random.choice(BUYERS), "lines": lines, "total": total, "token": token})  # fmt: skip
    return orders


ORDERS = generate_orders()
BASKETS = sorted(sorted(line["name"] for line in order["lines"]) for order in ORDERS)
REVENUE = sum(order["total"] for order in ORDERS)


def format_export(build_row, orders=ORDERS, separator=","):
    """Return CSV text with `build_row(order, line, position)` for each line."""
    rows = [
        build_row(order, line, position)
        for order in orders
        for position, line in enumerate(order["lines"])
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def build_web_shop_row(order, line, position):
    """Like Shopify: only an order's first line has its totals, addresses and status."""
    buyer, time = order["buyer"], order["time"]
    first_line = {
        "Financial Status": "paid", "Paid at": f"{time + timedelta(seconds=40)} -0500",
        "Fulfilled at": f"{time + timedelta(days=2)} -0500", "Accepts Marketing": "no", "Currency": "USD",
        "Subtotal": f"{order['total']:.2f}", "Shipping": "4.90", "Taxes": f"{order['total'] * 0.07:.2f}",
        "Total": f"{order['total'] * 1.07 + 4.9:.2f}", "Discount Code": "SPRING" * (order["number"] % 9 == 0),
        "Discount Amount": "0.00", "Billing Name": buyer["name"], "Billing City": buyer["city"],
        "Billing Zip": f"'{buyer['zip']}", "Notes": "Ring twice,\nplease" * (order["number"] % 13 == 0),
        "Payment Reference": f"c{order['token']}.1", "Id": 5100000000000 + 7919 * order["number"], "Risk Level": "Low",
    }  # fmt: skip
    return {
        "Name": f"#{1001 + order['number']}", "Email": buyer["email"],
        **{name: "" if position else value for name, value in first_line.items()},
        "Created at": f"{time} -0500", "Lineitem quantity": line["quantity"], "Lineitem name": line["name"],
        "Lineitem price": f"{line['price']:.2f}", "Lineitem compare at price": f"{line['price'] + 5:.2f}",
        "Lineitem sku": line["sku"] * (line["type"] != "mat"), "Lineitem requires shipping": "true",
        "Lineitem fulfillment status": "fulfilled", "Vendor": line["name"].split()[0], "Lineitem discount": "0.00",
    }  # fmt: skip


def build_card_reader_row(order, line, position):
    """Like Square: a day and a time, random ids, dollar signs, and a customer for some sales."""
    amount, is_known = line["price"] * line["quantity"], order["number"] % 3 == 0
    return {
        "Date": f"{order['time']:%Y-%m-%d}", "Time": f"{order['time']:%H:%M:%S}", "Time Zone": "Eastern Time (US & Canada)",
        "Category": line["type"], "Item": line["name"], "Qty": f"{line['quantity']}.0", "Price Point Name": "Regular",
        "SKU": "", "Modifiers Applied": "Gift wrap" * (position == 2), "Gross Sales": f"${amount:,.2f}", "Discounts": "$0.00",
        "Net Sales": f"${amount:,.2f}", "Tax": f"${amount * 0.06:.2f}", "Transaction ID": order["token"].title(),
        "Payment ID": order["token"][::-1].upper(), "Device Name": f"Register {order['number'] % 2}",
        "Details": f"https://example.com/sales/{order['token']}", "Event Type": "Payment",
        "Customer Name": order["buyer"]["name"] * is_known, "Unit": "ea", "Count": line["quantity"],
    }  # fmt: skip


def build_craft_market_row(order, line, position):
    """Like Etsy: short American dates, an id for each line, and the order's id near the end."""
    time, buyer = order["time"], order["buyer"]
    return {
        "Sale Date": f"{time:%m/%d/%y}", "Item Name": line["name"], "Buyer": f"{buyer['name']} (u{buyer['zip']})",
        "Quantity": line["quantity"], "Price": line["price"], "Discount Amount": 0,
        "Order Shipping": 0 if position else 5.5, "Item Total": round(line["price"] * line["quantity"], 2), "Currency": "USD",
        "Transaction ID": 3900000000 + 977 * order["number"] + 3 * position, "Listing ID": 1400000000 + 8831 * int(line["sku"][-3:]),
        "Date Paid": f"{time:%m/%d/%Y}", "Date Shipped": f"{time + timedelta(days=1 + position):%m/%d/%Y}",
        "Ship Name": buyer["name"], "Ship City": buyer["city"], "Ship Zipcode": buyer["zip"],
        "Order ID": 3100000000 + 4513 * order["number"], "Variations": f"Size:{'SML'[position % 3]},Finish:Matte", "Order Type": "online",
    }  # fmt: skip


def build_marketplace_row(order, line, position):
    """Like Amazon: a line total under the name of a price, and no column for the buyer."""
    time, amount = order["time"], line["price"] * line["quantity"]
    return {
        "amazon-order-id": f"11{order['number'] % 4}-{int(order['token'][:5], 16):07}-{int(order['token'][5:10], 16):07}",
        "merchant-order-id": "", "purchase-date": f"{time:%Y-%m-%dT%H:%M:%S}+00:00",
        "last-updated-date": f"{time + timedelta(hours=30 + order['number'] % 50):%Y-%m-%dT%H:%M:%S}+00:00", "order-status": "Shipped",
        "product-name": line["name"], "sku": line["sku"], "asin": f"B0{line['grams'] % 97:02}X{line['sku'][-3:]}QZ",
        "quantity": line["quantity"], "currency": "USD", "item-price": round(amount, 2), "item-tax": round(0.08 * amount, 2),
        "shipping-price": "", "ship-city": order["buyer"]["city"], "weight": line["grams"], "is-business-order": "false",
    }  # fmt: skip


def build_german_till_row(order, line, position):
    """Receipt numbers restart at each of two tills every day."""
    time, till = order["time"], order["number"] % 2
    earlier = [o for o in ORDERS[: order["number"]] if o["time"].date() == time.date() and o["number"] % 2 == till]  # fmt: skip
    return {
        "Kasse": till + 1, "Bon": len(earlier) + 1, "Pos": position + 1, "Tag": f"{time:%d.%m.%Y}",
        "EAN": 4000000000017 + 130 * int(line["sku"][-3:]), "Bezeichnung": line["name"], "Warengruppe": line["type"],
        "Anz": line["quantity"], "MwSt": "19,00" if line["grams"] > 400 else "7,00",
        "Einzel": f"{line['price']:.2f} €".replace(".", ","), "Bonsumme": f"{order['total']:.2f} €".replace(".", ","),
    }  # fmt: skip


def build_japanese_shop_row(order, line, position):
    """Whole amounts, and the order's total on each line."""
    return {
        "注文日時": f"{order['time']:%Y/%m/%d %H:%M:%S}", "受注番号": f"3141-{order['time']:%Y%m%d}-{order['number']:07}",
        "請求金額": round(100 * order["total"]), "注文者": order["buyer"]["name"], "郵便番号": order["buyer"]["zip"] // 1000,
        "商品名": line["name"], "項目・選択肢": ["", "色:赤", "色:青"][position % 3], "単価": round(100 * line["price"]), "個数": line["quantity"],
    }  # fmt: skip


SHOP_EXPORTS = {
    "web shop": format_export(build_web_shop_row, ORDERS[::-1]),
    "card reader": format_export(build_card_reader_row, ORDERS[::-1]),
    "craft market": format_export(build_craft_market_row, ORDERS[::-1]),
    "marketplace": format_export(build_marketplace_row, separator="\t"),
    "german till": format_export(build_german_till_row, separator=";"),
    "japanese shop": format_export(build_japanese_shop_row),
}
