"""Parse the text of one date, and of its time of day. A word that is not understood is an error."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.readers.options import UNIX_TIME_FORMAT
from paras_db.readers.values import numbers, strings
from paras_db.runtime.arrays import Int64s

FIELD_ORDERS = ("dmy", "mdy", "ymd")
DASHED_SHORT_DATE = r"\d\d-\d\d-\d\d"
_AM = r"[Aa]\.? ?[Mm]\.?|上午|午前|오전"
_PM = r"[Pp]\.? ?[Mm]\.?|下午|午後|오후"
_LEADING_MERIDIEM = rf"(?:(?:^|\s)([AaPp][Mm])|({_AM}|{_PM}))\s*(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)"
TIME_OF_DAY = rf"(?:{_AM}|{_PM})? ?\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:{_AM}|{_PM})? ?[A-Z]{{0,4}}"
_TIME = (
    r"(?:^|[ T,:_]+)(?P<h>[01]?\d|2[0-3]):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:[.,]\d+)?))?"
    rf"\s*(?P<meridiem>{_AM}|{_PM})?\s*(?:Z|UTC|[A-Z]{{1,3}}T)?\s*(?:[-+]\d\d(?::?\d\d)?)?(?: |$)"
)
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES, 1)
    for length in range(3, len(name) + 1)
}
_REDUNDANT_WORDS = (
    r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|of|at)\b"
    r"|(?<=\d)(?:st|nd|rd|th)\b|(?<=\d{4}) ?\u0433\b"  # Cyrillic abbreviation of "year".
    r"|(?:星期|周|週)[一二三四五六日天]|\([月火水木金土日월화수목금토일]\)|.曜日|.요일"
)
_CJK_DATE = r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]"
_TEN_DIGIT_FORMATS = ("%Y%m%d%H", "%y%m%d%H%M", "%d%m%Y%H", "%m%d%Y%H", "%d%m%y%H%M", "%m%d%y%H%M")
# 2001 to early 2030. No date of the form %Y%m%d%H from 1900 on is in this range.
_UNAMBIGUOUS_UNIX_TIMES = range(1_000_000_000, 1_900_000_000)
_UNIX_EPOCH, _EXCEL_EPOCH = datetime(1970, 1, 1), datetime(1899, 12, 30)


def split_time(texts: pa.Array) -> tuple[pa.Array, Int64s]:
    """Return each text without its time of day, and that time in microseconds."""
    if pc.match_substring_regex(texts, r"[^\d\s:./,-]\s*\d\d?:").true_count:
        texts = pc.replace_substring_regex(texts, _LEADING_MERIDIEM, r" \3 \1\2")
    *fields, meridiems = map(strings.fill_nulls, pc.extract_regex(texts, _TIME).flatten())
    hours, minutes, seconds = (
        np.nan_to_num(numbers.parse_column(pc.replace_substring(field, ",", "."))[0])
        for field in fields
    )
    codes, distinct_meridiems = strings.encode_strings(meridiems)
    is_pm = np.append(strings.match_pattern(distinct_meridiems, _PM), False)[codes]
    # A 24-hour time such as 13:05 is kept, whatever follows it.
    is_12_hour = (codes != strings.MISSING) & (hours <= 12)
    hours = np.where(is_12_hour, hours % 12 + 12 * is_pm, hours)
    microseconds = np.rint((hours * 3600 + minutes * 60 + seconds) * 1e6).astype(np.int64)
    return pc.replace_substring_regex(texts, _TIME, " ", max_replacements=1), microseconds


def get_field_order(date_format: str) -> str:
    """Return the order of day, month and year in `date_format`, such as "dmy"."""
    codes = "".join(re.findall(r"%([dmyYbB])", date_format))
    return codes.lower().replace("b", "m")


def build_format(text: str, order: str) -> str:
    """Return the `strptime` format that reads the three fields of `text` in `order`."""
    codes = iter(order.replace("y", "Y") if re.search(r"\d{4}", text) else order)

    def replace_field(field: re.Match[str]) -> str:
        if field[0].isdecimal():
            return f"%{next(codes, '')}"
        if field[0].lower() in _MONTHS:
            next(codes, "")
            return "%b" if len(field[0]) == 3 else "%B"
        return field[0]

    return re.sub(r"\d+|[A-Za-z]+", replace_field, text)


def find_compact_formats(text: str) -> list[str]:
    """Return the formats in which `text` is a date, if it could be mistaken for a Unix time."""
    if len(text) != 10 or not text.isdecimal() or int(text) in _UNAMBIGUOUS_UNIX_TIMES:
        return []
    parsed = {pattern: _parse_with_format(text, pattern) for pattern in _TEN_DIGIT_FORMATS}
    return [pattern for pattern, value in parsed.items() if value and 1900 <= value.year < 2100]


@lru_cache(1 << 16)
def parse_in_each_order(text: str, date_format: str | None) -> dict[str, int]:
    """Return the microseconds since 1970 for each field order in which `text` is a date."""
    timestamps, text = {}, unicodedata.normalize("NFKC", text)
    for order in FIELD_ORDERS:
        with suppress(ValueError, OverflowError):
            elapsed = _parse_date(text, order, date_format) - _UNIX_EPOCH
            timestamps[order] = elapsed // timedelta(microseconds=1)
    return timestamps


def _parse_date(text: str, order: str, date_format: str | None) -> datetime:
    """Parse `text` with `date_format`, as an Excel serial or Unix time, or as fields in `order`."""
    if date_format == UNIX_TIME_FORMAT and re.fullmatch(r"\d{1,10}(\.\d+)?", text):
        return _UNIX_EPOCH + timedelta(seconds=float(text))
    if date_format:
        # `split_time` has removed a time of day that is written with colons.
        for pattern in date_format, re.split(r"[ T,]*%[HIp]", date_format)[0]:
            if parsed := _parse_with_format(text, pattern):
                return parsed
        if text.isdecimal() and re.fullmatch(r"(%[YymdjHMS])+", date_format):
            raise ValueError(f"{text} does not match {date_format}")
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return _EXCEL_EPOCH + timedelta(seconds=round(float(text) * 86400))
    if re.fullmatch(r"\d{10}(\d{3})?", text) and not find_compact_formats(text):
        return _UNIX_EPOCH + timedelta(milliseconds=int(text.ljust(13, "0")))
    return _parse_fields(text, order, date_format)


def _parse_with_format(text: str, pattern: str) -> datetime | None:
    """Return `text` parsed with the `strptime` format `pattern`, or None if it does not match."""
    with suppress(ValueError, re.error):
        parsed = datetime.strptime(text, pattern).replace(tzinfo=None)
        # `strptime` accepts one digit for a field, so %Y%m%d%H would read 20241112 as 1 November.
        # A numeric column loses a leading zero.
        if not text.isdecimal() or "%f" in pattern or int(parsed.strftime(pattern)) == int(text):
            return parsed
    return None


def _parse_fields(text: str, order: str, date_format: str | None) -> datetime:
    """Parse day, month and year in `order`, which a month name or a four-digit year overrides."""
    text = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", text)
    text = re.sub(_REDUNDANT_WORDS, "", re.sub(_CJK_DATE, r"\1-\2-\3 ", text.lower()))
    fields = re.findall(r"[^\W\d_]+|\d+", text)
    allows_short_year_first = (
        not date_format or "%y" in date_format or re.fullmatch(DASHED_SHORT_DATE, text)
    )
    if month_names := [field for field in fields if field in _MONTHS]:
        is_year_first = order == "ymd" and bool(re.fullmatch(r"\d\d(\W)[a-z]+\1\d\d", text))
        order = "ymd" if is_year_first and not date_format else "dmy"
        fields.remove(month_names[0])
        fields.insert(1, str(_MONTHS[month_names[0]]))
    if fields and len(fields[0]) == 4:
        order = "ymd"
        if len(fields) == 2:
            fields.append("1")
    elif order == "ymd" and not allows_short_year_first:
        raise ValueError(f"{text} does not start with a year of four digits")
    values = dict(zip(order, fields, strict=True))
    year_code = "%Y" if len(values["y"]) == 4 else "%y"
    return datetime.strptime("{d} {m} {y}".format(**values), f"%d %m {year_code}")
