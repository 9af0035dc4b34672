"""A date is read correctly, or the error suggests values of `date_format`."""

import shlex
from datetime import date, datetime, timedelta, timezone

import pyarrow as pa
import pytest
from assertions import assert_raises_code
from loading import ORDER_COLUMNS, load_dates

from paras_db.errors import DataError
from paras_db.readers import ReadOptions, limits, read_dataset

EXPECTED_DAYS = [datetime(2024, 3, 1), datetime(2024, 3, 25), datetime(2024, 4, 2)]


def create_table(values):
    return pa.table({"items": [["a"]] * len(values), "day": values})


def parse_dates(values, **options):
    return load_dates(create_table(values), **options)


def format_days(date_format):
    return [day.strftime(date_format) for day in EXPECTED_DAYS]


def get_suggested_formats(values):
    with assert_raises_code(DataError, "ambiguous_date") as exception_info:
        parse_dates(values)
    return [changes["date_format"] for _, changes in exception_info.value.candidates]


@pytest.mark.parametrize("date_format", ["%y/%m/%d", "%y.%m.%d", "%y-%m-%d", "%y-%b-%d"])
def test_short_year_first_requires_format(date_format):
    assert date_format in get_suggested_formats(format_days(date_format))
    assert parse_dates(format_days(date_format), date_format=date_format) == EXPECTED_DAYS


@pytest.mark.parametrize("date_format", ["%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y"])
def test_short_year_last_needs_no_format(date_format):
    assert parse_dates(format_days(date_format)) == EXPECTED_DAYS


def test_one_short_date_with_slashes_requires_format():
    assert get_suggested_formats(["24/03/01"]) == ["%d/%m/%y", "%y/%m/%d"]


@pytest.mark.parametrize(
    "text", ["25.03.24", "25-Mar-24", "25.03.2024 \u0433.", "\uff12\uff15.03.24"]
)
def test_one_day_first_date_needs_no_format(text):
    assert parse_dates([text]) == [datetime(2024, 3, 25)]


def test_one_dotted_date_that_would_be_much_older_requires_format():
    assert get_suggested_formats(["24.03.01"]) == ["%d.%m.%y", "%y.%m.%d"]


@pytest.mark.parametrize(
    ("text", "date_format"), [("24-03-25", "%Y-%m-%d"), ("25-Mar-24", "%y/%m/%d")]
)
def test_format_does_not_reorder_other_spellings(text, date_format):
    assert parse_dates([text], date_format=date_format) == [datetime(2024, 3, 25)]


def test_invalid_day_is_not_read_as_year():
    assert get_suggested_formats(["31/02/24"]) == ["%y/%m/%d"]


def test_order_inferred_in_later_batch_applies_to_all_and_is_stored(monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 1)
    table = create_table(["13/03/24"] * 2000 + ["25/03/24"])
    dataset = read_dataset(table, ReadOptions(date="day"))
    dates = {day for batch in dataset.batches for day in batch.attributes["date"].to_pylist()}
    assert dates == {datetime(2024, 3, 13), datetime(2024, 3, 25)}
    assert dataset.date_format == "%d/%m/%y"


@pytest.mark.parametrize(
    ("text", "hour"),
    [
        ("2024/3/1 下午 11:30:00", 23),
        ("2024/3/1 上午 12:30:00", 0),
        ("2024年3月1日(金) 午後11:30", 23),
        ("2024. 3. 1. 오후 11:30:00", 23),
        ("2024/3/1 PM 11:30", 23),
        ("2024/3/1 11:30:00 下午", 23),
        ("2024/3/1 11:30 p. m.", 23),
    ],
)
def test_meridiem_is_applied(text, hour):
    assert parse_dates([text]) == [datetime(2024, 3, 1, hour, 30)]


def test_leading_meridiem_is_applied_with_format():
    dates = parse_dates(["2024/3/1 PM 11:30"], date_format="%Y/%m/%d %p %I:%M")
    assert dates == [datetime(2024, 3, 1, 23, 30)]


@pytest.mark.parametrize(
    "text",
    [
        "2024/3/1 晚上 11:30",
        "2024/3/1 11:30 вечера",
        "25 marraskuuta 2024",
        "25/03/2024 sunset",
        "25/03/2024 10:00 11:00",
        "令和6年3月1日",
    ],
)
def test_unknown_word_is_an_error(text):
    with assert_raises_code(DataError, "invalid_date") as exception_info:
        parse_dates([text])
    assert exception_info.value.option_names == ["date_format"]


@pytest.mark.parametrize(
    ("value", "date_format"),
    [("2024030123", "%Y%m%d%H"), (2024030123, "%Y%m%d%H"), ("2403012300", "%y%m%d%H%M")],
)
def test_ten_digit_date_requires_format(value, date_format):
    assert date_format in get_suggested_formats([value])
    assert parse_dates([value], date_format=date_format) == [datetime(2024, 3, 1, 23)]


def test_unix_time_format():
    assert parse_dates(["2024030123"], date_format="%s") == [datetime(2034, 2, 20, 6, 35, 23)]


def test_digits_that_do_not_match_format_are_not_a_unix_time():
    with assert_raises_code(DataError, "invalid_date"):
        parse_dates(["2024030125"], date_format="%Y%m%d%H")


