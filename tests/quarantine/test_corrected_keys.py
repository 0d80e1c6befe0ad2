"""A correction never gives a row the key of another row."""

import json

import pytest

RULES = "{k: 'required|regex:/^K/', v: string}"
TAKEN = "There is another row with this k"
MODES = ["key: [k]", "key: [k], mode: replace", "key: [k], deletes: follow", "key: [k], mode: history"]


def files(shop, *lines, load="key: [k]", more=""):
    shop.configure(RULES, load, more=more)
    shop.write(*lines, header="k,v")


def cursor(shop, values, load="key: [k]"):
    shop.project.sql(f"CREATE TABLE s (k TEXT, v TEXT, n INT); INSERT INTO s VALUES {values}", "in.db")
    shop.configure(RULES, load, "database: in.db, query: SELECT * FROM s, cursor: n, lookback: 0")
    shop.run()


def only_id(shop):
    (id,) = shop.states()
    return id


@pytest.mark.parametrize("load", MODES)
@pytest.mark.parametrize("lines", [("K1,real", "bad,junk"), ("bad,junk", "K1,real"), ("K1,real", ",junk")], ids=str)
def test_a_key_of_the_same_run_is_refused_until_a_free_one_is_chosen(shop, load, lines):
    files(shop, *lines, load=load)
    shop.run()
    shop.command("fix", only_id(shop), "k=K1")
    for flags in [(), ("--rejects",), ()]:
        assert (shop.run(*flags)["open"], shop.table("k, v")) == (1, [("K1", "real")])
        assert TAKEN in str(shop.listed())
    assert shop.project.cli("verify", ".").exit == 0
    shop.command("fix", only_id(shop), "k=K2")
    for flags in [("--rejects",), (), ()]:
        assert (shop.run(*flags)["open"], shop.table("k, v")) == (0, [("K1", "real"), ("K2", "junk")])


@pytest.mark.parametrize("flags", [(), ("--rejects",)], ids=str)
@pytest.mark.parametrize(
    "load", ["table: t, key: [k]", "query: 'INSERT INTO t VALUES (:k, :v) ON CONFLICT DO UPDATE SET v = :v'"]
)
def test_a_key_that_only_the_table_has_is_refused(shop, flags, load):
    shop.project.sql("CREATE TABLE t (k TEXT PRIMARY KEY, v TEXT); INSERT INTO t VALUES ('K1', 'real')")
    shop.project.config(f"source: {{file: in.csv}}\nvalidate: {{rules: {RULES}}}\nload: {{database: out.db, {load}}}")
    shop.write("bad,junk", "K9,z", header="k,v")
    shop.run()
    shop.command("fix", "bad", "k=K1")
    assert (shop.run(*flags)["open"], shop.table()) == (1, [("K1", "real"), ("K9", "z")])


@pytest.mark.parametrize("flags", [(), ("--rejects",)], ids=str)
def test_of_two_rows_that_are_corrected_to_one_key_one_keeps_it(shop, flags):
    files(shop, "a,first", "b,second", "K9,z")
    shop.run()
    shop.command("fix", "a", "k=K1")
    shop.command("fix", "b", "k=K1")
    shop.run(*flags)
    files(shop, "b,second", "a,first", "K9,z")
    shop.run()
    assert (shop.states(), shop.table()) == ({"b": "missing"}, [("K1", "first"), ("K9", "z")])


def test_a_corrected_row_still_updates_its_own_copy_after_it_was_bad_or_away(shop):
    shop.configure("{k: 'regex:/^K/', v: integer}", "key: [k]")
    shop.write("bad,1", "K9,0", header="k,v")
    shop.run()
    shop.command("fix", "bad", "k=K1")
    for line in ("bad,1", "bad,x", "K8,0", "bad,2"):
        shop.write(line, "K9,0", header="k,v")
        shop.run()
    assert (shop.states(), shop.table()[0]) == ({}, ("K1", 2))


@pytest.mark.parametrize("key", ["'bad'", "NULL"])
@pytest.mark.parametrize(
    ("load", "n"), [("key: [k]", 9), ("key: [k], deletes: follow", 9), ("key: [k], deletes: follow", 0)]
)
def test_a_key_that_arrives_later_sends_the_corrected_row_back(shop, key, load, n):
    cursor(shop, f"({key}, 'junk', 1), ('K9', 'z', 5)", load)
    shop.command("fix", only_id(shop), "k=K1")
    assert (shop.run()["open"], shop.table("k, v")[0]) == (0, ("K1", "junk"))
    shop.project.sql(f"INSERT INTO s VALUES ('K1', 'real', {n})", "in.db")
    for flags in [(), (), ("--rejects",), ("--full",)]:
        assert (shop.run(*flags)["open"], shop.table("k, v")[0]) == (1, ("K1", "real"))
        assert (list(shop.states().values()), TAKEN in str(shop.listed())) == (["missing"], True)


