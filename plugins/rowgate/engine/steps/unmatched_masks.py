"""A mask that matches no field hides nothing, so it is refused."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from rowgate.config import Place
from rowgate.data import Chunk, Kind, Rows
from rowgate.errors import suggest
from rowgate.lazy import pl
from rowgate.report.masking import masked_names, spellings


class UnmatchedMasks:
    """It watches the whole source, since a JSON field or a nested member may first appear in the last row."""

    def __init__(self, mask: Sequence[str], place: Place, names: Iterable[str]) -> None:
        """`names` are those of the config's own fields."""
        self._unmatched, self._place = list(mask), place
        self._known: dict[str, None] = {}
        self._has_rows = False
        self.know(names)

    def over(self, chunks: Iterable[Chunk], *, is_last: bool = True) -> Iterator[Chunk]:
        """Pass on a table's chunks. A mask need match in only one table, so only the last table's end can raise."""
        for chunk in chunks:
            self.look_at(chunk.table)
            yield chunk
        if is_last:
            self.finish()

    def look_at(self, rows: Rows) -> None:
        self.know(rows.columns)
        self._has_rows |= bool(len(rows))
        for name in list(self._unmatched):
            # Its quotes are escaped where JSON text is held in JSON.
            member = rf'(?i)"{pl.escape_regex(name.rpartition(".")[2])}\\*"\s*:'
            texts = (column.text_of(Kind.TEXT, Kind.OBJECT, Kind.ARRAY) for column in rows.columns.values())
            if any(text.str.contains(member).any() for text in texts):
                self._unmatched.remove(name)

    def finish(self) -> None:
        """Raise a ConfigError if a mask has matched nothing. No row may be shown after that."""
        if self._has_rows and self._unmatched:
            name = self._unmatched[0]
            alike = [one for one in self._known if name.lower() in one.lower()]
            raise self._place.error(
                f'report.mask: there is no field "{name}", so it would hide nothing. '
                f"{suggest(name, alike or self._known)} For a member that few rows have, write column.{name}."
            )

    def know(self, names: Iterable[str]) -> None:
        if self._unmatched:
            self._known |= dict.fromkeys(names)
            known = {spelling for name in self._known for spelling in spellings(name)}
            self._unmatched = [name for name in self._unmatched if not masked_names([name]) & known]
