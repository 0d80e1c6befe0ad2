"""Each fast path against the library, or the slower path, that it stands in for."""

import ipaddress
import random
import re
import unicodedata
from decimal import Decimal
from zoneinfo import ZoneInfo

import email_validator
import polars as pl
import pytest

from rowgate.data import MISSING, Column, Reading, Rows
from rowgate.data.times import instant, instants
from rowgate.rules import emails
from rowgate.rules.catalogue import RULES


def accepts(parse, text, **options):
    try:
        parse(text, **options)
    except ValueError:
        return False
    return True


def test_emails_agree_with_email_validator():
    rng = random.Random(1)
    usual = ["a", "Z9", "x1y", "com", "é", "a-b", "1"]
    odd = [*'.-_+ @"<>[]\\\n,ß李я。\u0301\u00ad\u200b＠😀ſ', "--", "xn--", "xn--bcher-kva", "TEST", "b" * 62, "ü" * 30]

    def dotted(least):
        parts = (rng.choices(odd if rng.random() < 0.2 else usual, k=rng.choice([1, 1, 2])) for _ in range(4))
        return ".".join(["".join(part) for part in parts][: rng.randint(least, 4)])

    addresses = [f"{dotted(1)}@{dotted(1)}" for _ in range(6000)]
    addresses += [
        f"{'a' * n}@{domain}" for n in range(230, 252) for domain in ("b.co", "bücher.de", "xn--bcher-kva.de")
    ]
    addresses += [f"a@{'b' * n}.c" for n in range(60, 66)]
    expected = [accepts(email_validator.validate_email, one, check_deliverability=False) for one in addresses]
    found = emails.are_emails(pl.Series(addresses))
    assert [one for one, ours, theirs in zip(addresses, found, expected, strict=True) if ours is not theirs] == []
    assert 0.2 < found.mean() < 0.8


def test_plain_emails_good_and_bad_never_reach_the_library(monkeypatch):
    monkeypatch.delattr(email_validator, "validate_email")
    good = ["a.b@example.com", "zoë@a-b.co.uk", "jo@müller.de", "jo@пример.рф", f"{'a' * 80}@example.com"]
    bad = ["nobody", "a@b", "a b@example.com", "a@@example.com", "a@example..com", "a@b.invalid", "a@-b.com", None]
    assert emails.are_emails(pl.Series(good + bad)).to_list() == [True] * len(good) + [False] * len(bad)


def test_what_the_email_patterns_take_for_granted_holds():
    assert sorted(emails.RESERVED_NAMES) == sorted(email_validator.SPECIAL_USE_DOMAIN_NAMES)
    letters = "".join(re.findall(f"[{emails.STABLE_LETTERS}]", "".join(map(chr, range(0x10000)))))
    assert letters.isalpha()
    assert unicodedata.is_normalized("NFC", letters)
    letters = re.findall(f"[{emails.DOMAIN_LETTERS}]", "".join(map(chr, range(0x10000))))
    rng = random.Random(1)
    for letter in letters[:400] + rng.sample(letters[400:], 400):
        label = letter + "".join(rng.choices([*letters[:400], *letters[-400:], *"aZ7"], k=rng.randint(0, 6)))
        found = email_validator.validate_email(f"a@{label}.{letter}", check_deliverability=False)
        assert len(found.ascii_domain.partition(".")[0]) <= 5 + sum(1 if one.isascii() else 8 for one in label)


def test_ipv6_agrees_with_the_standard_library(validate):
    rng = random.Random(1)
    parts = ["1", "aB", "ffff"] * 6 + ["", "", "", "12345", "1.2.3.4"]
    texts = [":".join(rng.choices(parts, k=rng.randint(2, 9))) for _ in range(5000)]
    passed = [row["v"] for row in validate({"v": "ipv6"}, [{"v": text} for text in texts]).rows]
    assert passed == [text for text in texts if accepts(ipaddress.IPv6Address, text)]


@pytest.mark.parametrize("zone", [ZoneInfo("UTC"), ZoneInfo("Europe/London")], ids=str)
def test_instants_agree_with_the_standard_library(zone):
    days, times = ("2026-03-29", "2026-10-25", "2026-02-30", "9999-12-31"), ("T01:30", "T01:30:00", "T23:59:59.25")
    offsets = ("", "Z", "+00:00", "+05:45", "-11:00", "+0200", "-03")
    texts = [*days, *(day + time + offset for day in days for time in times for offset in offsets)]
    assert instants(pl.Series(texts), zone).to_list() == [instant(text, zone) for text in texts]


GROUPS = [
    ["1", "18", "-0", "007", "1.50", "12345", "1,234", "2,5", " ", "", None],
    ["red", "a@example.com", "TRUE", "2026-07-01", "1 Jul 2026", "03/04/2026", "value", "::1", None],
    [0, 1, 18, 99, 12345, None],
    [True, False, None],
    [b"", b"red", None],
    [Decimal("1.50"), Decimal("18.0"), 2**70, 1.5, [], ["red"], {"a": 1}, MISSING],
]


@pytest.mark.parametrize("name", [name for name in RULES if name != "exists"])
def test_results_depend_on_neither_batch_size_nor_column_form(validator, name):
    rng = random.Random(name)
    example = RULES[name].form.example
    rules = {"v": [f"{name}:{example}", rng.choice(["numeric", "integer", "boolean", "date", "string"])]}
    records = [{"v": v, "other": rng.choice(group), "one": 1} for group in GROUPS for v in group * 2]

    def outcome(batches):
        checker, start, rows, reasons = validator(rules), 0, [], []
        for batch in batches:
            table, failures = checker(batch, Reading(numbers="cell"))
            rows += table.to_json().to_list()
            reasons += [(start + index, *rest) for index, *rest in (failures.frame().rows() if failures else ())]
            start += len(batch)
        checker.close()
        return rows, sorted(reasons)

    def mixed(table):
        return Rows({key: Column(column.text, column.kind) for key, column in table.columns.items()}, len(table))

    small = [Rows.from_records(records[start : start + 4]) for start in range(0, len(records), 4)]
    assert outcome(small) == outcome(map(mixed, small)) == outcome([Rows.from_records(records)])
