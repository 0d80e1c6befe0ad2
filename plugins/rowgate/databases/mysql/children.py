"""Whether tables that the user cannot see refer to a table. MySQL hides the foreign keys of those."""

from collections import defaultdict

import pymysql

from rowgate.databases.mysql.catalog import MysqlTableSchema
from rowgate.databases.mysql.session import MysqlSession
from rowgate.databases.server.target import Returned, ServerTarget
from rowgate.errors import RowgateError

_NOWHERE = "_rowgate_nowhere"
_NOT_FOUND = (1049, 1146)


def sees_all_children(
    target: ServerTarget, session: MysqlSession, table: MysqlTableSchema, *, has_children: bool
) -> bool:
    """False if one in another database cannot be ruled out. Raises if rows must not be deleted unseen."""
    schema = table.name.schema or target.catalog.own_schema
    if not table.is_view and _may_read_all(session, _NOWHERE):
        return True
    is_referred = None if has_children else _is_referred(target, table)
    if is_referred is False:
        return True
    if table.is_view:
        raise RowgateError(
            f"{target.label}: {table.name} is a view, so rowgate cannot tell which rows refer to those that this run "
            "would remove. Load the table itself, or use `mode: upsert`."
        )
    if is_referred is None and (not table.indexes or _may_read_all(session, target.quote(schema))):
        return False
    grants = f"SELECT on all of {schema} and on any table elsewhere that refers to {table.name}"
    if is_referred:  # a hidden trigger looks just the same, and is shown only to a user with the TRIGGER privilege
        cause = f"either {table.name} has a hidden DELETE trigger, or a table that this user cannot see refers"
        grants += f", and TRIGGER on {table.name}"
    else:
        cause = "a table that this user cannot see may refer"
    raise RowgateError(
        f"{target.label}: {cause} to {table.name}. Removing rows could cascade into such a table or leave it orphans. "
        f"Grant the user {grants}, or use `mode: upsert`."
    )


def _may_read_all(session: MysqlSession, schema: str) -> bool:
    """Only a user who may read every table there is told that one does not exist. This covers roles too."""
    with session.explained():
        try:
            session.results(f"SELECT 1 FROM {schema}.{_NOWHERE}")
        except pymysql.MySQLError as error:
            return error.args[0] in _NOT_FOUND
    return True


def _is_referred(target: ServerTarget, described: MysqlTableSchema) -> bool | None:
    """Tries a REPLACE and undoes it. None if that does not tell.

    When a row clashes only on the last unique key, the server updates the stored row in place, unless the table has
    a delete trigger or a foreign key refers to it (`write_record` in sql_insert.cc). Its counters show which it did.
    """
    table, keys = target.quote_table(described.name), defaultdict(list)
    for _, is_plain, index, _, column, *_ in target.rows(f"SHOW INDEX FROM {table}"):
        if not int(is_plain):
            keys[index].append(column)
    names = [stored.name for stored in described.columns if not stored.is_generated]
    listed, values, setup = target.listed(names), list(map(target.quote, names)), "DO 0"
    if len(keys) > 1:  # one row's other values with another's last key
        held, last = [f"@rowgate_{n}" for n in range(len(names))], list(keys.values())[-1]
        first = f"FROM {table} ORDER BY {target.listed(filter(None, next(iter(keys.values()))))} LIMIT 1"
        setup = f"SELECT {listed} INTO {', '.join(held)} {first}; DELETE {first}"
        values = [target.quote(name) if name in last else one for name, one in zip(names, held, strict=True)]
    counters = "SHOW SESSION STATUS WHERE variable_name IN ('Handler_delete', 'Handler_update')"
    replace = f"REPLACE INTO {table} ({listed}) SELECT {', '.join(values)} FROM {table} LIMIT 1"
    results: list[Returned] = []
    target.rows("SAVEPOINT rowgate_probe; SET foreign_key_checks = 0")
    refused = target.attempt(f"{setup}; {counters}; {replace}; {counters}", None, results)
    target.rows("ROLLBACK TO SAVEPOINT rowgate_probe; SET foreign_key_checks = 1")
    if refused:
        return None
    before, after = (dict(result.rows) for result in results if result.fields)
    has_deleted, has_updated = (before[name] != after[name] for name in ("Handler_delete", "Handler_update"))
    if has_deleted:
        return None if described.watches_other_rows else True
    return False if has_updated else None
