"""Running contenders in turn, and checking that they did the same work."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import BIN
from benchmarks.targets import Target


class BenchmarkError(Exception):
    """A contender failed or loaded the wrong rows, so its time means nothing."""


class Timing(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


@dataclass(frozen=True)
class Contender:
    run: Callable[[], Timing]
    target: Target | None = None
    rows: int = 0  # how many the target must hold afterwards
    is_comparable: bool = True  # with the others that load as many rows, value for value
    runs_once: bool = False  # it is so slow that the machine's noise hardly moves its ratio


def timed(command: str, folder: Path, environment: Mapping[str, str] = {}, exit_code: int = 0) -> Timing:
    settings = {"PATH": os.pathsep.join([str(BIN), *os.get_exec_path()]), **environment}
    stopwatch = [sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py"), command]
    done = subprocess.run(
        stopwatch, cwd=folder, env=os.environ | settings, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode != exit_code:
        raise BenchmarkError(f"{folder}: `{command}` exited with {done.returncode}:\n{done.stderr[-3000:]}")
    return Timing(*map(float, done.stdout.split()))


def race(contenders: Mapping[str, Contender], repeat: int) -> dict[str, Timing]:
    """Each one's median times and greatest peak. They take turns, so that a busy spell slows them all."""
    timings: dict[str, list[Timing]] = {name: [] for name in contenders}
    digests: dict[int, tuple[str, str]] = {}
    for turn in range(repeat):
        for name, contender in contenders.items():
            if turn and contender.runs_once:
                continue
            if contender.target:
                contender.target.reset()
            timings[name].append(contender.run())
            if contender.target and not turn:
                _check(name, contender, digests)
    return {name: _summary(runs) for name, runs in timings.items()}


def _check(name: str, contender: Contender, digests: dict[int, tuple[str, str]]) -> None:
    count, digest = contender.target.fingerprint()
    if count != contender.rows:
        raise BenchmarkError(f"{name} left {count:,} rows in its target, where {contender.rows:,} were due")
    if not contender.is_comparable:
        return
    first, expected = digests.setdefault(count, (name, digest))
    if digest != expected:
        raise BenchmarkError(f"{name} and {first} loaded different values")


def _summary(runs: list[Timing]) -> Timing:
    seconds, cpu, megabytes = zip(*runs, strict=True)
    return Timing(median(seconds), median(cpu), max(megabytes))
