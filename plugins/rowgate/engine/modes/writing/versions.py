"""Placing rows among the stored versions of their keys, so that each version ends where the next begins."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

from rowgate.config.load import VALID_FROM, VALID_TO, LoadSection
from rowgate.data import Column, Failures, types
from rowgate.data.digits import EXACT, PLAIN_NUMBER, canonical_digits
from rowgate.data.series import choose, for_distinct, mask_of, matches, repeat
from rowgate.data.spool import KeyedHashes
from rowgate.data.times import instants
from rowgate.databases import StoredColumn, Transaction
from rowgate.databases.conditions import Matching
from rowgate.databases.writer import CONFUSED_KEY
from rowgate.engine.modes.policy import LoadPolicy
from rowgate.engine.stored.diff import ChangedRows
from rowgate.engine.stored.keys import Columns, among, filtered, height, only
from rowgate.errors import RowgateError
from rowgate.lazy import pl

# The steps in which a column may count time, finest first, and how each is written.
_TICKS = {"1us": "%FT%T%.6fZ", "1ms": "%FT%T%.3fZ", "1s": "%FT%TZ", "1d": "%F"}
_PLACE = ("key", "rank", "digits")  # what versions sort by. `digits` parts numbers that share a double.


class Versions:
    def __init__(
        self,
        transaction: Transaction,
        changed: ChangedRows,
        load: LoadSection,
        policy: LoadPolicy,
        columns: Mapping[str, StoredColumn],
        compared: Sequence[StoredColumn],
        started: datetime,
    ) -> None:
        """A row makes a new version if it differs in one of the `compared` columns."""
        self._transaction, self._changed, self._stored = transaction, changed, changed.stored
        self._target, self._schema, self._compared, self._now = (
            self._stored.target,
            self._stored.schema,
            compared,
            started,
        )
        self._key, self._kept = [columns[name] for name in load.key], [columns[name] for name in load.keep]
        self._from, self._to, self._version = columns[VALID_FROM], columns[VALID_TO], columns.get(load.version or "")
        self._columns = list(dict.fromkeys([*columns.values(), *self._schema.plain_columns]))
        # Which versions this run has added, closed or reopened. That matters only for counting deletes.
        self._events = KeyedHashes() if policy.follows_deletes else None
        self._is_current = policy.current_rows

    def begin_delivery(self) -> None:
        """Each delivery of a run gets a moment of its own."""
        self._now += timedelta(microseconds=1)

    def write(self, rows: Columns, is_old: pl.Series) -> Failures:
        """Add a version for each row that differs. An old row may fill a gap, but overwrites and reopens nothing."""
        rows, failures = self._with_start(rows), Failures()
        known, is_confused = self._neighbours(rows)
        failures.add(
            is_confused, self._key[0].name, "database unique", f"The database refused the row: {CONFUSED_KEY}."
        )
        wanted, latest = ~is_confused, None
        if self._version is None:
            latest = self._latest(rows, known)
            is_open = known[self._to].take(latest).absent & latest.is_not_null()
            contents = self._contents(known, rows).gather(latest)
            wanted &= ~(is_open & (contents == self._contents(rows, rows))) & ~(is_old & latest.is_not_null())
            wanted &= self._keys(rows).is_last_distinct()
            last = known[self._to].take(latest).replace(is_open, known[self._from].take(latest))
            rows = {**rows, self._from: self._time_after(last, self._from)}
        # Only writing a row shows whether it becomes a version, and its neighbours' ends depend on that.
        while wanted.any():
            with self._transaction.savepoint(self._changed.bookmark()) as undo:
                line = self._line(chosen := filtered(rows, wanted), known, is_old.filter(wanted))
                refused = self._link(line, chosen, known).among(wanted)
                unwanted = ~refused.passed(len(wanted))
                if latest is not None and not refused and (follows := wanted & is_open).any():
                    unwanted = follows & self._reads_back_as(rows, follows, contents)
                if not unwanted.any():
                    self._note(line.filter(pl.col("at").is_null()), is_new=True, is_closed=False)
                    self._note(line.filter("moves"), is_new=False, is_closed=False)
                    break
                undo()
            failures.extend(refused)
            wanted &= ~unwanted
        return failures

    def close(self, keys: Columns) -> None:
        """End the current versions at the time of the run. A version that is a number ends at that number plus one."""
        for current in list(self._stored.matching([*self._key, self._from], keys, *self._is_current)):
            start = current[self._from]
            if matches(start.text, PLAIN_NUMBER).all():
                end = Column.from_python([EXACT.add(Decimal(digits), 1) for digits in start.text])
            else:
                end = self._time_after(start, self._to)
            self._set_ends({**current, self._to: end})
            self._note(self._places(current), is_new=False, is_closed=True)

    def count_closed(self) -> int:
        """Count the versions of earlier runs that this run has closed and not reopened. Call it only once."""
        parts = self._events.parts() if self._events is not None else ()
        is_gone = ~pl.col("is_new").any() & pl.col("is_closed").last()
        return sum(int(part.group_by("key").agg(is_gone=is_gone)["is_gone"].sum()) for part in parts)

    def has(self, rows: Columns) -> pl.Series:
        """Whether each row's version is stored. Without `version`, whether its key has a current version."""
        known, _ = self._neighbours(rows := self._with_start(rows))
        known = known if self._version else filtered(known, known[self._to].absent)
        place = _PLACE if self._version else ["key"]
        return among(self._places(rows).select(place).hash_rows(), self._places(known).select(place).hash_rows())

    def _with_start(self, rows: Columns) -> Columns:
        return {**rows, self._from: rows[self._version] if self._version else Column.constant(None, height(rows))}

    def _neighbours(self, rows: Columns) -> tuple[Columns, pl.Series]:
        """Return the stored versions just before and after these rows, with the last version of each key.

        Also return the mask of the rows whose key the database takes for a stored key of another spelling.
        """
        keys, places = only(rows, self._key), self._places(rows)
        known: Columns = {stored: Column.from_python([]) for stored in self._columns}
        is_unmatched, has_other_keys = places["key"].is_first_distinct(), False
        # A row that has no version of its own needs the closed ones only if its key has no current one.
        for conditions in [()] if self._version else [self._is_current, ()]:
            for part in self._stored.covering(self._columns, filtered(keys, is_unmatched), *conditions):
                is_own = among(self._keys(part), places["key"])
                has_other_keys |= not is_own.all()
                known = _stacked(known, filtered(part, is_own))
                known = known if conditions else self._beside(known, places)
            is_unmatched &= ~among(places["key"], self._keys(known))
        may_be_confused = has_other_keys and not all(map(self._target.holds_only_integers, self._key))
        confused = self._matched(filtered(keys, is_unmatched)) if may_be_confused else []
        return known, among(places["key"], pl.Series(confused, dtype=pl.UInt64))

    def _beside(self, known: Columns, places: pl.DataFrame) -> Columns:
        """Keep only the versions next to a new row, so that a long history need not fit in memory."""
        line = pl.concat([self._places(known).with_row_index("at"), places], how="diagonal")
        at, is_last = pl.col("at"), pl.col("key").ne_missing(pl.col("key").shift(-1))
        needed = line.sort(*_PLACE, "at", nulls_last=True).filter(
            at.is_not_null() & (at.shift(1).is_null() | at.shift(-1).is_null() | is_last)
        )
        return {stored: column.take(needed["at"]) for stored, column in known.items()}

    def _matched(self, keys: Columns) -> list[int]:
        """The hashes of the keys for which the database finds rows. It halves the keys until it knows which."""
        if not ((count := height(keys)) and self._stored.count(Matching(keys))):
            return []
        if count == 1:
            return self._keys(keys).to_list()
        is_early = pl.int_range(count, eager=True) < count // 2
        return self._matched(filtered(keys, is_early)) + self._matched(filtered(keys, ~is_early))

    def _latest(self, rows: Columns, known: Columns) -> pl.Series:
        """For each row, the position of its key's last version among the known ones."""
        last = self._places(known).with_row_index("at").sort(_PLACE).unique("key", keep="last")
        return self._keys(rows).to_frame("key").join(last, on="key", how="left", maintain_order="left")["at"]

    def _link(self, line: pl.DataFrame, rows: Columns, known: Columns) -> Failures:
        """End the stored versions and then write the new ones, so that a key never has two current versions."""
        count = height(known)
        times = Column.concat([known[self._from], rows[self._from], known[self._to]])
        if len(ended := line.filter("moves")):
            key = {stored: known[stored].take(ended["at"]) for stored in (*self._key, self._from)}
            self._set_ends({**key, self._to: times.take(ended["end"])})
        if not len(new := line.filter("is_written").sort("row")):
            return Failures()
        # A column that the row lacks, or that is in `keep`, comes from the version before.
        written = {
            stored: known[stored].take(new["heir_of"]) for stored in self._columns if count and stored not in rows
        }
        written |= {stored: column.take(new["row"]) for stored, column in rows.items()}
        for stored in set(self._kept) & set(rows):
            values = Column.concat([known[stored], rows[stored]]).typed(rows[stored].type)
            written[stored] = values.take(new["heir_of"].fill_null(new["first_row"] + count))
        written |= {self._from: times.take(new["start"]), self._to: times.take(new["end"])}
        return self._changed.write(written).among(mask_of(new["row"], height(rows)))

    def _line(self, rows: Columns, known: Columns, is_old: pl.Series) -> pl.DataFrame:
        """Put all versions in order. Each has its position `at` among the known, `row` among the rows, or both.

        `start` and `end` are positions among the known starts, the rows' starts and the known ends, end to end.
        """
        end_rank, end_digits = self._order(known[self._to])
        held = self._places(known).with_columns(
            held=self._contents(known, rows), until=end_rank, until_digits=end_digits
        )
        given = self._places(rows).with_columns(content=self._contents(rows, rows), is_old=is_old).with_row_index("row")
        line = held.with_row_index("at").join(given.unique(_PLACE, keep="last"), _PLACE, how="full", coalesce=True)
        at, row, until = pl.col("at"), pl.col("row"), pl.col("until")
        start, is_last = at.fill_null(row + height(known)), pl.col("key").ne_missing(pl.col("key").shift(-1))
        # A version that was closed before the next began leaves a gap: its key was gone then.
        rank, digits = pl.col("rank").shift(-1), pl.col("digits").shift(-1)
        outlasts = until.is_null() | (until > rank) | ((until == rank) & (pl.col("until_digits") > digits))
        is_cut = ~is_last & at.shift(-1).is_null() & outlasts
        has_returned = is_last & until.is_not_null() & (~pl.col("is_old")).any().over("key")
        follows = pl.when(~is_last).then(start.shift(-1))
        return line.sort(_PLACE).with_columns(
            start=start,
            end=pl.when(at.is_null() | is_cut | has_returned)
            .then(follows)
            .otherwise(at + height(known) + height(rows)),
            moves=at.is_not_null() & (is_cut | has_returned),
            is_written=at.is_null() | ((pl.col("held") != pl.col("content")) & ~pl.col("is_old")).fill_null(False),
            heir_of=at.forward_fill().backward_fill().over("key"),
            first_row=row.min().over("key"),
        )

    def _reads_back_as(self, rows: Columns, chosen: pl.Series, contents: pl.Series) -> pl.Series:
        """Whether each written row reads back equal to the version before it, as `10:00` does to `10:00:00`."""
        keys = filtered(only(rows, self._key), chosen)
        parts = self._stored.matching([*self._key, *self._compared], keys, *self._is_current)
        written = [
            pl.DataFrame({"key": self._keys(part), "content": self._contents(part, rows)}).hash_rows() for part in parts
        ]
        before = pl.DataFrame({"key": self._keys(rows), "content": contents}).hash_rows()
        return among(before, pl.concat([pl.Series(dtype=pl.UInt64), *written]))

    def _note(self, versions: pl.DataFrame, *, is_new: bool, is_closed: bool) -> None:
        if self._events is not None and len(versions):
            keys = versions.select(_PLACE).hash_rows()
            self._events.add(key=keys, is_new=repeat(is_new, len(keys)), is_closed=repeat(is_closed, len(keys)))

    def _set_ends(self, versions: Columns) -> None:
        if refused := self._changed.write(versions):
            reason = refused.frame()["message"][0]
            error = RowgateError(
                f"{self._target.label}: cannot set {VALID_TO} in {self._schema.name}. {reason} "
                "Let the table take that change."
            )
            error.foreign = reason
            raise error

    def _time_after(self, earlier: Column, stored: StoredColumn) -> Column:
        return Column(for_distinct(earlier.text, partial(self._later_times, stored)), type=types.TIMESTAMP)

    def _later_times(self, stored: StoredColumn, earlier: pl.Series) -> pl.Series:
        """The time of the run. If that is not later than `earlier`, the next time that the column can hold."""
        times = instants(earlier, self._target.zone)
        for tick, spelling in _TICKS.items():
            finest = Column(pl.Series([datetime(2000, 1, 1)]).dt.offset_by(tick).dt.strftime(spelling))
            if not self._target.misfits(finest, stored).any():
                later = pl.max_horizontal(pl.lit(times).dt.offset_by(tick), pl.lit(self._now)).dt.truncate(tick)
                column = Column(pl.select(later.dt.strftime(spelling)).to_series(), type=types.TIMESTAMP)
                if times.null_count() == earlier.null_count() and not self._target.misfits(column, stored).any():
                    return column.values
        raise RowgateError(
            f"{self._target.label}: {self._schema.name}.{stored.name} ({stored.declared}) does not hold times, "
            "or cannot hold the time of this run. Make it a column of timestamps, or state the `version` that fills it."
        )

    def _places(self, rows: Columns) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(_PLACE, (self._keys(rows), *self._order(rows[self._from])), strict=True)))

    def _order(self, versions: Column) -> tuple[pl.Series, pl.Series]:
        digits = version_digits(versions, self._target.zone)
        return digits.cast(pl.Float64), digits

    def _keys(self, rows: Columns) -> pl.Series:
        return self._stored.hashes(only(rows, self._key))

    def _contents(self, rows: Columns, given: Columns) -> pl.Series:
        """Hash the compared columns of `rows`. A column that `given` lacks is left out."""
        return self._stored.hashes(
            {stored: rows[stored] for stored in (*self._key, *self._compared) if stored in given}
        )


def version_digits(versions: Column, zone: ZoneInfo) -> pl.Series:
    """Each version as the digits of a number, by which versions can be ordered. A time counts microseconds."""

    def digits(texts: pl.Series) -> pl.Series:
        numbers = choose(matches(texts, PLAIN_NUMBER), texts)
        times = instants(choose(numbers.is_null(), texts), zone).dt.epoch().cast(pl.String)
        return canonical_digits(numbers).fill_null(times)

    return for_distinct(versions.text, digits)


def _stacked(first: Columns, second: Columns) -> Columns:
    return {stored: Column.concat([first[stored], second[stored]]) for stored in first} if height(first) else second
