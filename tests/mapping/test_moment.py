import random
from datetime import datetime, timedelta

import pytest

from rowgate.config import Place
from rowgate.data import Reading, Rows
from rowgate.errors import ConfigError
from rowgate.lazy import pl
from rowgate.mapping.moment import MomentFormat

PLACE = Place("config.yaml", {(): 7})


def parse(pattern, *texts):
    return MomentFormat(pattern, PLACE).parse(pl.Series(texts, dtype=pl.String)).to_list()


@pytest.mark.parametrize(
    ("pattern", "text", "iso"),
    [
        ("DD/MM/YYYY", "03/04/2026", "2026-04-03"),
        ("DD/MM/YYYY", " 3/4/2026 ", "2026-04-03"),
        ("DD/MM/YYYY", "29/02/2024", "2024-02-29"),
        ("DD/MM/YYYY", "29/02/2100", None),
        ("DD/MM/YYYY", "00/01/2026", None),
        ("DD/MM/YYYY", "01/13/2026", None),
        ("DD/MM/YYYY", "01/01/0000", None),
        ("DD/MM/YYYY", "03/04/26", None),
        ("DD/MM/YYYY", "03/04/2026 10:00", None),
        ("DD.MM.YYYY", "03x04x2026", None),
        ("YYYYMMDD", "2026111", None),
        ("M/D/YY", "1/2/68", "2068-01-02"),
        ("M/D/YY", "1/2/69", "1969-01-02"),
        ("MM/YYYY", "07/2026", "2026-07-01"),
        ("YYYY-DDDD", "2024-366", "2024-12-31"),
        ("YYYY-DDDD", "2025-366", None),
        ("dddd, MMMM Do YYYY", "Wednesday, JULY 1st 2026", "2026-07-01"),
        ("ddd D MMM YYYY", "Thu 1 Jul 2026", None),
        ("YYYY年M月D日", "2026年7月1日", "2026-07-01"),
        ("L [at] LT", "07/01/2026 at 12:05 am", "2026-07-01T00:05:00"),
        ("L LT", "07/01/2026 13:05 PM", None),
        ("L HH:mm:ss", "07/01/2026 23:59:60", None),
        ("YYYY-MM-DDTHH:mm:ss.SSSZ", "2026-07-01T08:00:00.250-00:30", "2026-07-01T08:00:00.250-00:30"),
        ("YYYY-MM-DD HH:mm ZZ", "2026-07-01 08:00 +0000", "2026-07-01T08:00:00Z"),
        ("X", "-1.5", "1969-12-31T23:59:58.500Z"),
        ("X", "999999999999", None),
        ("x", "1782898212345", "2026-07-01T09:30:12.345Z"),
        ("h:mm a", "9:30 pm", "21:30:00"),
        ("HH:mm", "noon", None),
    ],
)
def test_a_pattern_reads_only_real_dates(pattern, text, iso):
    assert parse(pattern, text, None, "", text) == [iso, None, None, iso]
    assert parse(pattern) == []


@pytest.mark.parametrize(
    ("pattern", "codes"),
    [
        ("DD/MM/YYYY HH:mm:ss", "%d/%m/%Y %H:%M:%S"),
        ("YYYYMMDDHHmmss", "%Y%m%d%H%M%S"),
        ("dddd DD MMMM YYYY hh:mm:ss A", "%A %d %B %Y %I:%M:%S %p"),
        ("ddd MMM DD HH:mm:ss YYYY", "%a %b %d %H:%M:%S %Y"),
        ("YYYY.DDDD HH.mm.ss", "%Y.%j %H.%M.%S"),
    ],
)
def test_reading_and_writing_match_the_standard_library(pattern, codes, mapper):
    chance = random.Random(pattern)
    times = [datetime(1000, 1, 1) + timedelta(seconds=chance.randrange(280_000_000_000)) for _ in range(500)]
    texts, isos = [time.strftime(codes) for time in times], [time.isoformat() for time in times]
    assert parse(pattern, *texts) == isos
    writer = mapper(
        f"{{transformers: {{d: {{type: date, format: '{pattern}'}}}}, mapping: {{x: {{path: v, transformer: d}}}}}}"
    )
    table, _ = writer(Rows.from_records([{"v": iso} for iso in isos]), Reading())
    assert table.field("x").to_python() == texts


@pytest.mark.parametrize(
    ("settings", "value", "written"),
    [
        ("pattern: DD/MM/YYYY, format: YYYY-MM-DD", "10/12/1815", "1815-12-10"),
        ("pattern: YYYYMMDD", 20260701, "2026-07-01"),
        ("format: 'Do Do [100%] [Q]Q GGGG-[W]WW-E dd'", "2027-01-02", "2nd 2nd 100% Q1 2026-W53-6 Sa"),
        ("format: Do", "2026-07-11", "11th"),
        ("format: Do", "2026-07-23", "23rd"),
        ("format: 'ss.SS'", "2026-07-01 08:00:05.129", "05.12"),
        ("format: 'YYYY-MM-DD HH:mm'", "2026-07-01T23:30:00Z", "2026-07-02 01:30"),
        ("format: 'HH:mm Z'", "2026-01-01T08:00:00-05:00", "14:00 +01:00"),
        ("format: 'HH:mm ZZ'", "2026-07-01T08:00:00", "08:00 +0200"),
        ("format: 'HH:mm Z'", "2026-03-29T02:30:00", "03:30 +02:00"),
        ("format: 'HH:mm Z'", "2026-10-25T02:30:00", "02:30 +01:00"),
        ("format: X", "2026-07-01T11:30:12", "1782898212"),
        ("pattern: x, format: LLL", 1782898212345, "July 1, 2026 11:30 AM"),
        ("pattern: 'h:mm A', format: 'HH:mm'", "1:05 PM", "13:05"),
    ],
)
def test_the_date_transformer_writes_in_the_pipelines_zone(settings, value, written, map_values):
    made = map_values("{path: v, transformer: d}", [value, None, "", "soon"], f"{{d: {{type: date, {settings}}}}}")
    assert made == [written, None, None, ValueError]


@pytest.mark.parametrize(
    ("pattern", "problem"),
    [
        ("dd/mm/yyyy", '"y" in "dd/mm/yyyy" is not a date token'),
        ("%d/%m/%Y", '"%" in'),
        ("DD/mm/YYYY", "has no month"),
        ("YYYY-MM-DD HH:MM", "gives the month twice"),
        ("YYYY-MM-DD HH:mm:SS", "has no second"),
        ("DD/MM", "has no year"),
        ("YYYY-Q", "can be written but not read"),
        ("--", "holds no date token"),
    ],
)
def test_a_mistaken_pattern_is_a_config_error(pattern, problem):
    with pytest.raises(ConfigError, match=f"^config.yaml:7: .*{problem}"):
        MomentFormat(pattern, PLACE)
