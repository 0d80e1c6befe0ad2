"""The seeds of the random tests. They change with each commit, so that over time more histories are played."""

import os
import subprocess
from pathlib import Path

import pytest


def _of_commit():
    """From the commit's files, so that a rebase or a new message leaves it alone. Outside a clone it is 0."""
    done = subprocess.run(["git", "rev-parse", "HEAD^{tree}"], cwd=Path(__file__).parent, capture_output=True)
    return 0 if done.returncode else int(done.stdout[:6], 16)


def _stated(text):
    first, _, end = text.partition("-")
    return range(int(first), int(end or int(first) + 1))


# ROWGATE_TEST_SEEDS=7 plays one seed again, and ROWGATE_TEST_SEEDS=100-400 plays three hundred.
SEEDS = _stated(os.environ.get("ROWGATE_TEST_SEEDS") or str(_of_commit()))


def on_rotating_targets(histories):
    """Plays each history once for each seed, on a target that changes from one seed to the next."""
    targets = ("sqlite", "mysql", "postgres")
    cases = [(seed, one, targets[(seed + n) % 3]) for seed in SEEDS for n, one in enumerate(histories)]
    return pytest.mark.parametrize(("seed", "history", "site"), cases, indirect=["site"])


def every_move(history, common):
    """Each of its methods whose name begins with `move_`, and the common ones again, in a random order."""
    moves = [move for name in dir(history) if name.startswith("move_") and (move := getattr(history, name))] + common
    return history.chance.sample(moves, len(moves))
