import random
import textwrap
from pathlib import Path

import pytest

from dev.processes import HOST, free_port
from rowgate.config import Config
from rowgate.engine.pipeline.pipeline import Pipeline
from rowgate.errors import ConfigError

EXAMPLES = Path(__file__).parents[2] / "include/config"
GOOD = "source: {file: in.csv}\nload: {database: out.db, table: t, key: [id]}\n"


def problems(result):
    return [line.strip().removeprefix("pipeline/config.yaml:") for line in result.stderr.splitlines()]


def test_faults_of_every_kind_come_at_once_and_each_only_once(project):
    project.config("""
        schedule: sometimes
        timezone: Mars/Olympus
        source: {file: in.csv}
        valdate:
          rules:
            id: required|integr
            age: {rule: integer, type: list}
            name: required
        map:
          mapping:
            id: $.id
            years: {expr: "age +"}
            age: {pth: $.age}
            label: $.nam
        load: {database: out.db, table: t, key: [id, yeers]}
    """)
    result = project.cli("check", ".")
    assert result.exit == 2
    expected = [
        '1: schedule: "sometimes" is neither',
        '2: timezone: unknown time zone "Mars/Olympus"',
        '4: unknown key "valdate". Did you mean "validate"?',
        '6: id: unknown rule "integr". Did you mean "integer"?',
        '7: validate.rules.age.type: unknown value "list"',
        "12: ",
        '13: unknown key "pth". Did you mean "path"?',
        '14: map: the validate step gives no field "nam". Did you mean "name"?',
        '15: load: the map step gives no field "yeers". Did you mean "years"?',
    ]
    found = problems(result)
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected


@pytest.mark.parametrize(
    "config",
    [
        "source: {file: in.csv}\nmap: 7\nvalidate: {rules: {a: required}}\nload: {database: d, table: t, key: b}",
        "params: {from: 1}\nsource: {database: d, query: 'SELECT :from'}\nload: {database: d, table: t, key: b}",
        "source: {database: d, query: SELECT 1, cursor: a}\nload: {database: d, table: t}",
        "source: {file: in.csv}\nvalidate: {others: keep, rules: {a: required}}\nload: {database: d, table: t, key: b}",
        "source: {file: in.csv}\nlaod: {database: d, table: t, key: b}",
        "[a, b]",
        "source: [",
    ],
)
def test_one_mistake_is_one_problem(project, config):
    project.config(config)
    result = project.cli("check")
    assert (result.exit, len(problems(result))) == (2, 1), result.stderr


def test_it_agrees_with_the_compiler_on_damaged_configs(project):
    chance, examples = random.Random(6), [path.read_text() for path in sorted(EXAMPLES.glob("*/config.yaml"))]
    for _ in range(150):
        lines = chance.choice(examples).split("\n")
        for number in chance.sample(range(len(lines)), 3):
            key, _, value = lines[number].partition(":")
            lines[number] = chance.choice(["", f"{key}x:{value}", f"{key}:", f"{key}: [1]", f"{key}: {{a: b}}"])
        path = project.write("config.yaml", "\n".join(lines))
        try:
            Pipeline(Config.read(path))
            refused = False
        except ConfigError:
            refused = True
        result = project.cli("check")
        assert (result.exit, bool(result.stderr)) == (2 * refused, refused), lines


def test_every_pipeline_is_checked_whatever_became_of_the_others(project):
    for name, text in {"a": "source: 1", "b": GOOD, "c": GOOD + "colour: red"}.items():
        project.write(f"include/config/{name}/config.yaml", text)
    for args in ([], ["include/config"], ["a", "b", "c"]):
        result = project.cli("check", *args)
        assert (result.exit, result.stdout) == (2, "a: 2 problems\nb: ok\nc: 1 problem\n")
    assert project.cli("check", "b").exit == 0
    assert project.cli("check", "missing", "b").stdout == "missing: 1 problem\nb: ok\n"


def test_having_nothing_to_check_is_a_failure(project):
    result = project.cli("check")
    assert result.exit == 2
    assert "there is no pipeline" in result.stderr


def test_the_examples_pass(project):
    assert project.cli("check", EXAMPLES).exit == 0


