"""What every target does alike: SQLite, MySQL, MariaDB and PostgreSQL."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from rowgate.connections import find_connection
from rowgate.databases import open_target
from rowgate.errors import TransientError
from tests.databases.pipelines import Site, T, fields

ALL = "SELECT * FROM t ORDER BY 1"
STRICT = {"validate": {"rules": {"id": "integer"}, "others": "pass", "max_rejected": 0}}


def test_upsert_creates_the_table_and_the_later_row_wins(site: Site):
    run = site.load([{"id": 1, "name": "a"}, {"id": 2, "name": "b"}, {"id": 1, "name": "c"}], key=["id"])
    assert (run.error, run.counts) == (None, (3, 3, 0))
    run = site.load([{"id": 2, "name": "d"}, {"id": None, "name": "e"}, {"id": 3, "name": "f"}], key=["id"])
    assert fields(run) == {2: ["id"]}
    assert site.rows(ALL) == [(1, "c"), (2, "d"), (3, "f")]
    assert site.rows("SELECT rows_loaded, rows_rejected FROM _rowgate_runs ORDER BY loaded_at") == [(3, 0), (2, 1)]


def test_upsert_leaves_kept_and_unmapped_columns_and_adds_new_ones(site: Site):
    site.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, first VARCHAR(9), note VARCHAR(9))",
        "INSERT INTO t VALUES (1, 'x', 'mine')",
    )
    records = [{"id": 1, "first": "y", "n": 1}, {"id": 2, "first": "y", "n": 2}, {"id": 2, "first": "z", "n": 3}]
    assert site.load(records, key=["id"], keep=["first"]).counts == (3, 3, 0)
    assert site.rows(ALL) == [(1, "x", "mine", 1), (2, "y", None, 3)]


def test_upsert_updates_a_row_whose_unmapped_columns_are_required(site: Site):
    site.execute(
        "CREATE TABLE t (id INT, part VARCHAR(9), name VARCHAR(9) NOT NULL UNIQUE, n INT, PRIMARY KEY (part, id))",
        "INSERT INTO t VALUES (1, 'a', 'Ann', 0), (2, 'a', 'Bo', 0)",
    )
    records = [{"id": id, "part": "a", "n": n} for id, n in [(1, 5), (3, 6), (2, 7), (1, 8)]]
    assert fields(site.load(records, key=["part", "id"])) == {2: ["name"]}
    assert site.rows(ALL) == [(1, "a", "Ann", 8), (2, "a", "Bo", 7)]


def test_own_insert_with_no_list_of_columns_keeps_a_code_out_of_a_number_column(site: Site):
    site.execute("CREATE TABLE t (id INT, zip INT)")
    run = site.load([{"id": 1, "zip": "00501"}, {"id": 2, "zip": "501"}], query="INSERT INTO t VALUES (:id, :zip)")
    assert (fields(run), site.rows(ALL)) == ({1: ["zip"]}, [(2, 501)])


def test_before_cannot_commit_ahead_of_the_rows(site: Site):
    site.execute("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1)")
    run = site.load([{"id": 2}], mode="append", before="DELETE FROM t; COMMIT")
    assert (run.exit, site.rows(ALL)) == (2, [(1,)])
    assert "COMMIT" in run.error


def test_keys_of_a_created_table_differ_by_case_accent_and_space(site: Site):
    keys = ["a", "A", "á", "a ", "", "😀", "😁", "k" * 380]
    assert site.load([{"code": key, "part": key} for key in keys], key=["code", "part"]).counts == (8, 8, 0)
    assert sorted(site.rows("SELECT code FROM t")) == sorted((key,) for key in keys)


@pytest.mark.parametrize(
    ("old", "middle", "new"),
    [(9, 10, 11), ("2026-07-01T12:00:00+05:00", "2026-07-01 08:00:00", "2026-07-01T08:00:00.5Z")],
    ids=["numbers", "times"],
)
def test_an_older_version_never_overwrites_a_newer(site: Site, old, middle, new):
    def load(*rows):
        records = [{"id": id, "v": version, "name": name} for id, version, name in rows]
        assert site.load(records, key=["id"], version="v").counts == (len(rows), len(rows), 0)

    load((1, middle, "a"), (2, middle, "a"), (3, middle, "a"), (4, None, "a"), (5, middle, "a"))
    load((1, old, "b"), (2, new, "b"), (2, middle, "c"), (3, middle, "b"), (4, old, "b"), (5, None, "b"))
    assert site.rows("SELECT name FROM t ORDER BY id") == [("a",), ("b",), ("b",), ("b",), ("a",)]


def test_append_loads_a_file_once(site: Site):
    assert site.load([{"id": 1}, {"id": 1}], mode="append").counts == (2, 2, 0)
    assert site.project.run().counts == (0, 0, 0)
    assert "changed or been deleted" in site.load([{"id": 2}], mode="append").error
    assert site.project.run("--again").counts == (1, 1, 0)
    assert site.rows(ALL) == [(1,), (1,), (2,)]


def test_a_dropped_table_is_loaded_again(site: Site):
    site.load([{"id": 1}], mode="append")
    site.execute("DROP TABLE t")
    assert site.project.run().counts == (1, 1, 0)
    assert site.project.run().counts == (0, 0, 0)
    assert site.rows(ALL) == [(1,)]


def test_replace_swaps_everything_or_the_groups_of_this_run(site: Site):
    def records(*rows):
        return [{"id": id, "shop": shop, "day": day} for id, shop, day in rows]

    site.load(records((0, "a", 0)), mode="replace")
    site.load(
        records((1, "a", 1), (2, "a", 2), (3, None, 1), (4, None, 2), (5, "b", 1), (6, None, None)), mode="replace"
    )
    run = site.load(records((7, "a", 1), (8, None, 2), (9, None, None)), mode="replace", by=["shop", "day"])
    assert run.counts == (3, 3, 0)
    assert [id for id, *_ in site.rows(ALL)] == [2, 3, 5, 7, 8, 9]


@pytest.mark.parametrize("by", [[], ["code"]], ids=["whole", "by"])
def test_replace_keeps_the_rows_that_others_refer_to(site: Site, by):
    site.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, code VARCHAR(9), note VARCHAR(9) DEFAULT 'new')",
        "CREATE TABLE child (t_id INT, FOREIGN KEY (t_id) REFERENCES t (id))",
        "INSERT INTO t VALUES (1, 'a', 'old'), (2, 'a', 'old')",
        "INSERT INTO child VALUES (1)",
    )
    assert site.load([{"id": 3, "code": "a"}, {"id": 1, "code": "a"}], mode="replace", by=by).counts == (2, 2, 0)
    assert "rows of child refer" in site.load([{"id": 3, "code": "a"}], mode="replace", by=by).error
    assert site.rows(ALL) == [(1, "a", "new"), (3, "a", "new")]


def test_replace_refuses_to_cascade(site: Site):
    site.execute(
        "CREATE TABLE t (id INT PRIMARY KEY)",
        "CREATE TABLE child (t_id INT, FOREIGN KEY (t_id) REFERENCES t (id) ON DELETE CASCADE)",
        "INSERT INTO t VALUES (1)",
        "INSERT INTO child VALUES (1)",
    )
    assert "would cascade into child" in site.load([{"id": 1}], mode="replace").error
    assert site.rows("SELECT * FROM child") == [(1,)]


@pytest.mark.parametrize("own_sql", [False, True], ids=["table", "query"])
def test_refused_rows_carry_the_databases_reason(site: Site, own_sql):
    site.execute(
        "CREATE TABLE teams (id INT PRIMARY KEY)",
        "INSERT INTO teams VALUES (1)",
        "CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR(9) NOT NULL UNIQUE, age INT CHECK (age > 0), team INT,"
        " private VARCHAR(9), FOREIGN KEY (team) REFERENCES teams (id))",
    )
    rows = [("a", 1, 1), (None, 1, 1), ("a", 2, 1), ("b", -1, 1), ("c", 1, 9), ("b", 3, None)]
    records = [{"id": n, "mail": m, "age": a, "team": t, "private": "hush"} for n, (m, a, t) in enumerate(rows, 1)]
    query = "INSERT INTO t (id, mail, age, team, private) VALUES (:id, :mail, :age, :team, :private)"
    run = site.load(records, **({"query": query} if own_sql else {"key": ["id"]}))
    assert fields(run) == {2: ["mail"], 3: ["mail"], 4: ["_record"], 5: ["_record"]}
    said = {row: json.dumps(errors).lower() for row, errors in run.errors.items()}
    assert "null" in said[2] and "foreign key" in said[5] and "hush" not in str(said)
    assert site.rows("SELECT id, mail, age FROM t ORDER BY id") == [(1, "a", 1), (6, "b", 3)]


@pytest.mark.parametrize("batch_rows", [7, 1000])
def test_rows_land_as_if_one_at_a_time(site: Site, batch_rows):
    """Random rows that clash on a second unique key, repeat their own, and refer to earlier or later rows."""
    site.project.monkeypatch.setenv("ROWGATE_BATCH_ROWS", str(batch_rows))
    site.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, seat INT UNIQUE, boss INT, FOREIGN KEY (boss) REFERENCES t (id))",
        "CREATE TABLE flat (id INT PRIMARY KEY, seat INT UNIQUE, boss INT)",
    )
    pick = random.Random(7).randrange
    records = [{"id": pick(40), "seat": pick(90), "boss": pick(40) if pick(3) == 0 else None} for _ in range(80)]
    for table in ("t", "flat"):
        stored, refused = {}, []
        for row, (id, seat, boss) in enumerate(map(dict.values, records), 1):
            is_taken = any(seat == other[1] and id != other[0] for other in stored.values())
            if is_taken or (table == "t" and boss not in (None, id, *stored)):
                refused.append(row)
            else:
                stored[id] = (id, seat, boss)
        assert list(site.load(records, table=table, key=["id"]).errors) == refused
        assert site.rows(f"SELECT * FROM {table} ORDER BY id") == sorted(stored.values())


@pytest.mark.parametrize("version", [None, "v"])
def test_a_key_may_come_many_times(site: Site, version):
    site.execute(
        "CREATE TABLE teams (id INT PRIMARY KEY)",
        "INSERT INTO teams VALUES (1)",
        "CREATE TABLE t (id INT PRIMARY KEY, v INT, first INT, last INT CHECK (last % 7 > 0), team INT,"
        " FOREIGN KEY (team) REFERENCES teams (id))",
    )
    pick = random.Random(5).randrange
    rows = [(pick(12), pick(9) or None, n, n, 1 if version or n % 5 else 2) for n in range(1, 200)]
    stored, refused = {}, []
    for id, v, n, _, team in rows:
        if n % 7 == 0 or team == 2:
            refused.append(n)
        elif id not in stored or not version or (v or 0) >= (stored[id][1] or 0):
            stored[id] = (id, v, stored[id][2] if id in stored else n, n, team)
    records = [dict(zip(("id", "v", "first", "last", "team"), row, strict=True)) for row in rows]
    run = site.load(records, config={}, key=["id"], keep=["first"], **({"version": version} if version else {}))
    assert (list(run.errors), site.rows(ALL)) == (refused, sorted(stored.values()))


def test_values_of_a_created_table_read_back_equal(site: Site):
    texts = ["00501", "", " a\t", "it's \"so\" \\' ; --", "\\N", "NULL", "\\.", "a\r\nb", "%s ? :x", "\ufeff😀"]
    records = [
        {"id": 2**63 - 1 - n, "text": text, "n": Decimal("0.1") * n, "doc": {"a": [text]}}
        for n, text in enumerate(texts)
    ]
    mapping = {
        name: {"path": f"$.{name}", "type": type}
        for name, type in (("text", "string"), ("n", "number"), ("doc", "object"))
    }
    config = {"validate": {"rules": {"id": "integer"}, "others": "pass"}}
    config["map"] = {"mapping": {"id": "$.id", **mapping}}
    assert site.load(records, config=config, key=["id"]).counts == (10, 10, 0)
    found = site.read("SELECT * FROM t ORDER BY id DESC")
    assert [row | {"doc": json.loads(row["doc"])} if site.kind == "sqlite" else row for row in found] == records


def test_a_value_that_would_change_rejects_its_row(site: Site):
    site.execute("CREATE TABLE t (id INT PRIMARY KEY, zip BIGINT, x DOUBLE PRECISION)")
    rows = [("501", 0.5), ("00501", 1), (1, Decimal("0.12345678901234567890")), (2**70 + 1, 1)]
    run = site.load([{"id": n, "zip": zip, "x": x} for n, (zip, x) in enumerate(rows)], config={}, key=["id"])
    assert fields(run) == {2: ["zip"], 3: ["x"], 4: ["zip"]}
    assert site.rows(ALL) == [(0, 501, 0.5)]


def test_names_are_only_ever_names(site: Site):
    name = "a \"b\" `c` 'd' ?%s $$ {x}"
    for value in (1, 2):
        records = [{"order": 1, name: value, "found": 0}] * 2
        config = {"map": {"mapping": {key: {"expr": str(v), "type": "decimal(5,0)"} for key, v in records[0].items()}}}
        assert site.load(records, config=config, table="select `it'\"", key=["order"]).error is None
    quoted = "`select ``it'\"`" if site.kind in ("mysql", "mariadb") else '"select `it\'"""'
    assert site.read(f"SELECT * FROM {quoted}") == records[:1]


def test_own_sql_binds_values_and_runs_before_first(site: Site):
    before = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY, name VARCHAR(20)); -- a comment; really\n"
    records = [{"id": 1, "name": "x'); DROP TABLE t;"}, {"id": 2, "name": ":id \\"}]
    run = site.load(records, before=before, query="INSERT INTO t (id, name) VALUES (:id, :name); -- done")
    assert (run.error, run.counts) == (None, (2, 2, 0))
    assert site.project.run().counts == (0, 0, 0)
    run = site.load([{"id": 1, "by": -5}, {"id": 6, "by": 4}], query="UPDATE t SET id = id-:by WHERE id = :id")
    assert list(run.errors) == [2]
    assert site.rows(ALL) == [(2, ":id \\"), (6, "x'); DROP TABLE t;")]


def test_bad_sql_fails_in_one_line_with_no_value(site: Site):
    site.execute("CREATE TABLE t (name VARCHAR(20))")
    run = site.load([{"name": "hush"}], query="UPDATE t SET name = 1 :name")
    assert run.exit == 1 and "syntax" in run.error
    assert "\n" not in run.error and "hush" not in run.stdout + run.stderr


@pytest.mark.parametrize("load", [{"key": ["id"]}, {"mode": "replace"}], ids=["upsert", "replace"])
def test_a_failed_load_changes_no_row(site: Site, load):
    site.project.monkeypatch.setenv("ROWGATE_BATCH_ROWS", "1")
    site.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL)", "INSERT INTO t VALUES (1, 1), (9, 9)")
    records = [{"id": 1, "n": 2, "added": 1}, {"id": 2, "n": 2, "added": 1}, {"id": 3, "n": None, "added": 1}]
    config = {"validate": {"rules": {"added": "integer"}, "others": "pass", "max_rejected": 0}}
    run = site.load(records, config=config, before="UPDATE t SET n = n + 1", **load)
    assert (run.exit, run.counts) == (40, (3, 0, 1))
    assert site.rows("SELECT id, n FROM t ORDER BY id") == [(1, 1), (9, 9)]
    assert not site.has_table("_rowgate_runs") or site.rows("SELECT * FROM _rowgate_runs") == []


