"""What email-validator accepts with no DNS look-up. It takes 18 µs a call, so patterns settle all that they can."""

from __future__ import annotations

from functools import lru_cache

from rowgate.data.series import choose, matches, settle
from rowgate.lazy import pl

RESERVED_NAMES = ("arpa", "invalid", "local", "localhost", "onion", "test")

_LONGEST = 254
_SHORT = 66  # too short to hold a label of more than 63 letters
_ATOM = r"a-zA-Z0-9_!#$%&'*+\-/=?^`{|}~"
_NON_ASCII = r"\x80-\x{10FFFF}"
STABLE_LETTERS = "À-ÖØ-öø-ɏΑ-ΡΣ-ώЀ-ѿぁ-ゖァ-ヺ一-龥"  # letters that Unicode normalisation leaves alone
DOMAIN_LETTERS = (
    "ß-öø-ÿąćčďęěğıłńňőœřśşšťůűźżžά-ώа-џぁ-ゖァ-ヺ一-龥"  # those that IDNA takes anywhere in a label, as they are
)
_PUNYCODE_DIGITS = 8  # the most for one such letter in a label of 63: each digit but the last divides by 10 or more


def _dotted(characters: str) -> str:
    return rf"[{characters}]+(\.[{characters}]+)*"


_LABEL = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*"
_PLAIN_LOCAL = f"^{_dotted(_ATOM + STABLE_LETTERS)}@"
_PLAIN = rf"{_PLAIN_LOCAL}({_LABEL}\.)+({_LABEL}-?)?[a-zA-Z]$"
_INTERNATIONAL = _PLAIN.replace("[a-zA-Z0-9]", f"[a-zA-Z0-9{DOMAIN_LETTERS}]").replace(
    "[a-zA-Z]$", f"[a-zA-Z{DOMAIN_LETTERS}]$"
)
_RESERVED = rf"(?i-u)\.({'|'.join(RESERVED_NAMES)})$"
_LOOSE_LABEL = "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?"
_POSSIBLE = (
    rf"^{_dotted(_ATOM + _NON_ASCII)}@"
    rf"(({_LOOSE_LABEL}\.)+({_LOOSE_LABEL}-*)?[a-zA-Z]|[a-zA-Z0-9.-]*[{_NON_ASCII}][a-zA-Z0-9.\-{_NON_ASCII}]*)$"
)


def are_emails(text: pl.Series) -> pl.Series:
    reserved = matches(text, _RESERVED)
    valid = matches(text, _PLAIN) & (text.str.len_bytes() <= _SHORT) & ~reserved
    rest = (text.is_not_null() & ~valid & ~reserved).arg_true()
    others = text.gather(rest)
    possible = matches(others, _POSSIBLE) & (others.str.len_bytes() <= _LONGEST)
    return valid.scatter(rest.filter(possible), _ask_the_library(others.filter(possible))) if possible.any() else valid


def _ask_the_library(addresses: pl.Series) -> pl.Series:
    """It sees each distinct domain once, and a whole address only if the part before the @ is unusual."""
    local, domain = addresses.str.split_exact("@", 1).struct.unnest().get_columns()
    # No spelling of a label is longer than `xn--`, its ASCII, a hyphen and the digits of its other letters.
    label = pl.element()
    bounds = domain.str.split(".").list.eval(
        5 + label.str.len_chars() + (_PUNYCODE_DIGITS - 1) * label.str.count_matches(f"[{_NON_ASCII}]")
    )
    bound = bounds.list.sum() + bounds.list.len()
    plain = matches(addresses, _INTERNATIONAL) & (bounds.list.max() <= 63) & (local.str.len_bytes() + bound <= _LONGEST)
    domain_bytes = settle(choose(plain, bound - 1), ~plain, domain, _domain_bytes)
    fits = (local.str.len_bytes() + 1 + domain_bytes <= _LONGEST).fill_null(False)
    return settle(fits, fits & ~matches(addresses, _PLAIN_LOCAL), addresses, lambda one: bool(_spellings(one)))


@lru_cache(maxsize=32768)
def _domain_bytes(domain: str) -> int | None:
    """The length of the domain's longest spelling; None if it takes no mail."""
    return max((len(spelling.encode()) for spelling in _spellings(f"a@{domain}")), default=None)


def _spellings(address: str) -> list[str]:
    """The domain as written, normalised and in ASCII; nothing if the address is invalid."""
    from email_validator import EmailNotValidError, validate_email

    try:
        found = validate_email(address, check_deliverability=False)
    except EmailNotValidError:
        return []
    return [address.partition("@")[2], found.domain, found.ascii_domain]
