"""The patterns behind the rules that test how a value is written, for Rust's engine."""

_LETTER = r"\p{L}[\p{M}\u200c\u200d]*"  # many scripts need marks and joiners to spell a word
ALPHA = f"({_LETTER})+"
ALPHA_NUM = rf"({_LETTER}|\p{{Nd}})+"
ALPHA_DASH = rf"({_LETTER}|[\p{{Nd}}_-])+"

_HEX = "[0-9a-fA-F]"
HEX = f"{_HEX}+"
UUID = "-".join(f"{_HEX}{{{length}}}" for length in (8, 4, 4, 4, 12))

_OCTET = "0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])"
IPV4 = rf"({_OCTET}\.){{3}}{_OCTET}"

_GROUP = f"{_HEX}{{1,4}}"


def _groups(count: int) -> str:
    """So many groups that end an IPv6 address, whose last two may be written as IPv4."""
    return _GROUP * count if count < 2 else f"({_GROUP}:){{{count - 2}}}({_GROUP}:{_GROUP}|{IPV4})"


def _up_to(count: int) -> str:
    return f"(({_GROUP}:){{0,{count - 1}}}{_GROUP})?" if count else ""


IPV6 = "|".join([_groups(8), *(f"{_up_to(7 - after)}::{_groups(after)}" for after in range(8))])

_HOST = r"([\p{L}\p{M}\p{Nd}_-]+\.)+(\p{L}[\p{L}\p{M}]+|xn--[a-z0-9-]+)\.?"
URL = rf"(?i:https?)://([^\s/?#@]+@)?{_HOST}(:[0-9]{{1,5}})?([/?#][^\s\p{{Cc}}]*)?"
