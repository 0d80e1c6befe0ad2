"""Many kinds of input, ranked by their cost for each byte against the reference job's."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from benchmarks import reference
from benchmarks.cases import CASES, Case
from benchmarks.contenders import job_folder, run_rowgate
from benchmarks.inputs import input_file
from benchmarks.race import Contender, race
from benchmarks.session import Session
from benchmarks.tables import print_table, verdict
from benchmarks.targets import FileTarget

_MOST_COST = 3
_PACKED = ("csv.gz", "parquet", "xlsx", "db")
_NOTE = """
Cost is seconds for each input byte, start-up included, as a multiple of the reference job's from CSV. A compressed
file (gzip, Parquet, xlsx) or a database counts as the bytes of the same rows in CSV. The cursor run counts its whole
table, of which 0.1% changed. Start-up weighs more on the slow cases that are given a smaller input."""


def wide(session: Session) -> None:
    if cases := {name: case for name, case in CASES.items() if session.wants(name)}:
        for rows in (max(session.rows // 100, 100), session.rows):
            _rank({"reference": Case()} | cases, rows, session.repeat)
        print(_NOTE)


def _rank(cases: dict[str, Case], rows: int, repeat: int) -> None:
    counts = {name: max(round(rows * case.share), 1) for name, case in cases.items()}
    sizes = {name: _input_bytes(case, counts[name]) for name, case in cases.items()}
    contenders = {name: _contender(f"wide-{rows}/{name}", case, counts[name]) for name, case in cases.items()}
    timings = race(contenders, repeat)
    base, lines = timings["reference"], []
    for name in sorted(cases, key=lambda name: timings[name].seconds / sizes[name], reverse=True):
        seconds, cpu, megabytes = timings[name]
        cost, cpu_cost = (time * sizes["reference"] / sizes[name] for time in (seconds / base.seconds, cpu / base.cpu))
        figures = [f"{counts[name]:,}", f"{sizes[name] / 1e6:.2f}", f"{seconds:.2f}", f"{cpu:.2f}", f"{megabytes:,.0f}"]
        target = "exempt" if cases[name].is_exempt else verdict(cost, "≤", _MOST_COST)
        lines.append([name, *figures, f"{cost:.2f}", f"{cpu_cost:.2f}", target])
    header = ["case", "rows", "input MB", "seconds", "CPU seconds", "peak MB", "cost", "CPU cost", "target"]
    print_table(f"Other inputs, against {rows:,} rows of the reference job", header, lines)


def _input_bytes(case: Case, count: int) -> int:
    return input_file(case.generator, count, "csv" if case.extension in _PACKED else case.extension).stat().st_size


def _contender(job: str, case: Case, count: int) -> Contender:
    name = f"in.{case.extension}"
    source = {"database": name, "query": "SELECT * FROM customers"} if case.extension == "db" else {"file": name}
    rules, mapping = reference.RULES | case.rules, reference.MAPPING | case.mapping
    folder = job_folder(job, reference.config(source | case.source, rules, mapping, case.load, case.transformers))
    if case.earlier:
        shutil.copy(input_file(case.earlier, count, case.extension), folder / name)
        run_rowgate(folder)
    shutil.copy(input_file(case.generator, count, case.extension), folder / name)
    if case.source_sql:
        _execute(folder / name, case.source_sql)
    start = None
    if case.earlier or case.target_sql:
        _execute(folder / "out.db", case.target_sql)
        start = (folder / "out.db").rename(folder / "start.db")
    target = FileTarget(folder / "out.db", start)
    # Cases that load the reference job's rows must agree on them; the others can only be counted.
    is_comparable = case.generator is reference.customers and not (case.target_sql or case.source_sql)
    return Contender(lambda: run_rowgate(folder, exit_code=case.exit_code), target, case.loaded(count), is_comparable)


def _execute(database: Path, script: str) -> None:
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)
