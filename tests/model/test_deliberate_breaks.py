"""The model must be able to fail. Each test breaks the engine in one way, and plays a pipeline of this seed's draw."""

import pytest

from rowgate.data import Rows
from rowgate.databases.conditions import Matching
from rowgate.engine.load.table_load import WrittenLoad
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.load_history import LoadHistory
from rowgate.engine.ranges import cursor
from rowgate.engine.relations.ordered_deletes import OrderedDeletes
from rowgate.engine.stored import key_gaps, vanished_keys
from rowgate.engine.stored.keys import KeySet
from tests.model.features import ALWAYS, draw
from tests.model.seeds import SEEDS


def only_outer_gaps(*arguments):
    gaps = key_gaps.gaps_between(*arguments)
    return gaps and (gap for gap in gaps if not isinstance(gap, Matching))


# What is replaced and by what; then which of the pipelines that every draw has must notice, and at which move.
BREAKS = {
    "a rejected row is deleted": (
        (Table, "fields_of_rejected", lambda _, batch, names: Rows({}, 0).select(names)),
        ("dense keys", "move_break_and_mend_a_row"),
    ),
    "a gap between keys is missed": ((vanished_keys, "gaps_between", only_outer_gaps), ("dense keys", "move_delete")),
    "there is no lookback": ((cursor, "look_back", lambda saved, _: saved), ("cursor", "move_commit_late")),
    "a late load goes unnoticed": ((LoadHistory, "is_overtaken", lambda *_: False), ("cursor", "move_load_late")),
    "a restored row is left out": (
        (WrittenLoad, "load_missing_rows", lambda _: None),
        ("cursor", "move_restore_a_row"),
    ),
    "a child is not read again": (
        (OrderedDeletes, "blocking_keys", lambda *_: KeySet()),
        ("parents", "move_delete_a_parent"),
    ),
}


@pytest.mark.parametrize("name", BREAKS)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_model_notices(new_game, monkeypatch, seed, name):
    replacement, (pipeline, move) = BREAKS[name]
    features = next(one for one in draw(seed) if one.has(**ALWAYS[pipeline]))
    game = new_game(features._replace(target="sqlite"), seed)
    monkeypatch.setattr(*replacement)
    with pytest.raises(AssertionError, match="Differing items"):
        game.play(move)
