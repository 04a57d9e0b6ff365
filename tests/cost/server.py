"""HTTP on loopback, in one thread. A request is handed over unanswered, so the meter chooses when it ends."""

import selectors
import socket
import ssl
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from io import BufferedReader
from math import ceil

PACKET_BYTES = 1448
PACKET_HEADER_BYTES = 52
# Where Linux's tcp_info has the counts of bytes and packets received.
TCP_INFO = struct.Struct("128x Q 4x I")


@dataclass
class Connection:
    port: int
    socket: socket.socket
    reader: BufferedReader
    counted_bytes: int = 0

    def new_wire_bytes(self) -> int:
        """What has arrived since the last call, with TLS and as packets of the Internet's size."""
        info = self.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_INFO.size)
        byte_count, packets = TCP_INFO.unpack(info)
        before = self.counted_bytes
        self.counted_bytes = byte_count + PACKET_HEADER_BYTES * max(packets, ceil(byte_count / PACKET_BYTES))
        return int(self.counted_bytes - before)


@dataclass
class Request:
    connection: Connection
    path: str
    headers: dict[str, str]
    body: bytes

    def answer(self, status: int, body: bytes = b"", headers: Mapping[str, str] | None = None) -> None:
        fields = {"content-length": len(body), **(headers or {})}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.connection.socket.sendall(f"HTTP/1.1 {status} -\r\n{head}\r\n".encode() + body)


class Server:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()

    def listen(self, tls: ssl.SSLContext | None = None) -> int:
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._selector.register(listener, selectors.EVENT_READ, tls)
        return int(listener.getsockname()[1])

    def poll(self, timeout: float) -> list[Request] | None:
        """`None` if no socket had anything new."""
        ready = self._selector.select(timeout)
        requests = []
        for key, _ in ready:
            assert isinstance(key.fileobj, socket.socket)
            if not isinstance(key.data, Connection):
                self._accept(key.fileobj, key.data)
            elif request := _read(key.data):
                requests.append(request)
            else:
                self._drop(key)
        return requests if ready else None

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            self._drop(key)
        self._selector.close()

    def _accept(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        client, _ = listener.accept()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            client = tls.wrap_socket(client, server_side=True)
        connection = Connection(listener.getsockname()[1], client, client.makefile("rb"))
        self._selector.register(client, selectors.EVENT_READ, connection)

    def _drop(self, key: selectors.SelectorKey) -> None:
        assert isinstance(key.fileobj, socket.socket)
        self._selector.unregister(key.fileobj)
        key.fileobj.close()


def _read(connection: Connection) -> Request | None:
    """`None` if the client has gone. A client that has begun a request ends it without the meter's help."""
    reader = connection.reader
    try:
        start = reader.readline().decode()
    except ConnectionResetError:
        return None
    if not start:
        return None
    fields = (line.decode().partition(":") for line in iter(lambda: reader.readline().strip(), b""))
    headers = {name.lower(): value.strip() for name, _, value in fields}
    return Request(connection, start.split()[1], headers, reader.read(int(headers.get("content-length", 0))))
