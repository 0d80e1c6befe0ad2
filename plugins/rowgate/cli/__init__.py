"""The `rowgate` command: arguments, printing and exit codes."""

import gc
import os
import signal
import sys

from rowgate import limits
from rowgate.waiting import Terminated, raising_on_sigterm


def main() -> None:
    gc.set_threshold(limits.OBJECTS_PER_COLLECTION)
    sys.setswitchinterval(0.0005)  # the thread that feeds the database needs the interpreter often, and briefly
    limits.share_one_arena()
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # to find any, it opens every installed package
    from rowgate.cli.app import app

    code = 0
    try:
        with raising_on_sigterm():
            app()
    except Terminated:
        code = 128 + signal.SIGTERM
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            raise
        code = stop.code or 0
    # No thread has work left. Unloading polars and the rest would only add a tenth to a small run.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
