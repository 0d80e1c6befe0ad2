import random
from contextlib import ExitStack

import pytest

from tests.databases.conftest import site
from tests.model import runs
from tests.model.game import Game
from tests.model.world import World

__all__ = ["site"]


@pytest.fixture(scope="session")
def kill():
    with runs.killing() as kill:
        yield kill


@pytest.fixture
def new_game(project, kill, server_of):
    """Gives a function that sets up a pipeline with these features, and makes its first run."""
    with ExitStack() as stack:

        def start(features, seed):
            server = None if features.target == "sqlite" else server_of(features.target)
            source, target = (server and stack.enter_context(server.new_database()) for _ in range(2))
            world = stack.enter_context(World(features, project, source, target))
            game = Game(world, random.Random(f"{features} {seed}"), kill)
            stack.callback(lambda: print(f"ROWGATE_TEST_SEEDS={seed} plays this again:", *game.log, sep="\n"))
            game.begin()
            return game

        yield start
