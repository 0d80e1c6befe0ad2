"""PyMySQL's connection with its own reading and writing of the socket: waits that end, and rows in whole blocks.

PyMySQL has no public way to its packets, so every private name that rowgate needs of it is in this file.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import pymysql
from pymysql.constants import CLIENT, COMMAND, CR
from pymysql.err import raise_mysql_exception

from rowgate.databases.mysql.blocks import HEADER, Block
from rowgate.databases.mysql.columns import MysqlField
from rowgate.errors import RowgateError
from rowgate.limits import BATCH_BYTES, MB
from rowgate.waiting import SPELL_SECONDS, Silence

T = TypeVar("T")

_CONTINUED = 0xFFFFFF  # the length of a packet whose row goes on in the next
_END, _ERROR = 0xFE, 0xFF
_RECEIVED_AT_ONCE = 120 * 1024
_PACKET_OF_FILE = MB // 64  # within any server's max_allowed_packet


class Result(NamedTuple):
    fields: tuple[MysqlField, ...]
    rows: Sequence[tuple[Any, ...]]
    changed: int


class Wire(pymysql.Connection):
    """Its errors are PyMySQL's, but for those of a wait that was ended."""

    _sock: Any
    _result: Any
    server_capabilities: int
    server_thread_id: tuple[int]

    def __init__(
        self, label: str, *, needs_tls: bool, connect_timeout: float, brief: bool = False, **options: Any
    ) -> None:
        """A `brief` one waits for no answer longer than it does while connecting."""
        self.label, self._needs_tls = label, needs_tls
        self._received = bytearray()
        self._is_patient = False
        self.warnings = 0  # of the last statement
        super().__init__(connect_timeout=connect_timeout, read_timeout=connect_timeout, **options)
        self._is_patient = not brief
        self._sock.settimeout(SPELL_SECONDS)

    def results(self, sql: str) -> list[Result]:
        found = []
        self.query(sql)
        while True:
            result = self._result
            fields = tuple(map(MysqlField.of, result.fields)) if result.field_count else ()
            found.append(Result(fields, result.rows or (), result.affected_rows))
            self.warnings = result.warning_count
            if not result.has_next:
                return found
            self.next_result()

    def blocks(self, sql: str, most_rows: int) -> Iterator[Block]:
        """The rows of one SELECT. Nothing is read ahead, so a slow taker holds the server back."""
        self.query(sql, unbuffered=True)
        self._result.unbuffered_active = False  # or PyMySQL would read the rest when the result is collected
        while not (block := self._block(most_rows)).is_last:
            yield block
        yield block

    def send_file(self, sql: str, content: memoryview) -> int:
        """Runs LOAD DATA LOCAL with this content, whatever file the server asks for, and counts the rows.

        PyMySQL's own `local_infile` stays off, since it would give the server any file that it names.
        """
        self._execute_command(COMMAND.COM_QUERY, sql)  # type: ignore[attr-defined]
        self._read_packet()  # type: ignore[no-untyped-call]
        for start in range(0, len(content), _PACKET_OF_FILE):
            self.write_packet(content[start : start + _PACKET_OF_FILE])
        self.write_packet(b"")
        count: int = self.next_result()
        self.warnings = self._result.warning_count
        return count

    @property
    def number(self) -> int:
        """The server's for this session."""
        return int(self.server_thread_id[0])

    def hang_up(self) -> None:
        self._force_close()  # type: ignore[attr-defined]

    def _block(self, most_rows: int) -> Block:
        starts: list[int] = []
        end = _walk(self._received, 0, starts)
        while not (starts and (len(starts) > most_rows or end > BATCH_BYTES or self._ends_result(starts[-1]))):
            if self._received[end : end + 3] == b"\xff\xff\xff":
                if not starts:
                    return self._long_row()
                break
            self._receive()
            end = _walk(self._received, end, starts)
        data, is_last = self._received, self._ends_result(starts[-1]) and len(starts) <= most_rows + 1
        if is_last:
            closing = bytes(data[starts.pop() + HEADER : end])
            if closing[0] == _ERROR:
                del data[:end]
                raise_mysql_exception(closing)
            self.warnings = int.from_bytes(closing[1:3], "little")
        elif len(starts) > most_rows:
            starts, end = starts[:most_rows], starts[most_rows]
        self._received = data[end:]
        return Block(data, starts, is_last)

    def _ends_result(self, start: int) -> bool:
        """A row can begin with the byte that marks the end only if it is long enough to be continued."""
        return self._received[start + HEADER] in (_END, _ERROR)

    def _long_row(self) -> Block:
        data, length = bytearray(HEADER), _CONTINUED
        while length == _CONTINUED:
            length = int.from_bytes(self._read_bytes(HEADER)[:3], "little")
            data += self._read_bytes(length)
        return Block(data, [0], is_last=False)

    def _request_authentication(self) -> None:
        # Only now is it known whether the server has TLS. PyMySQL's releases differ in what they do if it has not.
        if not self.server_capabilities & CLIENT.SSL:
            if self._needs_tls:
                raise RowgateError(f"{self.label} requires TLS, which the server does not offer.")
            self.ssl = False
            self.client_flag &= ~CLIENT.SSL
        super()._request_authentication()  # type: ignore[misc]

    def _read_bytes(self, count: int) -> bytes:
        while len(self._received) < count:
            self._receive()
        data = bytes(self._received[:count])
        del self._received[:count]
        return data

    def _write_bytes(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._patiently(self._sock.send, rest) :]

    def _receive(self) -> None:
        self._received += self._patiently(self._sock.recv, _RECEIVED_AT_ONCE)

    def _patiently(self, socket_call: Callable[[Any], T], argument: object) -> T:
        if not self._is_patient:
            self._sock.settimeout(self.connect_timeout)
        silence = Silence(self.label)
        while True:
            try:
                if done := socket_call(argument):
                    return done
            except OSError as error:
                if isinstance(error, TimeoutError) and error.errno is None:  # Python's own, and not the network's
                    if not self._is_patient:
                        raise pymysql.OperationalError(CR.CR_CONN_HOST_ERROR, "the server does not answer") from None
                    silence.check()
                    continue
            self.hang_up()
            raise pymysql.OperationalError(CR.CR_SERVER_LOST, "the connection was lost")


def _walk(data: bytearray, start: int, starts: list[int]) -> int:
    """Adds where each whole packet starts, up to any that is continued, and gives the end of the last."""
    add, last = starts.append, len(data) - HEADER
    while start < last:
        length = data[start]
        if data[start + 1] or data[start + 2]:
            length += data[start + 1] << 8 | data[start + 2] << 16
            if length == _CONTINUED:
                break
        if start + length > last:
            break
        add(start)
        start += length + HEADER
    return start
