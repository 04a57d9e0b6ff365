"""The `hookspan` command as a user runs it, and an API that answers as a test tells it to."""

import json
import os
import pty
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from .api import Json
from .serve import hookspan_binary
from .waiting import PATIENCE, eventually


@dataclass
class Ran:
    stdout: bytes
    err: str

    @property
    def out(self) -> str:
        return self.stdout.decode()

    @property
    def lines(self) -> list[Json]:
        return [json.loads(line) for line in self.stdout.splitlines()]


class Running:
    """A command that goes on until it is stopped."""

    def __init__(self, command: list[str], env: dict[str, str]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = (Path(self._folder.name) / name for name in ("out", "err"))
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=out, stderr=err)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.process, self._folder:
            self.process.kill()

    @property
    def printed(self) -> Ran:
        return Ran(self._out.read_bytes(), self._err.read_text())

    def says(self, words: str, times: int = 1) -> str:
        """All that it has printed, once that holds `words`."""

        def probe() -> str | None:
            ended = self.process.poll() is not None
            text = self.printed.out + self.printed.err
            assert not ended or text.count(words) >= times, f"it ended without {words!r}:\n{text}"
            return text if text.count(words) >= times else None

        return eventually(probe, lambda: f"{words!r} in {self.printed}")

    def feed(self, text: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(text.encode())
        self.process.stdin.flush()

    def ends(self, code: int = 0, by: signal.Signals | None = None) -> Ran:
        if by:
            self.process.send_signal(by)
        assert self.process.wait(PATIENCE) == code, self.printed
        return self.printed


class Command:
    def __init__(self, env: dict[str, str] | None = None, /, **more: str) -> None:
        self.env = (env or {}) | more

    def __call__(self, *words: Any, stdin: bytes | str = b"", code: int = 0) -> Ran:
        given = stdin.encode() if isinstance(stdin, str) else stdin
        ran = subprocess.run(
            self.line(*words), env=self.env, input=given, capture_output=True, timeout=PATIENCE
        )
        assert ran.returncode == code, ran
        return Ran(ran.stdout, ran.stderr.decode())

    def line(self, *words: Any) -> list[str]:
        return [hookspan_binary(), *map(str, words)]

    def json(self, *words: Any, **options: Any) -> Json:
        return json.loads(self(*words, "--json", **options).stdout)

    def start(self, *words: Any) -> Running:
        return Running(self.line(*words), self.env)

    def on_terminal(self, *words: Any, typing: str = "") -> str:
        """All that a terminal is sent."""
        terminal, device = pty.openpty()
        env = self.env | {"TERM": "xterm"}
        shown = b""
        with subprocess.Popen(self.line(*words), env=env, stdin=device, stdout=device, stderr=device):
            os.close(device)
            os.write(terminal, typing.encode())
            # Reading fails once the other end is closed.
            with suppress(OSError):
                while chunk := os.read(terminal, 65536):
                    shown += chunk
        os.close(terminal)
        return shown.decode()


@dataclass
class Call:
    method: str
    path: str
    query: dict[str, str]
    body: bytes
    headers: dict[str, str]

    @property
    def json(self) -> Json:
        return json.loads(self.body)


def problem(status: int, code: str, detail: str = "as scripted") -> tuple[int, Json]:
    return status, {"status": status, "code": code, "detail": detail}


class ScriptedApi(ThreadingHTTPServer):
    """For what a sound deployment never does. It has a path prefix, as an emulator's Function URL has."""

    PREFIX = "/some/prefix"

    def __init__(self, answer: Callable[[Call], tuple[int, Json]]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        # HTTPServer's own binding would look the address up in DNS.
        self.socket.bind(("127.0.0.1", 0))
        self.server_activate()
        self.answer = answer
        self.calls: list[Call] = []
        self.lock = threading.Lock()
        url = f"http://127.0.0.1:{self.socket.getsockname()[1]}{self.PREFIX}"
        self.command = Command(HOOKSPAN_URL=url, HOOKSPAN_API_KEY="scripted", HOOKSPAN_PROJECT="acme")
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedApi

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        assert url.path.startswith(ScriptedApi.PREFIX)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        path = url.path.removeprefix(ScriptedApi.PREFIX)
        call = Call(self.command, path, dict(parse_qsl(url.query)), body, headers)
        with self.server.lock:
            self.server.calls.append(call)
            status, reply = self.server.answer(call)
        sent = reply if isinstance(reply, bytes) else json.dumps(reply, ensure_ascii=False).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(sent)))
        self.end_headers()
        self.wfile.write(sent)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass
