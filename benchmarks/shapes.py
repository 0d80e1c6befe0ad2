"""Rows unlike the reference job's. Most are its customers, with one thing changed."""

from collections.abc import Iterator
from random import Random
from uuid import UUID

from benchmarks.reference import Row, customers

WIDE_COLUMNS = [f"column_{number}" for number in range(194)]
_WORDS = ["parcel", "arrived", "late,", "but", "the", "driver", "said", '"sorry"', "and", "café", "was", "shut.\n"]

# For each field: its rules, and its value in the row of this number.
EVERY_RULE = {
    "terms": ("accepted|present", lambda n: "yes"),
    "age": ("integer|min:18|max:120|between:1,200|required_if:terms,yes", lambda n: 18 + n % 70),
    "price": ("numeric|required_unless:terms,no", lambda n: n % 9973 / 4),
    "active": ("boolean|required_with:age", lambda n: n % 2 == 0),
    "tags": ("array|required_with_all:age,price", lambda n: ["new", f"group{n % 9}"]),
    "zip": ("digits:5|digits_between:4,6|required_without:age", lambda n: f"{n % 99991:05}"),
    "site": ("url|required_without_all:age,price", lambda n: f"https://shop{n}.example.com/about"),
    "token": ("uuid|unique", lambda n: str(UUID(int=n * 0x9E3779B97F4A7C15F39CC061))),
    "host": ("ip|ipv4", lambda n: f"192.0.2.{n % 256}"),
    "host6": ("ipv6", lambda n: f"2001:db8::{n % 65536:x}"),
    "colour": ("hex|size:6|sometimes", lambda n: f"{n % 2**24:06x}"),
    "tier": ("string|alpha|in:gold,silver|not_in:lead", lambda n: "gold" if n % 3 else "silver"),
    "code": (r"alpha_num|alpha_dash|regex:/^C\d+$/|confirmed|different:tier", lambda n: f"C{n}"),
    "code_confirmation": ("same:code", lambda n: f"C{n}"),
    "born": ("date_format:DD/MM/YYYY", lambda n: f"{1 + n % 28:02}/{1 + n % 12:02}/{1950 + n % 53}"),
    "starts": ("date|after:2019-12-31|before:2030-01-01", lambda n: f"2024-{1 + n % 12:02}-{1 + n % 28:02}"),
    "ends": ("after_or_equal:starts|before_or_equal:2030-01-01", lambda n: f"2025-{1 + n % 12:02}-{1 + n % 28:02}"),
}


def with_every_rule(count: int) -> Iterator[Row]:
    return (row | {name: value(row["id"]) for name, (_, value) in EVERY_RULE.items()} for row in customers(count))


def with_decimal_commas(count: int) -> Iterator[Row]:
    return (row | {"balance": f"{row['id'] * 7 % 5000},{row['id'] % 100:02}"} for row in customers(count))


def with_orders(count: int) -> Iterator[Row]:
    random = Random(8)
    for row in customers(count):
        lines = [
            {"sku": f"S{random.randrange(9000)}", "qty": random.randint(1, 9), "price": random.randrange(9999) / 100}
            for _ in range(random.randint(1, 4))
        ]
        yield row | {"address": {"city": f"Town {row['id'] % 500}", "zip": f"{row['id'] % 99991:05}"}, "lines": lines}


def with_200_columns(count: int) -> Iterator[Row]:
    random, values = Random(8), [f"v{number}" for number in range(10_000)]
    for row in customers(count):
        yield row | dict(zip(WIDE_COLUMNS, random.choices(values, k=len(WIDE_COLUMNS)), strict=True))


def with_long_text(count: int) -> Iterator[Row]:
    random = Random(8)
    return (row | {"notes": " ".join(random.choices(_WORDS, k=700))} for row in customers(count))


def with_distinct_domains(count: int) -> Iterator[Row]:
    return _with_domains(count, "shop{}")


def with_non_ascii_domains(count: int) -> Iterator[Row]:
    return _with_domains(count, "bücher")


def with_distinct_non_ascii_domains(count: int) -> Iterator[Row]:
    return _with_domains(count, "bücher{}")


def _with_domains(count: int, label: str) -> Iterator[Row]:
    for row in customers(count):
        yield row | {"email_address": row["email_address"].replace("example", label.format(row["id"]) + ".example")}


def half_bad(count: int) -> Iterator[Row]:
    return (row if row["id"] % 2 else row | {"email_address": f"nobody {row['id']}"} for row in customers(count))


def all_bad(count: int) -> Iterator[Row]:
    return (row | {"email_address": f"nobody {row['id']}"} for row in customers(count))


def renamed(count: int) -> Iterator[Row]:
    """The same keys, with values that an upsert has to write."""
    return (row | {"first_name": "Zoe", "email_address": f"z{row['email_address']}"} for row in customers(count))
