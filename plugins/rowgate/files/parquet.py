"""Parquet, with its own column types."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rowgate import limits
from rowgate.data import Chunk, Column, Kind, Rows, types
from rowgate.data.series import join, json_string, repeat
from rowgate.data.values import decoder
from rowgate.files.cells import clock_text
from rowgate.files.file import BLOCK_BYTES, File, chunk_rows, is_store_failure
from rowgate.files.header import name_columns
from rowgate.lazy import pl

_STEP_ROWS = 512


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
        yield Chunk(table, file.reading("plain"))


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


def _time(array: pa.Array) -> Column:
    type = array.type
    if pa.types.is_date(type):
        return Column(pl.Series(array.cast(pa.string())), type=types.DATE)
    if pa.types.is_duration(type):
        return Column.from_python(
            [None if value is None else clock_text(value) for value in pl.Series(array)], types.TEXT
        )
    is_timestamp = pa.types.is_timestamp(type)
    text = pl.Series((array.cast(pa.timestamp(type.unit)) if is_timestamp else array).cast(pa.string()))
    text = text.str.replace(" ", "T", literal=True)
    digits = {"s": 0, "ms": 3, "us": 6, "ns": 9}[type.unit]
    text = text.str.strip_suffix("." + "0" * digits)
    if not is_timestamp:
        return Column(text, type=types.TEXT)
    return Column(text + "Z", type=types.TIMESTAMP) if type.tz else Column(text, type=types.DATETIME)


def _nested(array: pa.Array) -> Column:
    if pa.types.is_struct(array.type):
        members = {field.name: column_of(member) for field, member in zip(array.type, array.flatten(), strict=True)}
        return Rows(members, len(array)).whole
    is_map = pa.types.is_map(array.type)
    if is_map:
        array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    lengths = pl.Series(pc.list_value_length(array)).fill_null(0)
    rows = pl.select(pl.int_range(len(array), dtype=pl.UInt32).repeat_by(lengths).filter(lengths > 0)).to_series()
    rows = rows.explode().drop_nulls()
    if not is_map:
        return column_of(array.flatten()).gather_arrays(rows, len(array))
    keys, values = map(column_of, array.flatten().flatten())
    # Each member is carried as JSON that is already written, and the list's brackets become braces.
    pairs = Column.of(Kind.OBJECT, join(json_string(keys.text), ":", values.json)).gather_arrays(rows, len(array))
    return Column.of(Kind.OBJECT, join("{", pairs.text.str.slice(1).str.head(-1), "}"), types.JSON)
