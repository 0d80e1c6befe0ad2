"""A value either reads back equal from a server's column or rejects its row."""

import random
import struct
from datetime import UTC, datetime
from decimal import Decimal as D
from zoneinfo import ZoneInfo

import pytest

from rowgate.connections import find_connection
from rowgate.data import Column, Rows, types
from rowgate.databases import Query, Statement, open_source, open_target
from rowgate.databases.server.capacity import Instants, WallTimes
from tests.databases.pipelines import Site, T, on_servers

BERLIN = ZoneInfo("Europe/Berlin")
NO = "rejected"

# For each type: a value that reads back as itself, or a value and what it reads back as.
EVERYWHERE = {
    "smallint": [-32768, (32768, NO), ("12", 12), ("012", NO), ("+1", NO), (" 1", NO), ("", NO), (b"1", NO)],
    "bigint": [
        2**63 - 1,
        (2**63, NO),
        (D("7.00"), 7),
        (D("1E+3"), 1000),
        (D("7.5"), NO),
        (D("1E+99999"), NO),
        (True, 1),
    ],
    "decimal(5,2)": [
        D("-999.99"),
        (1000, NO),
        (D("1.005"), NO),
        D("1.50000"),
        D("1E-2"),
        (".5", D("0.5")),
        ("1,5", NO),
    ],
    "decimal(2,2)": [D("0.99"), 0, (1, NO)],
    "decimal(65,30)": [D("9" * 35 + "." + "9" * 30), (D("1E-31"), NO), (10**35, NO)],
    "float(24)": [D("1.1"), D("123456.79"), 16777216, (16777217, NO), (D("1.23456789"), NO), (D("1E+39"), NO)],
    "double precision": [
        D("0.30000000000000004"),
        D("1E+300"),
        (2**53 + 1, NO),
        (D("1E+999"), NO),
        (D("1E-999"), NO),
        ("1e+" + "9" * 30, NO),
    ],
    "varchar(3)": ["é😀 ", ("abcd", NO), ("abc ", NO), (12, "12"), ([1], "[1]"), (b"a", NO), ""],
    "char(3)": ["a", " a", ("a ", NO)],
    "date": ["0001-01-01", "2024-02-29", ("2026-02-29", NO), ("2026-07-01T00:00:00", "2026-07-01")]
    + [(text, NO) for text in ("2026-07-01T08:00:00", "07/01/2026", "26-07-01", "0000-00-00", "today", 20260701)],
    "time(0)": ["08:00:00", ("08:00", "08:00:00"), ("08:00:00.4", NO), ("08:00:00Z", NO), ("800", NO)],
    "json": [{"a": [1, None, "é"]}, [], "text", "{", 5, True, ('{"a": 1}', {"a": 1}), {"n": 2**64 - 1}],
}
WALL_TIMES = [
    "2026-03-29T02:30:00",
    ("2026-07-01", "2026-07-01T00:00:00"),
    ("2026-07-01 08:00", "2026-07-01T08:00:00"),
    ("2026-07-01T08:00:00.000", "2026-07-01T08:00:00"),
    ("2026-07-01T08:00:00Z", "2026-07-01T10:00:00"),
    ("2026-07-01T08:00:00-01:30", "2026-07-01T11:30:00"),
    ("2026-10-25T01:30:00Z", "2026-10-25T02:30:00"),
    ("2026-10-25T00:30:00Z", NO),  # the first 02:30 of that night
    *((text, NO) for text in ("2026-07-01T08:00:00.5", "2026-07-01T24:00:00", "2026-07-01T23:59:60", "now", 0)),
    ("9999-12-31T23:30:00Z", NO),
]
INSTANTS = [
    "2026-10-25T00:30:00.123456Z",
    ("2026-07-01T08:00:00+05:00", "2026-07-01T03:00:00Z"),
    ("2026-07-01T08:00:00", "2026-07-01T06:00:00Z"),
    ("2026-01-01", "2025-12-31T23:00:00Z"),
    ("2026-03-29T02:30:00", NO),  # which the clocks skipped
    ("2026-07-01T08:00:00.1234567Z", NO),
]
MYSQL_FAMILY = {
    "datetime": WALL_TIMES,
    "timestamp(6) null": [*INSTANTS, ("1969-07-20T20:17:00Z", NO), ("2200-01-01T00:00:00Z", NO)],
    "bigint unsigned": [2**64 - 1, (-1, NO)],
    "bit(3)": [5, (8, NO)],
    "year": [2026, (26, NO)],
    "float(5,2)": [D("1.25"), (D("1.255"), NO)],
    "enum('a','2','it''s','b\\\\c')": ["a", "it's", "b\\c", (2, "2"), ("A", NO), (1, NO), ("", NO)],
    "set('a','b')": ["a,b", "", ("b,a", NO), (3, NO)],
    "tinytext": ["a\0b", ("é" * 128, NO), ("a" * 255 + " ", NO)],
    "varchar(9) character set latin1": ["é", ("😀", NO)],
    "binary(2)": [b"\0\xff", (b"a", NO)],
    "varbinary(2)": [b"", ("é", "é".encode()), (b"abc", NO)],
    "time(3)": ["-838:59:59", "30:15:00.125", ("839:00:00", NO)],
}
POSTGRES = {
    "timestamp(0)": [*WALL_TIMES, "infinity"],
    "timestamptz": [*INSTANTS, "1850-01-01T00:00:00.5Z", "-infinity"],
    "numeric": [D("1." + "1" * 99), "NaN", "-Infinity", ("nan", NO)],
    "numeric(3,-2)": [1200, (1250, NO)],
    "real": ["NaN", "Infinity"],
    "money": [D("1234.50"), (D("0.001"), NO)],
    "boolean": [True, (0, False), ("true", True), ("yes", NO), (2, NO)],
    "text": ["\\N", ("a\0b", NO)],
    "bytea": [b"\0\xff", b"", ("\\x00", b"\\x00")],
    "jsonb": [{"n": D("0.12345678901234567890")}, ({"a": "\0"}, NO)],
    "uuid": ["0198c5a2-0000-7000-8000-00000000000a", ("x", NO)],
    "inet": ["10.0.0.1", ("x", NO)],
    "bit(3)": ["101", ("1011", NO)],
    "integer[]": [[], [1, None], [[1, 2], [3, 4]], ([D("1.5")], NO), ([[1], [2, 3]], NO), ("{1}", NO)],
    "varchar(4)[]": [['a"\\', "NULL", "", " {,}", None, "a\nb"], (["abcde"], NO)],
    "timestamptz[]": [(["2026-07-01T08:00:00"], ["2026-07-01T06:00:00Z"])],
}
CASES = {
    "mysql": MYSQL_FAMILY | {"json ": [({"n": D("0.12345678901234567890")}, NO), ([2**64 + 1], NO)]},
    "mariadb": MYSQL_FAMILY | {"json ": [{"n": D("0.12345678901234567890")}]},
    "postgres": POSTGRES,
}


