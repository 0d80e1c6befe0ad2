"""Parquet, with its own column types."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rowgate import limits
from rowgate.data import Chunk, Column, Kind, Rows, types
from rowgate.data.series import join, json_string, mask_of, repeat
from rowgate.data.values import decoder
from rowgate.files.file import BLOCK_BYTES, File, Unparsed, chunk_rows, clock_text, is_store_failure, make_chunk
from rowgate.files.header import name_columns
from rowgate.lazy import pl

_STEP_ROWS = 512
_DAY_SECONDS = 86_400
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999, from 1970
_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def read(file: File) -> Iterator[Chunk]:
    with file.seekable() as stream:
        try:
            # In nanoseconds, the year 9999 in one of Spark's timestamps would wrap around.
            parquet = pq.ParquetFile(stream, buffer_size=64 * 1024, pre_buffer=False, coerce_int96_timestamp_unit="us")
            yield from _chunks(file, parquet)
        except (pa.ArrowException, OSError, UnicodeError, msgspec.DecodeError) as error:
            if isinstance(error, MemoryError) or is_store_failure(error):
                raise
            if "nested" in str(error):
                raise file.too_deep(None) from None
            raise file.error(
                "it is not Parquet, or is cut off or damaged. Fetch it again, or check `format`."
            ) from None


def _chunks(file: File, parquet: pq.ParquetFile) -> Iterator[Chunk]:
    schema = parquet.schema_arrow
    if any(_depth(field.type) >= limits.NESTING for field in schema):
        raise file.too_deep(None)
    positions = name_columns(file, [name.strip() or f"column_{n}" for n, name in enumerate(schema.names, 1)])
    for batch in _batches(file, parquet):
        table = Rows({name: column_of(batch.column(at)) for name, at in positions.items()}, batch.num_rows)
        if batch.nbytes > limits.RECORD_BYTES and (_row_sizes(table) > limits.RECORD_BYTES).any():
            raise file.too_large(None)
        problems = {
            row: f"The {name} holds a date or time that is out of range. Correct it, or write null for none."
            for name, at in positions.items()
            if file.reads(name)
            for row in _out_of_range(batch.column(at))
        }
        raws = table.take(pl.Series(list(problems), dtype=pl.UInt32)).to_json() if problems else ()
        unparsed = {row: Unparsed(raw, problems[row], has_cells=True) for row, raw in zip(problems, raws, strict=True)}
        yield make_chunk(table, file.reading("plain"), None, unparsed)


def _batches(file: File, parquet: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    if not parquet.metadata.num_rows:
        yield pa.RecordBatch.from_pylist([], schema=parquet.schema_arrow)
        return
    groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
    row_bytes = max(group.total_byte_size / group.num_rows for group in groups if group.num_rows)
    if row_bytes > 4 * limits.RECORD_BYTES:  # statistics may repeat a value
        raise file.too_large(None)
    # A long value that repeats is stored once, so the stored size can be far too low: read a little at a time.
    most = chunk_rows(len(parquet.schema_arrow))
    step = max(1, min(_STEP_ROWS, most, int(BLOCK_BYTES // max(1, row_bytes))))
    parts: list[pa.RecordBatch] = []
    size = 0
    for part in parquet.iter_batches(step, use_threads=False):
        if parts and (size > BLOCK_BYTES or (len(parts) + 1) * step > most):
            yield pa.concat_batches(parts)
            parts, size = [], 0
        parts.append(part)
        size += part.get_total_buffer_size()
    if parts:
        yield pa.concat_batches(parts)


def _depth(type: pa.DataType) -> int:
    return max((1 + _depth(type.field(number).type) for number in range(type.num_fields)), default=0)


def _row_sizes(table: Rows) -> pl.Series:
    sizes = repeat(0, len(table), pl.Int64)
    for column in table.columns.values():
        if column.values.dtype in (pl.String, pl.Binary):
            sizes += column.values.cast(pl.Binary).bin.size().fill_null(0)
    return sizes


def column_of(array: pa.Array) -> Column:
    type, is_ = array.type, pa.types
    if isinstance(type, pa.UuidType):
        return Column.from_python([value and str(value) for value in array.to_pylist()], types.TEXT)
    if isinstance(type, pa.JsonType):
        return Column.from_python([text and decoder.decode(text) for text in array.to_pylist()], types.JSON)
    if isinstance(type, pa.BaseExtensionType):
        return column_of(array.storage)
    if is_.is_dictionary(type):
        return column_of(array.dictionary_decode())
    if is_.is_nested(type):
        nested = _nested(array)
        return nested.replace(pl.Series(array.is_null()), Column.constant(None, len(array)))
    if is_.is_temporal(type):
        return _time(array)
    if is_.is_floating(type):
        return _float(array)
    if is_.is_decimal(type):
        return Column.of(Kind.NUMBER, _decimal_text(array), types.decimal(type.precision, type.scale))
    if is_.is_uint64(type):
        return Column.of(Kind.NUMBER, pl.Series(array).cast(pl.String), types.UNSIGNED)
    if is_.is_integer(type):
        return Column(pl.Series(array).cast(pl.Int64), type=types.INTEGER)
    if is_.is_null(type):
        return Column.constant(None, len(array))
    array.validate(full=True)  # polars trusts that text is UTF-8
    values = pl.Series(array)
    return Column(values, type={"Boolean": types.BOOLEAN, "Binary": types.BYTES}.get(str(values.dtype), types.TEXT))


def _decimal_text(array: pa.Array) -> pl.Series:
    if array.type.precision > 38:  # more than polars holds
        return pl.Series([None if value is None else f"{value:f}" for value in array.to_pylist()], dtype=pl.String)
    return pl.Series(array.cast(pa.decimal128(array.type.precision, array.type.scale))).cast(pl.String)


def _float(array: pa.Array) -> Column:
    """The shortest digits that give each value. NaN is how dataframes write a missing number."""
    values = pl.Series(array if pa.types.is_float64(array.type) else array.cast(pa.float32()))
    values = (values if values.dtype == pl.Float64 else values.cast(pl.String).cast(pl.Float64)).fill_nan(None)
    if values.is_infinite().any():
        return Column.from_python(values.to_list(), types.FLOAT)
    return Column(values, type=types.FLOAT)


def _out_of_range(array: pa.Array) -> list[int]:
    """The rows that hold, at any depth, a time that ISO 8601 cannot write."""
    type, is_ = array.type, pa.types
    if not _holds_times(type):
        return []
    if is_.is_dictionary(type):
        return _out_of_range(array.dictionary_decode())
    if is_.is_struct(type):
        return [row for member in array.flatten() for row in _out_of_range(member)]
    if is_.is_nested(type):
        elements, rows = _elements(array)
        return rows.gather(_out_of_range(elements)).to_list()
    day = 1 if is_.is_date32(type) else _DAY_SECONDS * 10 ** _DIGITS[getattr(type, "unit", "ms")]
    first, last = (-_LAST_DAY if is_.is_duration(type) else _FIRST_DAY), _LAST_DAY
    if is_.is_time(type):
        first = last = 0
    return (~(_ticks(array) // day).is_between(first, last)).arg_true().to_list()


def _holds_times(type: pa.DataType) -> bool:
    if pa.types.is_dictionary(type):
        return _holds_times(type.value_type)
    return pa.types.is_temporal(type) or any(_holds_times(type.field(n).type) for n in range(type.num_fields))


def _ticks(array: pa.Array) -> pl.Series:
    return pl.Series(array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())).cast(pl.Int64)


def _time(array: pa.Array) -> Column:
    """One that is out of range is shown as its stored number, in the row that it rejects."""
    type = array.type
    if rows := _out_of_range(array):
        is_out = mask_of(pl.Series(rows), len(array))
        in_range = pc.if_else(is_out.to_arrow(), pa.scalar(None, type), array)
        return _time(in_range).replace(is_out, Column(_ticks(array).cast(pl.String)))
    if pa.types.is_date(type):
        return Column(pl.Series(array.cast(pa.string())), type=types.DATE)
    if pa.types.is_duration(type):
        return Column.from_python(
            [None if value is None else clock_text(value) for value in pl.Series(array)], types.TEXT
        )
    is_timestamp = pa.types.is_timestamp(type)
    text = pl.Series((array.cast(pa.timestamp(type.unit)) if is_timestamp else array).cast(pa.string()))
    text = text.str.replace(" ", "T", literal=True)
    text = text.str.strip_suffix("." + "0" * _DIGITS[type.unit])
    if not is_timestamp:
        return Column(text, type=types.TEXT)
    return Column(text + "Z", type=types.TIMESTAMP) if type.tz else Column(text, type=types.DATETIME)


def _nested(array: pa.Array) -> Column:
    if pa.types.is_struct(array.type):
        members = {field.name: column_of(member) for field, member in zip(array.type, array.flatten(), strict=True)}
        return Rows(members, len(array)).whole
    elements, rows = _elements(array)
    if not pa.types.is_map(array.type):
        return column_of(elements).gather_arrays(rows, len(array))
    keys, values = map(column_of, elements.flatten())
    # Each member is carried as JSON that is already written, and the list's brackets become braces.
    pairs = Column.of(Kind.OBJECT, join(json_string(keys.text), ":", values.json)).gather_arrays(rows, len(array))
    return Column.of(Kind.OBJECT, join("{", pairs.text.str.slice(1).str.head(-1), "}"), types.JSON)


def _elements(array: pa.Array) -> tuple[pa.Array, pl.Series]:
    """Those of every list or map, end to end, and the row that each came from."""
    if pa.types.is_map(array.type):
        array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    lengths = pl.Series(pc.list_value_length(array)).fill_null(0)
    rows = pl.select(pl.int_range(len(array), dtype=pl.UInt32).repeat_by(lengths).filter(lengths > 0)).to_series()
    return array.flatten(), rows.explode().drop_nulls()
