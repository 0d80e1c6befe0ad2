"""SQLite and CSV have no lists and no objects, and hold their JSON as text."""

import pytest

ORDERS = """
    CREATE TABLE s (id INTEGER, v TEXT);
    INSERT INTO s VALUES (1, '[{"n": 1}]'), (2, '{"n": 2}'), (3, '[{"n": "x"}]'), (4, '[1'), (5, NULL)
"""


@pytest.mark.parametrize(
    ("field", "loaded"),
    [
        ("{type: array}", {1: '[{"n":1}]', 3: '[{"n":"x"}]'}),
        ("array|size:1", {1: '[{"n":1}]', 3: '[{"n":"x"}]'}),
        ("{type: array, mapping: {n: integer}}", {1: '[{"n":1}]'}),
        ("{type: object}", {2: '{"n":2}'}),
        ("{mapping: {n: integer}}", {2: '{"n":2}'}),
        ("string", {1: '[{"n": 1}]', 2: '{"n": 2}', 3: '[{"n": "x"}]', 4: "[1"}),
    ],
)
def test_a_field_that_must_be_a_list_or_an_object_reads_its_json(project, field, loaded):
    project.sql(ORDERS, "in.db")
    project.config(f"""
        source: {{database: in.db, query: SELECT * FROM s}}
        validate: {{rules: {{id: integer, v: {field}}}}}
        load: {{database: out.db, table: t, key: [id]}}
    """)
    assert project.run().exit == 0
    assert dict(project.rows("SELECT id, v FROM t")) == loaded | {5: None}


def test_such_a_list_fills_a_child_table(project):
    project.write("in.csv", 'id,v\n1,"[{""n"": 7}, {""n"": 8}]"\n')
    project.config("""
        source: {file: in.csv}
        validate: {rules: {id: integer, v: {type: array, mapping: {n: integer}}}}
        load: {database: out.db, table: t, key: [id], children: {parts: v}}
    """)
    assert project.run().counts == (1, 1, 0)
    assert project.rows("SELECT n FROM parts") == [(7,), (8,)]
