"""Running the commands as a shell does, and reading what they print."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from tests.conftest import Result

ROWGATE = Path(sys.executable).with_name("rowgate")


def shell(line: str) -> Result:
    path = f"{ROWGATE.parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-o", "pipefail", "-c", line]
    done = subprocess.run(
        command, env=os.environ | {"PATH": path}, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )
    return Result(done.returncode, done.stdout, done.stderr)


def ndjson(*records: Any) -> str:
    return "".join(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n" for record in records)


def lines(text: str) -> list[Any]:
    return [json.loads(line) for line in text.splitlines()]
