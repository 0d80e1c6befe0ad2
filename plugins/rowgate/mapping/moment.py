"""Dates and times in Moment's tokens, in English, on whole columns."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from rowgate.config import Place
from rowgate.data import Type, types
from rowgate.data.times import MONTHS, OFFSET
from rowgate.lazy import pl

_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_MONTH_NAME = "|".join([*MONTHS.split(), "sept", *(name[:3] for name in MONTHS.split())])
_DAY_NAME = "|".join(name[:length] for length in (9, 3, 2) for name in _DAYS.split())
_SHORT = "[0-9]{1,2}"
_ISO = (
    "(?P<year>[0-9]{4})-(?P<month>[0-9]{2})-(?P<day>[0-9]{2})(?:[T ](?P<hour>[0-9]{2}):(?P<minute>[0-9]{2})"
    f"(?::(?P<second>[0-9]{{2}})(?:[.,](?P<fraction>[0-9]{{1,9}}))?)?(?P<offset>{OFFSET})?)?"
)
DAY, _LAST_DAY = 86_400_000_000, 2_932_896  # microseconds; 9999-12-31 in days since 1970
_FIRST_DAY = -719_162


class DateToken(NamedTuple):
    part: str  # what it tells
    reads: str | None  # a regex; None if the token is only for writing
    writes: str | Callable[[pl.Expr, pl.Expr], pl.Expr]  # a strftime code, or a function of wall time and offset


def _ordinal(number: pl.Expr) -> pl.Expr:
    ending = pl.when(number // 10 != 1).then(number % 10).replace_strict({1: "st", 2: "nd", 3: "rd"}, default="th")
    return pl.concat_str(number, ending)


def _offset(minutes: pl.Expr, colon: str) -> pl.Expr:
    hours, rest = (part.cast(pl.String).str.zfill(2) for part in (minutes.abs() // 60, minutes.abs() % 60))
    return pl.concat_str(pl.when(minutes < 0).then(pl.lit("-")).otherwise(pl.lit("+")), hours, pl.lit(colon), rest)


def _fraction(digits: int) -> DateToken:
    return DateToken("fraction", "[0-9]{1,9}", lambda wall, _: wall.dt.strftime("%9f").str.head(digits))


TOKENS = {
    "YYYY": DateToken("year", "[0-9]{4}", "%Y"),
    "YY": DateToken("short_year", "[0-9]{2}", "%y"),
    "Q": DateToken("quarter", None, lambda wall, _: wall.dt.quarter()),
    "MMMM": DateToken("month_name", _MONTH_NAME, "%B"),
    "MMM": DateToken("month_name", _MONTH_NAME, "%b"),
    "MM": DateToken("month", _SHORT, "%m"),
    "M": DateToken("month", _SHORT, "%-m"),
    "DDDD": DateToken("day_of_year", "[0-9]{3}", "%j"),
    "DDD": DateToken("day_of_year", "[0-9]{1,3}", "%-j"),
    "DD": DateToken("day", _SHORT, "%d"),
    "Do": DateToken("day", _SHORT, lambda wall, _: _ordinal(wall.dt.day())),
    "D": DateToken("day", _SHORT, "%-d"),
    "dddd": DateToken("weekday", _DAY_NAME, "%A"),
    "ddd": DateToken("weekday", _DAY_NAME, "%a"),
    "dd": DateToken("weekday", _DAY_NAME, lambda wall, _: wall.dt.strftime("%a").str.head(2)),
    "d": DateToken("weekday", None, "%w"),
    "E": DateToken("weekday", None, "%u"),
    "GGGG": DateToken("week_year", None, "%G"),
    "WW": DateToken("week", None, "%V"),
    "W": DateToken("week", None, "%-V"),
    "HH": DateToken("hour", _SHORT, "%H"),
    "H": DateToken("hour", _SHORT, "%-H"),
    "hh": DateToken("hour", _SHORT, "%I"),
    "h": DateToken("hour", _SHORT, "%-I"),
    "A": DateToken("meridiem", r"[ap]\.?m\.?", "%p"),
    "a": DateToken("meridiem", r"[ap]\.?m\.?", "%P"),
    "mm": DateToken("minute", _SHORT, "%M"),
    "m": DateToken("minute", _SHORT, "%-M"),
    "ss": DateToken("second", _SHORT, "%S"),
    "s": DateToken("second", _SHORT, "%-S"),
    **{"S" * digits: _fraction(digits) for digits in range(9, 0, -1)},
    "ZZ": DateToken("offset", OFFSET, lambda _, offset: _offset(offset, "")),
    "Z": DateToken("offset", OFFSET, lambda _, offset: _offset(offset, ":")),
    "X": DateToken("unix", r"-?[0-9]{1,12}(?:\.[0-9]{1,6})?", lambda wall, offset: wall.dt.epoch("s") - offset * 60),
    "x": DateToken("millis", "-?[0-9]{1,15}", lambda wall, offset: wall.dt.epoch("ms") - offset * 60_000),
}
_PRESETS = {
    "LTS": "h:mm:ss A",
    "LT": "h:mm A",
    "LLLL": "dddd, MMMM D, YYYY h:mm A",
    "LLL": "MMMM D, YYYY h:mm A",
    "LL": "MMMM D, YYYY",
    "L": "MM/DD/YYYY",
}
_PIECE = re.compile(rf"\[(?P<text>[^\[\]]*)\]|\\(?P<escaped>.)|(?P<token>{'|'.join([*_PRESETS, *TOKENS])})|.", re.S)
TIME_PARTS = {"hour", "meridiem", "minute", "second", "fraction"}
ZONED_PARTS = {"offset", "unix", "millis"}
_ADVICE = "Use Moment's tokens, as in DD/MM/YYYY HH:mm:ss, and put plain letters in [brackets]."


class FormatPart(NamedTuple):
    text: str
    token: DateToken | None = None


def split(pattern: str, place: Place) -> list[FormatPart]:
    pieces: list[FormatPart] = []
    for match in _PIECE.finditer(pattern):
        if name := match["token"]:
            pieces += split(_PRESETS[name], place) if name in _PRESETS else [FormatPart(name, TOKENS[name])]
        elif re.fullmatch("[A-SU-Za-z%]", match[0]):
            raise place.error(f'"{match[0]}" in "{pattern}" is not a date token. {_ADVICE}')
        else:
            pieces.append(FormatPart(match[match.lastgroup or 0]))
    if not any(piece.token for piece in pieces):
        raise place.error(f'"{pattern}" holds no date token. {_ADVICE}')
    return pieces


def write(pieces: list[FormatPart], wall: pl.Expr, offset: pl.Expr) -> pl.Expr:
    """The text of each time. `offset` is in minutes."""
    parts: list[str | pl.Expr] = [""]
    for text, token in pieces:
        writes = token.writes if token else text.replace("%", "%%")
        if isinstance(writes, str):
            parts[-1] += writes
        else:
            parts += [writes(wall, offset), ""]
    filled = [part for part in parts if not isinstance(part, str) or part]
    return pl.concat_str(wall.dt.strftime(part) if isinstance(part, str) else part for part in filled)


class MomentFormat:
    """Reads what a pattern describes; with no pattern, ISO 8601."""

    def __init__(self, pattern: str | None, place: Place) -> None:
        self._regex = f"(?i)^{_ISO if pattern is None else _regex(pattern, place)}$"
        self._parts = set(re.findall(r"\(\?P<(\w+)>", self._regex))
        self.has_date = bool(self._parts - TIME_PARTS - {"offset"})
        self.has_time = bool(self._parts & (TIME_PARTS | ZONED_PARTS))

    @property
    def type(self) -> Type:
        """Of what `parse` gives."""
        timed = types.TIMESTAMP if self._parts & ZONED_PARTS else types.DATETIME
        return types.TEXT if not self.has_date else timed if self.has_time else types.DATE

    def parse(self, text: pl.Series) -> pl.Series:
        """ISO 8601 text, with the time and offset if the pattern has them; null where there is no real date."""
        wall, offset = pl.col("wall"), pl.col("offset")
        iso = wall.dt.strftime("T".join(["%Y-%m-%d"] * self.has_date + ["%H:%M:%S%.f"] * self.has_time))
        if self._parts & ZONED_PARTS:
            iso += pl.when(offset == 0).then(pl.lit("Z")).otherwise(_offset(offset, ":"))
        return self.convert(text, iso)

    def convert(self, text: pl.Series, result: pl.Expr) -> pl.Series:
        """`result` for each text, from the columns "wall", and "offset" in minutes, which is null if none is stated."""
        if self.has_time or not len(text):
            return self._read(text).select(result).to_series()
        distinct = text.unique()  # a table holds few distinct days
        return text.replace_strict(distinct, self._read(distinct).select(result).to_series(), return_dtype=pl.String)

    def _read(self, text: pl.Series) -> pl.DataFrame:
        parts = text.str.strip_chars().str.extract_groups(self._regex).struct.unnest()
        if self._parts & {"unix", "millis"}:
            micros, offset = _since_1970(parts), pl.lit(0, pl.Int64)
        else:
            micros, offset = _days(parts) * DAY + _time_of_day(parts), _stated_offset(parts)
        real = pl.when(pl.col("micros").is_between(_FIRST_DAY * DAY, (_LAST_DAY + 1) * DAY - 1)).then("micros")
        found = parts.lazy().select(micros=micros, offset=offset)
        return found.select(wall=real.cast(pl.Datetime("us")), offset="offset").collect()


def _regex(pattern: str, place: Place) -> str:
    pieces = split(pattern, place)
    numeric = [False, *(bool(token and token.reads and token.reads.startswith("[0-9]")) for _, token in pieces), False]
    regex, told = "", []
    for n, (text, token) in enumerate(pieces):
        if token is None:
            regex += r"\s+" if text.isspace() else "".join(f"\\x{{{ord(letter):x}}}" for letter in text)
            continue
        if token.reads is None:
            raise place.error(f'"{text}" in "{pattern}" can be written but not read. {_ADVICE}')
        packed = text in ("MM", "DD", "HH", "hh", "mm", "ss") and (numeric[n] or numeric[n + 2])
        regex += f"(?P<{token.part}>{'[0-9]{2}' if packed else token.reads})" + "(?:st|nd|rd|th)" * (text == "Do")
        told.append({"short_year": "year", "month_name": "month"}.get(token.part, token.part))
    if problem := _lack(told):
        raise place.error(f'"{pattern}" {problem}. MM is the month, mm the minute and DD the day. {_ADVICE}')
    return regex


def _lack(told: list[str]) -> str | None:
    if repeated := next((part for part in told if told.count(part) > 1), None):
        return f"gives the {repeated} twice"
    if len(told) > 1 and {"unix", "millis"} & set(told):
        return "mixes Unix time with other tokens"
    needs = {"month": "year", "day_of_year": "year", "day": "month", "weekday": "day", "offset": "hour"}
    needs |= {"minute": "hour", "meridiem": "hour", "second": "minute", "fraction": "second"}
    return next((f"has no {needs[part]}" for part in told if needs.get(part, part) not in told), None)


def _number(parts: pl.DataFrame, name: str, default: int) -> pl.Expr:
    return pl.col(name).cast(pl.Int64).fill_null(default) if name in parts.columns else pl.lit(default, pl.Int64)


def _position(name: str, names: str, length: int) -> pl.Expr:
    numbers = {one[:length]: number for number, one in enumerate(names.split(), 1)}
    return pl.col(name).str.head(length).str.to_lowercase().replace_strict(numbers, default=None)


def _days(parts: pl.DataFrame) -> pl.Expr:
    """Since 1970; null where the text did not match or the calendar has no such day."""
    year, month = _number(parts, "year", 1970), _number(parts, "month", 1)
    if "short_year" in parts.columns:
        year = (_number(parts, "short_year", 0) + 31) % 100 + 1969
    if "month_name" in parts.columns:
        month = _position("month_name", MONTHS, 3)
    by_year = "day_of_year" in parts.columns
    day = _number(parts, "day_of_year" if by_year else "day", 1)
    days = pl.date(year, 1 if by_year else month.clip(1, 12), 1).cast(pl.Int64) + day - 1
    date = days.cast(pl.Date).dt
    real = date.year() == year if by_year else (date.month() == month) & (date.day() == day)
    if "weekday" in parts.columns:
        real &= date.weekday() == _position("weekday", _DAYS, 2)
    return pl.when(real & pl.first().is_not_null()).then(days)


def _time_of_day(parts: pl.DataFrame) -> pl.Expr:
    hour, minute, second = (_number(parts, name, 0) for name in ("hour", "minute", "second"))
    real = (hour < 24) & (minute < 60) & (second < 60)
    if "meridiem" in parts.columns:
        real &= hour.is_between(1, 12)
        hour = hour % 12 + pl.col("meridiem").str.contains("[pP]").cast(pl.Int64) * 12
    micros = ((hour * 60 + minute) * 60 + second) * 1_000_000
    if "fraction" in parts.columns:
        micros += pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    return pl.when(real).then(micros)


def _stated_offset(parts: pl.DataFrame) -> pl.Expr:
    if "offset" not in parts.columns:
        return pl.lit(None, pl.Int64)
    digits = pl.col("offset").str.replace_many(["Z", "z", ":"], ["+00", "+00", ""]).str.pad_end(5, "0").cast(pl.Int64)
    return digits.sign() * (digits.abs() // 100 * 60 + digits.abs() % 100)


def _since_1970(parts: pl.DataFrame) -> pl.Expr:
    if "millis" in parts.columns:
        return pl.col("millis").cast(pl.Int64) * 1000
    halves = pl.col("unix").str.splitn(".", 2).struct
    return (halves[0] + halves[1].fill_null("").str.pad_end(6, "0")).cast(pl.Int64)
