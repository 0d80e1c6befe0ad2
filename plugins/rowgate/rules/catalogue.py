"""Every rule: its argument, its test, its message and its line in the reference.

The messages are those of validatorjs to the letter, because scripts match on them. Where one of those says
nothing, a pipeline has its own.
"""

from operator import and_, ge, gt, le, lt, or_
from typing import NamedTuple

from rowgate.data import Kind
from rowgate.data.numbers import AMBIGUOUS
from rowgate.rules import arguments as takes
from rowgate.rules import spellings, verdicts
from rowgate.rules.emails import are_emails
from rowgate.rules.patterns import TOO_SLOW
from rowgate.rules.verdicts import Test, holds, written_as


class Rule(NamedTuple):
    passes: str  # for the reference
    test: Test
    message: str
    form: takes.Form = takes.NOTHING
    special_message: str = ""  # for the rows that the verdict singles out
    is_presence: bool = False  # only these rules see an empty value
    clearer_message: str = ""  # what a pipeline says instead


_HAS_ERRORS = "The :attribute attribute has errors."
_BAD_FORMAT = "The :attribute format is invalid."
_NOT_LISTED = "The selected :attribute is invalid."
_UNCLEAR_DATE = "Its day, month and year could be read in more than one way. Add a rule such as date_format:DD/MM/YYYY."


def _presence(passes: str, test: Test, message: str, form: takes.Form = takes.NOTHING) -> Rule:
    return Rule(passes, test, message, form, is_presence=True)


def _required(when: str, test: Test, reason: str, form: takes.Form) -> Rule:
    return _presence(f"Is required when {when}.", test, f"The :attribute field is required when {reason}.", form)


def _unexplained(passes: str, test: Test, wanted: str, form: takes.Form = takes.NOTHING) -> Rule:
    return Rule(passes, test, _HAS_ERRORS, form, clearer_message=f"The :attribute must be {wanted}.")


def _number(passes: str, test: Test, message: str, form: takes.Form = takes.NOTHING) -> Rule:
    return Rule(passes, test, message, form, special_message=f"{message} {AMBIGUOUS}")


def _size(passes: str, test: Test, message: str, form: takes.Form = takes.NUMBER) -> Rule:
    return Rule(passes, test, f"{message}.", form, special_message=f"{message} characters.")


def _date(passes: str, test: Test, message: str, form: takes.Form = takes.DATE_OR_FIELD) -> Rule:
    return Rule(passes, test, message, form, special_message=f"{message} {_UNCLEAR_DATE}")


PRESENCE = {
    "required": _presence(
        "Is not empty, and is not `[]`.", holds(lambda subject: subject.filled), "The :attribute field is required."
    ),
    "required_if": _required(
        "the other field has one of the values",
        verdicts.required_by_value(listed=True),
        ":other is :value",
        takes.CONDITION,
    ),
    "required_unless": _required(
        "the other field has none of the values",
        verdicts.required_by_value(listed=False),
        ":other is not :value",
        takes.CONDITION,
    ),
    "required_with": _required(
        "the other field is filled", verdicts.required_when(or_, filled=True), ":field is not empty", takes.FIELD
    ),
    "required_with_all": _required(
        "all the others are filled", verdicts.required_when(and_, filled=True), ":fields are not empty", takes.FIELDS
    ),
    "required_without": _required(
        "the other field is empty", verdicts.required_when(or_, filled=False), ":field is empty", takes.FIELD
    ),
    "required_without_all": _required(
        "all the others are empty", verdicts.required_when(and_, filled=False), ":fields are empty", takes.FIELDS
    ),
    "present": _presence(
        "Has its key in the record, even with a null.",
        holds(lambda subject: ~subject.column.is_(Kind.MISSING)),
        "The :attribute field must be present (but can be empty).",
    ),
    "accepted": _presence("Is `yes`, `on`, `1` or `true`.", verdicts.accepted, "The :attribute must be accepted."),
    "sometimes": Rule(
        "Is anything. Where the key is missing, the field's other rules are skipped; a file may lack the column.",
        holds(lambda subject: ~subject.blank),
        "",
    ),
}

