"""Airflow with the examples, and all that they connect to."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from dev import ROOT
from dev.airflow_api import Airflow
from dev.airflow_server import airflow_server
from dev.mail import Mailbox, mail_server

EXAMPLES = ("customers", "products", "shop", "signups")


def copy_project(folder: Path) -> Path:
    """Copy dags/ and the examples, without the databases that earlier runs made."""
    leftovers = shutil.ignore_patterns("*.db", "*.db-*", "__pycache__")
    for name in ("dags", *(f"include/config/{example}" for example in EXAMPLES)):
        shutil.copytree(ROOT / name, folder / name, ignore=leftovers)
    return folder


def sample_shop(path: Path) -> str:
    """Build the sample shop as a SQLite file, and give its Airflow connection."""
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.executescript((ROOT / "include/config/customers/shop.sql").read_text(encoding="utf-8"))
    return json.dumps({"conn_type": "sqlite", "host": str(path)})


def own_connections() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("AIRFLOW_CONN_")}


@contextmanager
def example_airflow(
    home: Path, project: Path, settings: Mapping[str, str] = {}, **options: Any
) -> Iterator[tuple[Airflow, Mailbox]]:
    """`options` are those of `airflow_server`."""
    with mail_server(home / "mail") as mailbox:
        shop = sample_shop(home / "shop.db")
        connections = {"AIRFLOW_CONN_SHOP": shop, "AIRFLOW_CONN_SMTP_DEFAULT": mailbox.connection}
        with airflow_server(home, project, connections | dict(settings), **options) as airflow:
            yield airflow, mailbox
