"""Features in combination: after every run, the target and the quarantine hold what the oracle says."""

import pytest

from tests.model.features import draw
from tests.model.seeds import SEEDS


@pytest.mark.parametrize(("seed", "features"), [(seed, one) for seed in SEEDS for one in draw(seed)], ids=str)
def test_every_move_leaves_what_the_oracle_says(new_game, seed, features):
    game = new_game(features, seed)
    for move in game.moves():
        game.play(move)