TYPES = {
    "integer": _number(
        "Is a whole number. As text it has no `+` or leading zero. A cell may end in `.0`.",
        verdicts.integer,
        "The :attribute must be an integer.",
    ),
    "numeric": _number("Is a number, or text that spells one.", verdicts.numeric, "The :attribute must be a number."),
    "money": _number(
        "Is `numeric`, perhaps with one of these signs. Brackets or a trailing minus make it negative.",
        verdicts.numeric,
        "The :attribute must be an amount of money:signs.",
        takes.SIGNS,
    ),
    "percent": _number(
        "Is text such as `12.5%`, or a real number, which is the fraction itself.",
        verdicts.numeric,
        "The :attribute must be a percentage, such as 12.5%.",
    ),
    "boolean": _unexplained(
        "Is one of the two words, in any case. With no words: `true`, `false`, `1` or `0`; also `TRUE` and `True`.",
        holds(lambda subject: subject.booleans.is_not_null()),
        ":true or :false",
        takes.WORDS,
    ),
    "string": Rule(
        "Is text.", holds(lambda subject: subject.column.is_(Kind.TEXT)), "The :attribute must be a string."
    ),
    "array": _unexplained("Is a list.", holds(lambda subject: subject.column.is_(Kind.ARRAY)), "a list"),
}

SIZES = {
    "min": _size("Has at least this size.", verdicts.sized(at_most=False), "The :attribute must be at least :min"),
    "max": _size(
        "Has at most this size.", verdicts.sized(at_least=False), "The :attribute may not be greater than :max"
    ),
    "between": _size(
        "Has a size in this range, ends included.",
        verdicts.sized(),
        "The :attribute field must be between :min and :max",
        takes.RANGE,
    ),
    "size": _size("Has exactly this size.", verdicts.sized(), "The :attribute must be :size"),
    "digits": Rule(
        "Consists of exactly this many digits.", verdicts.digits, "The :attribute must be :digits digits.", takes.COUNT
    ),
    "digits_between": Rule(
        "Consists of a number of digits in this range.",
        verdicts.digits,
        "The :attribute field must be between :min and :max digits.",
        takes.COUNTS,
    ),
}

TEXT = {
    "email": Rule(
        "Is an address that email-validator accepts, with no DNS look-up.",
        holds(lambda subject: are_emails(subject.text)),
        _BAD_FORMAT,
    ),
    "url": Rule("Is an `http` or `https` address with a domain name.", written_as(spellings.URL), _BAD_FORMAT),
    "uuid": Rule(
        "Is a UUID of any version, with hyphens.", written_as(spellings.UUID), "The :attribute must be a valid UUID."
    ),
    "ip": _unexplained(
        "Is an IPv4 or IPv6 address.", written_as(f"{spellings.IPV4}|{spellings.IPV6}"), "an IP address"
    ),
    "ipv4": _unexplained("Is an IPv4 address.", written_as(spellings.IPV4), "an IPv4 address"),
    "ipv6": _unexplained("Is an IPv6 address.", written_as(spellings.IPV6), "an IPv6 address"),
    "hex": Rule(
        "Is hexadecimal digits.", written_as(spellings.HEX), "The :attribute field should have hexadecimal format"
    ),
    "alpha": Rule(
        "Is letters, of any script.",
        written_as(spellings.ALPHA),
        "The :attribute field must contain only alphabetic characters.",
    ),
    "alpha_num": Rule(
        "Is letters and digits.", written_as(spellings.ALPHA_NUM), "The :attribute field must be alphanumeric."
    ),
    "alpha_dash": Rule(
        "Is letters, digits, `-` and `_`.",
        written_as(spellings.ALPHA_DASH),
        "The :attribute field may only contain alpha-numeric characters, as well as dashes and underscores.",
    ),
    "regex": Rule(
        "Contains a match of this JavaScript pattern.",
        verdicts.searched,
        _BAD_FORMAT,
        takes.PATTERN,
        special_message=f"The :attribute could not be checked: its pattern {TOO_SLOW}.",
    ),
}

