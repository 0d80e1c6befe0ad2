"""Checking `after`: each pipeline that it names must exist, and must not wait for this one in turn."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rowgate.config import Config
from rowgate.config.loader import find_configs, pipeline_name, read_document
from rowgate.errors import ConfigError, Problems, suggest


def check_after(config: Config, names: Sequence[str], *, is_windowed: bool) -> None:
    if not names:
        return
    place, problems = config.place / "after", Problems()
    others = {pipeline_name(path): path for path in find_configs(config.folder.parent)}
    others.pop(config.name, None)
    for name in names:
        if name != config.name and name not in others:
            problems.add(place.error(f'after: there is no pipeline "{name}" beside this one. {suggest(name, others)}'))
    if circle := _circle(config.name, names, others):
        problems.add(place.error(f"after: this makes a circle, {' after '.join(circle)}. Take one of them out."))
    if is_windowed and not config.pipeline.schedule:
        problems.add(place.error("after: a pipeline that reads windows takes them from its `schedule`. Add one."))
    problems.raise_any()


def _circle(start: str, names: Sequence[str], others: Mapping[str, Path]) -> list[str]:
    """The shortest way from a pipeline back to itself, if there is one."""
    ways, unseen = deque([start, name] for name in names), dict(others)
    while ways:
        way = ways.popleft()
        if way[-1] == start:
            return way
        if path := unseen.pop(way[-1], None):
            ways.extend([*way, name] for name in _waits_for(path))
    return []


def _waits_for(path: Path) -> list[str]:
    """Read only `after`, so that another mistake in that config does not break this pipeline."""
    with suppress(ConfigError):
        match read_document(path).data:
            case {"after": str(name)}:
                return [name]
            case {"after": list(names)}:
                return list(map(str, names))
    return []
