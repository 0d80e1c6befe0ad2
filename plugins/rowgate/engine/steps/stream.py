"""The chain of steps. A step is a function from batch to batch, and a stream is the batches between two steps."""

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
    # Known ahead only for a stream that comes from a checkpoint, whose batches can also be taken again.
    columns: Mapping[str, Type] | None = None
    counts: Counts | None = None

    def through(self, *steps: Step) -> Stream:
        stream = self
        for step in steps:
            stream = Stream(partial(_apply, step, stream), self.reached)
        return stream


class ByPiece:
    """Batches, taken one piece at a time. A piece may have none."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = iter(batches)
        self._seen: list[Batch] = []

    def peek(self) -> Batch | None:
        self._seen = self._seen or list(islice(self._batches, 1))
        return next(iter(self._seen), None)

    def of(self, pieces: Sequence[int]) -> Iterator[Batch]:
        """It passes over what is left of earlier pieces."""
        while pieces and (batch := self.peek()) and batch.reading.piece <= pieces[-1]:
            if self._seen.pop().reading.piece >= pieces[0]:
                yield batch

    def rest(self) -> Iterator[Batch]:
        return chain(self._seen, self._batches)


def as_step(name: str, change: Callable[[Rows, Reading], tuple[Rows, Failures]] | None) -> Step:
    """The step of a rule set or a mapping, which gives a row for each that it is given, and the reasons to reject."""
    return lambda batch: batch.after(name, *change(batch.rows, batch.reading)) if change else batch


def _apply(step: Step, stream: Stream) -> Iterable[Batch]:
    return map(step, stream.batches())
