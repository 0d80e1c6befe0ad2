"""`rowgate run` beside other tools, and beside itself on ten times the rows."""

from benchmarks.contenders import peer, rowgate, source_of
from benchmarks.race import race
from benchmarks.session import Session
from benchmarks.tables import Goal, print_race, verdict

# The least time that each peer should take, as a multiple of rowgate's.
_HEADLINE = {"MySQL": {"dlt": 5, "DuckDB": 1.1}, "CSV": {"DuckDB": 0.8, "pandas": 2.5}}


def headline(session: Session) -> None:
    for kind in filter(session.wants, _HEADLINE):
        job, source, peers = f"headline-{kind}", source_of(session, kind, session.rows), _HEADLINE[kind]
        contenders = {"rowgate": rowgate(job, source)} | {name: peer(name, job, source) for name in peers}
        goals = {name: Goal("rowgate", "≥", bound) for name, bound in peers.items()}
        print_race(f"{kind} to SQLite, {session.rows:,} rows", race(contenders, session.repeat), goals)


def scale(session: Session) -> None:
    for kind in filter(session.wants, _HEADLINE):
        sources = (source_of(session, kind, rows) for rows in (session.rows, 10 * session.rows))
        timings = race(
            {f"{source.rows:,} rows": rowgate(f"scale-{kind}", source) for source in sources}, session.repeat
        )
        small, large = timings
        print_race(f"{kind} to SQLite, ten times the rows", timings, {large: Goal(small, "≤", 11)})
        print(f"\nPeak MB {verdict(timings[large].megabytes, '<', 400)}.")


def targets(session: Session) -> None:
    kinds = {"MySQL": "mysql", "PostgreSQL": "postgres"}
    for name in filter(session.wants, kinds):
        job, source = f"target-{name}", source_of(session, "MySQL", session.rows)
        with session.server(kinds[name]).new_database() as server:
            timings = race(
                {"rowgate": rowgate(job, source, server), "dlt": peer("dlt", job, source, server)}, session.repeat
            )
        print_race(f"MySQL to {name}, {session.rows:,} rows", timings, {"dlt": Goal("rowgate")})
