"""Proxies on loopback: one that goes silent, as a network does, and one that refuses a command, as ProxySQL does."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

from dev.databases import Database


@contextmanager
def refusing_local_files(server: Database) -> Iterator[tuple[str, list[bytes]]]:
    """The server's URI through the proxy, and the commands that it has refused."""
    error = b"\xff" + (1047).to_bytes(2, "little") + b"#HY000Unsupported 'LOAD DATA LOCAL INFILE' command"
    refused: list[bytes] = []

    def answer(command: bytes) -> bytes:
        refused.append(command)
        return len(error).to_bytes(3, "little") + b"\x01" + error

    with stalling(server, b"LOAD DATA LOCAL", answer) as uri:
        yield uri, refused


@contextmanager
def stalling(server: Database, sign: bytes, answer: Callable[[bytes], bytes] | None = None) -> Iterator[str]:
    """The server's URI through the proxy. A connection stalls once `sign` passes either way; b"" stalls it at once.

    With `answer`, the proxy itself replies to the data that has the sign, and the connection goes on.
    """
    address = urlsplit(server.uri)
    with ExitStack() as sockets:
        listener = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        opened = [listener]

        def pump(source: socket.socket, sink: socket.socket, stalled: threading.Event) -> None:
            with suppress(OSError):
                while (data := source.recv(65536)) and not stalled.is_set():
                    if sign in data and answer:
                        source.sendall(answer(data))
                        continue
                    if sign in data:
                        stalled.set()
                        return
                    sink.sendall(data)
                if not stalled.is_set():
                    sink.shutdown(socket.SHUT_WR)

        def accept() -> None:
            with suppress(OSError):
                while True:
                    pair = listener.accept()[0], socket.create_connection((address.hostname, address.port))
                    opened.extend(map(sockets.enter_context, pair))
                    stalled = threading.Event()
                    for ends in (pair, pair[::-1]):
                        threading.Thread(target=pump, args=(*ends, stalled), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        login, plain = (
            address.netloc.rpartition("@")[0],
            "sslmode=disable" if server.kind == "postgres" else "ssl_mode=DISABLED",
        )
        try:
            yield address._replace(netloc=f"{login}@127.0.0.1:{listener.getsockname()[1]}", query=plain).geturl()
        finally:
            for one in opened:
                with suppress(OSError):
                    one.shutdown(socket.SHUT_RDWR)
