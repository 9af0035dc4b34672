"""Generated files in the formats of public datasets and shop exports."""

# ruff: noqa: E501
import random
import shlex
from pathlib import Path

import pandas as pd
import pytest
from assertions import assert_raises_code
from loading import load

from paras_db.errors import DataError, UsageError
from paras_db.readers.ambiguity import AmbiguousInputError

SAMPLES = Path(__file__).parent / "samples"
SAMPLE_BASKETS = [
    line.split()
    for line in ("fig oat rye", "fig oat", "kale", "oat rye", "fig kale oat rye", "fig rye")
]
SAMPLE_COLUMNS = {"id": "sale", "item": "thing"}


def rename_sample_items(*names):
    new_names = dict(zip(["fig", "kale", "oat", "rye"], names, strict=True))
    return [sorted(new_names[item] for item in basket) for basket in SAMPLE_BASKETS]


NUMBERED_SAMPLE_BASKETS = rename_sample_items("101", "102", "103", "104")
SAMPLE_CONTENTS = {
    "chinese_gbk.csv": (SAMPLE_COLUMNS, rename_sample_items("无花果", "甘蓝", "燕麦", "黑麦")),
    "count_column.csv": ({}, SAMPLE_BASKETS),
    "count_column_items.csv": ({}, SAMPLE_BASKETS),
    "id_and_item_columns.csv": ({}, SAMPLE_BASKETS),
    "id_then_names.csv": ({}, SAMPLE_BASKETS * 5),
    "id_then_numbers.csv": ({}, rename_sample_items("2", "5", "7", "9") * 5),
    "itemlist_header.csv": ({}, rename_sample_items("fig", "kale products", "oat", "rye")),
    "nominal.arff": (
        {},
        [
            [f"flies={flies}", f"shape={shape}", f"tail={tail}"]
            for shape, tail, flies in map(
                str.split, ["box long yes", "delta long yes", "box short no", "delta short yes"]
            )
        ],
    ),
    "onehot.arff": ({}, SAMPLE_BASKETS),
    "quoted_baskets.csv": ({}, SAMPLE_BASKETS),
    "r_row_names.csv": ({}, [["kale"]] * 12 + SAMPLE_BASKETS),
    "side_notes.xlsx": (SAMPLE_COLUMNS, SAMPLE_BASKETS),
    "spmf_minus1.txt": ({}, NUMBERED_SAMPLE_BASKETS),
    "spmf_minus1_minus2.txt": ({}, NUMBERED_SAMPLE_BASKETS),
    "spmf_names.txt": ({}, SAMPLE_BASKETS),
    "spmf_utility.txt": ({}, NUMBERED_SAMPLE_BASKETS),
    "stray_zero_byte.csv": (SAMPLE_COLUMNS, SAMPLE_BASKETS),
    "tid_items.csv": ({"id": "tid", "item": "items"}, SAMPLE_BASKETS),
}


def load_first_candidate(path, **options):
    """Return the baskets, with the first candidate if they are ambiguous. The others must load."""
    try:
        return load(path, **options)
    except AmbiguousInputError as error:
        first, *others = (options | candidate.option_changes for candidate in error.candidates)
    for other_options in others:
        assert load(path, **other_options), other_options
    return load(path, **first)


@pytest.mark.parametrize("name", SAMPLE_CONTENTS)
def test_sample_file_is_read_with_and_without_options(name):
    options, expected = SAMPLE_CONTENTS[name]
    assert load_first_candidate(SAMPLES / name, **options) == expected
    assert load_first_candidate(SAMPLES / name) == expected


GENERATOR = random.Random(5)
NAMES = ["whole milk", "rye bread", "tea", "jam", "green apples", "soda", "rice", "blue cheese"]
BASKETS = [sorted(GENERATOR.sample(NAMES, GENERATOR.randint(1, 4))) for _ in range(60)]
NUMERIC_BASKETS = [sorted(str(700 + NAMES.index(item)) for item in basket) for basket in BASKETS]


