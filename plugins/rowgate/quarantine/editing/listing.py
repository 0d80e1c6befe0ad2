"""One table's entries as people see them: corrected, masked, and with an id."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from rowgate.data import MISSING, Chunk, Column, Rows
from rowgate.data.digits import canonical
from rowgate.data.lists import numbering
from rowgate.data.series import choose, join, repeat
from rowgate.data.values import decoder
from rowgate.lazy import pl
from rowgate.quarantine.storage.edits import TableEdits, corrected, having
from rowgate.quarantine.storage.entries import CORRECTED, FAILED, OPEN_STATES, chunks_of, column_of, rows_of
from rowgate.quarantine.storage.identity import BY_CONTENT, KEY_SEPARATOR
from rowgate.quarantine.storage.journal import CORRECT, DISMISS
from rowgate.quarantine.storage.store import TableList
from rowgate.quarantine.tracking.retries import still_repeats
from rowgate.report.findings import WHOLE_RECORD
from rowgate.report.masking import HIDDEN, is_masked, is_shown, mask_message, mask_value, origins, without_positions
from rowgate.staging import Exposure
from rowgate.staging.summary import EVERY_COLUMN

DISMISSED = "dismissed"

# Given a table, params, records and their edits: index, step, field, rule and message of what the steps find wrong.
# It gives None if they cannot be tried here.
RowCheck = Callable[[str, str, Chunk, "pl.DataFrame"], "pl.DataFrame | None"]


class Reason(NamedTuple):
    step: str
    field: str
    rule: str
    message: str
    columns: tuple[str, ...]  # of the source


class Edit(NamedTuple):
    id: str
    action: str
    column: str | None
    old: Any
    new: Any
    by: str | None
    at: datetime


@dataclass(frozen=True)
class ListedRow:
    id: str
    table: str
    serial: int
    state: str
    since: datetime
    file: str | None
    line: int | None
    params: dict[str, Any]
    item: dict[str, Any]  # with its corrections
    raw: str | None
    reasons: list[Reason]
    is_waiting: bool  # it was edited since a run last tried it
    was: dict[str, Any] = field(default_factory=dict)  # the source's values of the corrected columns
    history: list[Edit] = field(default_factory=list)

    @property
    def bad(self) -> set[str]:
        return {column for reason in self.reasons for column in reason.columns}


def _may_have_members(column: Column) -> pl.Series:
    """A text may hold JSON too."""
    return column.text.str.contains("{", literal=True).fill_null(False)


class Listing:
    def __init__(
        self,
        name: str,
        listed: TableList,
        entries: pl.DataFrame,
        table_edits: TableEdits,
        exposure: Exposure,
        check: RowCheck,
        prefix: str,
    ) -> None:
        """`prefix` comes before each id."""
        self.name, self.listed, self.entries, self.exposure = name, listed, entries, exposure
        self.table_edits, self._check, self._prefix = table_edits, check, prefix
        self.source = rows_of(entries)
        self.edits = table_edits.matching(self.source, entries["raw"], entries["ident"])
        self.states = choose(having(self.edits, DISMISS, entries.height), DISMISSED, entries["state"]).cast(pl.String)

    @cached_property
    def rows(self) -> Rows:
        return corrected(self.source, self.edits)

    @cached_property
    def columns(self) -> list[str]:
        """The columns that people may see, in the config's order."""
        names = dict.fromkeys((*self.exposure.shown, *self.rows.columns))
        return [name for name in names if name != EVERY_COLUMN and is_shown(name, self.exposure)]

    @cached_property
    def ids(self) -> pl.Series:
        """A row's id is its key. It is a code such as `row-7` if the key is shared, unknown or masked."""
        known = self.entries.select("ident", "serial", key=self._shown_keys(self.entries["key"]))
        is_shared = pl.col("ident").n_unique().over("key") > 1
        is_shared &= pl.col("ident").str.starts_with(BY_CONTENT) | pl.col("ident").str.contains(",", literal=True)
        keys = known.select(pl.when(~is_shared).then("key")).to_series() if known["key"].is_duplicated().any() else None
        return self._ids(known["key"] if keys is None else keys, known["serial"])

    @cached_property
    def is_open(self) -> pl.Series:
        return self.states.is_in(OPEN_STATES)

    @cached_property
    def is_out(self) -> pl.Series:
        """The mask of the rows that are open, or that a failed run rejected."""
        return self.is_open | (self.states == FAILED)

    @cached_property
    def is_waiting(self) -> pl.Series:
        return (self.table_edits.counts(self.entries["ident"]) > self.entries["edits"]) & (self.states != DISMISSED)

    @cached_property
    def failures(self) -> pl.DataFrame:
        """index, step, field, rule, message and reason, as the last run found them. Masks apply."""
        found = self.entries.select("failures").with_row_index().explode("failures").drop_nulls().unnest("failures")
        fields = {
            field: without_positions(step, field, self.exposure)
            for step, field in found.select("step", "field").unique().rows()
        }
        replaced = {rule: text for rule in found["rule"].unique() if (text := mask_message(rule, "", self.exposure))}
        message = pl.col("message")
        if self.exposure.wording:
            worded = found.filter(~pl.col("rule").is_in(list(replaced)))["message"].unique()
            message = message.replace({text: mask_message("", text, self.exposure) for text in worded})
        message = pl.col("rule").replace_strict(replaced, default=message) if replaced else message
        return found.with_columns(message=message, reason=pl.col("field").replace(fields) + ": " + pl.col("rule"))

    def is_secret(self, column: str, values: pl.Series | None = None) -> bool:
        """Whether the column, or a member of it in these rows, may be masked."""
        if is_masked(column, self.exposure):
            return True
        cells = self.source.field(column) if values is None else self.source.field(column).take(values)
        return bool(self.exposure.masked) and bool(_may_have_members(cells).any())

    def holding(self, text: str) -> pl.Series:
        """The mask of the rows in which people can see this text, in any case."""
        pattern, found = f"(?i){pl.escape_regex(text)}", repeat(False, self.entries.height)
        texts = [self.ids, self.entries["file"], *([] if self.exposure.masked else [self.entries["raw"]])]
        for rows in (self.source, self.rows) if self.edits.height else (self.source,):
            for name in self.columns:
                if not is_masked(name, self.exposure) and name in rows.columns:
                    column = rows.columns[name]
                    texts.append(
                        choose(~_may_have_members(column), column.text) if self.exposure.masked else column.text
                    )
        for one in texts:
            found |= one.str.contains(pattern).fill_null(False)
        return found | self.among(self.failures.filter(pl.col("message").str.contains(pattern))["index"])

    def among(self, index: pl.Series) -> pl.Series:
        return numbering(self.entries.height).is_in(index.implode())

    def alike(self, at: int, column: str) -> pl.Series:
        """The open or failed rows with the same source value as this one. For a masked value, only this row."""
        index = pl.Series([at], dtype=pl.UInt32)
        if self.is_secret(column, index):
            return index
        values = canonical(self.source.field(column))
        is_same = values.eq_missing(values.gather(index)) & self.entries["raw"].is_null()
        # A row in which someone has put another value keeps it.
        is_corrected = self.among(self.edits.filter("holds", column=column)["index"])
        return ((is_same & self.is_out & ~is_corrected) | self.among(index)).arg_true()

    def subjects(self, index: pl.Series) -> pl.DataFrame:
        """The columns by which the journal ties an edit to these rows."""
        return self.entries.select("ident", "key", "serial")[index].with_columns(index=index, table=pl.lit(self.name))

    def edits_with(self, corrections: pl.DataFrame) -> pl.DataFrame:
        """The edits that would hold once these were recorded."""
        kept = self.edits.join(corrections.select("index", "column"), on=["index", "column"], how="anti")
        return pl.concat([kept, corrections], how="diagonal_relaxed")

    def reasons(self, index: pl.Series, edits: pl.DataFrame) -> dict[int, list[Reason]]:
        """What would be wrong with these rows, given these edits. Rows that cannot be tried here are left out."""
        reasons: dict[int, list[Reason]] = {}
        entries = self.entries[index].with_columns(position=index)
        for part, chunk in chunks_of(entries, by_place=True) if len(index) else ():
            own = part.select("position").with_row_index().join(edits.rename({"index": "position"}), on="position")
            own = own.filter(action=CORRECT)
            if (failures := self._check(self.name, part["params"][0], chunk, own)) is None:
                continue
            at = part["position"].to_list()
            reasons |= {position: [] for position in at}
            is_for_table = part["failures"].list.eval(pl.element().struct["step"] == "load").list.any()
            mended = defaultdict[int, set[str]](set)
            for row, column in own.filter("holds").select("index", "column").rows():
                mended[row].add(column)
            for row, *failure in failures.remove(rule="unique").select("index", *Reason._fields[:4]).rows():
                reasons[at[row]].append(self._reason(*failure))
            for row in (is_for_table & (part["state"] != CORRECTED)).arg_true():
                # Only a run can ask the table, so its objections stand until one of their columns is corrected.
                stored = (one for one in self._stored_reasons(part["failures"][row]) if one.step == "load")
                reasons[at[row]] += [one for one in stored if one.columns and mended[row].isdisjoint(one.columns)]
            for row in still_repeats(part, own).arg_true():
                reasons[at[row]] += [one for one in self._stored_reasons(part["failures"][row]) if one.rule == "unique"]
        return reasons

    def listed_rows(self, index: pl.Series) -> Iterator[ListedRow]:
        """An edited row has the reasons that its corrections leave, although no run has tried it yet."""
        known = self.entries[index].select("ident", "serial", "since", "file", "line", "params", "raw", "failures")
        known = known.with_columns(
            at=index, id=self.ids.gather(index), state=self.states.gather(index), waits=self.is_waiting.gather(index)
        )
        checked = self.reasons(known.filter("waits")["at"], self.edits)
        was, history = self._source_values(index), self._histories(known["ident"])
        items = self.rows.select(self.columns).take(index).to_python()
        for row, item in zip(known.iter_rows(named=True), items, strict=True):
            is_in = row["state"] == CORRECTED and not row["waits"]
            yield ListedRow(
                **{name: row[name] for name in ("id", "serial", "state", "since", "file", "line")},
                table=self.name,
                params=decoder.decode(row["params"]),
                item={name: mask_value(name, value, self.exposure) for name, value in item.items()},
                raw=row["raw"] and (HIDDEN if self.exposure.masked else row["raw"]),
                reasons=checked.get(row["at"], [] if is_in else self._stored_reasons(row["failures"])),
                is_waiting=row["waits"],
                was=was.get(row["at"], {}),
                history=history.get(row["ident"], []),
            )

    def described(self, edits: pl.DataFrame) -> list[Edit]:
        """Edits from the journal, as people may see them."""
        ids = self._ids(self._shown_keys(edits["key"]), edits["serial"])
        news = column_of(edits["new"], edits["kind"]).to_python()
        facts, described = edits.select("action", "column", "old", "by", "at").rows(), []
        for id, new, (action, column, old, by, at) in zip(ids, news, facts, strict=True):
            if column is None or not is_shown(column, self.exposure):
                old = new = None
            old = HIDDEN if self.exposure.masked and "{" in (old or "") else old
            described.append(Edit(id, action, column, self._shown(column, old), self._shown(column, new), by, at))
        return described

    def _source_values(self, index: pl.Series) -> dict[int, dict[str, Any]]:
        """What the source has in the corrected columns of these rows."""
        corrections = self.edits.filter("holds", pl.col("index").is_in(index.implode()), action=CORRECT)
        was: dict[int, dict[str, Any]] = {}
        for (name,), part in corrections.group_by("column"):
            for at, value in zip(part["index"], self.source.field(name).take(part["index"]).to_python(), strict=True):
                was.setdefault(at, {})[name] = self._shown(name, value)
        return was

    def _histories(self, idents: pl.Series) -> dict[str, list[Edit]]:
        made = self.table_edits.history.filter(pl.col("ident").is_in(idents.implode()))
        histories: dict[str, list[Edit]] = {}
        for ident, edit in zip(made["ident"], self.described(made), strict=True):
            histories.setdefault(ident, []).append(edit)
        return histories

    def _shown(self, column: str, value: Any) -> Any:
        return None if value is MISSING else mask_value(column, value, self.exposure)

    def _shown_keys(self, keys: pl.Series) -> pl.Series:
        columns = [column for name in self.listed.key for column in origins("load", name, self.exposure)]
        columns = list(self.exposure.masked) if EVERY_COLUMN in columns else columns
        if any(self.is_secret(column) for column in columns):
            return repeat(None, len(keys), pl.String)
        return choose(keys != "", keys).cast(pl.String).str.replace_all(KEY_SEPARATOR, ",", literal=True)

    def _ids(self, keys: pl.Series, serials: pl.Series) -> pl.Series:
        return join(self._prefix, keys.fill_null(join("row-", serials.cast(pl.String))))

    def _stored_reasons(self, failures: Any) -> list[Reason]:
        return [self._reason(**failure) for failure in (() if failures is None else failures)]

    def _reason(self, step: str, field: str, rule: str, message: str) -> Reason:
        blamed = () if field == WHOLE_RECORD else origins(step, field, self.exposure)
        columns = tuple(name for name in dict.fromkeys(blamed) if name in self.columns)
        return Reason(step, field, rule, mask_message(rule, message, self.exposure), columns)
