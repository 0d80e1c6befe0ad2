import pytest

CONFIG = """
    source: {file: in.csv}
    validate:
      rules: {id: required|integer, name: required, email: email}
    load: {database: out.db, table: t, key: [id]}
"""


@pytest.fixture(autouse=True)
def pipeline(project, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    project.config(CONFIG)
    project.write("in.csv", "id,name,email,pay\n1,陈静,chen@example.org,9\n20,Bo,,9\nx,Cy,cy@,9\n")


def test_it_shows_rows_and_reasons_and_changes_nothing(project):
    result = project.cli("run", ".", "--dry-run")
    assert result.exit == 0
    assert result.stdout.splitlines() == [
        "Good rows: 2",
        "",
        "id  name  email",
        " 1  陈静  chen@example.org",
        "20  Bo    null",
        "",
        "Rejected rows: 1",
        "",
        "row 3 (in.csv:4), at validate",
        "  id: The id must be an integer.",
        "  email: The email format is invalid.",
        '  id: "x", name: "Cy", email: "cy@"',
        "",
        "A run would create the table t in out.db.",
        "pipeline: 3 read, 2 would load, 1 rejected. Nothing was changed.",
    ]
    assert sorted(path.name for path in project.folder.iterdir()) == ["config.yaml", "in.csv"]


def test_json_keeps_the_fields_of_a_run(project):
    rehearsed = project.run("--dry-run")
    assert rehearsed.counts == (3, 0, 1)
    assert list(rehearsed.summary) == list(project.run().summary)


def test_masked_values_are_hidden(project):
    shown = project.cli("run", ".", "--dry-run", "--set", "report.mask=[email]").stdout
    assert "@" not in shown
    assert shown.count("•••") == 2


def test_data_cannot_steer_the_terminal_or_start_a_line(project):
    trick = '"\x1b]0;t\x07\x9b2J\u202e\nforged"'
    project.write("in.csv", f"id,name,email,{trick}\n1,{trick},,\nx,{trick},,\n")
    shown = project.cli("run", ".", "--dry-run", "--set", "validate.others=pass").stdout
    assert shown.replace("\n", "").isprintable()
    assert "\nforged" not in shown
    assert "\\x1b]0;t" in shown


def test_a_wide_table_continues_below(project):
    names = [f"column_number_{n}" for n in range(12)]
    project.write("in.csv", f"id,name,email,{','.join(names)}\n" + f"1,a,,{','.join('x' * 12)}\n" * 30)
    shown = project.cli("run", ".", "--dry-run", "--set", "validate.others=pass").stdout
    assert "the first 10 of 30" in shown
    assert all(name in shown for name in names)
    assert max(map(len, shown.splitlines())) <= 80


def test_it_fails_where_a_run_would(project):
    assert project.cli("run", ".", "--dry-run", "--set", "validate.max_rejected=0").exit == 40
    project.sql("CREATE TABLE t (id, name, email)")
    result = project.cli("run", ".", "--dry-run")
    assert result.exit == 1
    assert "A real run would fail" in result.stdout
    assert "no primary key or unique index" in result.stderr
