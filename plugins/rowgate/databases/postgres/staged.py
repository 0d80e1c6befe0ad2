"""The SQL that moves a batch from a temporary table of text into the target."""

from collections.abc import Iterable

from rowgate.databases.postgres.capacities import from_text
from rowgate.databases.postgres.refusals import CAUGHT
from rowgate.databases.postgres.session import literal
from rowgate.databases.target import Merge, Shape, Slot, Target

ROWS, REFUSED = "_rowgate_rows", "_rowgate_refused"

_UNDO = "SQLSTATE 'RG001'"
_LOOP = f"""
#variable_conflict use_column
DECLARE _row record; _column text; _constraint text;
BEGIN
    FOR _row IN SELECT * FROM {{rows}} _each ORDER BY position LOOP
        BEGIN
            {{write}};
        EXCEPTION
            WHEN {_UNDO} THEN NULL;
            WHEN {CAUGHT} THEN
                GET STACKED DIAGNOSTICS _column = COLUMN_NAME, _constraint = CONSTRAINT_NAME;
                INSERT INTO {REFUSED} VALUES (_row.position, SQLSTATE, SQLERRM, _column, _constraint);
        END;
    END LOOP;
END
"""


def create_tables(names: Iterable[str]) -> str:
    return (
        f"DROP TABLE IF EXISTS pg_temp.{ROWS}, pg_temp.{REFUSED};"
        f"CREATE TEMP TABLE {ROWS} (position int, {' text, '.join(names)} text) ON COMMIT DROP;"
        f"CREATE TEMP TABLE {REFUSED} (position int, state text, said text, field text, rule text) ON COMMIT DROP"
    )


def loop(write: str, rows: str = ROWS) -> str:
    """Runs `write` for each row in order, and notes the refusals."""
    return f"DO {literal(_LOOP.format(write=write, rows=rows))}"


class Insert:
    def __init__(self, target: Target, shape: Shape, slots: Iterable[Slot], merge: Merge | None) -> None:
        self.values = {slot.name: from_text(f"_row.c{n}", slot.declared) for n, slot in enumerate(slots)}
        table, given = target.quote_table(shape.name), dict(self.values)
        if merge:
            own = ", ".join(self.values[name] for name in merge.key)
            given |= {name: f"{target.lookup(shape, name, merge.key)}{own}))" for name in shape.lacking(given)}
        self._into = f"INSERT INTO {table} AS stored ({target.listed(given)}) OVERRIDING SYSTEM VALUE"
        self._listed = ", ".join(given.values())
        self._on_conflict = target.on_conflict(list(self.values), merge)

    def of_all(self, rows: str = ROWS) -> str:
        return f"{self._into} SELECT {self._listed} FROM {rows} _row ORDER BY position{self._on_conflict}"

    def of_one(self) -> str:
        return f"{self._into} VALUES ({self._listed}){self._on_conflict}"

    def trial(self) -> str:
        """Inserts a row whose key is new. Any other is upserted, to see whether it is refused, and then undone."""
        new = f"{self._into} VALUES ({self._listed}) ON CONFLICT DO NOTHING"
        return f"{new}; IF NOT FOUND THEN {self.of_one()}; RAISE {_UNDO}; END IF"

    def winners(self, merge: Merge) -> str:
        """For each key, the row that would have the last word."""
        key = ", ".join(self.values[name] for name in merge.key)
        newest = f"{self.values[merge.version]} DESC NULLS LAST, " if merge.version else ""
        accepted = f"NOT EXISTS (SELECT FROM {REFUSED} WHERE position = _row.position)"
        return f"(SELECT DISTINCT ON ({key}) * FROM {ROWS} _row WHERE {accepted} ORDER BY {key}, {newest}position DESC)"
