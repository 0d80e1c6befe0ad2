"""The cases of the wide suite. Each is the reference job, but for what it states."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from benchmarks import reference, shapes
from benchmarks.inputs import Generator
from benchmarks.reference import INSERT, LOAD, SQLITE_TABLE, Row


@dataclass(frozen=True)
class Case:
    generator: Generator = reference.customers
    extension: str = "csv"
    share: float = 1  # of the reference job's rows, so that long rows make a file of a like size
    source: Row = field(default_factory=dict)
    rules: Row = field(default_factory=dict)
    mapping: Row = field(default_factory=dict)
    transformers: Row = field(default_factory=dict)
    load: Row = field(default_factory=LOAD.copy)
    earlier: Generator | None = None  # rows that an untimed run loads first
    target_sql: str = ""  # then run on the target, untimed
    source_sql: str = ""  # and on a SQLite source
    loaded: Callable[[int], int] = reference.good
    exit_code: int = 0
    is_exempt: bool = False  # from the bound on cost


def _refusing(test: str) -> str:
    return SQLITE_TABLE.replace("updated_at TEXT", f"updated_at TEXT, CHECK ({test})")


def _odd(count: int) -> int:
    return (count + 1) // 2


def _passed_on(names: list[str]) -> Row:
    return {name: f"$.{name}" for name in names}


_NESTED = Case(
    shapes.with_orders,
    "json",
    share=0.25,
    rules={
        "address": {"path": "$.address", "mapping": {"city": "required", "zip": "required|digits:5"}},
        "lines": {"type": "array", "mapping": {"sku": "required", "qty": "integer|min:1", "price": "numeric"}},
    },
    mapping={
        "city": "$.address.city",
        "skus": "$.lines[*].sku",
        "total": {"expr": "$sum(lines.(qty * price))", "type": "decimal(12,2)"},
        "lines": {"path": "$.lines", "type": "array", "mapping": _passed_on(["sku", "qty"])},
    },
)

CASES = {
    "tsv": Case(extension="tsv"),
    "gzip-csv": Case(extension="csv.gz"),
    "json": Case(extension="json"),
    "ndjson": Case(extension="ndjson"),
    "parquet": Case(extension="parquet"),
    "xml": Case(extension="xml", share=0.2, is_exempt=True),
    "xlsx": Case(extension="xlsx", share=0.1, is_exempt=True),
    "sqlite-source": Case(extension="db"),
    "quoted-csv": Case(
        shapes.with_decimal_commas,
        "quoted.csv",
        rules={"balance": "required|numeric"},
        mapping={"balance": {"path": "$.balance", "type": "decimal(12,2)"}},
    ),
    "nested-json": _NESTED,
    "nested-children": replace(_NESTED, load=LOAD | {"children": {"customer_lines": "lines"}}),
    "200-columns": Case(
        shapes.with_200_columns,
        share=0.06,
        rules=dict.fromkeys(shapes.WIDE_COLUMNS, "required"),
        mapping=_passed_on(shapes.WIDE_COLUMNS),
    ),
    "long-text": Case(
        shapes.with_long_text, share=0.02, rules={"notes": "required|max:10000"}, mapping=_passed_on(["notes"])
    ),
    "every-rule": Case(
        shapes.with_every_rule,
        "ndjson",
        share=0.15,
        rules={name: rules for name, (rules, _) in shapes.EVERY_RULE.items()},
    ),
    "distinct-domains": Case(shapes.with_distinct_domains),
    "non-ascii-domains": Case(shapes.with_non_ascii_domains),
    "distinct-non-ascii-domains": Case(shapes.with_distinct_non_ascii_domains, share=0.2),
    "half-rejected": Case(shapes.half_bad, loaded=_odd),
    "all-rejected": Case(shapes.all_bad, loaded=lambda count: 0, exit_code=40),
    "few-refused": Case(
        target_sql=_refusing("customer_id % 100 <> 1"), loaded=lambda count: reference.good(count) - (count + 99) // 100
    ),
    "half-refused": Case(target_sql=_refusing("customer_id % 2 = 1"), loaded=_odd),
    "uuid": Case(mapping={"token": {"expr": "uuid()"}}),
    "date-transformer": Case(
        mapping={"joined": {"path": "$.joined", "transformer": "day"}},
        transformers={"day": {"type": "date", "pattern": "YYYY-MM-DD HH:mm:ss", "format": "D MMM YYYY"}},
    ),
    "uncompiled": Case(
        mapping={"mirrored": {"expr": "$join($reverse($split(email, '.')), '.')"}}, share=0.1, is_exempt=True
    ),
    "indexed-upsert": Case(
        shapes.renamed,
        earlier=reference.customers,
        target_sql="CREATE UNIQUE INDEX by_email ON customers (email); CREATE INDEX by_region ON customers (region)",
    ),
    "own-sql": Case(load={"database": "out.db", "before": SQLITE_TABLE, "query": INSERT}),
    "cursor": Case(
        extension="db",
        source={"cursor": "signup_date"},
        earlier=reference.customers,
        source_sql="UPDATE customers SET first_name = 'Zoe', signup_date = '2025-01-01 00:00:00' WHERE id % 1000 = 1",
    ),
}
