"""The reference job: customers, of whom 2% are bad, are checked and reshaped to six columns."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from random import Random
from typing import Any

Row = dict[str, Any]

_FIRST = ["Ada", "Bruno", "Chiara", "Dmitri", "Esther", "Farid", "Greta", "Hiroshi", "Imani", "Joaquin", "Katarzyna"]
_LAST = ["Abara", "Bergstrom", "Castellano", "Dubois", "Eze", "Fitzgerald", "Gupta", "Horvath", "Ito", "Jankowski"]
_DOMAINS = [f"{name}.example.{end}" for name in ("mail", "post", "inbox", "work") for end in ("com", "org", "net")]
_COUNTRIES = ["BR", "DE", "FR", "GB", "IN", "JP", "NG", "US"]

RULES = {
    "id": "required|integer",
    "firstName": {"path": "$.first_name", "rule": "required"},
    "lastName": {"path": "$.last_name", "rule": "required"},
    "email": {"path": "$.email_address", "rule": "required|email"},
    "country": {"path": "$.country_code", "rule": "required"},
    "joined": {"path": "$.signup_date", "rule": "required"},
}
MAPPING = {
    "customer_id": "$.id",
    "full_name": {"expr": "firstName & ' ' & lastName"},
    "email": "$.email",
    "region": "$.country",
    "created_at": {"expr": "utc()"},
    "updated_at": {"expr": "utc()"},
}
LOAD = {"database": "out.db", "table": "customers", "key": ["customer_id"]}
MYSQL_COLUMNS = """id INT PRIMARY KEY, first_name VARCHAR(50), last_name VARCHAR(50), email_address VARCHAR(120),
country_code CHAR(2), signup_date DATETIME"""
SQLITE_TABLE = """CREATE TABLE IF NOT EXISTS customers
(customer_id INTEGER PRIMARY KEY, full_name TEXT, email TEXT, region TEXT, created_at TEXT, updated_at TEXT)"""
INSERT = "INSERT INTO customers VALUES (:customer_id, :full_name, :email, :region, :created_at, :updated_at)"


def customers(count: int) -> Iterator[Row]:
    """Every 50th is bad: by turns, the address has no @ or the last name is missing."""
    random = Random(8)
    for number in range(1, count + 1):
        first, last = random.choice(_FIRST), random.choice(_LAST)
        at = "." if number % 100 == 50 else "@"
        yield {
            "id": number,
            "first_name": first,
            "last_name": last if number % 100 else None,
            "email_address": f"{first}.{last}{number}{at}{random.choice(_DOMAINS)}".lower(),
            "country_code": random.choice(_COUNTRIES),
            "signup_date": str(datetime(2020, 1, 1) + timedelta(seconds=random.randrange(150_000_000))),
        }


def good(count: int) -> int:
    return count - count // 50


def config(
    source: Row, rules: Row = RULES, mapping: Row = MAPPING, load: Row = LOAD, transformers: Row | None = None
) -> Row:
    mapped = {"mapping": mapping, "transformers": transformers or {}}
    return {"source": source, "validate": {"rules": rules}, "map": mapped, "load": load}