def format_orders(header, line_template, baskets=BASKETS):
    """Return `header` and a line for each item. `{n}` in the template is the order's number."""
    lines = [header]
    for index, basket in enumerate(baskets):
        for position, item in enumerate(basket):
            line = line_template.format(
                n=1000 + index,
                day=1 + index // 4,
                buyer=300 + index * 7 % 23,
                minute=index // 2,
                item=item,
                code=sum(item.encode()),
                position=position + 1,
                count=1 + (index + position) % 3,
                odd=(index + position) % 2,
                first_line_id="" if position else 9000 + index,
                row=10 * index + position,
            )
            lines.append(line)
    return "\n".join(lines)


def format_baskets(header, format_line, baskets=BASKETS):
    """Return `header` and `format_line(number, basket)` for each basket, numbered from 1."""
    lines = (format_line(number, basket) + "\n" for number, basket in enumerate(baskets, 1))
    return header + "".join(lines)


def format_padded(basket):
    return ",".join([*basket, "", "", ""][:4])


def format_flags(basket, present, absent):
    return ",".join(present if name in basket else absent for name in NAMES)


TEXT_FILES = {
    "members and days": format_orders("Member_number,Date,itemDescription", "{buyer},{day:02}-01-2015,{item}"),
    "bakery": format_orders("Date,Time,Transaction,Item", "2016-10-{day:02},09:{minute:02}:11,{n},{item}"),
    "bakery with periods": format_orders(
        "Transaction,Item,date_time,period_day,weekday_weekend", "{n},{item},{day:02}-10-2016 09:{minute:02},morning,weekend"
    ),
    "shopify": format_orders(
        "Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Lineitem fulfillment status,Id,Billing Zip",
        "#{n},c{buyer}@example.com,paid,2024-03-{day:02} 10:{minute:02}:00 -0500,{count},{item},{code}.50,S{code},pending,{first_line_id},{n}1",
    ),
    "square": format_orders(
        "Date,Time,Category,Item,Qty,SKU,Gross Sales,Transaction ID,Payment ID,Customer ID",
        "2024-03-{day:02},10:{minute:02}:00,Food,{item},{count}.0,,${code}.00,t{n}x,p{n}y,c{buyer}",
    ),
    "woocommerce": format_orders(
        "Order Number,Order Status,Order Date,Order Total Amount,SKU,Item #,Item Name,Quantity,Item Cost",
        "{n},Completed,2024-03-{day:02} 10:{minute:02},{n}.5,S{code},{position},{item},{count},{code}",
    ),
    "row ids": format_orders("Row ID,Order ID,Customer ID,Product Name,Sales", "{row},CA-{n},C{buyer},{item},{code}.25"),
    "in german": format_orders("Beleg;Kunde;Ware;Preis", "{n};{buyer};{item};{code},50"),
    "arules single": format_orders('"transactionID" "item"', '"{n}" "{item}"'),
    "lines without a header": format_orders("", "{n},{item}"),
    "titled lines": format_orders("Sales\n\nid,item", "{n},{item}"),
    "padded": format_baskets("", lambda n, b: format_padded(b)),
    "numbered in any language": format_baskets("Ware 1,Ware 2,Ware 3,Ware 4\n", lambda n, b: format_padded(b)),
    "from pandas": format_baskets(",0,1,2,3\n", lambda n, b: f"{n},{format_padded(b)}"),
    "from r": format_baskets('"","V1","V2","V3","V4"\n', lambda n, b: f'"{n}",{format_padded(b)}'),
    "any header": format_baskets("first,second,third,fourth\n", lambda n, b: format_padded(b)),
    "any header and ids": format_baskets("no,first,second,third,fourth\n", lambda n, b: f"{n},{format_padded(b)}"),
    "short header": format_baskets("tid,items\n", lambda n, b: f"T{n}," + ",".join(b)),
    "sizes": format_baskets("", lambda n, b: f"{len(b)}," + ",".join(b)),
    "dates and ids": format_baskets("", lambda n, b: f"2024-01-{1 + n // 9},{n}," + ",".join(b)),
    "names of buyers": format_baskets("", lambda n, b: f"{'abcdefgh'[n // 8]}{'stuvwxyz'[n % 8]}," + ",".join(b)),
    "dates at the end": format_baskets("", lambda n, b: ",".join(b) + f",2024-01-{1 + n // 9}"),
    "padded after ids at both ends": format_baskets("", lambda n, b: format_padded([f"T{n},{b[0]}", *b[1:]]).rstrip(",") + f",{n}x,,"),
    "a heading": format_baskets("items\n", lambda n, b: ",".join(b)),
    "a repeated heading": format_baskets("Product,Product,Product\n", lambda n, b: ",".join(b)),
    "flags beside names": format_baskets(f"a,b,c,d,{','.join(NAMES)}\n", lambda n, b: f"{format_padded(b)},{format_flags(b, '1', '0')}"),
    "comments": format_baskets("# Exported\n# today\n", lambda n, b: ",".join(b)),
    "a capitalised title": format_baskets("Waren\n", lambda n, b: ",".join(b)),
    "a title": format_baskets("Sales report\n\n", lambda n, b: ",".join(b)),
    "quoted under a header": format_baskets("Products\n", lambda n, b: f'"{",".join(b)}"'),
    "packed cells": format_baskets("id,day,things\n", lambda n, b: f"{n},2024-01-02,{'|'.join(b)}"),
    "packed without a header": format_baskets("", lambda n, b: f"{n}\t{';'.join(b)}"),
    "arules sets": format_baskets('"","items","transactionID"\n', lambda n, b: f'"{n}","{{{",".join(b)}}}","{n}"'),
    "arules rows": format_baskets('"items"\n', lambda n, b: f'"{n}" "{{{",".join(b)}}}"'),
    "sets in braces": format_baskets("items\n", lambda n, b: "{" + ", ".join(b) + "}"),
    "tuples": format_baskets("", lambda n, b: str(tuple(b))),
    "ids before a colon": format_baskets("", lambda n, b: f"T{n}: " + ", ".join(b)),
    "filled with nan": format_baskets("0,1,2,3\n", lambda n, b: ",".join([*b, *["NaN"] * 3][:4])),
    "names as marks": format_baskets(f"{','.join(NAMES)}\n", lambda n, b: ",".join(i * (i in b) for i in NAMES)),
    "numeric arff": format_baskets(
        "@relation r\n" + "".join(f"@attribute '{name}' numeric\n" for name in NAMES) + "@data\n", lambda n, b: format_flags(b, "1", "0")
    ),
    "python lists": format_baskets("", lambda n, b: str(b)),
    "lists among columns": format_baskets("id,city,cost,Product\n", lambda n, b: f'{n},Ur,1.5,"{b}"'),
    "flags after an id": format_baskets(f"id,{','.join(NAMES)}\n", lambda n, b: f"{n},{format_flags(b, '1', '0')}"),
    "yes and no": format_baskets(f"{','.join(NAMES)}\n", lambda n, b: format_flags(b, "yes", "no")),
    "t and ?": format_baskets(f"{','.join(NAMES)}\n", lambda n, b: format_flags(b, "t", "?")),
    "sparse arff": format_baskets(
        "% Generated\n@RELATION r\n" + "".join(f"@ATTRIBUTE '{name}' {{0, 1}}\n" for name in NAMES) + "@DATA\n",
        lambda n, b: "{" + ", ".join(f"{NAMES.index(item)} 1" for item in b) + "}",
    ),
    "many spmf names": format_baskets(
        "".join(f"@ITEM={n}={name}\n" for n, name in enumerate(NAMES + ["unsold"] * 9000)),
        lambda n, b: "# one, more\n" + " ".join(str(NAMES.index(item)) for item in b),
    ),
}  # fmt: skip
NUMERIC_FILES = {
    "instacart": format_orders("order_id,product_id,add_to_cart_order,reordered", "{n},{item},{position},{odd}", NUMERIC_BASKETS),
    "quest": format_baskets("", lambda n, b: f"{n} {n} {len(b)} " + " ".join(b), NUMERIC_BASKETS),
    "fimi with comments": format_baskets("% a, b\n", lambda n, b: " ".join(b) + "\n# c" * (n == 9), NUMERIC_BASKETS),
    "notes above numbers": format_baskets("% Pages\n\nhome\n\n% Visits\n", lambda n, b: " ".join(b), NUMERIC_BASKETS),
    "a count first": format_baskets("60\n", lambda n, b: " ".join(b), NUMERIC_BASKETS),
    "two counts first": format_baskets("8 60\n", lambda n, b: " ".join(b), NUMERIC_BASKETS),
    "sizes at the end": format_baskets("", lambda n, b: " ".join(b) + f" {len(b)}", NUMERIC_BASKETS),
    "spmf with times": format_baskets("", lambda n, b: " ".join(b) + f"|{n}", NUMERIC_BASKETS),
    "ratings": format_orders("userId,movieId,rating,timestamp", "{n},{item},{count}.0,9649{row}", NUMERIC_BASKETS),
    "a title above numbers": format_baskets("items\n", lambda n, b: ",".join(b), NUMERIC_BASKETS),
}  # fmt: skip


