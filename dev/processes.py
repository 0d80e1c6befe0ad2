"""Finding, starting and stopping the programs that the launchers run."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil

from dev import LOCAL

HOST = "127.0.0.1"
T = TypeVar("T")
Command = list[str | Path]


class UnavailableError(Exception):
    """This machine has no way to provide a server. The text says what would give it one."""


def stop_on_signals() -> None:
    """Treat `kill` and a closed terminal as Ctrl-C, so that the servers are stopped."""
    numbers = (signal.SIGTERM, signal.SIGHUP)

    def interrupt(*_: object) -> None:
        for number in numbers:  # make passes the signal on, and a second one would cut the stopping short
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)


def free_port(preferred: int = 0) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, preferred))
        except OSError:
            probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


@contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Whether this process got the lock. It does not wait for it."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
    finally:
        os.close(descriptor)


@contextmanager
def claimed_port(preferred: int = 0) -> Iterator[int]:
    """A free port. A server binds it only seconds later, so a lock keeps other launchers from the preferred one."""
    if not preferred:
        yield free_port()
        return
    with locked(Path(tempfile.gettempdir(), f"rowgate-{os.getuid()}-port-{preferred}.lock")) as is_mine:
        yield free_port(preferred if is_mine else 0)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def wait_for(attempt: Callable[[], T | None], what: str, seconds: float = 300, pause: float = 0.25) -> T:
    """The first true result of `attempt`."""
    deadline = time.monotonic() + seconds
    while not (result := attempt()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:.0f} s for {what}")
        time.sleep(pause)
    return result


def installed(program: str, *folders: Path) -> Path | None:
    """A program on PATH, or in the places where system packages put servers."""
    found = shutil.which(program, path=os.pathsep.join([*map(str, folders), *os.get_exec_path(), "/usr/sbin"]))
    return Path(found) if found else None


def from_conda_forge(package: str, program: str, folder: Path = LOCAL) -> Path | None:
    """A program in .local/ or another folder, installed on first use where micromamba exists."""
    prefix = folder / package
    LOCAL.mkdir(exist_ok=True)
    with (LOCAL / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin" / program).exists() and shutil.which("micromamba"):
            run(["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", package])
    return path if (path := prefix / "bin" / program).exists() else None


def program(name: str, package: str) -> Path:
    if not (path := installed(name) or from_conda_forge(package, name)):
        raise UnavailableError(f"no {name}: install it, or micromamba")
    return path


def run(command: Command, input: str = "", **options: Any) -> str:
    """Run a command to its end and give its output."""
    done = subprocess.run(command, input=input, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{Path(command[0]).name} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return str(done.stdout)


@dataclass(frozen=True)
class Process:
    popen: subprocess.Popen[bytes]
    log: Path

    def check(self) -> None:
        if self.popen.poll() is not None:
            tail = self.log.read_text(errors="replace")[-4000:]
            raise RuntimeError(f"{self.log.stem} exited with {self.popen.returncode}:\n{tail}")

    def listens(self, port: int) -> bool:
        """Whether this very process does, or one that it started."""
        with suppress(psutil.NoSuchProcess):
            own = psutil.Process(self.popen.pid)
            sockets = (one for process in (own, *own.children(recursive=True)) for one in process.net_connections())
            return any(one.status == psutil.CONN_LISTEN and one.laddr.port == port for one in sockets)
        return False

    def wait_until(self, is_ready: Callable[[], object]) -> None:
        def attempt() -> object:
            self.check()
            return is_ready()

        wait_for(attempt, f"{self.log.stem} to start (see {self.log})")

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        """End the process and all that it started, which may be in process groups of their own."""
        is_alive = self.popen.poll() is None  # if not, its group may still be
        children = psutil.Process(self.popen.pid).children(recursive=True) if is_alive else []
        self.popen.send_signal(how)
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(15)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.popen.wait()


@contextmanager
def started(command: Command, log: Path, stop: signal.Signals = signal.SIGKILL, **options: Any) -> Iterator[Process]:
    with log.open("ab") as output:
        popen = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **options
        )
    process = Process(popen, log)
    try:
        yield process
    finally:
        process.stop(stop)
