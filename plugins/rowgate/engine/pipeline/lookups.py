"""A pipeline's lookups, each read once for a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from rowgate import limits
from rowgate.config import Config
from rowgate.connections import Connection, find_connection, sqlite_file
from rowgate.data import Batch, Chunk, Column, Rows
from rowgate.databases import Query, open_source
from rowgate.errors import RowgateError, suggest
from rowgate.files import read_file
from rowgate.files.listing import Inbox
from rowgate.mapping.lookup import Lookup
from rowgate.staging import RunFolder
from rowgate.staging.batches import BatchFiles, StagedBatch

MOST_ROWS = 5_000_000
MOST_BYTES = 256 * limits.MB
_STAGED = "lookups.json"


class Lookups(dict[str, Lookup]):
    """A lookup is read when it is first used. `target` gives the connection for those that name none."""

    def __init__(self, config: Config, params: Mapping[str, Any], target: Callable[[], Connection]) -> None:
        self._config, self._params, self._target = config, params, target
        self._folder: RunFolder | None = None
        for name, section in config.pipeline.lookups.items():
            self[name] = Lookup(name, section, config.place / "lookups" / name, self._chunk)

    def read(self) -> None:
        """Read them all now, before the load can lock the target or change it."""
        for lookup in self.values():
            _ = lookup.index

    def save(self, folder: RunFolder) -> None:
        """Stage them for the run's later tasks, which must all see the same rows."""
        if self:
            files = BatchFiles(folder)
            folder.save(_STAGED, {name: files.put_batch(Batch.start(one.chunk)) for name, one in self.items()})

    def resume(self, folder: RunFolder) -> None:
        self._folder = folder

    def _chunk(self, lookup: Lookup) -> Chunk:
        if self._folder and (staged := self._folder.load(_STAGED, dict[str, StagedBatch])):
            return BatchFiles(self._folder).get_batch(staged[lookup.name]).chunk()
        return _whole(lookup, self._file(lookup) if lookup.section.file else self._query(lookup))

    def _query(self, lookup: Lookup) -> Iterator[Chunk]:
        section, config = lookup.section, self._config
        if section.database:
            connection = sqlite_file(section.database, config.folder)
        else:
            connection = find_connection(section.connection) if section.connection else self._target()
        query = Query(str(section.query), self._params, config.pipeline.zone)
        if not query.statement(connection.type).is_select:
            raise (lookup.place / "query").error("a lookup's query must be one SELECT statement.")
        try:
            with open_source(connection) as source:
                yield from map(Chunk, source.read(query))
        except RowgateError as error:
            error.args = (f'{lookup.place}: the lookup "{lookup.name}": {error}',)
            raise

    def _file(self, lookup: Lookup) -> Iterator[Chunk]:
        section, name = lookup.section, str(lookup.section.file)
        inbox = Inbox(self._config.folder, section.connection)
        with inbox.open(name) as stream:
            yield from read_file(stream, name, section, lookup.columns)


def _whole(lookup: Lookup, chunks: Iterable[Chunk]) -> Chunk:
    """Join the chunks into one that has only the columns which the config reads."""
    about, parts, height, size = f'{lookup.place}: the lookup "{lookup.name}"', [], 0, 0
    names: set[str] = set()
    for chunk in chunks:
        if chunk.unparsed is not None and len(chunk.unparsed):
            index, message = chunk.unparsed.select("index", "message").row(0)
            raise RowgateError(f"{about} cannot be read at its record {height + index + 1:,}. {message}")
        names.update(chunk.table.columns)
        parts.append(part := Chunk(chunk.table.select(lookup.columns), chunk.reading))
        height += len(part.table)
        size += sum(int(column.values.estimated_size()) for column in part.table.columns.values())
        if height > MOST_ROWS or size > MOST_BYTES:
            limit = f"{MOST_ROWS:,} rows" if height > MOST_ROWS else f"{MOST_BYTES // limits.MB} MB"
            raise RowgateError(f"{about} is over the limit of {limit}. Narrow it, or join in the source's query.")
    if not parts:
        return Chunk(Rows({}, 0))
    for name in lookup.columns:
        if names and name not in names:
            raise RowgateError(f'{about} has no column "{name}". {suggest(name, sorted(names))}')
    columns = {name: Column.concat([part.table.columns[name] for part in parts]) for name in lookup.columns}
    return Chunk(Rows(columns, height), parts[0].reading)
