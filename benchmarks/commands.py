"""The pipe commands: how soon each command starts, and the whole pipe beside `rowgate run`."""

import shlex
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks import reference
from benchmarks.contenders import Source, job_folder, rowgate, source_of
from benchmarks.inputs import input_file
from benchmarks.race import Contender, Timing, race, timed
from benchmarks.session import Session
from benchmarks.tables import Goal, print_race, print_table, verdict
from benchmarks.targets import FileTarget

_SECTIONS = {"checks": {"rules": reference.RULES}, "shape": {"mapping": reference.MAPPING}}
_VALIDATE = "rowgate validate --config checks --stream --ignore 2> rejected.ndjson"
_MAP = "rowgate map --config shape --stream"
_INSERT = f"rowgate db sqlite execute --database out.db --inputStream --tx --query '{reference.INSERT}'"
_DATA_LIBRARIES = {"adbc_driver_manager", "adbc_driver_sqlite", "apsw", "polars", "pyarrow", "pymysql"}
_FEW = 10


def pipes(session: Session) -> None:
    if not session.wants("pipes"):
        return
    source, folder = source_of(session, "MySQL", session.rows), job_folder("pipes", _SECTIONS)
    pipe = " | ".join([_select(source), _VALIDATE, _MAP, _INSERT])
    contenders = {"rowgate run": rowgate("pipes-run", source), "the pipe": _loading(pipe, folder, source)}
    title = f"MySQL to SQLite through four pipe commands, {session.rows:,} rows"
    print_race(title, race(contenders, session.repeat), {"the pipe": Goal("rowgate run")})


def startup(session: Session) -> None:
    mysql, csv = (source_of(session, kind, _FEW) for kind in ("MySQL", "CSV"))
    folder = job_folder("startup", _SECTIONS)
    shutil.copy(input_file(reference.customers, _FEW, "ndjson"), folder / "read.ndjson")

    def command(text: str) -> Contender:
        return Contender(partial(timed, text, folder, mysql.environment))

    # For each command, the data libraries that its work needs.
    jobs = {
        "run, from MySQL": (
            rowgate("startup-mysql", mysql),
            "polars, adbc_driver_sqlite, pyarrow, pymysql",
        ),
        "run, from CSV": (rowgate("startup-csv", csv), "polars, adbc_driver_sqlite, pyarrow.csv"),
        "db mysql stream": (command(_select(mysql)), "polars, pyarrow, pymysql"),
        "validate": (command(f"{_VALIDATE} < read.ndjson"), "polars"),
        "map": (command(f"{_MAP} < valid.ndjson"), "polars"),
        "db sqlite execute": (_loading(f"{_INSERT} < mapped.ndjson", folder, csv), "polars, adbc_driver_sqlite"),
        "table": (command("rowgate table < read.ndjson"), "polars"),
    }
    lines = []
    for name in filter(session.wants, jobs):
        if name in ("map", "db sqlite execute"):
            timed(f"{_VALIDATE} < read.ndjson | tee valid.ndjson | {_MAP} > mapped.ndjson", folder)
        contender, libraries = jobs[name]
        ours, bare = race(
            {name: contender, "import": command(f"python -c 'import {libraries}'")}, session.repeat
        ).values()
        ratio = ours.seconds / bare.seconds
        figures = [*_figures(ours), libraries, f"{bare.seconds:.2f}", f"{ratio:.2f}", f"{ours.cpu / bare.cpu:.2f}"]
        lines.append([f"`{name}`", *figures, verdict(ratio, "≤", 1.5)])
    if session.wants("help"):
        imported = _imports("rowgate --help", folder)
        timing = race({"help": command("rowgate --help")}, session.repeat)["help"]
        outcome = f"none: {'**missed**' if imported else 'met'}"
        lines.append(["`--help`", *_figures(timing), ", ".join(imported) or "none", "", "", "", outcome])
    header = ["", "seconds", "CPU seconds", "peak MB", "data libraries", "bare import", "ratio", "CPU ratio", "target"]
    print_table(f"Start-up, {_FEW} rows", header, lines)


def _figures(timing: Timing) -> list[str]:
    return [f"{timing.seconds:.2f}", f"{timing.cpu:.2f}", f"{timing.megabytes:.0f}"]


def _select(source: Source) -> str:
    return f"rowgate db mysql stream --connection shop --query {shlex.quote(source.section['query'])}"


def _loading(command: str, folder: Path, source: Source) -> Contender:
    start = folder / "start.db"
    with closing(sqlite3.connect(start)) as connection:
        connection.execute(reference.SQLITE_TABLE)
    run = partial(timed, command, folder, source.environment)
    return Contender(run, FileTarget(folder / "out.db", start), reference.good(source.rows))


def _imports(command: str, folder: Path) -> list[str]:
    """The data libraries that a command imports."""
    timed(f"{command} 2> imports.txt", folder, {"PYTHONPROFILEIMPORTTIME": "1"})
    modules = (line.rpartition("|")[2].strip() for line in (folder / "imports.txt").read_text().splitlines())
    return sorted(_DATA_LIBRARIES.intersection(module.partition(".")[0] for module in modules))