def test_date_without_hour_is_not_split_to_fit_format():
    assert parse_dates(["20241112"], date_format="%Y%m%d%H") == [datetime(2024, 11, 12)]


@pytest.mark.slow
@pytest.mark.parametrize("values", [format_days("%y/%m/%d"), ["2024030123"]])
def test_printed_commands_succeed(cli, saved, values):
    path = saved("id,item,day\n" + "".join(f"{n},a,{day}\n" for n, day in enumerate(values)))
    result = cli("ingest", path, "--id", "id", "--item", "item", "--date", "day", "--force")
    commands = [shlex.split(line)[1:] for line in result.err.splitlines() if "  paras-db" in line]
    assert len(commands) >= 2
    assert {cli(*command).code for command in commands} == {0}


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-25 13:05", "2024-03-25T13:05:00.000Z", "2024-03-25 13:05:00 -0500"),
        *("2024/3/25 13:05:00+01:00", "3/25/2024 1:05 PM", "25.03.2024, 13:05", "3/25/24 13:05"),
        *("25-Mar-24 13:05", "March 25th, 2024 at 1:05pm", "Mon, 25 Mar 2024 13:05:00 GMT"),
        *("Mon Mar 25 13:05:00 UTC 2024", "20240325 13:05", "45376.5451388889", "1711371900"),
    ],
)
def test_common_date_spelling_is_parsed(text):
    assert parse_dates([text, ""]) == [datetime(2024, 3, 25, 13, 5), None]


AFTER_MIDNIGHT = datetime(2024, 3, 25, 0, 30)
ZONED_AFTER_MIDNIGHT = AFTER_MIDNIGHT.replace(tzinfo=timezone(timedelta(hours=2)))


@pytest.mark.parametrize("value", [AFTER_MIDNIGHT, ZONED_AFTER_MIDNIGHT, "2024-03-25 12:30 AM"])
def test_wall_clock_time_is_kept(value):
    assert parse_dates([value]) == [AFTER_MIDNIGHT]


def test_wall_clock_time_of_order_line_is_kept():
    lines = pa.table({"id": [1], "item": ["a"], "day": [ZONED_AFTER_MIDNIGHT]})
    assert load_dates(lines, **ORDER_COLUMNS) == [AFTER_MIDNIGHT]


@pytest.mark.parametrize("value", [date(2024, 3, 25), 20240325])
def test_typed_day_is_read_as_midnight(value):
    assert parse_dates([value]) == [datetime(2024, 3, 25)]


def test_ambiguous_day_and_month_error_quotes_ambiguous_date():
    values = ["01/01/2024", "01/02/2024 10:00"]
    with assert_raises_code(DataError, "ambiguous_date", example="'01/02/2024'"):
        parse_dates(values)
    assert get_suggested_formats(values) == ["%m/%d/%Y", "%d/%m/%Y"]  # The shorter range first.


def test_format_sets_field_order_of_other_spellings():
    dates = parse_dates(["01/02/2024", "1.3.24", "2024-04-01"], date_format="%d/%m/%Y")
    assert dates == [datetime(2024, month, 1) for month in (2, 3, 4)]


def test_format_may_have_time_without_colon():
    dates = parse_dates(["24/02/01 10.30"], date_format="%y/%m/%d %H.%M")
    assert dates == [datetime(2024, 2, 1, 10, 30)]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("1/13/2024", "inconsistent_date_order"),
        ("soon", "invalid_date"),
        ("1/1/24 25:00", "invalid_date"),
    ],
)
def test_date_that_is_invalid_in_inferred_order_raises(text, code):
    with assert_raises_code(DataError, code) as exception_info:
        parse_dates(["13/1/2024", text])
    assert exception_info.value.fields["location"].startswith("Row 2 ")


@pytest.mark.parametrize("first", ["25/03/2024", "25.3.24 13:05", "Mon 25-03-2024 1:05 PM"])
def test_inferred_format_parses_other_spellings_in_later_input(first):
    dataset = read_dataset(create_table([first]), ReadOptions(date="day"))
    list(dataset.batches)
    day = datetime(2024, 2, 1)
    for value in "01/02/2024", "1.2.24", "2024-02-01", "20240201", "1 Feb 2024", day, day.date():
        assert parse_dates([value], date_format=dataset.date_format) == [day]
    for value in "01/02/2024 14:30", "1-2-2024 2:30:00 PM", "2024-02-01T14:30:00+01:00":
        dates = parse_dates([value], date_format=dataset.date_format)
        assert dates == [day.replace(hour=14, minute=30)]


@pytest.mark.parametrize("date_format", ["%d/%m/%Y %H:%M:%S", "%d/%m/%y %I:%M %p"])
def test_format_with_time_parses_dates_without_time(date_format):
    dates = parse_dates(["01/02/2024", "2024-02-01"], date_format=date_format)
    assert dates == [datetime(2024, 2, 1)] * 2


def test_format_does_not_reorder_typed_date():
    assert parse_dates([datetime(2024, 2, 1)], date_format="%Y-%d-%m") == [datetime(2024, 2, 1)]
