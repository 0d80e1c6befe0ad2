"""A foreign key that the user has added to a copy: docs/tables.md."""

from tests.databases.pipelines import on_servers
from tests.engine.related import foreign_keys


@on_servers
def test_widening_keeps_a_foreign_key_that_the_source_lacks_until_the_user_drops_it(copy):
    def create(type, *ids):
        copy.change("DROP TABLE IF EXISTS bill, buyer", f"CREATE TABLE buyer (id {type} PRIMARY KEY)")
        copy.change(f"CREATE TABLE bill (id INT PRIMARY KEY, buyer {type})")
        for n, id in enumerate(ids):
            copy.change(f"INSERT INTO buyer VALUES ('{id}')", f"INSERT INTO bill VALUES ({n}, '{id}')")

    create("INT", 7)
    copy.configure()
    copy.run()
    copy.site.execute("ALTER TABLE bill ADD CONSTRAINT mine FOREIGN KEY (buyer) REFERENCES buyer (id)")
    create("VARCHAR(9)", 7, "A-1")
    outcome = copy.run().summary
    assert (outcome["open"], foreign_keys("bill")) == (2, [(("buyer",), "buyer", ("id",))])
    assert "Drop that foreign key" in outcome["notes"][0]
    copy.site.execute(f"ALTER TABLE bill DROP {'CONSTRAINT' if copy.site.kind == 'postgres' else 'FOREIGN KEY'} mine")
    assert (copy.run().summary["open"], copy.verify()) == (0, {})
