"""Keeping a query's order on MariaDB, which ignores the ORDER BY of a subquery that has no LIMIT."""

from collections.abc import Sequence

from rowgate.databases.mysql.columns import MysqlField
from rowgate.databases.mysql.session import NO_LIMIT
from rowgate.databases.statement import Statement


def as_subquery(sql: str, fields: Sequence[MysqlField]) -> tuple[str, str]:
    """The query to wrap, and the ORDER BY to put after the wrapping."""
    statement = Statement(sql, "mysql")
    outermost = [token for token in statement.tokens if token.depth == 0]
    if [token.keyword for token in outermost] == ["(", ")"]:
        return as_subquery(Statement(sql[outermost[0].end : outermost[1].start], "mysql").text, fields)
    order = statement.find("ORDER", "BY")
    if order is None:
        return sql, ""
    outer = ""
    if not any(statement.find(*words) for words in (["LIMIT"], ["FETCH"], ["ROWS"])):
        # A LIMIT always keeps the order, but the cursor's filter can then use no index.
        outer = _outer_order(sql[order.start :], fields)
        sql += "" if outer else f" LIMIT {NO_LIMIT}"
    # The wrapping renames the columns, and a compound query's ORDER BY would no longer find them.
    is_compound = any(statement.find(word) for word in ("UNION", "EXCEPT", "INTERSECT"))
    return f"SELECT * FROM ({sql}) compound" if is_compound else sql, outer


def _outer_order(clause: str, fields: Sequence[MysqlField]) -> str:
    """The same order in the wrapping's names, if every term is a plain column of the result."""
    outputs = {field.name.lower(): n for n, field in reversed(list(enumerate(fields)))}
    outputs |= {f"{field.table_name}.{field.org_name}".lower(): n for n, field in enumerate(fields)}
    outputs |= {str(n + 1): n for n in range(len(fields))}
    terms = []
    for term in clause.lower().replace("`", "").split(None, 2)[-1].split(","):
        name, *direction = term.split() or [""]
        if name not in outputs or direction not in ([], ["asc"], ["desc"]):
            return ""
        terms.append(" ".join([f"c{outputs[name]}", *direction]))
    return f" ORDER BY {', '.join(terms)}"
