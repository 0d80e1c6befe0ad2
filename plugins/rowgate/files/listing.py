"""The files that a path or a pattern stands for, and what tells their versions apart."""

import glob
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rowgate import storage
from rowgate.errors import RowgateError, suggest

_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Inbox:
    """A place where source files arrive. A file's name is its URL, or its path from `folder` where it lies below."""

    folder: Path
    connection_id: str | None

    def path(self, name: str) -> Path:
        path = storage.open_path(name, self.connection_id)
        return self.folder / path if storage.is_local(path) else path

    def is_pattern(self, name: str) -> bool:
        return bool(_WILDCARD.search(name)) and not ("://" not in name and self.path(name).is_file())

    def matching(self, pattern: str) -> list[str]:
        """Oldest first. Hidden files, and the lock files of spreadsheet programs, are passed over."""
        base = fixed_folder(pattern)
        root, rest = self.path(base), pattern[len(base) :]
        with storage.explained(pattern):
            if storage.is_local(root):
                found = glob.glob(rest, root_dir=root, recursive=True)  # noqa: PTH207 - Path.glob matches hidden files
            else:
                remote: Any = root
                found = [path.path.removeprefix(remote.path).lstrip("/") for path in remote.glob(rest)]
            names = [base + name for name in found if not Path(name).name.startswith((".", "~$"))]
            names = [self.name(name) for name in names if self.path(name).is_file()]
        return sorted(names, key=lambda name: (self.version(name)[1], name))

    def name(self, location: str) -> str:
        if "://" in location:
            return location
        path, folder = self.path(location).resolve(), self.folder.resolve()
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)

    def version(self, name: str) -> tuple[int, float]:
        """The size and the time of the last change."""
        path = self.path(name)
        with storage.explained(name):
            try:
                status = path.stat()
            except FileNotFoundError:
                beside = [child.name for child in storage.children(path.parent)]
                raise RowgateError(
                    f"{name}: there is no such file in {path.parent.absolute()}. {suggest(path.name, beside)}"
                ) from None
        return status.st_size, status.st_mtime

    def digest(self, name: str) -> str:
        digest = hashlib.sha256()
        with storage.explained(name), self.path(name).open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()[:32]


def fixed_folder(location: str) -> str:
    """The leading folders of a path that hold no wildcard and no date, with their closing slash."""
    fixed = re.split(r"[*?\[{]", location, maxsplit=1)[0]
    return fixed[: fixed.rfind("/") + 1]
