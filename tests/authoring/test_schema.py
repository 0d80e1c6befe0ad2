import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from rowgate.authoring.schema import schema_text
from rowgate.config import Config
from rowgate.errors import ConfigError

ROOT = Path(__file__).parents[2]
FILE, LOAD = "source: {file: a.csv}\n", "load: {database: d, table: t, key: id}\n"


class EditorLoader(yaml.SafeLoader):
    """As in YAML 1.2, a date is text."""


EditorLoader.add_constructor("tag:yaml.org,2002:timestamp", EditorLoader.construct_yaml_str)


def complaints(text):
    validator = jsonschema.Draft7Validator(json.loads(schema_text()))
    data = json.loads(json.dumps(yaml.load(text, EditorLoader)))
    return [error.message for error in validator.iter_errors(data)]


def test_the_published_schema_is_current():
    assert (ROOT / "docs/config.schema.json").read_text(encoding="utf-8") == schema_text(), (
        "Run: python -m rowgate.authoring.schema > docs/config.schema.json"
    )
    jsonschema.Draft7Validator.check_schema(json.loads(schema_text()))


@pytest.mark.parametrize(
    "text",
    [
        *(path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("include/config/*/config.yaml"))),
        "source: {file: a.xlsx, sheet: 2026, trim: no, columns: [1, true], min_rows: '5', partitions: 2}\n" + LOAD,
        "source: {file: a.csv, encoding: 1252, format: , trim: 'False', decimal: ., columns: a}\n" + LOAD,
        "source: {database: d, query: SELECT 1, cursor: a, lookback: 0, partitions: {column: a, count: 2}}\n" + LOAD,
        FILE + "load: {database: 1.5, table: 2026, key: [1], mode: , keep: , allow_empty: }",
        FILE + LOAD + "description: 7\nschedule:\nstart_date: 2026-01-01\nparams: {a: 1, b: , c: x}\nreport:\nmap:",
        FILE + LOAD + "start_date: 20260101\nairflow: {retries: 0, timeout: 5m, tags: [2026]}\nvalidate:",
        FILE + LOAD + "validate: {max_rejected: 0, rules: {a: , 1: [required], b: {rule: [email], message: 404}}}",
        FILE + LOAD + "validate: {max_rejected: 5%, others: , rules: {a: {mapping: {b: required}, check: true}}}",
        FILE + LOAD + "map: {mapping: {a: {expr: 1}, b: {default: 0}, c: $.c, d: {mapping: {e: {text: true}}}}}",
        FILE + LOAD + "map: {mapping: {a: $.a}, transformers: {t: {type: replace, replace: {1: , 2: 3}}}}",
    ],
    ids=lambda text: text[:0],
)
def test_it_accepts_what_rowgate_does(text):
    Config.parse(Path("config.yaml"), text)
    assert complaints(text) == []


@pytest.mark.parametrize(
    "text",
    [
        FILE,
        FILE + LOAD + "shedule: x",
        "source: {file: a.csv, delimeter: x}\n" + LOAD,
        "source: {file: a.csv, trim: maybe}\n" + LOAD,
        FILE + "load: {database: d, table: t, mode: merge}",
        FILE + LOAD + "airflow: {retries: -1}",
        FILE + LOAD + "airflow: {retries: many}",
        FILE + LOAD + "validate: {rules: {a: {mapping: {b: {rul: required}}}}}",
        FILE + LOAD + "map: {mapping: {a: {path: $.a, transform: trim}}}",
    ],
)
def test_it_flags_what_rowgate_does(text):
    with pytest.raises(ConfigError):
        Config.parse(Path("config.yaml"), text)
    assert complaints(text)
