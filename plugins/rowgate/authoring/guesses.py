"""The rule that a column's profile suggests. Where a value has two readings it stays text, and a remark says why."""

import re
from collections.abc import Collection
from typing import NamedTuple

from rowgate.authoring.profile import Profile
from rowgate.data import types

_ENOUGH = 0.75  # of a column's values, for the rest to count as mistakes
_CODE_NAME = re.compile(r"(^|_)(zip(code)?|postal|postcode|plz|(tele)?phone|tel|mobile|fax|sku|ean|isbn|upc|code)($|_)")
_AMOUNT_NAME = re.compile(r"(^|_)(price|amount|total|cost|fee|balance|salary|rate|weight)($|_)")


class Guess(NamedTuple):
    rule: str | None = None
    misfits: int = 0  # the values that it rejects
    remark: str = ""
    needs_decision: bool = False


def decimal_mark(profiles: Collection[Profile]) -> str | None:
    """The mark to state, if the file has numbers such as 1,234 and its other numbers agree on how to read them."""
    numbers = [one.counts for one in profiles if _is_mostly(one, "number") and not one.counts["code"]]
    twofold, point, comma = (any(counts[name] for counts in numbers) for name in ("twofold", "point", "comma"))
    return ("." if point else ",") if twofold and point != comma else None


def guess(name: str, profile: Profile, decimal: str | None) -> Guess:
    counts, filled = profile.counts, profile.counts["filled"]
    if not filled:
        return Guess(remark="always empty")
    if counts["word"] and _is_mostly(profile, "boolean"):
        return Guess("boolean", filled - counts["boolean"])
    if _is_mostly(profile, "number"):
        return _number(name, profile, decimal)
    if _is_mostly(profile, "date", 0.6):
        return _date(profile)
    for rule, share in (("email", 0.25 if "mail" in name else 0.6), ("uuid", _ENOUGH), ("url", _ENOUGH), ("array", 1)):
        if _is_mostly(profile, rule, share):
            return Guess(rule, filled - counts[rule])
    return Guess()


def _number(name: str, profile: Profile, decimal: str | None) -> Guess:
    counts, filled = profile.counts, profile.counts["filled"]
    is_whole = counts["integer"] == counts["number"]
    if counts["code"] or (is_whole and not counts["native"] and _CODE_NAME.search(name)):
        return Guess(remark="a code, so it stays text and keeps any leading zero")
    if not decimal and (counts["refused"] or (counts["twofold"] and counts["comma"])):
        remark = 'stays text, as 1,234 has two readings: state source.decimal ("." or ",") and add the rule numeric'
        return Guess(remark=remark, needs_decision=True)
    is_fractional = profile.type.is_number and profile.type not in (types.INTEGER, types.UNSIGNED)
    is_integer = is_whole and not is_fractional and not _AMOUNT_NAME.search(name)
    return Guess("integer" if is_integer else "numeric", filled - counts["number"])


def _date(profile: Profile) -> Guess:
    counts, misfits = profile.counts, profile.counts["filled"] - profile.counts["date"]
    layout, fitting = max(profile.layouts.items(), key=lambda entry: entry[::-1], default=("1/2/YYYY", 0))
    day_first, month_first = (layout.replace("1", a).replace("2", b) for a, b in (("DD", "MM"), ("MM", "DD")))
    if fitting == counts["date"] and "YYYY" in layout and bool(counts["day_first"]) != bool(counts["month_first"]):
        return Guess(f"date_format:{day_first if counts['day_first'] else month_first}", misfits)
    if not counts["unclear"]:
        return Guess("date", misfits)
    choices = f"date_format:{day_first} or date_format:{month_first}"
    return Guess(remark=f"stays text, as its dates have two readings: add the rule {choices}", needs_decision=True)


def _is_mostly(profile: Profile, count: str, share: float = _ENOUGH) -> bool:
    return profile.counts[count] >= share * profile.counts["filled"] > 0
