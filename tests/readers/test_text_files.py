"""Text files in many encodings and dialects, and the errors for malformed ones."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from assertions import assert_raises_code
from loading import ORDER_COLUMNS, load, load_with_notes, unpack_baskets

from paras_db.errors import DataError, LimitError, ParasError, UsageError
from paras_db.messages import Option, list_options
from paras_db.readers import ReadOptions, limits, read_dataset

SAMPLES = Path(__file__).parent / "samples"
BASKETS = [["007", "NA"], ["7"], ["007", "7", "café, noir"]]
BASKETS_TEXT = '007,NA\n7\n007,7,"café, noir"\n'
ORDERS_TEXT = "id,item\n" + "".join(
    f'#{index},"{item}"\n' for index, basket in enumerate(BASKETS) for item in basket
)
TABLE, ONEHOT = {"layout": "table"}, {"layout": "onehot"}
PEOPLE_ROWS = "".join(f"{'SML'[index % 3]},{20 + index}\n" for index in range(8))


def replace_separator(separator):
    """Return a function that replaces the commas between cells with `separator`."""
    return lambda text: text.replace(",", separator).replace(f"{separator} noir", ", noir")


FILE_VARIANTS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "semicolons": replace_separator(";"),
    "tabs": replace_separator("\t"),
    "pipes": replace_separator("|"),
    "excel's hint": lambda text: "sep=;\n" + replace_separator(";")(text),
    "spaces around cells": replace_separator(" , "),
    "padded": lambda text: text.replace("\n", ",,\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n \n"),
    "empty rows": lambda text: text.replace("\n", "\n,\n"),
    "decomposed accents": lambda text: text.replace("é", "e\u0301"),
    "no-break space": lambda text: text.replace(" noir", "\u00a0noir"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    **{
        encoding: lambda text, encoding=encoding: text.encode(encoding)
        for encoding in ("cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
}


LAYOUT_EXAMPLES = {
    "baskets": (BASKETS_TEXT, {}, BASKETS),
    "orders": (ORDERS_TEXT, ORDER_COLUMNS, BASKETS),
    "onehot": (
        '007,NA,7,"café, noir"\n1,1,0,0\n0,0,2,0\n1,0,1,1\n0,0,0,0\n',
        ONEHOT,
        [*BASKETS, []],
    ),
    "table": (
        'kind,size\n"café, noir",007\nNA,\n',
        TABLE,
        [["kind=café, noir", "size=007"], ["kind=NA"]],
    ),
}


@pytest.mark.parametrize("layout", LAYOUT_EXAMPLES)
@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_has_same_baskets(saved, variant, layout):
    text, options, expected = LAYOUT_EXAMPLES[layout]
    assert load(saved(FILE_VARIANTS[variant](text), "a[1].csv"), **options) == expected


@pytest.mark.parametrize(
    "content",
    [
        "Sales\nJanuary, all shops\n\n" + ORDERS_TEXT,
        ORDERS_TEXT.replace("id,item", " ID ,Item "),
        ORDERS_TEXT.replace("#2", "id,item\n#2", 1),
        ORDERS_TEXT + "Total,\n",
    ],
    ids=["titles", "header spelling", "repeated header", "totals"],
)
def test_rows_other_than_order_lines_are_skipped(saved, content):
    assert load(saved(content), **ORDER_COLUMNS) == BASKETS


@pytest.mark.parametrize("name", ["€", "Müsli", "Öl", "b\u2019s", "½", "é", "café", "£5", "maçã"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_encoding_of_short_file_is_detected(saved, name, encoding):
    assert load(saved(f"a,{name}\na\n".encode(encoding))) == [sorted(["a", name]), ["a"]]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", "牛奶 面包 鸡蛋 苹果"),
        ("big5", "牛奶 麵包 雞蛋 蘋果"),
        ("cp932", "牛乳 パン 卵 りんご"),
        ("euc_jp", "牛乳 パン 卵 りんご"),
        ("cp949", "우유 빵 계란 사과"),
        ("cp1251", "молоко хлеб яйца чай"),
        ("koi8-r", "молоко хлеб яйца чай"),
        ("cp1252", "Größe maçã açúcar Süßwaren"),
        ("cp1252", "café Müsli tea £5"),
    ],
)
def test_legacy_encoding_is_detected(saved, encoding, names):
    items = names.split()
    index_lists = [(0, 2, 3), (0, 2), (1,), (2, 3), (0, 1, 2, 3), (0, 3)]
    baskets = [sorted(items[index] for index in indices) for indices in index_lists]
    text = "".join(",".join(basket) + "\n" for basket in baskets)
    assert load(saved(text.encode(encoding))) == baskets


def test_encoding_is_detected_from_last_block(saved, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 64)
    baskets, notes = load_with_notes(saved(("a,b\nb\n" * 100 + "café\n").encode("cp1252")))
    assert (len(baskets), baskets[-1]) == (201, ["café"])
    assert "cp1252" in notes


def test_encoding_option_is_applied(saved):
    assert load(saved("чай\n".encode("cp1251")), encoding="cp1251") == [["чай"]]


def test_invalid_byte_after_valid_utf8_raises(saved):
    with assert_raises_code(DataError, "undecodable_text", line_number=501, encoding="utf-8"):
        load(saved("é,b\n".encode() * 500 + b"\xe9\n"))


def test_zero_bytes_are_counted():
    _, notes = load_with_notes(SAMPLES / "stray_zero_byte.csv", id="sale", item="thing")
    assert "1 zero byte" in notes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("block_bytes", range(17, 24))
def test_block_may_end_inside_character_or_quotes(saved, monkeypatch, encoding, block_bytes):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block_bytes)
    content = ('牛奶,"b\r\n""c"""\r\né\r\n' * 9).encode(encoding)
    baskets = load(saved(content), layout="baskets", separator=",")
    assert baskets == [['b\n"c"', "牛奶"], ["é"]] * 9