def test_before_takes_effect_once_beside_an_added_column(site: Site):
    site.execute("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    site.load([{"id": 7, "added": 1}], key=["id"], before="UPDATE t SET id = id + 1")
    assert site.rows(ALL) == [(2, None), (7, 1)]


def test_a_failed_first_load_leaves_no_table(site: Site):
    assert site.load([{"id": 1}, {"id": None}], config=STRICT, key=["id"]).exit == 40
    assert not site.has_table("t")


def test_a_table_without_the_key_fails_by_name(site: Site):
    site.execute("CREATE TABLE t (id INT, n INT, UNIQUE (id, n))")
    assert "no primary key or unique index" in site.load([{"id": 1, "n": 1}], key=["id"]).error


def test_a_load_waits_for_another_and_then_gives_up(site: Site):
    site.project.monkeypatch.setenv("ROWGATE_LOCK_SECONDS", "0")
    connection = find_connection("db")
    with open_target(connection) as first, open_target(connection) as second:
        with (
            first.transaction({T: None}),
            pytest.raises(TransientError, match="locked"),
            second.transaction({T: None}),
        ):
            pass
        with second.transaction({T: None}):
            second.rows("CREATE TABLE t (id INT)")
    assert site.has_table("t")


@pytest.mark.slow
def test_concurrent_first_loads_append_once(site: Site):
    """Two runs race for one table, and a third for the ledger that none has created yet."""
    site.project.write("in.csv", "id\n" + "".join(f"{n}\n" for n in range(500)))
    site.project.config("{source: {file: in.csv}, load: {connection: db, table: t, mode: append}}")
    runs = [(), (), ("--set", "load.table=other")]
    with ThreadPoolExecutor(3) as pool:
        done = list(pool.map(lambda args: site.project.run(*args, spawn=True), runs))
    assert [run.error for run in done] == [None] * 3
    assert site.rows("SELECT (SELECT COUNT(*) FROM t), COUNT(*) FROM other") == [(500, 500)]
