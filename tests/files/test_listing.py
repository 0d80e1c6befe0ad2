"""A pattern means the same in a store as on a disk. tests/deployments/test_stores.py has the real clients."""

import random
from datetime import UTC, datetime
from pathlib import Path

import pytest
from fsspec.implementations.local import LocalFileSystem

from rowgate.files.listing import Inbox, _version_of, _walk


def test_a_store_gives_the_files_that_a_disk_gives(tmp_path):
    chance, folders = random.Random(13), ["a", "ab", ".a", "b.csv"]
    for _ in range(60):
        path = tmp_path.joinpath(*chance.choices(folders, k=chance.randrange(4)), chance.choice(["a.csv", "b.txt"]))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    found = 0
    for _ in range(150):
        middle = chance.choices(["*", "**", "a", "a?", ".*", "[ab]*"], k=chance.randrange(3))
        parts = [chance.choice(["*", "**", ".?"]), *middle, chance.choice(["*", "*.csv", "**", "a.csv"])]
        on_disk = set(Inbox(tmp_path, None).matching("/".join(parts)))
        in_store = [entry["name"] for entry in _walk(LocalFileSystem(), str(tmp_path), parts)]

        assert sorted(str(Path(name).relative_to(tmp_path)) for name in in_store) == sorted(on_disk), parts
        found += bool(on_disk)
    assert found > 75


@pytest.mark.parametrize(("name", "expected"), [("LastModified", 60), ("last_modified", 60.25), ("mtime", 60.25)])
def test_each_store_gives_its_time_as_a_number(name, expected):
    assert _version_of({"size": 3, name: datetime(1970, 1, 1, 0, 1, 0, 250_000, UTC)}) == (3, expected)