@pytest.mark.parametrize(
    ("content", "separator"),
    [
        ("milk,bread\n", ","),
        ("milk,bread\nmilk,eggs\n", ","),
        ("bread,milk,tea\nbeer,eggs,jam\nbeer,jam,milk\n", ","),
        ("whole milk\nrye bread\nsoda,whole milk\n", ","),
        ('12" pizza,cola\ncola\n', ","),
        ("bread milk\nbread eggs milk\neggs\n", None),
        ("1 2 3 \r\n2 3 \r\n", None),
        ("1\t2\t3\n2\t3\n", None),
        ("1 2\n1 3\n2 3\n1 4\n", None),
        ("Brot;Milch 1,5%\nEi;Milch 1,5%\nEi\n", ";"),
    ],
)
def test_separator_of_small_file_is_detected(saved, content, separator):
    assert load(saved(content)) == [sorted(line.split(separator)) for line in content.splitlines()]


@pytest.mark.parametrize(
    ("content", "options", "code", "fields"),
    [
        ("", {}, "no_baskets", {}),
        ('a,b\na,"d\n', {}, "unclosed_quote", {"line_number": 2}),
        ('a,b\n\na,"d"e\n', {}, "unclosed_quote", {"line_number": 3}),
        (b"a,b\nb\n\xff\n", {"encoding": "utf-8"}, "undecodable_text", {"line_number": 3}),
        ("1 2\n" * 30 + "3,4\n", {}, "conflicting_separator", {"line_number": 31}),
        ('id,item\n1,"a\nb"\n\n2,b,c\n', ORDER_COLUMNS, "ragged_row", {"line_number": 5}),
        ("id,item\n" + "1,a\n" * 500 + "2\n", ORDER_COLUMNS, "ragged_row", {"line_number": 502}),
        (
            "id,item,n\n1,a,1\n\n,,\n1,b,two\n",
            {"quantity": "n", **ORDER_COLUMNS},
            "invalid_number",
            {"location": "Line 5 of input", "value": "'two'"},
        ),
        (
            "a,b\n" + "1,0\n" * 500 + "0,maybe\n",
            ONEHOT,
            "invalid_flag",
            {"location": "Line 502 of input", "value": "'maybe'"},
        ),
        ('["a"]\n\n["b"\n', {}, "invalid_json_line", {"line_number": 3}),
        ('[["a"],["b"]]\n', {}, "json_document", {"line_number": 1}),
        ("size,age\n-,years\n" + PEOPLE_ROWS, TABLE, "second_header", {"line_number": 2}),
        ("age,kg\n-,-\n" + "30,70\n" * 8, TABLE, "second_header", {"line_number": 2}),
        ("Clothes,Person\nsize,age\n" + PEOPLE_ROWS, TABLE, "second_header", {"line_number": 2}),
        (PEOPLE_ROWS, TABLE, "ambiguous_header", {"line_number": 1}),
        ("id,a,b\n1,1,0\n2,0,1\n3,1,1\n", ONEHOT, "ambiguous_id_column", {"column": "'id'"}),
        (
            "items,count\na,3\nb,x\n",
            {"baskets": 10},
            "invalid_number",
            {"location": "Line 3 of input"},
        ),
        ("items,support\na,0.25\n", {"baskets": 10}, "fractional_count", {"value": "'0.25'"}),
        ("items,count\na,3\n", {}, "missing_basket_count", {}),
        (ORDERS_TEXT, {"id": "x", "item": "item"}, "unknown_column", {"columns": "'id', 'item'"}),
        (ORDERS_TEXT, {"bins": 3, **ORDER_COLUMNS}, "inapplicable_option", {}),
        (ORDERS_TEXT, {"sql": "FROM nowhere", **ORDER_COLUMNS}, "query_failed", {}),
        ("id,item\n", {"sql": "FROM input", **ORDER_COLUMNS}, "empty_query_input", {}),
        (gzip.compress(ORDERS_TEXT.encode(), mtime=0)[:-9], ORDER_COLUMNS, "unreadable_file", {}),
        (b"PAR1\0broken", {}, "unreadable_file", {}),
        (b"PK\3\4broken", {}, "unreadable_workbook", {}),
    ],
    ids=lambda value: str(value)[:24],
)
def test_malformed_input_raises_one_line_error(saved, monkeypatch, content, options, code, fields):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 256)
    with assert_raises_code(ParasError, code, **fields) as exception_info:
        load(saved(content, "input"), **options)
    assert "\n" not in exception_info.value.message


