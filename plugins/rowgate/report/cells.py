"""The values of a rejected row, as text for people to read."""

import re

import msgspec

from rowgate.data.values import decoder, to_json
from rowgate.report.findings import RAW, Reject
from rowgate.report.masking import HIDDEN, is_masked, is_shown, mask_value
from rowgate.staging import Exposure

# Controls become their Unicode pictures. Those that reorder text, or that XML cannot hold, become U+FFFD.
_PICTURES = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"} | {0x7F: 0x2421}
_UNSHOWABLE = re.compile("[\x80-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def visible(text: str) -> str:
    if text.isprintable():
        return text
    return _UNSHOWABLE.sub("\ufffd", text.replace("\r\n", "\n").translate(_PICTURES))


def without_pictures(text: str, original: str) -> str:
    """An edited text, with the controls that its original had in place of their pictures."""
    return text.translate({picture: code for code, picture in _PICTURES.items() if chr(code) in original})


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def text_of(json: str) -> str | None:
    """A string without its quotes, None for null, and any other value as it is written."""
    return None if json == "null" else decoder.decode(json) if json.startswith('"') else json


def shown_json(reject: Reject, exposure: Exposure) -> dict[str, str]:
    """The JSON of each value that people may see."""
    if reject.is_unparsed:
        return {RAW: to_json(HIDDEN) if exposure.masked else _json(reject.item[RAW])}
    shown = {name: _json(value) for name, value in reject.item.items() if is_shown(name, exposure)}
    for name, json in shown.items() if exposure.masked else ():
        if "{" in json or json.startswith("[") or is_masked(name, exposure):
            shown[name] = to_json(mask_value(name, decoder.decode(json), exposure))
    return shown


def _json(value: msgspec.Raw) -> str:
    return bytes(value).decode()
