"""What 100,000 open rows cost a run and the Quarantine tab: `python -m benchmarks.quarantine`."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import rowgate

ROWS = 100_000
CONFIG = """
source: {database: in.db, query: SELECT * FROM s, cursor: at}
validate:
  rules: {id: required|integer, name: required, email: required|email, age: integer|min:18, city: string, at: date}
  max_rejected: 100%
load: {database: out.db, table: t, key: [id]}
"""


def pipeline(folder: Path, *, is_bad: bool) -> Path:
    """Its first run has read every row. The last one, which the next runs read again, is good."""
    folder.mkdir()
    (folder / "config.yaml").write_text(CONFIG)
    rows = [
        (n, f"Name {n}", f"user{n}{' at ' if is_bad and n % 2 else '@'}example.com", 5 if is_bad and n % 2 == 0 else 30)
        for n in range(ROWS)
    ]
    with closing(sqlite3.connect(folder / "in.db")) as db, db:
        db.execute("CREATE TABLE s (id INTEGER, name TEXT, email TEXT, age INTEGER, city TEXT, at TEXT)")
        db.executemany("INSERT INTO s VALUES (?, ?, ?, ?, 'Oslo', '2020-01-01')", rows)
        db.execute("INSERT INTO s VALUES (-1, 'Last', 'last@example.com', 30, 'Oslo', '2020-06-01')")
    return folder


def measure(name: str, work: Callable[[], object], times: int = 3) -> None:
    """The least of several times. CPU seconds are summed over the threads."""
    spans = []
    for _ in range(times):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        spans.append((time.perf_counter() - wall, time.process_time() - cpu))
    print(f"{name:<46} {min(wall for wall, _ in spans):5.2f} s  {min(cpu for _, cpu in spans):5.2f} s of CPU")


def main(root: Path) -> None:
    os.environ |= {"ROWGATE_STAGING": str(root / "staging"), "AIRFLOW_HOME": str(root / "airflow")}
    from rowgate.airflow import quarantine_page as tab
    from rowgate.quarantine.editing.editor import Selection

    for name in ("clean", "full"):
        folder = pipeline(root / name, is_bad=name == "full")
        measure(f"{name}: the first run", lambda folder=folder: rowgate.run(folder), 1)
        measure(f"{name}: a run with nothing new", lambda folder=folder: rowgate.run(folder))
    request, user = SimpleNamespace(scope={"root_path": "/rowgate"}), SimpleNamespace(get_name=lambda: "me")
    cell = tab.Cell(id="2", column="age", value="40", everywhere=True)
    with patch.object(tab, "may_change", return_value=True):  # all but Airflow's login
        measure("the last page", lambda: tab.show("full", request, user, Selection(), ROWS))
        measure("a search", lambda: tab.show("full", request, user, Selection(text="user77777")))
        measure("checking a value", lambda: tab.check("full", user, cell))
        measure("correcting 50,000 rows at once", lambda: tab.fix("full", user, cell), 1)
        measure("a page after that", lambda: tab.show("full", request, user, Selection()))
    measure("loading them", lambda: rowgate.run(root / "full", rejects=True), 1)
    measure("a run with nothing new after that", lambda: rowgate.run(root / "full"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
