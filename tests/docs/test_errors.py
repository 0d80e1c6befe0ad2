"""Provokes each message of docs/errors.md, and then follows the page's advice to a good run."""

import re
from urllib.parse import urlsplit

import pytest

from tests.docs.manual import PAGES, blocks, matches, sections

ENTRIES = {title: text for title, text in sections("docs/errors.md", "###").items() if title}
FILE = "source: {file: orders.csv}"
QUERY = "source: {connection: shop, query: SELECT 1 AS id}"
LOAD = "load: {database: orders.db, table: orders, key: [id]}"
APPEND = LOAD.replace("key: [id]", "mode: append")
FOLLOW = LOAD.replace("}", ", deletes: follow}")
EMAILS = "validate: {rules: {id: integer, email: email}}"
SCENES = {}


def scene(title, *marks):
    def register(function):
        SCENES[title] = pytest.param(title, function, id=title, marks=marks)
        return function

    return register


class Orders:
    """The pipeline `orders`, which shows one entry of the page."""

    def __init__(self, project, request, entry):
        self.project, self.fixture, self._entry = project, request.getfixturevalue, " ".join(entry.split())
        [self._message] = [block.text for block in blocks(entry)]
        self.rows("id,email\n1,ana@example.com\n2,ben@\n")

    def config(self, *lines):
        self.project.write("orders/config.yaml", "\n".join(lines))

    def rows(self, text, name="orders.csv"):
        self.project.write(f"orders/{name}", text)

    def advice(self, words):
        assert words in self._entry
        return words

    def fails(self, command="run", *, spawn=False):
        result = (self.project.spawn if spawn else self.project.cli)(command, "orders")
        assert result.exit != 0
        assert matches(self._message, result.stderr.splitlines()[-1].strip()), result.stderr

    def rejects(self):
        self.project.cli("run", "orders")
        listed = self.project.cli("rejects", "list", "orders").stdout
        assert matches(f"…\n…: {self._message}…", listed), listed

    def loads(self, count, *flags):
        result = self.project.cli("run", "orders", *flags)
        assert result.exit == 0 and f" {count} loaded" in result.stdout, result.stdout + result.stderr


def test_each_message_has_a_scene():
    assert SCENES.keys() == ENTRIES.keys()
    assert len(list(blocks(PAGES["docs/errors.md"]))) == len(ENTRIES)


@scene("The YAML is not valid")
def _(orders):
    orders.config("schedule: @daily", FILE, LOAD)
    orders.fails()
    orders.config(orders.advice('schedule: "@daily"'), FILE, LOAD)
    orders.loads(2)


@scene("The load has no key")
def _(orders):
    orders.config(FILE, LOAD.replace(", key: [id]", ""))
    orders.fails()
    for number, way in enumerate(("key: [id]", "mode: replace", "mode: append")):
        orders.config(FILE, LOAD.replace("key: [id]", orders.advice(way)))
        orders.loads(2, "--set", f"load.database={number}.db")


@scene("A step gives no such field")
def _(orders):
    mapping = "map: {mapping: {id: $.id, email: $.email}}"
    orders.config(FILE, "validate: {rules: {id: integer}}", mapping, LOAD)
    orders.fails()
    orders.config(FILE, f"validate: {{rules: {{id: integer}}, {orders.advice('others: pass')}}}", mapping, LOAD)
    orders.loads(2)


@scene("A cursor needs an upsert")
def _(orders):
    orders.project.sql("CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1)", "orders/shop.db")
    source = "source: {database: shop.db, query: SELECT id FROM t, cursor: id}"
    orders.config(source, APPEND)
    orders.fails()
    orders.config(source, LOAD)
    orders.loads(1)


@scene("Deletes need to know what a file contains")
def _(orders):
    orders.config('source: {file: "*.csv"}', FOLLOW)
    orders.fails()
    for number, way in enumerate(("files: deliveries", "files: parts")):
        orders.config(f'source: {{file: "*.csv", {orders.advice(way)}}}', FOLLOW)
        orders.loads(2, "--set", f"load.database={number}.db")


@scene("A schedule with windows has no start date")
def _(orders):
    lines = ('schedule: "@daily"', 'source: {file: "{window_start:%Y-%m-%d}.csv"}', LOAD)
    orders.config(*lines)
    orders.fails("check")
    orders.config(*lines, orders.advice("start_date: 2026-05-01"))
    assert orders.project.cli("check", "orders").exit == 0


@scene("The connection is not defined", pytest.mark.slow)
def _(orders):
    orders.config(QUERY.replace("1 AS id", "id FROM t"), LOAD)
    orders.fails(spawn=True)
    orders.project.sql("CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1)", "shop.db")
    orders.project.connect("shop", f"sqlite:///{orders.project.folder}/shop.db")
    orders.loads(1)