def test_what_only_airflow_refuses_fails_the_check_but_not_a_run(project):
    project.write("my list/2026.csv", "id\n1\n")
    project.write("my list/config.yaml", 'schedule: "@yearly"\n' + GOOD.replace("in.csv", '"{window_start:%Y}.csv"'))
    result = project.cli("check", "my list")
    assert result.exit == 2
    assert "Rename the folder" in result.stderr
    assert "start_date" in result.stderr
    assert project.cli("run", "my list", "--from", "2026-01-01", "--to", "2027-01-01").exit == 0


def test_slow_fields_and_a_doubling_append_are_pointed_out(project):
    project.config("""
        source: {connection: unknown, query: SELECT * FROM t}
        map:
          mapping: {quick: {expr: utc()}, slow: {expr: "$reduce(b, function($x, $y) { $x + $y })"}}
        load: {database: out.db, table: t, mode: append}
    """)
    result = project.cli("check")
    assert result.exit == 0
    assert "row by row, which is many times slower: slow." in result.stdout
    assert "each run appends all of them" in result.stdout


def test_connect_tries_each_end_and_changes_nothing(project, mysql, smtp):
    mysql.execute("CREATE TABLE people (id INT, name TEXT)", "CREATE TABLE copy (id INT)")
    project.connect("shop", mysql.uri)
    project.connect("smtp_default", smtp.connection.replace(str(smtp.port), str(free_port())))
    config = textwrap.dedent("""\
        source: {connection: shop, query: SELECT * FROM people}
        validate:
          rules: {id: required, nam: required, age: integer}
        load: {connection: shop, table: copy, key: [id]}
        report: {to: [data@example.com]}
    """)
    project.config(config)
    result = project.spawn("check", "--connect")
    assert result.exit == 1
    for said in ('no column "nam"', 'no column "age"', "no primary key or unique index", "cannot be mailed"):
        assert said in result.stderr

    mysql.execute("CREATE UNIQUE INDEX copy_key ON copy (id)")
    project.connect("smtp_default", smtp.connection)
    project.config(config.replace("nam: required, age: integer", "name: required"))
    result = project.spawn("check", "--connect")
    assert result.exit == 0, result.stderr
    assert 'would add to the table copy in connection "shop": name.' in result.stdout
    assert mysql.rows("SHOW TABLES") == [("copy",), ("people",)]
    assert len(mysql.rows("SHOW COLUMNS FROM copy")) == 1
    assert smtp.messages == []


def test_connect_reads_a_header_and_creates_no_database(project):
    project.config(GOOD.replace("out.db", "new/out.db"))
    project.write("in.csv", "id,name\n")
    before = set(project.folder.rglob("*"))
    result = project.cli("check", "--connect")
    assert (result.exit, set(project.folder.rglob("*"))) == (0, before)
    assert "would create the table t" in result.stdout

    project.write("in.csv", "ids,name\n")
    project.write("new", "a file where the folder should be")
    result = project.cli("check", "--connect")
    assert result.exit == 1
    assert 'Did you mean "ids"?' in result.stderr
    assert "cannot write" in result.stderr


def test_connect_keeps_a_password_to_itself(project):
    project.connect("shop", f"mysql://ada:s3cret@{HOST}:{free_port()}/shop")
    project.config("source: {connection: shop, query: SELECT 1 AS id}\nload: {connection: none, table: t, key: id}")
    project.connect("none", "ftp://unused")
    result = project.cli("check", "--connect")
    assert (result.exit, len(problems(result))) == (1, 2)
    assert "s3cret" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("file: in.json, root: '$.a[?('", "1: `root` $.a[?( is not a JSONPath."),
        ("file: '{windowstart}.csv'", '1: {windowstart} has no value. Did you mean "window_start"?'),
        ("file: '{day:%d}.csv'", "1: {day} has no value."),
        ("file: '{day}/*.csv'", "1: {day} has no value."),
        ("file: '{region}.csv'", "1: {region} has no value."),
    ],
)
def test_a_mistake_in_a_files_path_or_root(project, source, problem):
    project.config(f"source: {{{source}}}\nparams: {{region: north}}\nload: {{database: out.db, table: t, key: id}}")
    result = project.cli("check", ".")
    assert result.exit == 2
    assert problems(result)[0].startswith(problem)
