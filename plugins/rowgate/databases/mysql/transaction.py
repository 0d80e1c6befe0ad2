"""One load's transaction, on a server that commits whenever a table is created or altered."""

from collections.abc import Iterator
from contextlib import suppress

from rowgate.databases.mysql.session import MysqlSession
from rowgate.databases.statement import Statement
from rowgate.errors import ConfigError, RowgateError

_CHANGE_ROWS = ("INSERT", "UPDATE", "DELETE", "REPLACE", "CALL", "LOAD", "WITH", "EXECUTE")
_COMMIT = ("CREATE", "ALTER", "DROP", "RENAME", "GRANT", "REVOKE", "ANALYZE", "OPTIMIZE", "CHECK", "REPAIR", "FLUSH")
_CANNOT_BE_UNDONE = ("TRUNCATE", "COMMIT", "ROLLBACK", "BEGIN", "START", "LOCK", "XA", "SET autocommit")


class Transaction:
    def __init__(self, session: MysqlSession) -> None:
        self._session = session
        self._changes: list[str] = []  # what the user's script did to rows
        self.created: list[str] = []  # quoted names

    def run_script(self, sql: str) -> None:
        """Runs the user's statements, unless one of them would commit another's changes."""
        parts = list(_statements(sql))
        changes_rows = False
        for part in parts:
            verb = part.tokens[0].keyword
            verb = "SET autocommit" if verb == "SET" and "autocommit" in part.text.lower() else verb
            if verb in _CANNOT_BE_UNDONE:
                fix = "Use DELETE FROM, or `mode: replace`." if verb == "TRUNCATE" else "Remove it."
                raise ConfigError(f"{self._session.label}: a failed load could not undo {verb} in `before`. {fix}")
            if changes_rows and verb in _COMMIT and not part.find(verb, "TEMPORARY"):
                raise ConfigError(
                    f"{self._session.label}: {verb} in `before` would commit the statements above it, "
                    "even if the load then failed. Put it first."
                )
            changes_rows |= verb in _CHANGE_ROWS
        for part in parts:
            if part.tokens[0].keyword in _CHANGE_ROWS:
                self._change(part.text)
            else:
                self._session.rows(part.text)

    def define(self, sql: str) -> None:
        """Runs rowgate's DDL. The script's changes are undone first and made again after, so it cannot commit them."""
        changes, self._changes = self._changes, []
        if changes:
            self._session.rows("ROLLBACK TO SAVEPOINT rowgate_before")
        self._session.rows(sql)
        for change in changes:
            self._change(change)

    def undo(self) -> None:
        """Rolls back, and drops the tables that this load created unless someone else has put rows in them."""
        with suppress(RowgateError):  # a lost connection has rolled back, and leaves an empty table
            self._session.rows("ROLLBACK")
            for table in self.created:
                if not self._session.rows(f"SELECT 1 FROM {table} LIMIT 1"):
                    self._session.rows(f"DROP TABLE {table}")

    def _change(self, sql: str) -> None:
        if not self._changes:
            self._session.rows("SAVEPOINT rowgate_before")
        self._changes.append(sql)
        self._session.rows(sql)


def _statements(script: str) -> Iterator[Statement]:
    """Each statement, keeping the BEGIN … END body of a trigger or a routine in one piece."""
    pending: list[str] = []
    depth = 0
    for part in Statement(script, "mysql").split():
        words = [token.keyword for token in part.tokens]
        if pending or (words[0] == "CREATE" and {"TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"} & set(words)):
            for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
                depth += word in ("BEGIN", "CASE") and before not in ("END", ".")
                depth -= word == "END" and before != "." and after not in ("IF", "LOOP", "REPEAT", "WHILE", "FOR")
        pending.append(part.text)
        if depth <= 0:
            yield Statement(";".join(pending), "mysql")
            pending, depth = [], 0
    if pending:
        yield Statement(";".join(pending), "mysql")