PEOPLE = [("SML"[n % 3], ["red", "blue"][n % 2], ["old", "new"][n % 5 > 1]) for n in range(30)]


@pytest.mark.parametrize("name", TEXT_FILES)
def test_first_candidate_reads_named_items(name, saved):
    assert load_first_candidate(saved(TEXT_FILES[name], "my data.csv")) == BASKETS


@pytest.mark.parametrize("name", NUMERIC_FILES)
def test_first_candidate_reads_numeric_items(name, saved):
    assert load_first_candidate(saved(NUMERIC_FILES[name], "my data.csv")) == NUMERIC_BASKETS


def test_table_without_header_has_numbered_columns(saved):
    path = saved(format_baskets("", lambda n, row: ",".join(row), PEOPLE))
    assert load_first_candidate(path)[1] == ["column 1=M", "column 2=blue", "column 3=old"]


def test_id_column_of_table_is_dropped(saved):
    path = saved(format_baskets("id,size,hue,age\n", lambda n, row: f"{n},{','.join(row)}", PEOPLE))
    assert load_first_candidate(path)[1] == ["age=old", "hue=blue", "size=M"]


def test_id_column_of_short_onehot_file_is_dropped(saved):
    path = saved("id,a\n1,1\n2,0\n3,1\n")
    assert load_first_candidate(path, layout="onehot") == [["a"], [], ["a"]]


