"""A block of JSON records read straight into columns, with no dict for a record and nested values left as text."""

from __future__ import annotations

from rowgate.data import Column, Kind, Rows
from rowgate.data.decoding import MemberNames, Members
from rowgate.files.json_decoding import DECODE_ERRORS

_LEAST_BYTES = 64 * 1024  # fewer do not pay for making a decoder


def read_columns(text: bytes, separator: bytes, layout: MemberNames) -> Rows | None:
    """Of objects that have only these names. Anything else gives None, and is for the decoder to read or refuse."""
    # Every record takes room for every name, which is too much if most lack most of them.
    if not layout or len(text) < max(_LEAST_BYTES, text.count(b"{") * len(layout)):
        return None
    try:
        members = Members(b"[%s]" % text if separator else text, layout, in_array=bool(separator), only_these=True)
        columns = {name: Column.from_decoded(members[name]) for name in layout}
    except (*DECODE_ERRORS, RecursionError):
        return None
    return Rows({name: column for name, column in columns.items() if not column.is_(Kind.MISSING).all()}, len(members))
