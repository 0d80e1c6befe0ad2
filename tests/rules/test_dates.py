from datetime import date, datetime, timedelta

import polars as pl
import pytest

from rowgate.rules.dates import read_date, read_dates


def read(text):
    iso, unclear = read_dates(pl.Series([text]))
    assert iso[0] == read_date(text)
    return "unclear" if unclear[0] else iso[0]


@pytest.mark.parametrize(
    "text",
    [
        "2026-07-01",
        "0001-01-01",
        "2026-07-01T08:00",
        "2026-07-01T08:00:00.123456789Z",
        "2024-02-29T08:00:00+0530",
        "2024-02-29T08:00:00-03",
    ],
)
def test_iso_passes_unchanged(text):
    assert read(text) == text


@pytest.mark.parametrize(
    ("text", "iso"),
    [
        ("2026/7/1", "2026-07-01"),
        (" 2026.07.01 ", "2026-07-01"),
        ("20260701", "2026-07-01"),
        ("2026年7月1日", "2026-07-01"),
        ("31.07.2026", "2026-07-31"),
        ("7/31/2026", "2026-07-31"),
        ("03/03/2026", "2026-03-03"),
        ("01-JUL-2026", "2026-07-01"),
        ("1st of July, 2026", "2026-07-01"),
        ("Sept. 2, 2026", "2026-09-02"),
        ("Wednesday, July 1, 2026", "2026-07-01"),
        ("2026-07-01 08:00:00", "2026-07-01T08:00:00"),
        ("2026-07-01 08:00:00.5 +02:00", "2026-07-01T08:00:00.5+02:00"),
        ("20260701T080000Z", "2026-07-01T08:00:00Z"),
        ("7/31/2026 12:05 AM", "2026-07-31T00:05"),
        ("Jul 1, 2026, 8:05:09\u202fp.m.", "2026-07-01T20:05:09"),
        ("Wed, 01 Jul 2026 08:00:00 GMT", "2026-07-01T08:00:00Z"),
    ],
)
def test_a_clear_spelling_becomes_iso(text, iso):
    assert read(text) == iso


@pytest.mark.parametrize("text", ["03/04/2026", "03.04.2026", "3-4-2026 8:00", "31/07/26", "1-Jul-26", "99-12-31"])
def test_a_spelling_with_two_readings_is_refused_naming_date_format(validate, text):
    assert read(text) == "unclear"
    assert "date_format" in validate({"d": "date"}, [{"d": text}]).errors[0]["d"][0]


@pytest.mark.parametrize(
    "text",
    [
        "2100-02-29",
        "2026-04-31",
        "2026-13-40",
        "0000-00-00 00:00:00",
        "13/13/2026",
        "31 Jun 2026",
        "1 Foo 2026",
        "2026-07",
        "July 2026",
        "46204",
        "2026-07-01T24:00",
        "2026-07-01 13:00 PM",
        "2026-07-01 08:00 EST",
        "2026-07-01T",
        "٢٠٢٦-07-01",
    ],
)
def test_what_is_no_real_date_is_refused(text):
    assert read(text) is None


def test_every_day_of_the_calendar_and_no_other():
    texts = [f"{y}-{m:02}-{d:02}" for y in (1900, 2000, 2023, 2024) for m in range(14) for d in range(33)]
    real = {date(y, 1, 1) + timedelta(n) for y in (1900, 2000, 2023, 2024) for n in range(366)}
    assert set(read_dates(pl.Series(texts))[0].drop_nulls()) == set(map(str, real)) & set(texts)


@pytest.mark.parametrize("spelling", ["%Y/%m/%d %H:%M:%S", "%d %b %Y %I:%M:%S %p", "%A, %B %d, %Y at %H:%M:%S"])
def test_what_strftime_writes_is_read_back(spelling):
    moments = [datetime(1950, 1, 1) + timedelta(seconds=n * 7_654_321) for n in range(500)]
    iso, _ = read_dates(pl.Series([moment.strftime(spelling) for moment in moments]))
    assert iso.to_list() == [moment.isoformat() for moment in moments]
