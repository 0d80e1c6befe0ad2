"""Numbers as people write them, read exactly."""

from __future__ import annotations

from rowgate.data import types
from rowgate.data.batch import Reading
from rowgate.data.column import Column
from rowgate.data.digits import EXPONENT, FRACTION, INTEGER
from rowgate.data.series import choose, matches, repeat
from rowgate.data.values import Kind
from rowgate.errors import RowgateError
from rowgate.lazy import pl

_STATE_THE_MARK = 'State `decimal: "."` or `decimal: ","` for the file.'
AMBIGUOUS = f"Its separator could mark either decimals or thousands. {_STATE_THE_MARK}"

_LONGEST = 1000  # Python refuses to read an integer of many more digits
_JSON_DIGITS = f"^({INTEGER}|{FRACTION})$"
_GAP = r"\p{Zs}'’"
_SIGN = "[-+−]?"
_FULL_WIDTH = dict(zip("０１２３４５６７８９．，－＋", "0123456789.,-+", strict=True))


def _ungrouped(mark: str) -> str:
    return rf"([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)({EXPONENT})?"


def _grouped(separator: str, mark: str) -> str:
    return rf"[1-9][0-9]{{0,2}}([{separator}][0-9]{{3}})+([{mark}][0-9]+)?"


def _any_of(*spellings: str) -> str:
    return f"^{_SIGN}({'|'.join(spellings)})$"


_LAKHS = r"[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}(\.[0-9]+)?"
_PLAIN = _any_of(_ungrouped("."))
_WITH_POINT = _any_of(_ungrouped("."), _grouped(",", "."), _grouped(_GAP, "."), _LAKHS)
_WITH_COMMA = _any_of(_ungrouped(","), _grouped(".", ","), _grouped(_GAP, ","))
_UNSURE_POINT = _any_of(r"[1-9][0-9]{0,2}\.[0-9]{3}")
UNSURE_THOUSANDS = _any_of(r"[1-9][0-9]{0,2}\.000")
_UNSURE_COMMA = _any_of(r"[1-9][0-9]{0,2},[0-9]{3}")
_RESPELLINGS = (
    (rf"^\+|[,{_GAP}]", ""),
    ("^−", "-"),
    (r"^(-?)\.", "${1}0."),
    ("^(-?)0+([0-9])", "${1}${2}"),
    (r"\.($|[eE])", "${1}"),
    ("^-0$", "0"),
)


class NumberReader:
    """Reads one field's numbers through a run, and remembers how each file writes them."""

    def __init__(self, field: str) -> None:
        self._field = field
        self._files_with_unsure_points: set[str | None] = set()
        self._files_with_commas: set[str | None] = set()

    def __call__(self, column: Column, reading: Reading) -> tuple[Column, pl.Series]:
        """The numbers, null where a value is not one, and the mask of those that are null for being ambiguous."""
        ambiguous = repeat(False, len(column))
        if column.values.dtype.is_numeric():
            return column.typed(types.NUMBER), ambiguous
        digits = text = column.text_of(Kind.TEXT)
        if column.kinds is None and (whole := _as_integers(text)) is not None:
            return whole, ambiguous
        unusual = text.is_not_null() & ~_is_ready(text, reading)
        if unusual.any():
            odd = text.filter(unusual).str.strip_chars()
            read, unsure = self._read(odd if reading.numbers == "plain" else half_width(odd), reading)
            digits = text.clone().scatter(unusual.arg_true(), read)
            ambiguous = ambiguous.scatter(unusual.arg_true(), unsure)
        if column.kinds is not None:
            digits = choose(column.is_(Kind.NUMBER), column.values, digits)
        return exact_numbers(digits), ambiguous

    def _read(self, text: pl.Series, reading: Reading) -> tuple[pl.Series, pl.Series]:
        style = reading.numbers
        point = comma = ambiguous = repeat(False, len(text))
        if style != ",":
            point = matches(text, _PLAIN if style == "plain" else _WITH_POINT)
        if style not in ("plain", "."):
            comma = matches(text, _WITH_COMMA) & ~point
        if style in ("cell", "semicolon"):
            ambiguous, unsure_point = matches(text, _UNSURE_COMMA), matches(text, _UNSURE_POINT)
            if style == "semicolon":
                ambiguous |= unsure_point
            else:
                self._refuse_both_marks(reading.file, unsure_point.any(), comma.any())
        readable = (point | comma) & ~ambiguous & (text.str.len_bytes() <= _LONGEST)
        if comma.any():
            text = choose(comma, text.str.replace_many([".", ","], ["", "."]), text)
        return _json_digits(choose(readable, text)), ambiguous

    def _refuse_both_marks(self, file: str | None, has_unsure_point: bool, has_comma: bool) -> None:
        """`1.234` is taken for a fraction, which cannot be trusted once the same column shows a decimal comma."""
        if has_unsure_point:
            self._files_with_unsure_points.add(file)
        if has_comma:
            self._files_with_commas.add(file)
        if file in self._files_with_unsure_points and file in self._files_with_commas:
            raise RowgateError(
                f"{file or 'the input'}: {self._field} holds decimal commas and also numbers written like 1.234, "
                f"whose point could mark either decimals or thousands. {_STATE_THE_MARK}"
            )


def half_width(text: pl.Series) -> pl.Series:
    """With ASCII in place of the wide digits and signs that East Asian keyboards type."""
    return text.str.replace_many(_FULL_WIDTH) if text.str.len_bytes().sum() != text.str.len_chars().sum() else text


def exact_numbers(digits: pl.Series) -> Column:
    """The numbers that JSON spells this way."""
    whole = _as_integers(digits)
    return Column.of(Kind.NUMBER, digits, types.NUMBER) if whole is None else whole


def _is_ready(text: pl.Series, reading: Reading) -> pl.Series:
    """Which texts are JSON's spelling of the very number that they mean."""
    ready = matches(text, _JSON_DIGITS) & (text.str.len_bytes() <= _LONGEST)
    if reading.numbers in ("plain", "."):
        return ready
    return ready & ~matches(text, r"\." if reading.numbers == "," else _UNSURE_POINT)


def _as_integers(digits: pl.Series) -> Column | None:
    """The column of 64-bit integers, if every text is one."""
    integers = digits.cast(pl.Int64, strict=False)
    return Column(integers, type=types.NUMBER) if integers.null_count() == digits.null_count() else None


def _json_digits(text: pl.Series) -> pl.Series:
    """Numbers whose decimal mark is a point, as JSON spells them."""
    for pattern, replacement in _RESPELLINGS:
        if text.str.contains(pattern).any():  # finding costs far less than replacing, and most are rare
            text = text.str.replace_all(pattern, replacement)
    return text
