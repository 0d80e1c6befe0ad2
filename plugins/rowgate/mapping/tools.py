"""All that the fields of a rule set or a mapping may call on."""

from dataclasses import dataclass

from rowgate.config import Place
from rowgate.mapping.context import Clock, Given
from rowgate.mapping.expression import Expression
from rowgate.mapping.transformers import Transformers


@dataclass(frozen=True)
class Tools:
    clock: Clock
    given: Given
    transformers: Transformers

    def expression(self, text: str, place: Place, *, places: int | None = None) -> Expression:
        return Expression(text, place, self.clock, self.given.params, places=places)
