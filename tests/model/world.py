"""The real side of the model test: a source database, a config, and the target and quarantine that rowgate leaves."""

import json
from contextlib import ExitStack, closing
from datetime import datetime, timedelta

import apsw

from tests.model.oracle import LOOKBACK, START

EPOCH = datetime(2025, 3, 1)
KEY_TYPES = {"integer": ["INTEGER"], "text": ["VARCHAR(20)"], "composite": ["INTEGER", "VARCHAR(5)"]}
TIME_TYPES = {"sqlite": "TEXT", "mysql": "DATETIME", "postgres": "TIMESTAMP"}


class World(ExitStack):
    """The source is a database of the same kind as the target."""

    def __init__(self, features, project, source_server, target_server):
        super().__init__()
        self.features, self.project = features, project
        self._source = self._connect("src", source_server, "in.db")
        self._target = self._connect("db", target_server, "out.db")
        types = KEY_TYPES[features.key]
        self._key, self._up = ["id", "part"][: len(types)], ["up", "up_part"][: len(types)]
        for table in features.tables:
            columns = [f"{name} {type}" for name, type in zip(self._key, types, strict=True)]
            columns += [f"{name} {type}" for name, type in zip(self._up, types, strict=True)]
            seen = TIME_TYPES[features.target] if features.cursor == "time" else "INTEGER"
            columns += ["value INTEGER", f"seen {seen}", "version INTEGER", *["list JSON"] * self._has_children(table)]
            columns.append(f"PRIMARY KEY ({', '.join(self._key)})")
            if table == "item" and features.related:
                referred = f"{features.parent} ({', '.join(self._key)})"
                columns.append(f"FOREIGN KEY ({', '.join(self._up)}) REFERENCES {referred}")
            _execute(self._source, f"CREATE TABLE {table} ({', '.join(columns)})")

    def configure(self, least, factor, unreadable=None, **of_source):
        features = self.features
        source = {"connection": "src"} | ({"tables": "*"} if features.related else {"query": "SELECT * FROM item"})
        if features.cursor:
            source |= {"cursor": "seen", "lookback": f"{LOOKBACK}m" if features.cursor == "time" else LOOKBACK}
            source |= {"start": self.point(START)} if features.start else {}
        load = {"connection": "db", "mode": features.mode}
        load |= {} if features.related else {"table": "item", "key": self._key}
        load |= {"version": "version"} if features.version else {}
        load |= {"deletes": features.deletes} if features.deletes else {}
        validate = {"rules": {"value": f"integer|min:{least}"}, "others": "pass", "max_rejected": "100%"}
        mapping = {"made": {"expr": f"value * {factor}", "type": "decimal(9,0)"}}
        config = {
            "source": source | of_source,
            "validate": validate,
            "map": {"mapping": mapping, "others": "pass"},
            "load": load,
        }
        if features.children:
            lines = {"list": {"path": "$.list", "mapping": {"n": {"path": "$.n", "type": "decimal(9,0)"}}}}
            own = {"map": config["map"] | {"mapping": mapping | lines}, "load": load | {"children": {"line": "list"}}}
            config |= {"tables": {"item": own}} if features.related else own
        if unreadable:
            entry = config.setdefault("tables", {}).setdefault(unreadable, {})
            entry["source"] = {"query": f"SELECT * FROM no_{unreadable}"}
        self.project.config(json.dumps(config, indent=1))

    def point(self, seen):
        """A cursor value as the config and the command line take it."""
        return str(EPOCH + timedelta(minutes=seen) if self.features.cursor == "time" else seen)

    def spelled(self, key):
        """The values of the key's columns."""
        if key is None:
            return (None,) * len(self._key)
        return {"integer": (key,), "text": (f"Né {key}",), "composite": (key // 3, "abc"[key % 3])}[self.features.key]

    def quarantine_id(self, table, id):
        key, *version = id
        return f"{table}:" * (len(self.features.tables) > 1) + ",".join(map(str, (*self.spelled(key), *version)))

    def save(self, table, row, *, is_new):
        values = dict(zip([*self._key, *self._up], [*self.spelled(row.key), *self.spelled(row.up)], strict=True))
        values |= {"value": row.value, "seen": self.point(row.seen), "version": row.version}
        values |= {"list": json.dumps([{"n": n} for n in row.lines])} if self._has_children(table) else {}
        literals = {name: _literal(value) for name, value in values.items()}
        if is_new:
            sql = f"INSERT INTO {table} ({', '.join(literals)}) VALUES ({', '.join(literals.values())})"
        else:
            assignments = ", ".join(f"{name} = {value}" for name, value in literals.items())
            sql = f"UPDATE {table} SET {assignments} WHERE {self._has_key(row.key)}"
        _execute(self._source, sql)

    def delete(self, table, key):
        _execute(self._source, f"DELETE FROM {table} WHERE {self._has_key(key)}")

    def empty_target(self):
        _execute(self._target, f"UPDATE item SET {', '.join(f'{name} = NULL' for name in self._up)}")
        for table in (*["line"] * self.features.children, *reversed(self.features.tables)):
            _execute(self._target, f"DELETE FROM {table}")

    def stored(self, table):
        """By key, oldest first: each row's value, what the mapping and the step made, its version, parent and state."""
        features, width = self.features, len(self._key)
        is_ended = {"history": "valid_to IS NOT NULL"}.get(features.mode, "1 = 0")
        is_ended = "_deleted_at IS NOT NULL" if features.deletes == "mark" else is_ended
        stamp = "stamp" if features.python_step else "NULL"
        listed = ", ".join([*self._key, *self._up, "value", "made", stamp, "version", is_ended])
        order = "valid_from" if features.mode == "history" else "1"
        rows = {}
        for row in _execute(self._target, f"SELECT {listed} FROM {table} ORDER BY {order}"):
            key, up, (value, made, stamp, version, is_ended) = row[:width], row[width : 2 * width], row[2 * width :]
            rows.setdefault(key, []).append((value, int(made), stamp, version, up, bool(is_ended)))
        return rows

    def stored_lines(self):
        link = ", ".join(f"item_{name}" for name in self._key)
        lines = {}
        for *key, position, n in _execute(self._target, f"SELECT {link}, _position, n FROM line"):
            lines[tuple(key), position] = int(n)
        return lines

    def open_rows(self):
        """By id: the source's value, or `extra`."""
        listed = json.loads(self.project.cli("rejects", "list", ".", "--json").stdout)
        return {row["id"]: "extra" if row["state"] == "extra" else row["item"]["value"] for row in listed}

    def gaps(self):
        return json.loads(self.project.cli("status", ".", "--json").stdout)[0]["gaps"]

    def command(self, *arguments):
        result = self.project.cli("rejects", arguments[0], ".", *arguments[1:])
        assert result.exit == 0, result.stderr

    def _has_children(self, table):
        return self.features.children and table == "item"

    def _has_key(self, key):
        pairs = zip(self._key, self.spelled(key), strict=True)
        return " AND ".join(f"{name} = {_literal(value)}" for name, value in pairs)

    def _connect(self, connection_id, server, file):
        path = self.project.folder / file
        self.project.connect(connection_id, server.uri if server else f"sqlite:///{path}")
        return self.enter_context(closing(server.connect() if server else apsw.Connection(str(path))))


def _execute(connection, sql):
    cursor = connection.cursor()
    cursor.execute(sql)
    is_query = sql.startswith("SELECT")
    return [tuple(row) for row in cursor.fetchall()] if is_query else []


def _literal(value):
    return "NULL" if value is None else f"'{value}'" if isinstance(value, str) else str(value)
