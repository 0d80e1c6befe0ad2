"""The second night: 0.1% of the source's rows have changed and 0.1% are gone, and the target has two more indexes."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

from benchmarks import reference
from benchmarks.contenders import Source, job_folder, peer, rowgate, run_rowgate, source_of, write_config
from benchmarks.race import Contender, race
from benchmarks.session import Session
from benchmarks.tables import Goal, print_race
from benchmarks.targets import Target
from dev.databases import Database

_KINDS = {"SQLite": None, "MySQL": "mysql", "PostgreSQL": "postgres"}
_GOALS = {"DuckDB": Goal("rowgate", "≥", 1.4), "dlt": Goal("rowgate", "≥", 5)}
_AFFECTED = "customer_id % 1000 IN (1, 2)"


@dataclass(frozen=True)
class _AfterFirstNight:
    """A target that each run finds as the first night left it."""

    target: Target

    def keep(self, *, is_mysql: bool) -> None:
        size = "(40)" if is_mysql else ""
        indexes = (f"CREATE INDEX by_{name} ON customers ({name}{size})" for name in ("email", "full_name"))
        self.target.execute(*indexes, f"CREATE TABLE first_night AS SELECT * FROM customers WHERE {_AFFECTED}")

    def reset(self) -> None:
        self.target.execute(
            "DELETE FROM customers WHERE customer_id IN (SELECT customer_id FROM first_night)",
            "INSERT INTO customers SELECT * FROM first_night",
        )

    def fingerprint(self) -> tuple[int, str]:
        return self.target.fingerprint()


def nights(session: Session) -> None:
    for name in filter(session.wants, _KINDS):
        first = source_of(session, "MySQL", session.rows)
        second, contenders = _a_day_later(session.shop, first), {}
        with ExitStack() as databases:
            for tool in ("rowgate", *_GOALS):
                server = _KINDS[name] and databases.enter_context(session.server(_KINDS[name]).new_database())
                if tool == "dlt" and name == "MySQL":
                    databases.callback(server.execute, f"DROP DATABASE IF EXISTS {server.name}_staging")
                contenders[tool] = _second_night(tool, f"night-{name}", first, second, server)
            timings = race(contenders, session.repeat)
        print_race(f"The second night, MySQL to {name}, {session.rows:,} rows", timings, _GOALS)


def _a_day_later(shop: Database, first: Source) -> Source:
    table = f"{first.table}_later"
    if (table,) not in shop.rows("SHOW TABLES"):
        shop.execute(
            f"DROP TABLE IF EXISTS new_{table}",
            f"CREATE TABLE new_{table} LIKE {first.table}",
            f"INSERT INTO new_{table} SELECT * FROM {first.table} WHERE id % 1000 <> 2",
            f"UPDATE new_{table} SET email_address = CONCAT('new.', email_address) WHERE id % 1000 = 1",
            f"RENAME TABLE new_{table} TO {table}",
        )
    return replace(first, table=table)


def _second_night(tool: str, job: str, first: Source, second: Source, server: Database | None) -> Contender:
    """Runs the first night, and gives the second."""
    left = reference.good(first.rows) - len(range(2, first.rows + 1, 1000))
    if tool == "rowgate":
        folder, environment = job_folder(f"{job}-{first.rows}"), second.environment
        place = {"connection": "target"} if server else {"database": "out.db"}
        load = place | {"table": "customers", "key": ["customer_id"], "deletes": "follow"}
        load |= {"keep": ["created_at"], "touch": ["updated_at"]}
        environment |= {"AIRFLOW_CONN_TARGET": server.uri} if server else {}
        earlier = rowgate(job, first, server, load)
        earlier.run()
        write_config(folder, reference.config(second.section, load=load))
        later = replace(earlier, run=lambda: run_rowgate(folder, environment, is_first=False), rows=left)
    else:
        later = peer(tool, job, second, server, is_first=False)
        peer(tool, job, first, server).run()
        later = later if tool == "dlt" else replace(later, rows=left)  # dlt's merge deletes nothing
    target = _AfterFirstNight(later.target)
    target.keep(is_mysql=bool(server and server.kind == "mysql"))
    return replace(later, target=target, runs_once=tool == "dlt")
