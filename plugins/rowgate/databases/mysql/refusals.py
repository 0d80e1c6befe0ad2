"""Which of MySQL's errors are about one row, and what they say about it."""

import re

from rowgate.databases.schema import TableSchema
from rowgate.databases.server.refusals import Refusal

_CONSTRAINTS = {
    **dict.fromkeys((1022, 1062, 1169, 1586, 1761, 1762), "unique"),
    **dict.fromkeys((1048, 1263, 1364, 1423), "not null"),
    **dict.fromkeys((1369, 3819, 4025), "check"),
    **dict.fromkeys((1216, 1217, 1451, 1452), "foreign key"),
    # A value that is out of range, too long or malformed, a missing partition, and a trigger's SIGNAL.
    **dict.fromkeys((1118, 1242, 1264, 1265, 1292, 1300, 1365, 1366, 1367, 1406, 1411, 1416, 1441, 1526, 1644), ""),
    **dict.fromkeys((1690, 1916, 1918, 1977, 3140, 3141, 3156, 3157, 3751, 3752, 3854, 3903, 3904, 3907, 3988), ""),
}
_COLUMN = re.compile(r"(?:^Column|^Field|for column) (?:'([^']+)'|`[^`]*`\.`[^`]*`\.`([^`]+)`)")
_INDEX = re.compile(r"for key '(?:[^']*\.)?([^']+)'$")


def refusal(code: int, text: str, table: TableSchema | None) -> Refusal | None:
    if code not in _CONSTRAINTS:
        return None
    text = re.sub(r" at row \d+$", "", text)
    if table and (index := _INDEX.search(text)):
        return Refusal(text, _CONSTRAINTS[code], table.indexes.get(index[1], [None])[0])
    named = _COLUMN.search(text)
    return Refusal(text, _CONSTRAINTS[code], named and (named[1] or named[2]), code)
