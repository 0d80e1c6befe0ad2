"""Starting a part of Airflow again when it has died or hangs, and saying so."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPException

from dev.airflow_api import ApiError, fetch
from dev.processes import Process

_PAUSE = 2  # seconds between looks


class Component:
    """A process that can be started again."""

    def __init__(self, name: str, launch: Callable[[], AbstractContextManager[Process]]) -> None:
        self.name, self._launch, self._running = name, launch, ExitStack()
        self.start()

    def start(self) -> None:
        self.close()
        self.process = self._running.enter_context(self._launch())
        self.last_well = time.monotonic()

    def close(self) -> None:
        self._running.close()


@dataclass
class Watchdog:
    say: Callable[[str], None]
    patience: float = 90  # seconds for which a component may be unwell, its start included

    @contextmanager
    def watching(self, components: Sequence[Component], url: str) -> Iterator[None]:
        over = threading.Event()

        def watch() -> None:
            while not over.wait(_PAUSE):
                unwell = _unwell(url)
                for component in components:
                    if trouble := self._trouble(component, unwell):
                        self.say(f"Airflow's {component.name} {trouble}. Restarting it; see {component.process.log}")
                        component.start()

        thread = threading.Thread(target=watch)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def _trouble(self, component: Component, unwell: set[str]) -> str | None:
        if (code := component.process.popen.poll()) is not None:
            return f"exited with {code}"
        if component.name not in unwell:
            component.last_well = time.monotonic()
        return "has stopped responding" if time.monotonic() - component.last_well > self.patience else None


def _unwell(url: str) -> set[str]:
    """The API server knows the others' heartbeats, so while it is silent they get the benefit of the doubt."""
    try:
        health = json.loads(fetch(f"{url}/api/v2/monitor/health", seconds=5))
    except (OSError, HTTPException, ApiError):
        return {"api-server"}
    return {name for name in ("scheduler", "dag-processor") if health[name.replace("-", "_")]["status"] != "healthy"}
