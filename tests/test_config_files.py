"""config.yaml as editors save it, and its limits."""

import pytest

from rowgate.config.document import Document, read_text, typed
from rowgate.config.loader import Config, locate
from rowgate.errors import ConfigError

CONFIG = """\
description: Café orders
source:
  database: in.db
  query: |
    SELECT id
    FROM orders
load: {database: out.db, table: t, key: [id]}
"""


def parse(text):
    return Document.parse(text, "c.yaml").data


def refusal(text):
    with pytest.raises(ConfigError) as caught:
        parse(text)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.yml", CONFIG),
        ("config.yaml", "\ufeff" + CONFIG.replace("\n", "\r\n")),
        ("config.yaml", CONFIG.replace("\n", "\r")),
        ("config.yaml", f"---\n{CONFIG}...\n"),
        ("config.yaml", f"# orders\n\n{CONFIG}\t\n---\n"),
    ],
)
def test_ways_of_saving_give_the_same_pipeline(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    pipeline = Config.read(locate(str(tmp_path))).pipeline
    assert (pipeline.description, pipeline.source.query.strip()) == ("Café orders", "SELECT id\nFROM orders")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "config.yaml").write_bytes(CONFIG.encode(encoding))
    with pytest.raises(ConfigError, match="UTF-8"):
        Config.read(tmp_path / "config.yaml")


def test_scalars_stay_as_typed():
    assert typed(parse("[NO, 0755, 12:30, 2026-01-01, 7, true, '7']")) == [
        "NO",
        "0755",
        "12:30",
        "2026-01-01",
        7,
        True,
        "7",
    ]


def test_anchors_and_merges():
    assert parse("a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}\n")["b"] == {"p": "1", "q": "3"}


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("a:\n  b: 1\n\tc: 2\n", "c.yaml:3: this line is indented with a tab"),
        ("a:\n\tb: 1\n", "c.yaml:2: this line is indented with a tab"),
        ("a:\n\u00a0\u00a0b: 1\n", "c.yaml:2: this line is indented with a no-break space"),
        ("a:\n    b: 1\n  c: 2\n", "c.yaml:3: not valid YAML"),
        ("a:\n  b: 1\n   c: 2\n", "c.yaml:3: not valid YAML"),
        ("a: 1\nb: 'open\nc: 2\n", "c.yaml:2: not valid YAML"),
        ("a: 1\nb: [x\nc: 2\n", "c.yaml:2: not valid YAML"),
        ("a: 1\nb: 2\na: 3\n", 'c.yaml:3: the key "a" is repeated'),
        ("a: 1\nb: *.csv\n", "c.yaml:2: not valid YAML"),
        ("a:\u00a01\nb: 2\n", "c.yaml:1: a no-break space follows the colon"),
        ("a: 1\n---\nb: 2\n", "c.yaml:3: a second YAML document"),
        ("a: 1\nb: \x07\n", "c.yaml:2: it holds a control character"),
    ],
)
def test_a_fault_gets_its_line(text, start):
    assert refusal(text).startswith(start)


def test_aliases_count_towards_the_size():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, 10)]
    assert "limit of 1 MB" in refusal("\n".join(["l0: &l0 x", *levels]))


def test_a_large_file_is_not_parsed(tmp_path):
    (tmp_path / "c.yaml").write_text("#" * (2**20 + 1))
    with pytest.raises(ConfigError, match="limit of 1 MB"):
        read_text(tmp_path / "c.yaml", "c.yaml")


def test_nesting_counts_through_aliases():
    assert "nesting" in refusal("[" * 5000)
    assert "nesting" in refusal("\n".join(["l0: &l0 x", *(f"l{n}: &l{n} [*l{n - 1}]" for n in range(1, 110))]))
