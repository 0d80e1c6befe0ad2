"""A draft that copies every table of a database."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rowgate.authoring.draft import Draft, scalar
from rowgate.authoring.from_table import CURSOR_NAME, EMAIL_NAME, TIME_TYPE
from rowgate.config.source import SourceSection
from rowgate.connections import Connection
from rowgate.databases import TableName, open_source
from rowgate.engine.pipeline.discovery import SourceTable, find_tables
from rowgate.errors import RowgateError

_MOST_NAMED = 10


@dataclass
class DatabaseDraft(Draft):
    tables: Sequence[SourceTable] = ()

    def summary(self) -> str:
        return f"{len(self.tables)} table{'s' * (len(self.tables) != 1)}"

    def _middle(self, name: str) -> list[Iterator[str]]:
        return [self._source(), self._load(name), self._entries()]

    def _load(self, name: str) -> Iterator[str]:
        yield from self._target(name)
        yield "  deletes: follow # or mark, to keep deleted rows with a _deleted_at"

    def _entries(self) -> Iterator[str]:
        emails = {table.name: list(filter(EMAIL_NAME.search, table.columns or ())) for table in self.tables}
        if not any(emails.values()):
            yield "# tables: # settings for single tables"
            yield f"#   {scalar(self.tables[0].name)}:"
            yield "#     validate: {max_rejected: 5%}"
            return
        yield "tables: # settings for single tables. Change `warn` to `rule` to send a bad row to the quarantine"
        for name, columns in emails.items():
            if columns:
                yield from (f"  {scalar(name)}:", "    validate:", "      rules:")
                yield from (f"        {scalar(column)}: {{warn: email}}" for column in columns)


def draft_from_database(connection: Connection, stated: Mapping[str, str]) -> Draft:
    """`stated` is how the config names the connection. Nothing is written there."""
    if not (tables := find_tables(connection, SourceSection.model_construct(tables=("*",)))):
        raise RowgateError(f"{connection.label} has no table. For a view, or one in another schema, give --table.")
    draft = DatabaseDraft({**stated, "tables": "*"}, [], cursor=_cursor(connection, tables), tables=tables)
    if keyless := [table.name for table in tables if not table.primary_key]:
        more = f" and {len(keyless) - _MOST_NAMED} more" * (len(keyless) > _MOST_NAMED)
        named = ", ".join(keyless[:_MOST_NAMED]) + more
        draft.notes.append(f"Tables with no primary key, whose rows each run replaces: {named}.")
    return draft


def _cursor(connection: Connection, tables: Sequence[SourceTable]) -> str | None:
    """The time of a row's last change, by the name that most tables with a key give it."""
    keyed = (table for table in tables if table.primary_key and any(map(CURSOR_NAME.search, table.columns or ())))
    with open_source(connection) as source:
        described = source.catalog.describe_all([TableName(None, table.name) for table in keyed])
    stored_columns = [stored for table in described.values() if table for stored in table.columns]
    names = Counter(
        stored.name for stored in stored_columns if CURSOR_NAME.search(stored.name) and TIME_TYPE.match(stored.declared)
    )
    return max(names, key=names.__getitem__, default=None)
