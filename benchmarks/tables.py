"""Results as Markdown."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.race import Timing

_SIGNS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}


class Goal(NamedTuple):
    """A contender's time as a multiple of that of `base`, and the bound on it, if there is one."""

    base: str
    sign: str = ""
    bound: float = 0


def verdict(value: float, sign: str, bound: float) -> str:
    return f"{sign} {bound:g}: {'met' if _SIGNS[sign](value, bound) else '**missed**'}" if sign else ""


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def print_race(title: str, timings: Mapping[str, Timing], goals: Mapping[str, Goal]) -> None:
    rows = []
    for name, (seconds, cpu, megabytes) in timings.items():
        against = ["", ""]
        if goal := goals.get(name):
            ratio = seconds / timings[goal.base].seconds
            against = [f"{ratio:.2f} × {goal.base}", verdict(ratio, goal.sign, goal.bound)]
        rows.append([name, f"{seconds:.2f}", f"{cpu:.2f}", f"{megabytes:,.0f}", *against])
    print_table(title, ["", "seconds", "CPU seconds", "peak MB", "time", "target"], rows)
