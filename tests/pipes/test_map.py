import json
from dataclasses import astuple

import pytest

from tests.conftest import Project, Result

HEADER, ROWS = "port,depth\n", "Oslo,9\nCork,7\nRiga,5\nBari,3\n"


def run_map(project: Project, section: str, stdin: str, *flags: str) -> Result:
    mapping = "mapping: {name: $.port, metres: {path: $.depth, type: number}}"
    project.config(f"config:\n  ports: {{{section}{', ' * bool(section)}{mapping}}}\n")
    return project.cli("map", "--config", "ports", *flags, stdin=stdin)


@pytest.mark.parametrize("batch_rows", ["1", "3", "100"])
@pytest.mark.parametrize(
    ("section", "stdin", "names"),
    [
        ("columns: true", HEADER + ROWS, "Oslo Cork Riga Bari"),
        ("options: {from: 2, to: 3}", HEADER + ROWS, "Cork Riga"),
        ("options: {from: 9}", HEADER + ROWS, ""),
        ("columns: 'port, depth', options: {to: 1}", ROWS, "Oslo"),
        ("columns: [port, depth], options: {from: 2}", ROWS, "Cork Riga Bari"),
        ("columns: [port, depth], options: {from: 2, to: 3}", HEADER + ROWS, "Oslo Cork"),
        ("columns: [port, depth], options: {from: 2, to: 3}", "harbour,m\n" + ROWS, "Oslo Cork"),
        ("options: {from: 2, to: 2}", HEADER + "a,b,c\nCork,7\nd\n", "Cork"),
    ],
)
def test_csv_columns_and_record_numbers(project, monkeypatch, batch_rows, section, stdin, names):
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    done = run_map(project, f"format: csv, {section}", stdin)
    assert (done.exit, [record["name"] for record in json.loads(done.stdout)]) == (0, names.split())


@pytest.mark.parametrize(
    ("section", "flags", "stdin"),
    [
        ("root: {path: $.data.ports}", "", '{"data": {"ports": [{"port": "Oslo", "depth": 9}]}}'),
        ("format: xml, root: {path: $.all.p}", "", "<all><p><port>Oslo</port><depth>9</depth></p></all>"),
        ("", "--format csv --delimiter : --columns depth,port", "9:Oslo\n"),
    ],
)
def test_formats(project, section, flags, stdin):
    assert json.loads(run_map(project, section, stdin, *flags.split()).stdout) == [{"name": "Oslo", "metres": 9}]


def test_an_object_gives_an_object_without_its_nulls(project):
    assert astuple(run_map(project, "", '{"port": "Oslo", "depth": null}')) == (0, '{"name":"Oslo"}\n', "")


@pytest.mark.parametrize(("flags", "exit"), [([], 40), (["--ignore"], 0)])
def test_rejected_rows_go_to_stderr(project, flags, exit):
    done = run_map(project, "format: csv", HEADER + "Oslo,deep\nCork,7\nRiga,5,x\n", *flags)
    assert (done.exit, json.loads(done.stdout)) == (exit, [{"name": "Cork", "metres": 7}])
    assert [(record["item"], list(record["errors"])) for record in json.loads(done.stderr)] == [
        ({"port": "Oslo", "depth": "deep"}, ["metres"]),
        ({"_raw": "Riga,5,x"}, ["_record"]),
    ]


def test_a_header_must_hold_each_column_that_has_no_default(project):
    done = run_map(project, "format: csv", "port,dept\nOslo,9\n")
    assert (done.exit, done.stdout) == (1, "[\n")
    assert 'no column "depth"' in done.stderr
    project.config("format: csv\nmapping: {name: $.port, tide: {path: $.tide, default: low}}")
    assert json.loads(project.cli("map", stdin="port\nOslo\n").stdout) == [{"name": "Oslo", "tide": "low"}]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("fromat: csv", 'unknown key "fromat". Did you mean "format"?'),
        ("options: {form: 2}", 'unknown key "form". Did you mean "from"?'),
        ("options: {from: 3, to: 2}", "`to` is before `from`"),
        ("columns: false", "needs the names of its columns"),
        ("root: {paht: $.a}", "its one key is `path`"),
    ],
)
def test_mistakes_give_file_and_line(project, section, message):
    done = run_map(project, section, "[]")
    assert (done.exit, done.stderr[:14]) == (2, "config.yaml:2:")
    assert message in done.stderr


@pytest.mark.parametrize("batch_rows", ["1", "100"])
def test_a_small_number_is_written_out_with_its_digits(project: Project, monkeypatch, batch_rows: str) -> None:
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    project.config("mapping: {v: $.v, text: {path: $.v, type: string}}")
    values = ["0.0000001", "-0.000000120", "0.00000000", '{"n":[{"n":0.00000025}],"s":"\\" 1E-7, 2"}', "1E-300"]
    stdin = "".join(f'{{"v":{value}}}\n' for value in [*values, '"1E-7"'])
    *numbers, text = project.cli("map", "--stream", stdin=stdin).stdout.splitlines()
    assert numbers == [f'{{"v":{value},"text":{json.dumps(value)}}}' for value in values]
    assert text == '{"v":"1E-7","text":"1E-7"}'


def test_a_malformed_root_is_a_config_error_with_its_line(project: Project) -> None:
    result = run_map(project, "root: {path: '$.ports[?('}", "")
    assert result.exit == 2
    assert result.stderr.startswith("config.yaml:2: `root` $.ports[?( is not a JSONPath.")


def test_paths_that_start_at_the_documents_element_make_it_the_record(project: Project) -> None:
    project.config("format: xml\nmapping: {name: $.port.name, depth: $.port.depth, metres: $.port.depth._}")
    done = project.cli("map", stdin='<port><name>Oslo</name><depth unit="m">9</depth></port>')
    assert json.loads(done.stdout) == {"name": "Oslo", "depth": {"_attr": {"unit": "m"}, "#text": "9"}, "metres": "9"}


@pytest.mark.parametrize("batch_rows", ["1", "100"])
def test_a_mapping_must_match_something_in_some_record(project: Project, monkeypatch, batch_rows: str) -> None:
    monkeypatch.setenv("ROWGATE_BATCH_ROWS", batch_rows)
    project.config("mapping: {name: $.port.name, at: {expr: utc()}, tide: {path: $.tide, default: low}}")
    done = project.cli("map", stdin='[{"prot": 1}, {"port": {"nmae": 2}}]')
    assert (done.exit, done.stdout) == (1, "[\n")
    assert "config.yaml:1: no path matches anything in any record" in done.stderr
    for last in ('{"port": {"name": null}}', '{"tide": "high"}'):
        assert len(json.loads(project.cli("map", stdin=f'[{{"prot": 1}}, {{}}, {last}]').stdout)) == 3
    assert project.cli("map", stdin="[]").exit == 0


def test_a_pipelines_mapping_is_given_the_types_of_its_rules(project: Project) -> None:
    project.config(
        """
        params: {times: 2}
        source: {file: in.json}
        validate: {rules: {n: {rule: integer, transformer: bare}, day: date}}
        map: {mapping: {twice: {expr: n * $times}}, others: pass, transformers: {bare: {type: remove, list: [x]}}}
        load: {database: out.db, table: t, mode: append}
        """
    )
    valid = project.cli("validate", "--config", "validate", stdin='[{"n": "4x", "day": "1 Jul 2026"}]').stdout
    mapped = project.cli("map", "--config", "map", stdin=valid).stdout
    assert json.loads(mapped) == [{"n": 4, "day": "2026-07-01", "twice": 8}]