def test_second_header_error_suggests_skipping_first(saved):
    with assert_raises_code(DataError, "second_header") as exception_info:
        load(saved("Clothes,Person\nsize,age\n" + PEOPLE_ROWS), **TABLE)
    assert Option("skip", 1) in list_options(exception_info.value.summary)


@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        ((SAMPLES / "orange.tab").read_bytes(), "Orange"),
        (gzip.compress(b"RDX3\nX\n\0\0\0\3", mtime=0), "R data"),
        (pickle.dumps([["a"]]), "pickle"),
        (b"<!DOCTYPE html>\n<p>a,b", "web page"),
        (b"1 2 #SUP: 3\n", "SPMF's results"),
        (b"1 3:1 7:1\n", "LIBSVM"),
        (b"```csv\na,b\n```\n", "Markdown"),
        (b"1::20::5\n", "'::'"),
    ],
    ids=range(8),
)
def test_unsupported_format_is_named(saved, content, format_name):
    with assert_raises_code(DataError, "unsupported_format") as exception_info:
        load(saved(content))
    assert format_name in exception_info.value.fields["format_name"]


def test_json_document_is_rejected(saved):
    with assert_raises_code(DataError, "json_document"):
        load(saved('[\n{"items": ["a"]}]'))


def test_binary_file_is_rejected(saved):
    with assert_raises_code(DataError, "too_many_zero_bytes"):
        load(saved(b"a,b\n" + bytes(100_000)))


