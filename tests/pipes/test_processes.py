"""What only real pipes show."""

import json
import subprocess
import sys
from dataclasses import astuple

import pytest

from tests.conftest import Project
from tests.pipes.shell import ROWGATE, ndjson, shell

ROWS = 30_000  # far more than a pipe holds
SQLITE = "rowgate db sqlite stream --database out.db"
INSERT = "--inputStream --query 'INSERT INTO copy VALUES (:n, :pad) RETURNING *'"


@pytest.fixture(autouse=True)
def numbers(project: Project, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", "2000")
    project.config("mapping: {n: $.n, pad: $.pad}")
    project.sql(f"""
        CREATE TABLE copy (n, pad);
        CREATE TABLE t AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {ROWS})
        SELECT n, printf('%0300d', n) AS pad FROM c
    """)


@pytest.mark.parametrize("flags", ["", "--tx"])
def test_a_pipe_reads_and_writes_one_sqlite_file(project, flags):
    lookup = "--inputStream --query 'SELECT n, pad FROM t WHERE rowid = :n'"
    done = shell(f"{SQLITE} --query 'SELECT * FROM t' | {SQLITE} {lookup} | {SQLITE} {INSERT} {flags} | wc -l")
    assert (done.exit, int(done.stdout), project.rows("SELECT count(*) FROM copy")) == (0, ROWS, [(ROWS,)])


def test_another_program_may_hold_the_file_until_its_output_is_taken(project):
    rows = "apsw.Connection('out.db').execute('SELECT * FROM t')"
    project.write("dump.py", f"import apsw, json\nfor n, pad in {rows}: print(json.dumps(dict(n=n, pad=pad)))")
    assert int(shell(f"{sys.executable} dump.py | {SQLITE} {INSERT} | wc -l").stdout) == ROWS


def test_a_closed_reader_ends_commands_quietly():
    assert astuple(shell(f"{SQLITE} --query 'SELECT * FROM t' | rowgate map | head -c 1")) == (0, "[", "")


@pytest.mark.parametrize(("flags", "exit", "is_whole"), [("--tx", 0, True), ("", 141, False)])
def test_a_load_that_its_reader_cut_short_is_no_success(project, flags, exit, is_whole):
    project.write("in.json", ndjson(*({"n": n, "pad": "x" * 100} for n in range(ROWS))))
    assert astuple(shell(f"{SQLITE} {INSERT} {flags} < in.json | head -c 1")) == (exit, "{", "")
    assert (project.rows("SELECT count(*) FROM copy") == [(ROWS,)]) == is_whole


@pytest.mark.parametrize(
    ("command", "header"),
    [("rowgate map --stream", ""), ("rowgate map --stream --format csv", "n,pad\n"), (f"{SQLITE} {INSERT}", "")],
)
def test_each_record_passes_before_the_next_is_sent(command, header):
    line = command.replace("rowgate", str(ROWGATE), 1)
    with subprocess.Popen(line, shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdin.write(header)
        for n in "123":
            process.stdin.write(f"{n},x\n" if header else ndjson({"n": n, "pad": "x"}))
            process.stdin.flush()
            assert json.loads(process.stdout.readline()) == {"n": n, "pad": "x"}
    assert process.returncode == 0


def test_help_loads_no_data_library():
    done = shell(f"{sys.executable} -X importtime {ROWGATE} db sqlite execute --help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"polars", "pyarrow", "yaml", "apsw", "babel"}
