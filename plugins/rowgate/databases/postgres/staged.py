"""The SQL that moves a batch from a temporary table of text into the target."""

from collections.abc import Mapping, Sequence

from rowgate.databases.postgres.refusals import CAUGHT
from rowgate.databases.postgres.session import literal
from rowgate.databases.schema import Merge

REFUSED = "_rowgate_refused"
RIVALS = "_rowgate_rivals"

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


def create_tables(width: int) -> str:
    """Each table would hold a lock until the commit, so there is one for each width, and it is used again."""
    return (
        f"CREATE TEMP TABLE IF NOT EXISTS {rows(width)} (position int, {', '.join(f'c{n} text' for n in range(width))})"
        f" ON COMMIT DROP; CREATE TEMP TABLE IF NOT EXISTS {REFUSED}"
        " (position int, state text, said text, field text, rule text) ON COMMIT DROP;"
        f" TRUNCATE {rows(width)}, {REFUSED}"
    )


def rows(width: int) -> str:
    return f"_rowgate_rows_{width}"


def loop(write: str, rows: str) -> str:
    """Runs `write` for each row in order, and notes the refusals."""
    return f"DO {literal(_LOOP.format(write=write, rows=rows))}"


class StagedInsert:
    def __init__(self, into: str, values: Mapping[str, str], on_conflict: str) -> None:
        """`into` names the columns of the `values`, which are SQL over `_row`."""
        self.values, self._into, self._on_conflict = values, f"{into} OVERRIDING SYSTEM VALUE", on_conflict
        self._listed = ", ".join(values.values())

    def of_all(self, rows: str) -> str:
        return f"{self._into} SELECT {self._listed} FROM {rows} _row ORDER BY position{self._on_conflict}"

    def of_one(self) -> str:
        return f"{self._into} VALUES ({self._listed}){self._on_conflict}"

    def trial(self) -> str:
        """Inserts a row whose key is new. Any other is upserted, to see whether it is refused, and then undone."""
        new = f"{self._into} VALUES ({self._listed}) ON CONFLICT DO NOTHING"
        return f"{new}; IF NOT FOUND THEN {self.of_one()}; RAISE {_UNDO}; END IF"

    def find_rivals(
        self, table: str, columns: Mapping[str, str], merge: Merge, indexes: Sequence[Sequence[str]], rows: str
    ) -> str:
        """Lists the rows of the keys that share a value of these unique indexes, stored or coming, with another key.

        Which of those rows are refused depends on their order. `columns` has the quoted name of each in the table.
        """
        key = ", ".join(self.values[name] for name in merge.key)
        same_key = " AND ".join(f"stored.{columns[name]} = {self.values[name]}" for name in merge.key)
        coming = (f"{self.values.get(name, f'stored.{quoted}')} AS {quoted}" for name, quoted in columns.items())
        numbered = f"(SELECT *, dense_rank() OVER (ORDER BY {key}) _key FROM {rows} _row) _row"
        contested = " UNION ".join(
            f"SELECT unnest(array_agg(DISTINCT _key)) FROM images WHERE ({listed}) IS NOT NULL"
            f" GROUP BY {listed} HAVING min(_key) < max(_key)"
            for listed in map(", ".join, indexes)
        )
        return (
            f"CREATE TEMP TABLE {RIVALS} AS WITH images AS ("
            f"SELECT _row.position _position, _key, {', '.join(coming)}"
            f" FROM {numbered} LEFT JOIN {table} stored ON {same_key}"
            f" UNION ALL SELECT _row.position, _key, stored.* FROM {numbered} JOIN {table} stored ON {same_key}"
            f") SELECT _position FROM images WHERE _key IN ({contested})"
        )

    def winners(self, merge: Merge, rows: str) -> str:
        """For each key, the row that would have the last word."""
        key = ", ".join(self.values[name] for name in merge.key)
        newest = f"{self.values[merge.version]} DESC NULLS LAST, " if merge.version else ""
        accepted = f"NOT EXISTS (SELECT FROM {REFUSED} WHERE position = _row.position)"
        return f"(SELECT DISTINCT ON ({key}) * FROM {rows} _row WHERE {accepted} ORDER BY {key}, {newest}position DESC)"
