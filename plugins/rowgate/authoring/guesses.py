"""The rule that a column's profile suggests. Where a value has two readings it stays text, and a remark says why."""

import re
from collections.abc import Collection
from typing import NamedTuple

from rowgate.authoring.profile import BOOLEAN_WORDS, CURRENCIES, Profile
from rowgate.data import types

_ENOUGH = 0.75  # of a column's values, for a rule to be considered
_SLIPS, _SLIP_SHARE = 2, 0.01  # more misfits than both are no mistakes, but what the column is like
_CHECKING_RULES = ("email", "uuid", "url")  # which change no value, so they can serve as warnings
_NEVER_A_VALUE = {"\\N", "NULL", "#N/A"}  # where `NA` may be Namibia
_CODE_NAME = re.compile(r"(^|_)(zip(code)?|postal|postcode|plz|(tele)?phone|tel|mobile|fax|sku|ean|isbn|upc|code)($|_)")
_AMOUNT_NAME = re.compile(r"(^|_)(price|amount|total|cost|fee|balance|salary|rate|weight)($|_)")
KEY_NAME = re.compile(r"(^|_)(id|uuid|guid|key|sku|no|nr|number|ref|reference|code|ean|isbn)$|(nummer|nr)$")
_SERIAL_REMARK = "loads as numbers; if they are a spreadsheet's dates, format them as dates there and save it again"
_CODE_REMARK = "a code, so it stays text and keeps any leading zero"


class Guess(NamedTuple):
    rule: str | None = None
    misfits: int = 0  # the values that it rejects
    remark: str = ""
    needs_decision: bool = False
    nulls: tuple[str, ...] = ()
    warn: str | None = None

    def withdrawn(self) -> "Guess":
        """The guess that rejects no row."""
        misfits = f"{self.misfits:,} value{'s' * (self.misfits != 1)}"
        if self.rule in _CHECKING_RULES:
            return Guess(None, 0, f"only warns, as {misfits} would fail {self.rule}", True, self.nulls, self.rule)
        return Guess(None, 0, f"stays text, as {misfits} would fail the rule {self.rule}", True, self.nulls)


def decimal_mark(profiles: Collection[Profile]) -> str | None:
    """The mark to state, if the file has numbers such as 1,234 and its other numbers agree on how to read them."""
    numbers = [one.counts for one in profiles if _is_mostly(one, "number") and not one.counts["code"]]
    twofold, point, comma = (any(counts[name] for counts in numbers) for name in ("twofold", "point", "comma"))
    return ("." if point else ",") if twofold and point != comma else None


def guess(name: str, profile: Profile, decimal: str | None) -> Guess:
    """A marker such as `NA` means no value in a column that otherwise holds numbers, dates or the like."""
    found = _rule(name, profile, decimal)
    is_typed = bool(found.rule or found.remark) and profile.counts["filled"] > 0
    found = found._replace(nulls=tuple(sorted(one for one in profile.markers if is_typed or one in _NEVER_A_VALUE)))
    is_too_strict = found.misfits > max(_SLIPS, _SLIP_SHARE * profile.counts["filled"]) and found.rule != "email"
    return found.withdrawn() if is_too_strict else found


def _rule(name: str, profile: Profile, decimal: str | None) -> Guess:
    counts, filled = profile.counts, profile.counts["filled"]
    if not filled:
        return Guess(remark="" if profile.markers or profile.may_nest else "always empty")
    if profile.is_xml and profile.may_nest:
        return Guess("array" if profile.repeats else None)
    if counts["word"] and _is_mostly(profile, "boolean"):
        return Guess("boolean", filled - counts["boolean"])
    for true, false in BOOLEAN_WORDS:
        if profile.words[true] and profile.words[false] and profile.words[true] + profile.words[false] == filled:
            return Guess(f"boolean:{true},{false}")
    if _is_mostly(profile, "number"):
        return _number(name, profile, decimal)
    if _is_mostly(profile, "date", 0.6):
        return _date(profile)
    for rule, share in (("email", 0.25 if "mail" in name else 0.6), ("uuid", _ENOUGH), ("url", _ENOUGH), ("array", 1)):
        if _is_mostly(profile, rule, share):
            return Guess(rule, filled - counts[rule])
    return Guess()


def _number(name: str, profile: Profile, decimal: str | None) -> Guess:
    counts, misfits = profile.counts, profile.counts["filled"] - profile.counts["number"]
    is_whole, is_adorned = counts["integer"] == counts["number"], bool(counts["percent"] or counts["money"])
    is_named_code = is_whole and not counts["native"] and _CODE_NAME.search(name)
    if counts["code"] or is_named_code or (is_whole and counts["lettered"] > 1):
        return Guess(remark=_CODE_REMARK)
    rule = "percent" if counts["percent"] > counts["money"] else _money_rule(profile) if is_adorned else "numeric"
    if not decimal and (counts["refused"] or (counts["twofold"] and counts["comma"])):
        remark = f'stays text, as 1,234 has two readings: state source.decimal ("." or ",") and add the rule {rule}'
        return Guess(remark=remark, needs_decision=True)
    if rule == "percent":
        return Guess(rule, counts["filled"] - counts["percent"] - counts["native"], "12.5% is loaded as 0.125")
    if len({CURRENCIES.get(sign, sign) for sign in profile.signs}) > 1:
        return Guess(remark="stays text, as its amounts are in several currencies", needs_decision=True)
    if is_adorned and not profile.signs and counts["money"] == counts["number"]:
        return Guess()  # nothing shows that (1) and (2) are amounts
    if is_adorned:
        return Guess(rule, misfits + counts["percent"])
    is_fractional = profile.type.is_number and profile.type not in (types.INTEGER, types.UNSIGNED)
    if _AMOUNT_NAME.search(name):
        return Guess(rule, misfits)
    remark = _SERIAL_REMARK if counts["serial"] == counts["filled"] and not KEY_NAME.search(name) else ""
    return Guess("integer" if is_whole and not is_fractional else rule, misfits, remark, bool(remark))


def _money_rule(profile: Profile) -> str:
    return f"money:{','.join(sorted(profile.signs))}".removesuffix(":")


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
