"""Compares `hookspan publish` with the batch route's own rate.

    python3 tests/bench/publish_ratio.py target/release/hookspan

Each run gets a new `serve` with one project and no endpoint, so that only publishing is measured. The route's
own rate is that of ready-made batches, posted over as many connections as `publish` uses.
"""

import http.client
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

EVENTS = 100_000
PAYLOAD_BYTES = 1024
BATCH = 100
CONNECTIONS = 8
ROUNDS = 5
KEY = "the-benchmarks-admin-key"


@contextmanager
def serving(hookspan: str) -> Iterator[str]:
    """Gives the address."""
    with tempfile.TemporaryDirectory() as data:
        command = [hookspan, "serve", "--dev", "--listen", "127.0.0.1:0", "--data", data, "--api-key", KEY]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as serve:
            try:
                listening = serve.stdout and re.search(r"http://(\S+)", serve.stdout.readline())
                if not listening:
                    sys.exit("serve did not start")
                yield listening[1]
            finally:
                serve.kill()


def post_all(address: str, bodies: list[bytes]) -> None:
    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
    with closing(http.client.HTTPConnection(address)) as connection:
        for body in bodies:
            connection.request("POST", "/v1/events/batch", body, headers)
            if connection.getresponse().read().count(b'"status":202') != BATCH:
                sys.exit("an event was not accepted")


def route_rate(hookspan: str, bodies: list[bytes]) -> float:
    with serving(hookspan) as address, ThreadPoolExecutor(CONNECTIONS) as pool:
        started = time.monotonic()
        list(pool.map(lambda share: post_all(address, bodies[share::CONNECTIONS]), range(CONNECTIONS)))
        return EVENTS / (time.monotonic() - started)


def command_rate(hookspan: str, file: Path) -> float:
    with serving(hookspan) as address:
        command = [
            hookspan,
            "publish",
            "--api-url",
            f"http://{address}",
            "--api-key",
            KEY,
            "--file",
            str(file),
        ]
        started = time.monotonic()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return EVENTS / (time.monotonic() - started)


def line(number: int) -> bytes:
    payload = {"n": f"{number:08}", "pad": "x" * (PAYLOAD_BYTES - len('{"n": "00000000", "pad": ""}'))}
    return json.dumps({"project": "demo", "type": "payment.settled", "payload": payload}).encode()


def main(hookspan: str) -> None:
    lines = [line(number) for number in range(EVENTS)]
    bodies = [
        b'{"events":[%b]}' % b",".join(lines[start : start + BATCH]) for start in range(0, EVENTS, BATCH)
    ]
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
        file.write(b"\n".join(lines))
        file.flush()
        ratios = []
        for _ in range(ROUNDS):
            route, command = route_rate(hookspan, bodies), command_rate(hookspan, Path(file.name))
            ratios.append(command / route)
            print(f"route {route:8,.0f}/s   publish {command:8,.0f}/s   {ratios[-1]:4.0%}", flush=True)
    print(f"median {statistics.median(ratios):.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
