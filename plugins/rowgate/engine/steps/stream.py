"""A step is a function from batch to batch, and a stream is the batches between two steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import chain, islice

from rowgate.data import Batch, Counts, Failures, Reading, Rows, Type

Step = Callable[[Batch], Batch]
Progress = Callable[[Counts], None]


@dataclass(frozen=True)
class Stream:
    batches: Callable[[], Iterable[Batch]]
    reached: Callable[[], Sequence[int | datetime]] = tuple  # the cursor's greatest values, once all batches are taken
    # These are known only for a staged stream. Such a stream can also be gone through more than once.
    columns: Mapping[str, Type] | None = None
    counts: Counts | None = None

    def through(self, *steps: Step) -> Stream:
        stream = self
        for step in steps:
            stream = Stream(partial(_apply, step, stream), self.reached)
        return stream


class ByPiece:
    """Hands out a stream's batches one piece of the plan at a time. A piece may have none."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = iter(batches)
        self._seen: list[Batch] = []

    def peek(self) -> Batch | None:
        self._seen = self._seen or list(islice(self._batches, 1))
        return next(iter(self._seen), None)

    def of(self, pieces: Sequence[int]) -> Iterator[Batch]:
        """Yield the batches of these pieces, and drop what is left of earlier ones."""
        while pieces and (batch := self.peek()) and batch.reading.piece <= pieces[-1]:
            if self._seen.pop().reading.piece >= pieces[0]:
                yield batch

    def rest(self) -> Iterator[Batch]:
        return chain(self._seen, self._batches)


def as_step(name: str, change: Callable[[Rows, Reading], tuple[Rows, Failures]] | None) -> Step:
    """Make a step of a rule set or a mapping. `change` returns one row for each that it is given, and the failures."""
    return lambda batch: batch.after(name, *change(batch.rows, batch.reading)) if change else batch


def _apply(step: Step, stream: Stream) -> Iterable[Batch]:
    return map(step, stream.batches())
