"""Features in combination: after every run, the target and the quarantine hold what the oracle says."""

import pytest

from rowgate import RowgateError
from tests.model.features import draw
from tests.model.known_faults import FAULTS
from tests.model.seeds import SEEDS


@pytest.mark.parametrize(("seed", "features"), [(seed, one) for seed in SEEDS for one in draw(seed)], ids=str)
def test_every_move_leaves_what_the_oracle_says(new_game, seed, features):
    game, known = new_game(features, seed), [fault for fault in FAULTS if fault.threatens(features)]
    last = [fault.move for fault in known]  # so that a known fault hides no other move
    try:
        for move in sorted(game.moves(), key=last.__contains__):
            game.play(move)
    except (AssertionError, RowgateError) as error:
        for fault in known:
            if fault.says in str(error):
                pytest.xfail(fault.what)
        raise


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.move)
def test_a_known_fault_is_still_there(new_game, fault):
    game = new_game(fault.example, 0)
    with pytest.raises((AssertionError, RowgateError), match=fault.says):
        game.play(fault.move)
    pytest.xfail(fault.what)