@pytest.mark.parametrize(
    ("content", "options", "note"),
    [
        ("a, b\nb\n", {}, "Trimmed spaces"),
        ("a,e\u0301\né\n", {"layout": "baskets"}, "Unicode"),
        ("Item 1,Item 2\nmilk,tea\nmilk,\n", {}, "Skipped line 1"),
        ("id,items\nT1,a,b\nT2,a\nT3,b\n", {"layout": "baskets"}, "header. Read the first"),
        ("items\na,b\na\nb\n", {"layout": "baskets"}, "skip=1"),
        ("Sales\n" + ORDERS_TEXT, ORDER_COLUMNS, "1 title row"),
        ("a,b\n1,\n,\n1,1\n", ONEHOT, "1 row of empty cells"),
        (",a,b\n0,1,0\n1,1,1\n", {}, "row labels"),
    ],
)
def test_note_reports_merged_or_skipped_input(saved, content, options, note):
    assert note in load_with_notes(saved(content), **options)[1]


def test_live_input_is_yielded_line_by_line(monkeypatch):
    read_end, write_end = os.pipe()
    with ThreadPoolExecutor(1) as pool, open(read_end) as stdin, open(write_end, "wb", 0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        pipe.write(b"tea\n")
        future = pool.submit(read_dataset, "-", ReadOptions(), threads=2, live=True)
        batches = future.result(timeout=60).batches
        for chunk, expected in (b"", ["tea"]), (b"a b,c\nd", ["a b", "c"]), (b"e\n", ["de"]):
            pipe.write(chunk)
            assert unpack_baskets([pool.submit(next, batches).result(timeout=60)]) == [expected]


def test_orders_from_live_pipe_are_rejected(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(ORDERS_TEXT.encode())))
    with assert_raises_code(UsageError, "orders_from_live_pipe"):
        read_dataset("-", ReadOptions(**ORDER_COLUMNS), live=True)


@pytest.mark.slow
@pytest.mark.parametrize("separator", " ,")
def test_basket_as_large_as_largest_of_webdocs_is_read(saved, separator):
    line = separator.join(map(str, range(71_472)))
    baskets = load(saved(f"{line}\n1{separator}2\n{line}\n"))
    assert list(map(len, baskets)) == [71_472, 2, 71_472]


@pytest.fixture(params=" ,")
def write_large_basket(request, saved, monkeypatch):
    """Limit baskets to 100 items. The function writes a file whose line 2 has the given size."""
    monkeypatch.setattr(limits, "MAX_BASKET_ITEMS", 100)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 64)
    separator = request.param
    return lambda size: saved(f"1{separator}2\n" + separator.join(map(str, range(size))) + "\n")


def test_basket_at_size_limit_is_read(write_large_basket):
    assert len(load(write_large_basket(100))[1]) == 100


def test_basket_above_size_limit_raises(write_large_basket):
    with pytest.raises(LimitError) as exception_info:
        load(write_large_basket(101))
    fields = exception_info.value.fields
    assert fields.get("line_number", fields.get("basket_number")) == 2


def test_line_far_above_size_limit_raises_before_it_is_split(write_large_basket):
    with assert_raises_code(LimitError, "too_many_line_items", line_number=2):
        load(write_large_basket(500))


def test_python_basket_above_size_limit_raises(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BASKET_ITEMS", 100)
    with assert_raises_code(LimitError, "basket_too_large", basket_number=2, limit=100):
        load([[1], range(101)])


@pytest.mark.slow
def test_line_without_end_raises(monkeypatch):
    class InfiniteStream(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            buffer[:] = b"a" * len(buffer)
            return len(buffer)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(InfiniteStream())))
    with assert_raises_code(LimitError, "line_too_long", line_number=1):
        load("-")


@pytest.mark.slow
def test_ingesting_text_does_not_import_pandas(saved, tmp_path):
    baskets_path, orders_path = saved(BASKETS_TEXT), saved(ORDERS_TEXT, "orders")
    program = f"""
import sys, paras_db
paras_db.ingest({str(baskets_path)!r}, {str(tmp_path / "a.duckdb")!r})
paras_db.ingest({str(orders_path)!r}, {str(tmp_path / "b.duckdb")!r}, **{ORDER_COLUMNS})
print("pandas" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
