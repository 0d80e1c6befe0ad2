"""`rowgate run` beside other tools, and beside itself on ten times the rows."""

from dataclasses import replace

from benchmarks.contenders import peer, rowgate, source_of
from benchmarks.race import race
from benchmarks.session import Session
from benchmarks.tables import Goal, print_race, verdict

# The least time that each peer should take, as a multiple of rowgate's.
_HEADLINE = {"MySQL": {"dlt": 5.5, "DuckDB": 1.3}, "CSV": {"DuckDB": 1.1, "pandas": 2.5}}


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
    """First loads into the servers. Without local_infile, the goal is only to be no slower."""
    goals = {"PostgreSQL": 1.2, "MySQL": 0.97, "MySQL with local_infile": 1.8}
    for name in filter(session.wants, goals):
        job, source = f"target-{name.replace(' ', '-')}", source_of(session, "MySQL", session.rows)
        kind = "postgres" if name == "PostgreSQL" else "mysql"
        root = session.own_server(kind, "--local-infile=ON") if "infile" in name else session.server(kind)
        with root.new_database() as server:
            contenders = {"rowgate": rowgate(job, source, server), "DuckDB": peer("DuckDB", job, source, server)}
            if "infile" not in name:  # which dlt does not use
                contenders["dlt"] = replace(peer("dlt", job, source, server), runs_once=True)
            timings = race(contenders, session.repeat)
        against = {"DuckDB": Goal("rowgate", "≥", goals[name]), "dlt": Goal("rowgate")}
        print_race(f"MySQL to {name}, {session.rows:,} rows", timings, against)
