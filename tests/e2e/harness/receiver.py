"""A webhook receiver that records what arrives and answers as a test tells it to."""

import json
import os
import secrets
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .waiting import eventually, stays

# Where receivers listen, and the one address that deployments are allowed to send to.
HOST = os.environ.get("E2E_RECEIVER_HOST", "127.0.0.1")


@dataclass
class Arrival:
    target: str
    headers: Message
    body: bytes
    at: float
    # What it was answered, if that was an Answer.
    status: int | None = None

    @property
    def id(self) -> str:
        return self.headers["webhook-id"]

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass
class Answer:
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    delay: float = 0


# Takes over the connection once the request is read. The event is set when the receiver closes.
Misbehaviour = Callable[[socket.socket, threading.Event], None]
Reaction = int | Answer | Misbehaviour


class Receiver(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, tls: ssl.SSLContext | None = None, host: str = HOST) -> None:
        super().__init__((host, 0), _Handler, bind_and_activate=False)
        # HTTPServer's own binding would look the address up in DNS.
        self.socket.bind((host, 0))
        self.server_activate()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.port: int = self.socket.getsockname()[1]
        # A late retry of another test can reach a port that is used again, but it will not know this path.
        self.path = f"/{secrets.token_hex(8)}"
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}{self.path}"
        self.arrivals: list[Arrival] = []
        self.connections = 0
        self.closed = threading.Event()
        self._lock = threading.Lock()
        self._choose: Callable[[Arrival], Reaction] = lambda _: 200
        threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True).start()

    def answers(self, *reactions: Reaction) -> None:
        """Reacts in these ways in turn, and in the last from then on."""
        left = list(reactions)
        self.decides(lambda _: left.pop(0) if len(left) > 1 else left[0])

    def decides(self, choose: Callable[[Arrival], Reaction]) -> None:
        self._choose = choose

    def wait_for(self, count: int = 1) -> list[Arrival]:
        """All arrivals, once there are at least so many."""
        eventually(
            lambda: len(self.arrivals) >= count, lambda: f"{count} requests, and got {len(self.arrivals)}"
        )
        return list(self.arrivals)

    def wait_for_events(self, events: Iterable[Any]) -> list[Arrival]:
        """For each event, the first request that carried it and was answered 2xx."""
        wanted = [{delivery["id"] for delivery in event["deliveries"]} for event in events]
        taken: dict[str, Arrival] = {}

        def missing() -> int:
            for arrival in list(self.arrivals):
                if arrival.status is not None and 200 <= arrival.status < 300:
                    taken.setdefault(arrival.id, arrival)
            return sum(taken.keys().isdisjoint(ids) for ids in wanted)

        eventually(lambda: not missing(), lambda: f"{missing()} more of {len(wanted)} events")
        return [next(taken[delivery] for delivery in ids if delivery in taken) for ids in wanted]

    def gets(self, event: Any) -> Arrival:
        return self.wait_for_events([event])[0]

    def stays_at(self, count: int, seconds: float = 3) -> None:
        stays(lambda: len(self.arrivals) == count, f"the receiver had {count} requests", seconds)

    def close(self) -> None:
        self.closed.set()
        self.shutdown()
        self.server_close()

    def record(self, arrival: Arrival) -> Answer | Misbehaviour:
        with self._lock:
            chosen = self._choose(arrival)
            reaction = Answer(chosen) if isinstance(chosen, int) else chosen
            arrival.status = reaction.status if isinstance(reaction, Answer) else None
            self.arrivals.append(arrival)
        return reaction

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections += 1
        super().process_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Senders hang up, and refuse certificates, on purpose.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Receiver

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        arrival = Arrival(self.path, self.headers, self.rfile.read(length), time.time())
        if len(arrival.body) < length or self.server.path not in self.path or self.server.closed.is_set():
            self.close_connection = True
            return
        reaction = self.server.record(arrival)
        if not isinstance(reaction, Answer):
            self.close_connection = True
            reaction(self.connection, self.server.closed)
            return
        self.server.closed.wait(reaction.delay)
        self.send_response(reaction.status)
        for name, value in {"content-length": str(len(reaction.body)), **reaction.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reaction.body)

    # A followed redirect would come as a GET.
    do_GET = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        pass