DATES = {
    "date": _date(
        "Is a real date in a clear spelling, with or without a time.",
        verdicts.date,
        "The :attribute is not a valid date format.",
        takes.NOTHING,
    ),
    "date_format": Rule(
        "Is a real date written this way, in Moment's tokens.",
        verdicts.date,
        "The :attribute does not match the format :date_format.",
        takes.DATE_FORMAT,
    ),
    "after": _date(
        "Is later than a date, or than another field.", verdicts.in_order(gt), "The :attribute must be after :after."
    ),
    "after_or_equal": _date(
        "Is not earlier than a date or field.",
        verdicts.in_order(ge),
        "The :attribute must be equal or after :after_or_equal.",
    ),
    "before": _date(
        "Is earlier than a date or field.", verdicts.in_order(lt), "The :attribute must be before :before."
    ),
    "before_or_equal": _date(
        "Is not later than a date or field.",
        verdicts.in_order(le),
        "The :attribute must be equal or before :before_or_equal.",
    ),
}

VALUES = {
    "in": Rule(
        "Is one of these; in a list, every element is.", verdicts.among(listed=True), _NOT_LISTED, takes.CHOICES
    ),
    "not_in": Rule(
        "Is none of these; in a list, no element is.", verdicts.among(listed=False), _NOT_LISTED, takes.CHOICES
    ),
    "same": Rule(
        "Equals the other field.",
        verdicts.alike(equal=True),
        "The :attribute and :same fields must match.",
        takes.FIELD,
    ),
    "different": Rule(
        "Differs from the other field.",
        verdicts.alike(equal=False),
        "The :attribute and :different must be different.",
        takes.FIELD,
    ),
    "confirmed": Rule(
        "Equals the field `<name>_confirmation`.",
        verdicts.alike(equal=True),
        "The :attribute confirmation does not match.",
        takes.CONFIRMATION,
    ),
    "exists": Rule(
        "Is a key of this [lookup](lookups.md); in a list, every element is.",
        verdicts.exists,
        "The :attribute is not in :exists.",
        takes.LOOKUP,
    ),
    "unique": Rule(
        "Has not appeared in an earlier row of the delivery.",
        verdicts.unique,
        "The :attribute has already been taken.",
        takes.SEEN,
    ),
}

# These two are keys beside `rule`.
SHAPES = {
    "array": Rule("Is a list.", TYPES["array"].test, "The :attribute must be a list."),
    "object": Rule("Is an object.", holds(lambda s: s.column.is_(Kind.OBJECT)), "The :attribute must be an object."),
}
CHECK = Rule(
    "Makes the expression true.",
    verdicts.checked,
    "The :attribute is invalid.",
    # The library's own words could quote the row.
    special_message=f"The :attribute could not be checked: its expression met a value that it cannot use, "
    f"such as text in arithmetic, or {TOO_SLOW}.",
)

# These take a value of any shape. The rest want a plain one, which an XML element's text is.
ANY_SHAPE = {*PRESENCE, "array", "type", "check"} - {"accepted"}
MEASURES = ("min", "max", "between", "size")
# These compare what a type's rule has made of the value.
COMPARISONS = (*MEASURES, "after", "after_or_equal", "before", "before_or_equal", "exists")

GROUPS = {"Presence": PRESENCE, "Types": TYPES, "Sizes": SIZES, "Text": TEXT, "Dates": DATES, "Values": VALUES}
RULES = {name: rule for group in GROUPS.values() for name, rule in group.items()}
