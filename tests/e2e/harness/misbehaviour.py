"""Ways for a receiver to answer badly."""

import socket
import struct
from threading import Event

from .receiver import Misbehaviour


def hang(connection: socket.socket, closed: Event) -> None:
    closed.wait()


def reset(connection: socket.socket, closed: Event) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(connection.detach())


def drip_headers(connection: socket.socket, closed: Event) -> None:
    connection.sendall(b"HTTP/1.1 200 OK\r\nx-drip: ")
    while not closed.wait(0.2):
        connection.sendall(b"x")


def say(reply: bytes) -> Misbehaviour:
    """Sends these bytes and hangs up."""
    return lambda connection, _: connection.sendall(reply)


def endless(status: int, chunk: int, pause: float) -> Misbehaviour:
    def answer(connection: socket.socket, closed: Event) -> None:
        connection.sendall(b"HTTP/1.1 %d Endless\r\n\r\n" % status)
        while not closed.wait(pause):
            connection.sendall(b"x" * chunk)

    return answer
