"""`make airflow`: the UI and scheduler with this checkout's pipelines, until Ctrl-C."""

import signal
import sys
from contextlib import suppress
from functools import partial

from dev import LOCAL, ROOT
from dev.examples import example_airflow, own_connections
from dev.processes import locked, stop_on_signals
from dev.watchdog import Watchdog


def main() -> None:
    LOCAL.mkdir(exist_ok=True)
    with locked(LOCAL / "airflow.lock") as is_mine:
        if not is_mine:  # the two would share one database, and each would run the other's tasks
            sys.exit("This checkout's Airflow is already running. Use that one, or stop it first.")
        _serve()


def _serve() -> None:
    print("Starting Airflow…", flush=True)
    watchdog = Watchdog(partial(print, flush=True))
    with example_airflow(LOCAL / "airflow", ROOT, own_connections(), port=8080, watchdog=watchdog) as (
        airflow,
        mailbox,
    ):
        print(f"\n  Address   {airflow.url}\n  User      {airflow.user}\n  Password  {airflow.password}\n")
        print(f"A folder added to {airflow.configs} becomes a DAG within a minute.")
        print(f"Mail is caught in {mailbox.folder}, and logs are in {airflow.home}.")
        print("Press Ctrl-C to stop.", flush=True)
        signal.pause()


if __name__ == "__main__":
    stop_on_signals()
    with suppress(KeyboardInterrupt):
        main()
