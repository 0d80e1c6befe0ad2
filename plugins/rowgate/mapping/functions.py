"""JSONata's common functions on columns."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from jsonata import Functions

from rowgate.data import Column, Kind
from rowgate.data.digits import FRACTION, INTEGER
from rowgate.data.series import choose, matches, settle
from rowgate.lazy import pl
from rowgate.mapping import operators
from rowgate.mapping.interpreter.functions import UNSURE_POINT, uuids
from rowgate.mapping.scope import Evaluation

# A regex that means the same to Python and to polars: a row of characters and classes, none of them optional.
_ESCAPE = r"\\[dDsSwW.+*?()\[\]$^|\\/-]"
_CLASS = rf"\[\^?(?:a-z|A-Z|0-9|[A-Za-z0-9 .,;_@#+*()/'$%]|{_ESCAPE})+-?\]"
_SIMPLE_REGEX = rf"\^?(?:(?:[A-Za-z0-9 .,:;_@#'%-]|{_ESCAPE}|{_CLASS})(?:\+|\{{[1-9],?\}})?){{1,50}}\$?"


class Function(NamedTuple):
    run: Callable[..., Column]  # takes the scope, then the arguments
    least: int = 1
    # For each parameter, None if it takes a column, or else the test of the literals that it takes.
    parameters: tuple[Callable[[Any], bool] | None, ...] = (None,)


def _uuid(scope: Evaluation) -> Column:
    """They sort in the order of the rows: no two batches share a millisecond."""
    time.sleep(0.001)
    return Column(pl.Series([uuids(len(scope))]).str.split(",").explode().head(len(scope)).sort())


def _change_case(columnar: str, exact: Callable[[str], str], scope: Evaluation, column: Column) -> Column:
    text = scope.text(column)
    foreign = (text.str.len_bytes() != text.str.len_chars()).fill_null(False)
    return Column(settle(getattr(text.str, columnar)(), foreign, text, exact))


def _trim(scope: Evaluation, column: Column) -> Column:
    text = scope.text(column).str.strip_chars(" \t\n\r")
    return Column(text.str.replace_all("[ \t\n\r]{2,}|[\t\n\r]", " "))


def _whole(scope: Evaluation, column: Column) -> pl.Series:
    scope.doubt(column.absent)
    return scope.number(column).cast(pl.Int64)


def _substring(scope: Evaluation, column: Column, start: Column, length: Column | None = None) -> Column:
    text, offset = scope.text(column), _whole(scope, start)
    size = text.str.len_chars().cast(pl.Int64)
    offset = choose(offset < 0, offset + size, offset).clip(0)
    count = size if length is None else _whole(scope, length).clip(0)
    return Column(pl.select(pl.lit(text).str.slice(pl.lit(offset), pl.lit(count))).to_series())


def _around(side: int, scope: Evaluation, column: Column, mark: str) -> Column:
    text = scope.text(column)
    return Column(text.str.splitn(mark, 2).struct[side].fill_null(text))


def _part(scope: Evaluation, column: Column, separator: str, position: int) -> Column:
    return Column(scope.text(column).str.split(separator).list.get(position, null_on_oob=True))


def _contains(scope: Evaluation, column: Column, part: str | re.Pattern[str]) -> Column:
    text = scope.text(column)
    return Column(text.str.contains(_pattern(scope, text, part)))


def _replace(scope: Evaluation, column: Column, old: str | re.Pattern[str], new: str) -> Column:
    text = scope.text(column)
    return Column(text.str.replace_all(_pattern(scope, text, old), new))


def _pattern(scope: Evaluation, text: pl.Series, sought: str | re.Pattern[str]) -> str:
    """The regex for polars, whose classes and cases agree with Python's only on printable ASCII."""
    if isinstance(sought, str):
        return pl.escape_regex(sought)
    any_case = bool(sought.flags & re.IGNORECASE)
    scope.doubt(matches(text, "[^ -~]" if any_case or re.search(r"\\[a-zA-Z]", sought.pattern) else "\n"))
    return "(?i)" * any_case + sought.pattern


def _pad(scope: Evaluation, column: Column, width: int, fill: str = " ") -> Column:
    text = scope.text(column).str
    return Column(text.pad_start(-width, fill) if width < 0 else text.pad_end(width, fill))


def _number(scope: Evaluation, column: Column) -> Column:
    scope.expect(column, Kind.TEXT, Kind.NUMBER)
    text = column.text_of(Kind.TEXT)
    usual = matches(text, f"^({INTEGER}|{FRACTION})$")
    scope.doubt(text.is_not_null() & ~usual)
    if scope.numbers in (",", "semicolon"):
        scope.doubt(matches(text, UNSURE_POINT))
    return scope.result(column.number.fill_null(choose(usual, text).cast(pl.Float64)))


def _numeric(method: str, scope: Evaluation, column: Column) -> Column:
    return scope.result(getattr(scope.number(column), method)())


def _round(scope: Evaluation, column: Column, places: int = 0) -> Column:
    """Half to even, on the number's shortest digits. Scaling tells the answer unless it is near a half."""
    number = scope.number(column)
    scaled = number * 10.0**places
    clear = ((scaled - scaled.floor() - 0.5).abs() > 1e-3) & (scaled.abs() < 1e11)
    rounded = scaled.round() / Column.constant(10.0**places, len(scope)).number
    return scope.result(settle(rounded, ~clear.fill_null(True), number, lambda one: Functions.round(one, places)))


def _boolean(wanted: bool, scope: Evaluation, column: Column) -> Column:
    return Column(choose(~column.absent, operators.truth(column) == wanted))


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != ""


def _is_sought(value: Any) -> bool:
    return bool(re.fullmatch(_SIMPLE_REGEX, value.pattern)) if isinstance(value, re.Pattern) else _is_text(value)


FUNCTIONS = {
    "uuid()": Function(_uuid, 0, ()),
    "string": Function(lambda scope, column: Column(operators.string(scope, column))),
    "length": Function(lambda scope, column: Column(scope.text(column).str.len_chars().cast(pl.Int64))),
    "uppercase": Function(partial(_change_case, "to_uppercase", str.upper)),
    "lowercase": Function(partial(_change_case, "to_lowercase", str.lower)),
    "trim": Function(_trim),
    "substring": Function(_substring, 2, (None, None, None)),
    "substringBefore": Function(partial(_around, 0), 2, (None, _is_text)),
    "substringAfter": Function(partial(_around, 1), 2, (None, _is_text)),
    "contains": Function(_contains, 2, (None, _is_sought)),
    "replace": Function(
        _replace, 3, (None, _is_sought, lambda new: isinstance(new, str) and not re.search(r"[$\\]", new))
    ),
    "split[]": Function(_part, 3, (None, _is_text, lambda position: type(position) is int and abs(position) < 1000)),
    "pad": Function(
        _pad, 2, (None, lambda width: type(width) is int and abs(width) < 1000, lambda s: _is_text(s) and len(s) == 1)
    ),
    "number": Function(_number),
    "abs": Function(partial(_numeric, "abs")),
    "floor": Function(partial(_numeric, "floor")),
    "ceil": Function(partial(_numeric, "ceil")),
    "sqrt": Function(partial(_numeric, "sqrt")),
    "round": Function(_round, 1, (None, lambda places: type(places) is int and 0 <= places <= 10)),
    "boolean": Function(partial(_boolean, True)),
    "not": Function(partial(_boolean, False)),
    "exists": Function(lambda scope, column: Column(~column.absent)),
}