def test_ids_of_three_baskets_are_dropped(saved):
    path = saved("T1,I1,I2\nT2,I2\nT3,I1,I2,I3\n")
    assert load_first_candidate(path) == [["I1", "I2"], ["I2"], ["I1", "I2", "I3"]]


@pytest.mark.parametrize("line", ["caviar", "caviar,truffle", "frozen potato products", "P9,P8"])
@pytest.mark.parametrize("later_count", [4, 30, 900])
def test_first_basket_of_rare_items_is_not_a_header(saved, line, later_count):
    baskets = [line.split(","), *(BASKETS * 15)[:later_count]]
    path = saved(format_baskets("", lambda n, basket: ",".join(basket), baskets))
    assert load(path) == list(map(sorted, baskets))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("tea\n7up,tea\n7up,jam\n7up,tea,jam\n", {"layout": "baskets"}),
        ("caviar\ntea,jam\nsoap\ntea\njam,oats,tea\n", {}),
    ],
)
def test_first_line_of_short_file_is_kept(saved, content, options):
    assert len(load(saved(content), **options)) == content.count("\n")


@pytest.mark.parametrize("line", ["caviar,truffle", "products", "# 1,x"])
def test_explicit_layout_keeps_uncertain_first_line(saved, line):
    baskets = load(saved(line + "\n" + "a,b\nb,c\n" * 15), layout="baskets")
    assert (len(baskets), baskets[0]) == (31, line.split(","))


@pytest.mark.parametrize("name", ["count_column.csv", "id_and_item_columns.csv"])
def test_explicit_layout_skips_certain_header_and_its_repeats(name, saved):
    assert load(saved((SAMPLES / name).read_bytes() * 2), layout="baskets") == SAMPLE_BASKETS * 2


