"""Batches come back from staging as they went in, and no column is written twice."""

from datetime import UTC, datetime
from decimal import Decimal
from random import Random

import polars as pl
import pytest

from rowgate.data import Batch, Chunk, Column, Failures, Rows
from rowgate.data.series import for_distinct
from rowgate.staging import RunFolder
from rowgate.staging.batches import BatchFiles

VALUES = [["a", "b" * 20, None], [1, 2, None], [Decimal("1.50"), "1.50", True, {"a": [1]}, None], [b"\0", None], [None]]


@pytest.fixture
def files(project):
    return BatchFiles(RunFolder.new("staged", "run", datetime.now(UTC)))


def column(random, height):
    values = random.choice(VALUES)
    return Column.from_python([random.choice(values) for _ in range(height)])


def some_step(random, batch):
    """Keeps, renames, replaces and adds columns, and then rejects and skips rows."""
    kept, height = list(batch.rows.columns.values()), len(batch.rows)
    columns = [*random.sample(kept, random.randint(0, len(kept))), *(column(random, height) for _ in range(2))]
    failures, share = Failures(), random.choice([0, 0.3, 1])
    failures.add(pl.Series([random.random() < share for _ in range(height)], dtype=pl.Boolean), "f", "rule", "No.")
    batch = batch.after("step", Rows({f"c{n}": one for n, one in enumerate(columns)}, height), failures)
    return batch.skip(pl.Series([random.random() < 0.1 for _ in range(len(batch.rows))], dtype=pl.Boolean))


def seen(batch):
    chunk, failures = batch.chunk(), batch.failures is not None and batch.failures.rows()
    read = chunk.table.to_json().to_list(), chunk.lines.to_list()
    return read, batch.rows.to_json().to_list(), batch.index.to_list(), failures, batch.size, batch.skipped


@pytest.mark.parametrize("seed", range(40))
def test_a_batch_is_the_same_after_any_steps_through_staging(files, seed):
    random = Random(seed)
    height = random.choice([0, 1, 5, 30])
    table = Rows({name: column(random, height) for name in "abc"}, height)
    batch = Batch.start(Chunk(table, lines=pl.int_range(2, height + 2, eager=True)))
    for _ in range(4):
        back = files.get_batch(files.put_batch(batch))
        assert seen(back) == seen(batch)
        batch = some_step(random, back)


def test_a_step_writes_only_the_columns_that_it_changed(files):
    random = Random(1)
    texts = Column(pl.Series([random.randbytes(50).hex() for _ in range(2000)]))
    read = files.put_batch(Batch.start(Chunk(Rows({"text": texts}, 2000))))
    batch, failures = files.get_batch(read), Failures()
    failures.add(pl.Series([7]), "text", "rule", "No.")
    checked = files.put_batch(batch.after("validate", Rows({"renamed": batch.rows.field("text")}, 2000), failures))
    first, added = checked.files
    assert (first, added.size < first.size / 100) == (*read.files, True)


def test_a_slice_is_written_without_the_rest(files):
    random = Random(2)
    whole = Rows({"text": Column(pl.Series([random.randbytes(50).hex() for _ in range(2000)]))}, 2000)
    [file] = files.put_batch(Batch.start(Chunk(whole.slice(0, 10)))).files
    assert file.size < 3000


def test_a_column_that_differs_only_in_the_sign_of_zero_is_another_column(files):
    batch = files.get_batch(files.put_batch(Batch.start(Chunk(Rows({"n": Column(pl.Series([0.0]))}, 1)))))
    negated = batch.after("map", Rows({"n": Column(pl.Series([-0.0]))}, 1), Failures())
    assert files.get_batch(files.put_batch(negated)).rows.field("n").text.to_list() == ["-0"]


@pytest.mark.parametrize("choices", [["a", "bb", None], [None], [str(n) for n in range(5000)]])
def test_work_on_distinct_values_gives_what_it_would_for_all(choices):
    values = pl.Series(Random(3).choices(choices, k=3000), dtype=pl.String)

    def work(some):
        return some.str.len_bytes().fill_null(9)

    assert for_distinct(values, work).to_list() == work(values).to_list()
