"""Faults of rowgate that the model finds. Each is an expected failure until it is mended."""

from typing import NamedTuple

from tests.model.features import Features


class Fault(NamedTuple):
    what: str
    says: str  # a part of the error
    where: dict  # a pipeline may meet it if it has these features
    example: Features  # this pipeline always does, at this move
    move: str

    def threatens(self, features):
        return bool(features.cursor and features.deletes) and features.has(**self.where)


FAULTS = [
    Fault(
        "when more rows return behind the cursor than the run read, every run fails as if the key had changed",
        "is now made in another way",
        {"python_step": False},
        Features(cursor="integer", deletes="follow"),
        "move_restore_many_rows",
    ),
]
