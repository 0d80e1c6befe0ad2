"""Rows written once, in any format, and kept for later runs."""

import csv
import gzip
import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

from benchmarks import HOME
from benchmarks.reference import MYSQL_COLUMNS, Row, customers
from dev.databases import Database

Rows = Iterator[Row]
Generator = Callable[[int], Rows]


def input_file(generator: Generator, count: int, extension: str) -> Path:
    path = HOME / "data" / f"{generator.__name__}-{count}-{_stamp(generator)}.{extension}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f"unfinished-{path.name}")
        unfinished.unlink(missing_ok=True)
        _WRITERS[extension](generator(count), unfinished)
        unfinished.rename(path)
    return path


def input_table(database: Database, count: int) -> str:
    """The name of a MySQL table of customers."""
    name = f"customers_{count}_{_stamp(customers)}"
    if (name,) not in database.rows("SHOW TABLES"):
        database.execute(f"DROP TABLE IF EXISTS new_{name}", f"CREATE TABLE new_{name} ({MYSQL_COLUMNS})")
        with closing(database.connect()) as connection, connection.cursor() as cursor:
            values = (tuple(row.values()) for row in customers(count))
            cursor.executemany(f"INSERT INTO new_{name} VALUES (%s, %s, %s, %s, %s, %s)", values)
        database.execute(f"RENAME TABLE new_{name} TO {name}")
    return name


def _stamp(generator: Generator) -> str:
    """Changes with the generator's rows, so that stale data is not used."""
    return hashlib.sha256(repr(list(generator(100))).encode()).hexdigest()[:6]


def _lines(rows: Rows) -> Iterator[list]:
    """The header, then each row's values."""
    first = next(rows)
    return chain([list(first)], (list(row.values()) for row in chain([first], rows)))


def _delimited(rows: Rows, path: Path, opener: Callable = open, lineterminator: str = "\n", **dialect: object) -> None:
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator=lineterminator, **dialect).writerows(_lines(rows))


def _text(rows: Rows, path: Path, spell: Callable[[Row], str], start: str = "", between: str = "\n", end: str = "\n"):
    with path.open("w", encoding="utf-8") as file:
        file.write(start + spell(next(rows)))
        file.writelines(between + spell(row) for row in rows)
        file.write(end)


def _element(row: Row) -> str:
    fields = (f"<{name}>{escape(str(value))}</{name}>" for name, value in row.items() if value is not None)
    return f"<row>{''.join(fields)}</row>"


def _workbook(rows: Rows, path: Path) -> None:
    with xlsxwriter.Workbook(path) as workbook:  # with shared strings, as Excel saves it
        sheet = workbook.add_worksheet()
        for number, values in enumerate(_lines(rows)):
            sheet.write_row(number, 0, values)


def _parquet(rows: Rows, path: Path) -> None:
    batches = iter(lambda: list(islice(rows, 100_000)), [])
    pq.write_table(pa.concat_tables(map(pa.Table.from_pylist, batches)), path)


def _sqlite(rows: Rows, path: Path) -> None:
    lines = _lines(rows)
    key, *others = next(lines)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE customers ({key} INTEGER PRIMARY KEY, {' TEXT, '.join(others)} TEXT)")
        connection.executemany(f"INSERT INTO customers VALUES (?{', ?' * len(others)})", lines)


_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_WRITERS = {
    "csv": _delimited,
    "csv.gz": partial(_delimited, opener=partial(gzip.open, compresslevel=6)),
    "quoted.csv": partial(_delimited, delimiter=";", quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "tsv": partial(_delimited, delimiter="\t"),
    "json": partial(_text, spell=_json, start="[", between=",\n", end="]\n"),
    "ndjson": partial(_text, spell=_json),
    "xml": partial(_text, spell=_element, start="<rows>", end="</rows>\n"),
    "xlsx": _workbook,
    "parquet": _parquet,
    "db": _sqlite,
}
