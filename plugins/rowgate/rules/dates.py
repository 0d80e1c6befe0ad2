"""Dates in any clear spelling, as ISO 8601. A spelling with two readings is never guessed at."""

from __future__ import annotations

import re
from datetime import date
from functools import lru_cache

from rowgate.data.series import choose, join, matches, repeat, settle
from rowgate.data.times import CLOCK, HOURS, MONTHS, OFFSET, SURE_DAY
from rowgate.lazy import pl

_UNCLEAR = "?"
_LONGEST = 80

# 29 February is left to the calendar.
_ISO_TIME = f"T{CLOCK}{OFFSET}?"
_TIME_GAP = r"(T|,?\s+(at )?)"
_TIME_TAIL = rf"({_TIME_GAP}[0-9]{{1,2}}:[0-9]{{2}}|T[0-9]{{6}}).*$"

_MONTHS = {name[:n]: month for month, name in enumerate(MONTHS.split(), 1) for n in (3, 9)} | {"sept": 9}
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? )?"
_DAY, _NAME, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})", r"(?P<year>\d{4}|\d\d)"
_GAP = r"(?:[.,]? |[-/.,])?"
_DAY_SPELLINGS = (
    r"(?P<first>\d\d?)(?P<gap>[-/.]|\. )(?P<second>\d\d?)(?P=gap)" + _YEAR + r"\.?",
    r"(?P<year>\d{4})(?P<gap>[-/.]|\. )(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)\.?",
    r"(?P<year>[12]\d{3})(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일]",
    f"{_WEEKDAY}{_DAY}(?: of)?{_GAP}{_NAME}{_GAP}{_YEAR}",
    f"{_WEEKDAY}{_NAME}{_GAP}{_DAY}(?:,? |[-/.,]){_YEAR}",
    rf"(?P<year>\d{{4}}){_GAP}{_NAME}{_GAP}{_DAY}",
)
_TIME = (
    r"t(?P<hour>\d\d?):?(?P<minute>[0-5]\d)(?::?(?P<second>[0-5]\d(?:[.,]\d+)?))?(?: ?(?P<half>[ap])\.?m\.?)?"
    rf" ?(?P<utc>z|utc|gmt)?(?: ?(?P<offset>[-+]{HOURS})(?::?(?P<offset_minute>[0-5]\d))?)?"
)


def read_dates(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each text in ISO 8601, null where it is no date, and the mask of those that are null for being unclear."""
    unclear = repeat(False, len(text))
    rest = (text.is_not_null() & ~matches(text, f"^{SURE_DAY}({_ISO_TIME})?$")).arg_true()
    if not len(rest):
        return text, unclear
    iso = _respell(text.gather(rest).str.strip_chars())
    doubtful = iso.str.starts_with(_UNCLEAR).fill_null(False)
    return text.clone().scatter(rest, choose(~doubtful, iso)), unclear.scatter(rest, doubtful)


def read_date(text: str) -> str | None:
    """`read_dates` for one text in a config."""
    day = re.sub(_TIME_TAIL, "", text)
    iso_day, time = _iso_day(day), _iso_time(re.sub(f"^{_TIME_GAP}", "T", text[len(day) :]))
    return None if iso_day in (None, _UNCLEAR) or time is None else f"{iso_day}{time}"


def _respell(text: pl.Series) -> pl.Series:
    """Days and times repeat far more than their pairs do, so Python reads the two apart, once for each."""
    text = choose(text.str.len_bytes() <= _LONGEST, text)
    if not matches(text, _TIME_TAIL).any():
        return _iso_days(text)
    day = text.str.replace(_TIME_TAIL, "")
    time = text.str.strip_prefix(day).str.replace(f"^{_TIME_GAP}", "T")
    return join(_iso_days(day), settle(time, time.is_not_null() & ~matches(time, f"^{_ISO_TIME}$"), time, _iso_time))


def _iso_days(day: pl.Series) -> pl.Series:
    is_iso = matches(day, f"^{SURE_DAY}$")
    return settle(choose(is_iso, day), matches(day, "[0-9]{2}") & ~is_iso, day, _iso_day)


@lru_cache(maxsize=65536)
def _iso_day(text: str) -> str | None:
    text = " ".join(text.lower().split())
    match = next(filter(None, (re.fullmatch(spelling, text, re.ASCII) for spelling in _DAY_SPELLINGS)), None)
    if match is None:
        return None
    parts = match.groupdict()
    year = parts["year"]
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["second"])
        candidates = [(first, second), (second, first)]
        if len(year) == 2:
            candidates.append((second, int(year)))
    else:
        month = parts["month"]
        candidates = [(int(month) if month.isdecimal() else _MONTHS.get(month, 0), int(parts["day"]))]
    days = {_real_day(int(year) if len(year) == 4 else 2000, *candidate) for candidate in candidates} - {None}
    return None if not days else _UNCLEAR if len(days) > 1 or len(year) == 2 else days.pop()


def _real_day(year: int, month: int, day: int) -> str | None:
    try:
        return date(year, month, day).isoformat()
    except ValueError:
        return None


@lru_cache(maxsize=131072)
def _iso_time(text: str) -> str | None:
    if re.fullmatch(f"({_ISO_TIME})?", text):
        return text
    match = re.fullmatch(_TIME, " ".join(text.lower().split()), re.ASCII)
    if match is None:
        return None
    hour = int(match["hour"])
    if hour > (12 if match["half"] else 23):
        return None
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "p" else 0)
    second = f":{match['second'].replace(',', '.')}" if match["second"] else ""
    zone = f"{match['offset']}:{match['offset_minute'] or '00'}" if match["offset"] else "Z" if match["utc"] else ""
    return f"T{hour:02}:{match['minute']}{second}{zone}"