def test_a_key_is_free_once_the_source_has_deleted_its_row(shop):
    cursor(shop, "('bad', 'junk', 1), ('K1', 'real', 2), ('K9', 'z', 5)", "key: [k], deletes: follow")
    shop.command("fix", "bad", "k=K1")
    assert shop.run()["open"] == 1
    shop.project.sql("DELETE FROM s WHERE k = 'K1'", "in.db")
    assert (shop.run()["open"], shop.table("k, v")[0]) == (0, ("K1", "junk"))


def test_the_key_of_a_row_in_quarantine_is_not_free(shop):
    shop.configure("{k: 'regex:/^K/', v: integer}", "key: [k]")
    shop.write("bad,1", "K1,x", "K9,0", header="k,v")
    shop.run()
    shop.command("fix", "bad", "k=K1")
    assert (shop.run("--rejects")["open"], shop.table()) == (2, [("K9", 0)])


def test_a_key_that_is_mapped_from_several_columns(shop):
    mapping = {"code": {"path": "$.k", "transformer": "lowercase"}, "part": "$.v"}
    files(shop, "K1,a", "bad,a", "worse,b", load="key: [code, part]", more=f"map: {json.dumps({'mapping': mapping})}")
    shop.run()
    shop.command("fix", "bad,a", "k=K1")
    shop.command("fix", "worse,b", "k=K1")
    for flags in [("--rejects",), ()]:
        shop.run(*flags)
        assert (shop.states(), shop.table()) == ({"bad,a": "missing"}, [("k1", "a"), ("k1", "b")])


def test_a_corrected_row_adds_no_version_to_the_history_of_another(shop):
    shop.configure("{k: 'regex:/^K/', v: integer}", "key: [k], mode: history, version: v")
    shop.write("K1,1", "bad,2", header="k,v")
    shop.run()
    shop.command("fix", "bad,2", "k=K1")
    assert (shop.run()["open"], shop.table("k, v")) == (1, [("K1", 1)])


@pytest.mark.parametrize("key", ["'bad'", "NULL"])
def test_a_corrected_row_that_returns_behind_the_cursor_loads_again(shop, key):
    cursor(shop, f"({key}, 'mine', 1), ('K9', 'z', 5)", "key: [k], deletes: follow")
    shop.command("fix", only_id(shop), "k=K1")
    shop.run()
    shop.project.sql("DELETE FROM s WHERE n = 1", "in.db")
    assert shop.run()["deleted"] == 1
    shop.project.sql(f"INSERT INTO s VALUES ({key}, 'mine', 1)", "in.db")
    assert (shop.run()["open"], shop.table("k, v")) == (0, [("K1", "mine"), ("K9", "z")])


def test_a_stale_row_whose_copy_was_deleted_by_hand_is_missing(shop):
    cursor(shop, "('K1', 'a', 1), ('K9', 'z', 5)")
    shop.configure(
        "{k: string, v: 'max:1'}", "key: [k]", "database: in.db, query: SELECT * FROM s, cursor: n, lookback: 0"
    )
    shop.project.sql("UPDATE s SET v = 'long', n = 6 WHERE k = 'K1'; UPDATE s SET n = 9 WHERE k = 'K9'", "in.db")
    shop.run()
    assert shop.states() == {"K1": "stale"}
    shop.project.sql("DELETE FROM t WHERE k = 'K1'")
    shop.run()
    assert shop.states() == {"K1": "missing"}


@pytest.mark.parametrize("load", MODES)
def test_the_real_row_of_a_key_is_no_repeat_of_an_earlier_corrected_row(shop, load):
    shop.configure("{k: required|unique, v: string}", load)
    shop.write("K1,one", "K1,junk", header="k,v")
    shop.run()
    shop.command("fix", only_id(shop), "k=K2")
    shop.write("K1,one", "K1,junk", "K2,real", "K2,repeat", "K3,last", header="k,v")
    for _ in range(2):
        assert (shop.counts()[:2], shop.table("k, v")) == ((3, 2), [("K1", "one"), ("K2", "real"), ("K3", "last")])
        assert [row["item"]["v"] for row in shop.listed()] == ["junk", "repeat"]
