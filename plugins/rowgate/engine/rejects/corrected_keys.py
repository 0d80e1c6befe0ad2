"""Keeping a row whose key was corrected from taking the key of another row."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from rowgate.data import Batch, Failures, Rows
from rowgate.data.series import choose, mask_of, repeat
from rowgate.engine.pipeline.table import Table
from rowgate.engine.planning.fingerprints import digest
from rowgate.engine.planning.plan import TablePlan
from rowgate.engine.planning.row_origin import place_of
from rowgate.engine.rejects.false_repeats import FalseRepeats
from rowgate.engine.rejects.row_identity import identity_of
from rowgate.engine.stored.keys import among
from rowgate.lazy import pl
from rowgate.quarantine.storage.edits import EditMatcher, TableEdits, having
from rowgate.quarantine.storage.entries import CORRECTED
from rowgate.quarantine.storage.identity import BY_KEY, KEY_SEPARATOR, by_key
from rowgate.quarantine.storage.journal import CORRECT, DISMISS


class _Claim(NamedTuple):
    at: int  # the row's position among the batch's rows
    key: str
    owner: str


def key_corrections(table: Table, key: Iterable[str], edits: pl.DataFrame) -> pl.DataFrame:
    """Those of these edits that correct a source column from which the key is made."""
    columns, corrections = table.lineage.source_columns(key), edits.filter(action=CORRECT)
    return corrections if columns is None else corrections.filter(pl.col("column").is_in(columns))


class CorrectedKeys:
    """A corrected row may claim a key that no other row has. It loses the key when the source brings it.

    The table cannot say whose a stored row is, so `owners` is kept with the quarantine from run to run.
    This object is false, and does nothing, unless someone has corrected a key.
    """

    def __init__(self, table: Table, plan: TablePlan, edits: TableEdits, owners: Mapping[str, str] | None) -> None:
        self._table, self._plan, self._edits = table, plan, edits
        self._identity = identity_of(table, plan.row_key)
        # In a history, a row's identity has its version too. But all versions of a key belong to one row.
        self._keying = replace(self._identity, key=tuple(table.load.key or plan.row_key), version=None, by=())
        is_possible = bool(edits) and self._identity.is_by_key
        self._idents = key_corrections(table, self._keying.key, edits.live)["ident"] if is_possible else pl.Series()
        self.owners = dict(owners or {}) if self else {}  # for each corrected key, a digest of its row's ident
        self._is_from_before_owners = owners is None
        self._others = pl.Series(dtype=pl.UInt64)  # hashes of the keys that rows have without a correction
        self._claimed: set[str] = set()  # in this run
        self._lost: list[str] = []  # the keys that the source has brought in this run
        self._is_stored: Callable[[Rows], pl.Series] = lambda rows: repeat(False, len(rows))
        self._knows_all_keys = False

    def __bool__(self) -> bool:
        return not self._idents.is_empty()

    @property
    def failure(self) -> tuple[str, str, str]:
        """The field, the rule and the message of a row that is refused its key."""
        names = " and ".join(self._keying.key)
        return self._keying.key[0], "key", f"There is another row with this {names}. Choose one that is free."

    def recall(self, entries: pl.DataFrame, is_unread: pl.Series) -> None:
        """Take the entries of earlier runs. Those that this run does not read again still hold their keys."""
        is_plain = ~among(entries["ident"], self._idents)
        self._note_others(self._trimmed(entries["key"]).filter(is_plain & is_unread))
        if self._is_from_before_owners:
            self.owners |= {claim.key: claim.owner for claim in self._of_entries(entries)}

    def foresee(
        self,
        batches: Iterable[Batch],
        source_keys: Iterable[Rows],
        is_stored: Callable[[Rows], pl.Series],
        repeats: FalseRepeats,
        *,
        knows_all_keys: bool,
    ) -> None:
        """Settle the claims of the run's rows before any is written, so that their order does not matter.

        With `knows_all_keys`, the run removes each stored row whose key it does not meet, so that key is free.
        """
        self._is_stored, self._knows_all_keys, claims = is_stored, knows_all_keys, []
        recalled, left_out = len(self._others), list[pl.Series]()
        for number, (batch, idents, edits) in enumerate(self._with_edits(batches)):
            own = self._claims(batch, idents, edits)
            claims += self._with_stored(own, batch.rows)
            self._note_others(self._keying.keys(batch.rows).filter(~_mask(own, len(batch.rows))))
            if len(batch.rows) < batch.size:
                is_out = having(edits, DISMISS, batch.size)
                is_out |= batch.failures is not None and mask_of(batch.failures["index"], batch.size)
                is_out &= ~self._have_key_corrections(edits, batch.size)
                keys = choose(is_out, self._keying.keys(self._keying.fields_of(batch.chunk()))).cast(pl.String)
                repeats.note(number, batch, keys, [claim.key for claim, _ in claims], edits)
                left_out.append(keys.drop_nulls())
        repeats.forget(self._others.slice(recalled))
        for keys in chain(left_out, map(self._keying.keys, source_keys)):
            self._note_others(keys)
        self._settle(claims)

    def screened(self, batches: Iterable[Batch], *, is_settled: bool = True) -> Iterator[Batch]:
        """Reject the rows of one reading that do not get their key. It is settled if `foresee` has seen it."""
        if not self:
            return iter(batches)
        return (self.screen(*one, is_settled=is_settled) for one in self._with_edits(batches))

    def screen(self, batch: Batch, idents: pl.Series, edits: pl.DataFrame, *, is_settled: bool = False) -> Batch:
        """The same for one batch, such as one out of quarantine. It takes the ident of each record."""
        if not self or not (claims := self._claims(batch, idents, edits)):
            return batch
        if not is_settled:
            self._settle(self._with_stored(claims, batch.rows))
        failures = Failures()
        failures.add(_mask(filter(self._is_refused, claims), len(batch.rows)), *self.failure)
        return batch.after("load", batch.rows, failures)

    def displaced(self, entries: pl.DataFrame) -> pl.Series:
        """The idents of the entries that had loaded under a key which is now another row's."""
        return entries["ident"].filter(_mask(filter(self._is_refused, self._of_entries(entries)), entries.height))

    def are_lost(self, keys: Rows) -> pl.Series:
        """The mask of the keys that a corrected row has lost in this run. The table may still have its values."""
        return self._keying.keys(keys).is_in(self._lost).fill_null(False) if self._lost else repeat(False, len(keys))

    def _settle(self, claims: list[tuple[_Claim, bool]]) -> None:
        keys = pl.Series([*self.owners, *(claim.key for claim, _ in claims)], dtype=pl.String)
        taken = set(keys.filter(among(keys.hash(), self._others)))
        self._lost += taken & self.owners.keys()
        self.owners = {key: owner for key, owner in self.owners.items() if key not in taken}
        self._claimed |= {claim.key for claim, _ in claims if not self._is_refused(claim)}
        for claim, is_stored in claims:
            is_held = is_stored and (claim.key in self.owners or not self._knows_all_keys)
            if not (is_held or claim.key in taken or claim.key in self._claimed):
                self.owners[claim.key] = claim.owner
                self._claimed.add(claim.key)

    def _is_refused(self, claim: _Claim) -> bool:
        return self.owners.get(claim.key) != claim.owner

    def _with_edits(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, pl.Series, pl.DataFrame]]:
        match, plan = EditMatcher(self._edits, self._identity), self._plan
        for batch in batches:
            yield batch, *match(batch.chunk(), place_of(self._table, plan, plan.pieces[batch.reading.piece]))

    def _with_stored(self, claims: list[_Claim], rows: Rows) -> list[tuple[_Claim, bool]]:
        if not claims:
            return []
        return list(zip(claims, self._is_stored(rows.filter(_mask(claims, len(rows)))), strict=True))

    def _claims(self, batch: Batch, idents: pl.Series, edits: pl.DataFrame) -> list[_Claim]:
        is_corrected = self._have_key_corrections(edits, batch.size).gather(batch.index)
        if not is_corrected.any():
            return []
        return self._moved(is_corrected, idents.gather(batch.index), self._keying.keys(batch.rows))

    def _of_entries(self, entries: pl.DataFrame) -> list[_Claim]:
        has_loaded = entries["state"].is_in([CORRECTED, "stale"]) & among(entries["ident"], self._idents)
        return self._moved(has_loaded, entries["ident"], self._trimmed(entries["key"]))

    def _moved(self, mask: pl.Series, idents: pl.Series, keys: pl.Series) -> list[_Claim]:
        """A claim for each of these rows whose key is not the one that it was read with."""
        as_read = self._trimmed(idents).zip_with(idents.str.starts_with(BY_KEY).fill_null(False), idents)
        index = (mask & (by_key(keys) != as_read).fill_null(False)).arg_true()
        return [_Claim(at, keys[at], digest(as_read[at])) for at in index]

    def _have_key_corrections(self, edits: pl.DataFrame, size: int) -> pl.Series:
        return mask_of(key_corrections(self._table, self._keying.key, edits.filter("holds"))["index"], size)

    def _note_others(self, keys: pl.Series) -> None:
        self._others.append(keys.drop_nulls().hash())

    def _trimmed(self, keys: pl.Series) -> pl.Series:
        """The quarantine's keys, without the version that those of a history end in."""
        if self._keying.key == self._identity.key:
            return keys
        return keys.str.split(KEY_SEPARATOR).list.head(len(self._keying.key)).list.join(KEY_SEPARATOR)


def _mask(claims: Iterable[_Claim], height: int) -> pl.Series:
    return mask_of(pl.Series([claim.at for claim in claims], dtype=pl.UInt32), height)
