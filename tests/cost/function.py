"""A function's process, under a local Lambda Runtime API."""

import json
import re
import subprocess
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from server import Request, Server


class Function:
    def __init__(self, program: Path, environment: Mapping[str, str], server: Server, folder: Path) -> None:
        self.port = server.listen()
        self.log = folder / f"{uuid.uuid4()}.log"
        self.reply: Request | None = None
        self._next: Request | None = None
        self._event: tuple[bytes, dict[str, str]] | None = None
        runtime = {
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self.port}",
            "AWS_LAMBDA_FUNCTION_NAME": "measured",
            "AWS_LAMBDA_FUNCTION_VERSION": "1",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "128",
        }
        with self.log.open("wb") as log:
            self.started = time.perf_counter()
            self._process = subprocess.Popen(
                [program], env={**environment, **runtime}, stdout=log, stderr=log
            )

    def invoke(self, event: bytes, deadline: float) -> None:
        headers = {
            "lambda-runtime-aws-request-id": str(uuid.uuid4()),
            "lambda-runtime-deadline-ms": str(round(deadline * 1000)),
            "lambda-runtime-invoked-function-arn": "arn:aws:lambda:us-east-1:000000000000:function:measured",
        }
        self.reply, self._event = None, (event, headers)
        self._hand_over()

    def take(self, request: Request) -> None:
        """A request to the Runtime API."""
        if request.path.endswith("/next"):
            self._next = request
            self._hand_over()
        elif request.path.endswith("/response"):
            self.reply = request
            request.answer(202)
        else:
            raise RuntimeError(f"the function failed: {request.body.decode()}\n{self.log.read_text()}")

    def _hand_over(self) -> None:
        if self._next and self._event:
            self._next.answer(200, *self._event)
            self._next = self._event = None

    def is_ready(self) -> bool:
        return self._next is not None

    def is_asleep(self) -> bool:
        if self._process.poll() is not None:
            raise RuntimeError(f"the function ended:\n{self.log.read_text()}")
        return self._proc("stat").rpartition(")")[2].split()[0] == "S"

    def cpu(self) -> float:
        return int(self._proc("schedstat").split()[0]) / 1e9

    def peak_megabytes(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", self._proc("status"))[0]) / 1024

    def _proc(self, name: str) -> str:
        return Path(f"/proc/{self._process.pid}/{name}").read_text()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def url_event(method: str, target: str, headers: Mapping[str, str], body: Any = None) -> Any:
    """What a Function URL makes of a request."""
    url = urlsplit(target)
    return {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": url.path,
        "rawQueryString": url.query,
        "headers": {"host": "measured.invalid", "content-type": "application/json", **headers},
        "requestContext": {"stage": "$default", "timeEpoch": 0, "http": {"method": method}},
        "body": "" if body is None else compact(body),
        "isBase64Encoded": False,
    }


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
