"""The reference job from CSV with one feature more, on the first night and on the second, beside the plain job."""

import shutil
import sqlite3
import zipfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks import reference, shapes
from benchmarks.contenders import job_folder
from benchmarks.inputs import Generator, Rows, input_file
from benchmarks.race import Timing, timed
from benchmarks.reference import Row
from benchmarks.session import Session
from benchmarks.tables import print_table

_RUN = "rowgate run config.yaml"
_STAMPS = {"keep": ["created_at"], "touch": ["updated_at"]}
_KEYLESS = {"key": []}


def _zip(folder: Path) -> None:
    with zipfile.ZipFile(folder / "in.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(folder / "in.csv", "in.csv")


def _scores(folder: Path) -> None:
    """One for each row."""
    with (folder / "in.csv").open("rb") as file:
        ids = [(int(line.partition(b",")[0]),) for line in islice(file, 1, None)]
    with closing(sqlite3.connect(folder / "scores.db")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS scores (id INTEGER PRIMARY KEY, score INTEGER)")
        database.executemany("INSERT OR IGNORE INTO scores VALUES (?1, ?1 % 7)", ids)


def _a_day_later(count: int) -> Rows:
    for row in reference.customers(count):
        if row["id"] % 1000 != 2:
            yield row | {"first_name": "Zoe"} if row["id"] % 1000 == 1 else row


def _with_more(count: int) -> Rows:
    return reference.customers(count + count // 1000)


@dataclass(frozen=True)
class Feature:
    load: Row = field(default_factory=dict)
    mapping: Row = field(default_factory=dict)
    sections: Row = field(default_factory=dict)
    file: str = "in.csv"
    prepare: Callable[[Path], None] = lambda _: None
    nights: tuple[Generator, Generator] = (reference.customers, _a_day_later)
    commands: tuple[str, str] = (_RUN, _RUN)


FEATURES = {
    "plain upsert": Feature(_STAMPS),
    "by the Python API": Feature(_STAMPS, commands=("python -c 'import rowgate; rowgate.run(\".\")'",) * 2),
    "zip": Feature(_STAMPS, file="in.zip", prepare=_zip),
    "deletes: follow": Feature(_STAMPS | {"deletes": "follow"}),
    "deletes: mark": Feature(_STAMPS | {"deletes": "mark"}),
    "replace, with a key": Feature({"mode": "replace"}),
    "replace, with none": Feature(_KEYLESS | {"mode": "replace"}),
    "history": Feature({"mode": "history", "deletes": "follow"}),
    "append, then more lines": Feature(_KEYLESS | {"mode": "append"}, nights=(reference.customers, _with_more)),
    "a lookup of every key": Feature(
        _STAMPS,
        {"score": {"path": "$.id", "lookup": "scores.score"}},
        {"lookups": {"scores": {"database": "scores.db", "query": "SELECT * FROM scores", "key": "id"}}},
        prepare=_scores,
    ),
    "half in quarantine": Feature(_STAMPS, nights=(shapes.half_bad, shapes.half_bad)),
    "run, then verify": Feature(_STAMPS, nights=(reference.customers,) * 2, commands=(_RUN, "rowgate verify .")),
}


def features(session: Session) -> None:
    wanted = [name for name in FEATURES if name == "plain upsert" or session.wants(name)]
    turns = [{name: _two_nights(name, session.rows) for name in wanted} for _ in range(session.repeat)]
    seconds = {name: [median(turn[name][night].seconds for turn in turns) for night in (0, 1)] for name in wanted}
    lines = []
    for name in wanted:
        cells = [name]
        for night, (own, plain) in enumerate(zip(seconds[name], seconds["plain upsert"], strict=True)):
            timings = [turn[name][night] for turn in turns]
            cpu, peak = median(one.cpu for one in timings), max(one.megabytes for one in timings)
            cells += [f"{own:.2f}", f"{own / plain:.2f}", f"{cpu:.2f}", f"{peak:,.0f}"]
        lines.append(cells)
    figures = ["× plain", "CPU seconds", "peak MB"]
    header = ["", "first night, seconds", *figures, "second night, seconds", *figures]
    print_table(f"Features, CSV to SQLite, {session.rows:,} rows", header, lines)


def _two_nights(name: str, rows: int) -> list[Timing]:
    feature = FEATURES[name]
    load = {key: value for key, value in (reference.LOAD | feature.load).items() if value}
    config = reference.config({"file": feature.file}, mapping=reference.MAPPING | feature.mapping, load=load)
    folder = job_folder(f"feature-{''.join(filter(str.isalpha, name))}", config | feature.sections)
    timings = []
    for generator, command in zip(feature.nights, feature.commands, strict=True):
        shutil.copy(input_file(generator, rows, "csv"), folder / "in.csv")
        feature.prepare(folder)
        timings.append(timed(command, folder, {"ROWGATE_STAGING": str(folder / "staging")}))
    return timings
