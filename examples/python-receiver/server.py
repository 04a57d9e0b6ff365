"""A complete receiver: WEBHOOK_SECRETS=whsec_… python3 server.py"""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from verify import SCHEMES, VerificationError, verify

MOST_BYTES = 2 * 1024 * 1024


def setting(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


SCHEME = setting("WEBHOOK_SCHEME", "standard").lower()
SECRETS = [secret.strip() for secret in setting("WEBHOOK_SECRETS").split(",") if secret.strip()]

# Stands for a table with a unique key, from which a worker takes events after the answer has gone.
inbox: set[str] = set()
inbox_lock = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_POST(self) -> None:
        status, text = self.receive()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def receive(self) -> tuple[int, str]:
        length = self.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > MOST_BYTES:
            return 413, "expected a content-length of at most 2 MiB"
        body = self.rfile.read(int(length))
        try:
            delivery_id = verify(SCHEME, SECRETS, dict(self.headers), body)
        except VerificationError as error:
            return 401, str(error)

        match json.loads(body):
            case {"id": str(event_id), "type": str(event_type)} as event:
                key = delivery_id or event_id
            case _:
                return 400, "expected an endpoint with body: envelope"
        with inbox_lock:
            # A test event tells of nothing that happened. This mark is signed, and its header is not.
            if event.get("test"):
                print("test", key, event_type, flush=True)
                return 204, ""
            print("duplicate" if key in inbox else "verified", key, event_type, flush=True)
            inbox.add(key)
        return 204, ""


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    # Deliveries come in bursts, and the default is 5.
    request_queue_size = 128


if __name__ == "__main__":
    if SCHEME not in SCHEMES:
        sys.exit(f"WEBHOOK_SCHEME must be one of {', '.join(SCHEMES)}")
    if not SECRETS:
        sys.exit("WEBHOOK_SECRETS must hold the endpoint's secret")
    with Server((setting("WEBHOOK_HOST", "127.0.0.1"), int(setting("PORT", "3000"))), Handler) as server:
        host, port = server.socket.getsockname()
        print(f"listening on http://{host}:{port}", flush=True)
        server.serve_forever()