@scene("No table of the source matches", pytest.mark.server)
def _(orders):
    mysql = orders.fixture("mysql")
    mysql.execute("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    orders.config('source: {connection: shop, tables: "*"}', "load: {database: orders.db}")
    orders.project.connect("shop", urlsplit(mysql.uri)._replace(path="").geturl())
    orders.fails()
    orders.project.connect("shop", mysql.uri)
    orders.loads(1)


@scene("The file has no such column")
def _(orders):
    orders.rows("id,Contact\n1,ana@example.com\n")
    orders.config(FILE, EMAILS, LOAD)
    orders.fails()
    orders.config(FILE.replace("}", f", {orders.advice('aliases: {email: [Contact]}')}}}"), EMAILS, LOAD)
    orders.loads(1)


@scene("The text is not UTF-8")
def _(orders):
    orders.rows("id,name\n1,Zoë\n".encode("cp1252"))
    orders.config(FILE, LOAD)
    orders.fails()
    orders.config(FILE.replace("}", f", {orders.advice('encoding: cp1252')}}}"), LOAD)
    orders.loads(1)


@scene("Too many rows were rejected")
def _(orders):
    orders.config(FILE, EMAILS, LOAD.replace("}", ", mode: replace}"))
    orders.fails()
    assert "ben@" in orders.project.cli("rejects", "list", "orders", "--all").stdout
    assert orders.project.cli("rejects", "dismiss", "orders", "2").exit == 0
    orders.loads(1)


@scene("Every row was rejected")
def _(orders):
    orders.config(FILE, EMAILS.replace("id: integer", "id: uuid"), LOAD)
    orders.fails()
    assert "must be a valid UUID" in orders.project.cli("run", "orders", "--dry-run").stdout
    orders.config(FILE, EMAILS, LOAD)
    orders.loads(1)


@scene("Too many rows would be deleted")
def _(orders):
    orders.config(FILE, FOLLOW)
    orders.rows("\n".join(["id", *map(str, range(200))]))
    orders.loads(200)
    orders.rows("id\n1\n")
    orders.fails()
    orders.loads(1, *orders.advice("--allow-deletes 199").split())


@scene("A table is held")
def _(orders):
    orders.project.sql("CREATE TABLE a AS SELECT 1 AS id; CREATE VIEW audit AS SELECT * FROM nowhere", "orders/in.db")
    source, load = "source: {database: in.db, tables: [a, audit], %s}", "load: {database: orders.db}"
    orders.config(source % "", load)
    orders.fails()
    orders.config(source % orders.advice("except: [audit]"), load)
    orders.loads(1)


@scene("The table has no unique index on the key")
def _(orders):
    orders.project.sql("CREATE TABLE orders (id TEXT, email TEXT)", "orders/orders.db")
    orders.config(FILE, LOAD)
    orders.fails()
    said = orders.project.cli("run", "orders").stderr
    orders.project.sql(re.search(r"CREATE UNIQUE INDEX .*?\)", said)[0], "orders/orders.db")
    orders.loads(2)


@scene("Appended rows have changed")
def _(orders):
    orders.config(FILE, APPEND)
    orders.loads(2)
    orders.rows("id,email\n1,ana@example.com\n2,ben@example.com\n")
    orders.fails()
    orders.config(FILE, LOAD)
    orders.loads(2)
    assert orders.project.rows("SELECT max(email), count(*) FROM orders", "orders/orders.db") == [
        ("ben@example.com", 2)
    ]


@scene("The type of a field is unknown", pytest.mark.server)
def _(orders):
    orders.project.connect("warehouse", orders.fixture("postgres").uri)
    orders.rows('[{"id": 1}]', "orders.json")
    lines = ("source: {file: orders.json}", LOAD.replace("database: orders.db", "connection: warehouse"))
    orders.config(*lines)
    orders.fails()
    orders.config(*lines, "validate: {rules: {id: integer}}")
    orders.loads(1)


@scene("The report was not mailed", pytest.mark.slow)
def _(orders):
    orders.config(FILE, EMAILS, LOAD, "report: {to: [data@example.com]}")
    orders.fails(spawn=True)
    assert orders.project.rows("SELECT id FROM orders", "orders/orders.db") == [(1,)]
    orders.loads(1, *orders.advice("--set report.to=").split())


@scene("A date could be read in two ways")
def _(orders):
    orders.rows("id,day\n1,03/04/2026\n2,23/04/2026\n")
    orders.config(FILE, "validate: {rules: {id: integer, day: date}}", LOAD)
    orders.rejects()
    orders.config(FILE, f"validate: {{rules: {{id: integer, day: {orders.advice('date_format:DD/MM/YYYY')}}}}}", LOAD)
    orders.loads(2)


@scene("A number could be read in two ways")
def _(orders):
    orders.rows('id,total\n1,"1,234"\n2,5\n')
    orders.config(FILE, "validate: {rules: {id: integer, total: numeric}}", LOAD)
    orders.rejects()
    orders.loads(2, "--set", "source.decimal=.")


@scene("The parent row has not been loaded")
def _(orders):
    orders.project.sql(
        """PRAGMA foreign_keys = OFF;
        CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT);
        CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers);
        INSERT INTO customers VALUES (1, 'ben@'); INSERT INTO orders VALUES (10, 1), (11, 0)""",
        "orders/shop.db",
    )
    lines = ('source: {database: shop.db, tables: "*"}', "load: {database: orders.db}", "tables:")
    orders.config(*lines, f"  customers: {{{EMAILS}}}")
    orders.rejects()
    assert orders.project.cli("rejects", "fix", "orders", "customers:1", "email=ben@example.com").exit == 0
    orders.loads(2, "--rejects")
    no_parent = f"{{rules: {{customer_id: {{{orders.advice('nulls: [0]')}}}}}}}"
    orders.config(*lines, f"  customers: {{{EMAILS}}}", f"  orders: {{validate: {no_parent}}}")
    orders.loads(3)


@pytest.mark.parametrize(("title", "play"), list(SCENES.values()))
def test_a_message_appears_and_its_advice_works(project, request, title, play):
    play(Orders(project, request, ENTRIES[title]))
