"""A MiniStack of the meter's own, for DynamoDB and Secrets Manager."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import Any

from template import ROOT


class Emulator:
    def __init__(self, port: int) -> None:
        self.port = port

    def exchange(self, headers: Mapping[str, str], body: bytes) -> tuple[int, bytes]:
        connection = HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(
                "POST", "/", body, {name: headers[name] for name in ("x-amz-target", "content-type")}
            )
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def call(self, target: str, request: Any) -> None:
        headers = {"x-amz-target": target, "content-type": "application/x-amz-json-1.0"}
        status, reply = self.exchange(headers, json.dumps(request).encode())
        if status != 200:
            raise RuntimeError(f"the emulator refused {target}: {reply.decode()}")


@contextmanager
def emulator() -> Iterator[Emulator]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w+") as log:
        environment = {
            "PATH": os.defpath,
            "TMPDIR": folder,
            "BIND_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(port),
            "SFTP_ENABLED": "0",
            "IOT_MTLS_ENABLED": "0",
            # It would tidy up a Docker daemon's containers.
            "DOCKER_HOST": f"unix://{folder}/no-docker",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        process = subprocess.Popen([ROOT / ".tools/bin/ministack"], env=environment, stdout=log, stderr=log)
        try:
            while not _listens(port):
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"MiniStack did not start:\n{log.read()}")
                time.sleep(0.1)
            yield Emulator(port)
        finally:
            process.kill()
            process.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
