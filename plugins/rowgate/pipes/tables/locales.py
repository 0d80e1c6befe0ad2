"""Numbers and times as a locale writes them. Babel is asked once for each kind of value, not once for each row."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from copy import copy
from datetime import UTC, date, time
from decimal import Decimal, localcontext
from functools import cache, lru_cache
from typing import Any

from babel import Locale, UnknownLocaleError, dates, numbers

from rowgate.data import Column, Kind
from rowgate.data.digits import EXACT, LITERAL, rounded
from rowgate.data.series import choose, join, matches, repeat, settle
from rowgate.data.times import CLOCK, DAY, OFFSET
from rowgate.errors import ConfigError
from rowgate.lazy import pl

Formatter = Callable[[Column], "pl.Series"]  # null for a value that is not of the format's kind

_MOMENT = f"^(?:({DAY})(?:[T ]|$))?(?:({CLOCK})({OFFSET})?)?$"
_LONGEST_NUMBER = 200
_SECONDS_IN_A_DAY = 86400


def formatter_for(column: str, options: Mapping[str, str]) -> Formatter:
    name, format = options.get("locale", "en_US"), options["format"]
    try:
        locale = Locale.parse(name.replace("-", "_"))
    except (ValueError, TypeError, UnknownLocaleError):
        raise ConfigError(f'{column}: unknown locale "{name}". Write one such as en-GB or de-DE.') from None
    if format in ("date", "time", "datetime"):
        return _TimeFormats(format, options.get("style", "medium"), locale)
    currency = options.get("currency", "USD").upper() if format == "currency" else None
    if currency is not None and not numbers.is_currency(currency):
        raise ConfigError(f'{column}: unknown currency "{currency}". Write a code such as EUR.')
    return _Numbers(format, currency, int(options["decimals"]) if "decimals" in options else None, locale)


class _Numbers:
    """Numbers with the same sign and as many digits are written alike, so one example gives the form of all."""

    def __init__(self, format: str, currency: str | None, decimals: int | None, locale: Locale) -> None:
        patterns: dict[str, Any] = {"number": locale.decimal_formats[None], "percent": locale.percent_formats[None]}
        self._pattern = copy(patterns.get(format) or locale.currency_formats["standard"])
        self._currency, self._locale = currency, locale
        if decimals is None and currency:
            decimals = numbers.get_currency_precision(currency)
        if decimals is not None:
            self._pattern.frac_prec = (decimals, decimals)
        self._form = cache(self._learn_form)

    def __call__(self, values: Column) -> pl.Series:
        text = values.text_of(Kind.NUMBER, Kind.TEXT)
        result = repeat(None, len(text), pl.String)
        shown = settle(
            result, matches(text, f"^{LITERAL}$") & (text.str.len_bytes() < _LONGEST_NUMBER), text, self._rounded
        )
        rows = pl.DataFrame({"digits": shown}).with_row_index().drop_nulls()
        digits = pl.col("digits")
        shapes = digits.str.starts_with("-"), digits.str.len_bytes().alias("n"), digits.str.find(r"\.").alias("dot")
        for _, alike in rows.group_by(shapes[0].alias("sign"), *shapes[1:]):
            parts, own = self._form(re.sub("[0-9]", "1", alike["digits"][0])), alike["digits"].str.replace(r"\.", "")
            result.scatter(alike["index"], join(*(p if isinstance(p, str) else own.str.slice(*p) for p in parts)))
        return result

    def _rounded(self, text: str) -> str:
        """The digits that will be shown."""
        least, most = self._pattern.frac_prec
        number = rounded(Decimal(text).scaleb(self._pattern.scale, EXACT), most)
        whole, _, fraction = f"{number:f}".partition(".")
        return f"{whole}.{fraction.rstrip('0').ljust(least, '0')}"

    def _learn_form(self, example: str) -> list[str | tuple[int, int]]:
        """Its texts, and the start and length of each run of digits between them."""
        with localcontext(EXACT):
            number = Decimal(example).scaleb(-self._pattern.scale)
            written = self._pattern.apply(number, self._locale, currency=self._currency, currency_digits=False)
        parts: list[str | tuple[int, int]] = []
        start = int(example.startswith("-"))
        for piece in re.split("(1+)", written):
            parts.append((start, len(piece)) if piece.startswith("1") else piece)
            start += len(piece) * piece.startswith("1")
        return parts


class _TimeFormats:
    """A time is shown as it is written, in its own offset."""

    def __init__(self, format: str, style: str, locale: Locale) -> None:
        self._format, self._style, self._locale = format, style, locale
        self._day, self._clock = map(lru_cache(2 * _SECONDS_IN_A_DAY), (self._write_day, self._write_clock))

    def __call__(self, values: Column) -> pl.Series:
        day, clock, offset = values.text_of(Kind.TEXT).str.extract_groups(_MOMENT).struct.unnest()
        nothing = repeat(None, len(values), pl.String)
        days = settle(nothing, day.is_not_null(), day, self._day)
        if self._format == "date":
            return days
        clock = clock.str.head(8) + offset.fill_null("")
        clocks = settle(nothing, clock.is_not_null(), clock, self._clock)
        if self._format == "time":
            return clocks
        pieces = re.split(r"(\{[01]\})", str(dates.get_datetime_format(self._style, self._locale)).replace("'", ""))  # type: ignore[arg-type]
        return choose(clock.is_null(), days, join(*({"{0}": clocks, "{1}": days}.get(p, p) for p in pieces)))

    def _write_day(self, text: str) -> str | None:
        try:
            return dates.format_date(date.fromisoformat(text), self._style, self._locale)
        except ValueError:
            return None

    def _write_clock(self, text: str) -> str | None:
        try:
            clock = time.fromisoformat(text)
        except ValueError:
            return None
        return dates.format_time(clock, self._style, clock.tzinfo or UTC, self._locale)