@pytest.mark.parametrize("name", ["count_column.csv", "id_and_item_columns.csv"])
def test_header_false_keeps_certain_header(name):
    assert len(load(SAMPLES / name, layout="baskets", header=False)) == 7


def test_shuffled_ratings_without_header_are_orders(saved):
    lines = format_orders("", "{n}\t{item}\t{count}\t88125{row}", NUMERIC_BASKETS).split("\n")[1:]
    random.Random(1).shuffle(lines)
    assert sorted(load_first_candidate(saved("\n".join(lines)))) == sorted(NUMERIC_BASKETS)


@pytest.mark.slow
def test_spmf_names_may_exceed_sample(saved):
    names = "".join(f"@ITEM={code}=item {code}\n" for code in range(100_000))
    assert load(saved(names + "1 2\n" * 30)) == [["item 1", "item 2"]] * 30


def test_tagged_records_are_rejected(saved):
    log = format_baskets("", lambda n, b: f"C,buyer,{n}" + "".join(f"\nV,{item}" for item in b))
    with assert_raises_code(DataError, "tagged_records", tags="'C', 'V'"):
        load(saved(log))


def test_id_in_same_cell_as_item_is_rejected(saved):
    with assert_raises_code(DataError, "id_and_item_in_one_cell"):
        load(saved(format_baskets("", lambda n, basket: f"{n} " + ",".join(basket))))


def test_ambiguity_error_has_sample_rows_and_candidates(saved):
    with assert_raises_code(AmbiguousInputError, "ambiguous_layout") as exception_info:
        load(saved(TEXT_FILES["bakery"]))
    error = exception_info.value
    assert error.sample_rows[0] == ["Date", "Time", "Transaction", "Item"]
    assert error.candidates[0].option_changes == {"id": ["Transaction"], "item": "Item"}


def test_ambiguity_error_shows_python_keywords(saved):
    with pytest.raises(AmbiguousInputError) as exception_info:
        load(pd.read_csv(saved(TEXT_FILES["bakery"])))
    assert "  id=['Transaction'], item='Item'" in str(exception_info.value).splitlines()


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "ingest FILE --db x.duckdb --force --min-support 1%",
        "stream FILE --min-support 1% --db x.duckdb --force",
        "recommend --for FILE --db x.duckdb --limit 1",
    ],
)
def test_suggested_command_keeps_other_arguments(cli, saved, command):
    assert cli("ingest", saved("tea,jam\ntea,jam\n"), "--db", "x.duckdb").code == 0
    path = saved(TEXT_FILES["bakery"].encode("utf-16"), "my data.csv")
    arguments = [str(path) if argument == "FILE" else argument for argument in command.split()]
    lines = cli(*arguments, "--drop=Time", "--exclude", "t*", "--drop", "Date").err.splitlines()
    suggested = shlex.split(next(line for line in lines if line.startswith("  paras-db")))[1:]
    assert "  Date | Time | Transaction | Item" in lines
    expected = [*arguments, "--exclude", "t*", "--id", "Transaction", "--item", "Item"]
    dates = ["--date", "Date", "--date", "Time"] if command.startswith("ingest") else []
    assert suggested == expected + dates
    assert cli(*suggested).code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["members and days", "packed without a header", "ids before a colon", "dates at the end", "filled with nan", "a title"]
)  # fmt: skip
def test_every_suggested_command_succeeds(cli, saved, name):
    result = cli("ingest", saved(TEXT_FILES[name], "my data.csv"), "--force", "--max-length", 2)
    commands = [shlex.split(line)[1:] for line in result.err.splitlines() if "  paras-db" in line]
    assert len(commands) >= 2
    assert {cli(*command).code for command in commands} == {0}


def test_unknown_column_error_lists_all_columns_of_wide_file(saved):
    with assert_raises_code(UsageError, "unknown_column") as exception_info:
        load(saved(",".join(f"c{index}" for index in range(79)) + "\n"), **SAMPLE_COLUMNS)
    assert exception_info.value.fields["columns"].endswith("'c78'")
