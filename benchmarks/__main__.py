"""The command line, and the description of the machine that goes with its tables."""

import argparse
import os
import platform
import re
import sys
from contextlib import ExitStack
from importlib.metadata import distributions, version
from pathlib import Path

import psutil

from benchmarks import HOME, against_peers, commands, features, nights, related, scheduler, servers, wide
from benchmarks.race import BenchmarkError
from benchmarks.session import Session
from dev.databases import Database
from dev.processes import UnavailableError, stop_on_signals

SUITES = {
    "headline": against_peers.headline,
    "scale": against_peers.scale,
    "startup": commands.startup,
    "pipes": commands.pipes,
    "targets": against_peers.targets,
    "nights": nights.nights,
    "related": related.related,
    "servers": servers.servers,
    "airflow": scheduler.airflow,
    "wide": wide.wide,
    "features": features.features,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time rowgate and its peers.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: headline)")
    parser.add_argument("--rows", type=_positive, default=1_000_000, metavar="N", help="rows in the reference job")
    parser.add_argument("--repeat", type=_positive, default=5, metavar="N", help="runs of each contender")
    parser.add_argument("--only", default="", metavar="NAME", help="just the jobs with this in their name")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite is named {min(unknown)}: choose from {', '.join(SUITES)}")
    stop_on_signals()
    try:
        with ExitStack() as stack:
            session = Session(options.rows, options.repeat, options.only, stack)
            for suite in options.suites or ["headline"]:
                SUITES[suite](session)
            _print_setting(session)
    except (BenchmarkError, UnavailableError) as error:
        sys.exit(str(error))


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("give a whole number above 0")
    return int(text)


def _print_setting(session: Session) -> None:
    ours = [f"{name} {version(name)}" for name in ("rowgate", "polars", "pyarrow", "apache-airflow")]
    installed = distributions(path=[str(path) for path in HOME.glob("peers/lib/*/site-packages")])
    peers = sorted(f"{one.name} {one.version}" for one in installed if one.name in ("dlt", "duckdb", "pandas"))
    servers = [f"{kind} {_server_version(server)}" for kind, server in session.servers.items()]
    machine = f"{_processor()}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GB"
    print(f"\nMedians of {session.repeat}. CPU seconds leave out database servers. Peak MB is of the largest process.")
    print(f"{machine}, {platform.system()}, Python {platform.python_version()}.")
    print(f"{', '.join(ours + peers + servers)}.")


def _server_version(server: Database) -> str:
    [(description,)] = server.rows("SELECT version()")
    return re.search(r"[\d.]+", description)[0]


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    model = details.exists() and re.search(r"model name\s*: (.*)", details.read_text())
    return model[1] if model else platform.machine()


if __name__ == "__main__":
    main()