def round_trip(site: Site, columns: dict[str, list], *, own_sql: bool = False) -> dict[str, list]:
    """What each declared type gives back for its values."""
    names = {declared: f"c{n}" for n, declared in enumerate(columns)}
    site.execute(f"CREATE TABLE t (id INT, {', '.join(f'{name} {declared}' for declared, name in names.items())})")
    connection, found = find_connection("db"), {}
    with open_target(connection) as target:
        target.zone = BERLIN
        for declared, values in columns.items():
            name, column = names[declared], Column.from_python(values)
            with target.transaction({T: None}) as transaction:
                schema = target.catalog.describe(T)
                writer = transaction.writer(schema, None)
                writer.delete(None)
                rows = Rows({"id": Column.from_python(range(len(values))), name: column}, len(values))
                if own_sql:
                    statement = Statement(f"INSERT INTO t (id, {name}) VALUES (:id, :{name})", target.dialect)
                    target.execute(statement, rows, {at: schema.column(one) for at, one in statement.columns().items()})
                else:
                    rows = rows.filter(~target.misfits(column, schema.column(name)))
                    writer.write({schema.column(one): value for one, value in rows.columns.items()})
            with open_source(connection) as source:
                tables = list(source.read(Query(f"SELECT id, {name} FROM t", {}, BERLIN)))
            stored = {row["id"]: row[name] for table in tables for row in table.to_python()}
            found[declared] = [stored.get(id, NO) for id in range(len(values))]
    return found


@on_servers
@pytest.mark.parametrize("own_sql", [False, True], ids=["table", "query"])
def test_each_type_keeps_a_value_or_rejects_it(site: Site, own_sql):
    cases = {
        declared: [case if isinstance(case, tuple) else (case, case) for case in [*listed, None]]
        for declared, listed in (EVERYWHERE | CASES[site.kind]).items()
    }
    found = round_trip(site, {name: [value for value, _ in pairs] for name, pairs in cases.items()}, own_sql=own_sql)
    for declared, pairs in cases.items():
        assert [(value, back) for (value, _), back in zip(pairs, found[declared], strict=True)] == pairs, declared


@on_servers
def test_random_numbers_are_never_bent(site: Site):
    chance = random.Random(3)
    numbers = [D(chance.randrange(-(10**n), 10**n)).scaleb(chance.randrange(-12, 6)) for n in list(range(1, 22)) * 20]
    doubles = [D(repr(chance.uniform(-1, 1) * 10.0 ** chance.randrange(-30, 30))) for _ in range(300)]
    singles = [D(f"{struct.unpack('f', struct.pack('f', double))[0]:.8g}") for double in doubles]
    declared = ["int", "decimal(12,4)", "float(24)", "double precision", "json"]
    values = numbers + doubles + singles
    found = round_trip(site, dict.fromkeys(declared, values))
    for name, column in found.items():
        assert [(value, back) for value, back in zip(values, column, strict=True) if back not in (value, NO)] == [], (
            name
        )
    fits = [value for value in values if abs(value) < 10**8 and value == value.quantize(D("0.0001"))]
    assert [back for back in found["decimal(12,4)"] if back != NO] == fits
    assert NO not in found["double precision"][len(numbers) :]


@on_servers
def test_every_type_that_rowgate_declares_holds_its_values(site: Site):
    values = {
        types.UNSIGNED: 2**64 - 1,
        types.FLOAT: D("0.1"),
        types.decimal(40, 3): D("1" * 37 + ".125"),
        types.BOOLEAN: True,
        types.BYTES: b"\0\xff",
        types.DATE: "2026-07-01",
        types.DATETIME: "2026-07-01T08:00:00.123456",
        types.TIMESTAMP: "2026-07-01T08:00:00Z",
    }
    with open_target(find_connection("db")) as target:
        declared = {target.column_type(type): [value] for type, value in values.items()}
        assert target.column_type(types.UNKNOWN) is None
    assert round_trip(site, declared) == declared


@pytest.mark.parametrize("zone", [ZoneInfo("UTC"), BERLIN], ids=str)
@pytest.mark.parametrize("capacity", [Instants, WallTimes])
def test_a_time_is_spelled_as_python_reads_it(capacity, zone):
    pick, texts = random.Random(4).choice, []
    for _ in range(3000):
        day = f"{pick(['0999', '2024', '2026'])}-{pick(range(14)):02}-{pick([0, 1, 15, 28, 29, 30, 31, 32]):02}"
        clock = f"{pick([0, 12, 23, 25]):02}:{pick(['00', '59', '60'])}:00{pick(['', '.0', '.50', '.123', '.1234'])}"
        texts.append(f"{day}{pick('T ')}{clock}{pick(['', '', 'Z', 'Z', '+05:30'])}")

    def expected(text: str) -> str | None:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return None
        moment = moment.replace(tzinfo=moment.tzinfo or zone).astimezone(zone if capacity is WallTimes else UTC)
        spelled = moment.replace(tzinfo=None).isoformat(timespec="microseconds").rstrip("0").removesuffix(".")
        return None if moment.microsecond % 1000 else spelled

    assert capacity(3, zone).spell(Column.from_python(texts)).to_list() == list(map(expected, texts))
