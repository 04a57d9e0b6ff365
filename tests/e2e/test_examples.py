"""The programs in examples/, run as their page says."""

import base64
import hmac
import json
import os
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from harness import Project, Receiver, Stack, eventually, hookspan_binary
from harness.verify import verifies

EXAMPLES = Path(__file__).parents[2] / "examples"
ENVELOPE = '{"id":"evt_1", "type":"payment.settled","data":{"amount":12.50,"name":"Zoë 東京"}}'.encode()

every_scheme = pytest.mark.parametrize("scheme", ["standard", "timestamp-body", "timestamp-id-body"])


class Example:
    """A running receiver."""

    def __init__(self, process: subprocess.Popen[bytes], output: Path) -> None:
        self._process = process
        self._output = output
        self.url = self.wait_for(r"listening on (http://127\.0\.0\.1:\d+)")[1] + "/hooks"

    def wait_for(self, line: str) -> re.Match[str]:
        def printed() -> re.Match[str] | None:
            assert self._process.poll() is None, "the example ended"
            return re.search(f"^{line}\n", self._output.read_text(), re.MULTILINE)

        return eventually(printed, lambda: f"{line} in {self._output.read_text()!r}")

    def lines(self) -> list[str]:
        """What it has printed since it began to listen."""
        return self._output.read_text().splitlines()[1:]

    def post(self, headers: dict[str, str], body: bytes = ENVELOPE) -> httpx.Response:
        return httpx.post(self.url, headers=headers, content=body, trust_env=False, timeout=60)


Start = Callable[..., Example]


@pytest.fixture(params=["rust", "node", "python"])
def command(request: pytest.FixtureRequest) -> list[str | Path]:
    commands: dict[str, list[str | Path]] = {
        "rust": [Path(hookspan_binary()).with_name("hookspan-example-receiver")],
        "node": ["node", EXAMPLES / "node-receiver/server.mjs"],
        # -S hides installed packages, since the example claims to need none.
        "python": [sys.executable, "-S", EXAMPLES / "python-receiver/server.py"],
    }
    return commands[request.param]


def environment(scheme: str, *held: str) -> dict[str, str]:
    settings = {"PORT": "0", "WEBHOOK_SCHEME": scheme, "WEBHOOK_SECRETS": ", ".join(held)}
    return {"PATH": os.environ["PATH"], **settings}


@pytest.fixture
def start(command: list[str | Path], tmp_path: Path, cleanup: ExitStack) -> Start:
    def start(scheme: str, *held: str) -> Example:
        output = tmp_path / secrets.token_hex(4)
        with output.open("wb") as stdout:
            process = subprocess.Popen(command, env=environment(scheme, *held), stdout=stdout)
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return Example(process, output)

    return start


def new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def signed(scheme: str, secret: str, *, age: int = 0, body: bytes = ENVELOPE) -> dict[str, str]:
    now = int(time.time()) - age
    headers = {"webhook-id": "dlv_1", "webhook-timestamp": str(now)}
    if scheme == "standard":
        tag = hmac.digest(base64.b64decode(secret[6:]), f"dlv_1.{now}.".encode() + body, "sha256")
        return headers | {"webhook-signature": f"v1,{base64.b64encode(tag).decode()}"}
    ahead = f"{now}." if scheme == "timestamp-body" else f"{now}.dlv_1."
    tag = hmac.digest(secret.encode(), ahead.encode() + body, "sha256")
    return headers | {"X-Signature": f"t={now},v1={tag.hex()}"}


@pytest.mark.serve_only
@every_scheme
def test_a_receiver_takes_real_deliveries_through_a_replay_and_a_rotation(
    start: Start, project: Project, scheme: str
) -> None:
    old, new = new_secret(), new_secret()
    example = start(scheme, old)
    endpoint = project.add_endpoint(example.url, scheme=scheme, secret=old)

    def deliver(payload: bytes) -> tuple[str, str]:
        event = project.publish(payload)
        delivery = project.delivery_of(event, status="succeeded")
        key = event["id"] if scheme == "timestamp-body" else delivery["id"]
        example.wait_for(f"verified {key} payment.settled")
        return delivery["id"], key

    delivery_id, key = deliver('{ "z": 1.10,\r\n"name": "Zoë 🧾" }'.encode())
    project.post(f"/deliveries/{delivery_id}/replay", expect=202)
    example.wait_for(f"duplicate {key} payment.settled")

    endpoint.post("/secret/rotate", secret=new)
    deliver(b'"' + b"x" * (2**20 - 2) + b'"')

    # A change governs attempts within a second. The second signature is then the only one that matches.
    example = start(scheme, new)
    endpoint.patch(url=example.url)
    time.sleep(1)
    deliver(b"null")


@pytest.mark.serve_only
def test_a_receiver_answers_a_test_event_and_does_not_store_it(start: Start, project: Project) -> None:
    secret = new_secret()
    example = start("standard", secret)
    endpoint = project.add_endpoint(example.url, secret=secret)

    test = project.delivery_of(endpoint.post("/test", type="payment.settled"), status="succeeded")
    project.post(f"/deliveries/{test['id']}/replay", expect=202)
    project.wait_for(f"/deliveries/{test['id']}", status="succeeded", attempt_count=2)
    # Neither a payload's own field nor the header, which is not signed, makes a real event a test.
    real = project.delivery_of(project.publish({"test": True}), status="succeeded")
    assert example.post(signed("standard", secret) | {"webhook-test": "true"}).status_code == 204

    example.wait_for("verified dlv_1 payment.settled")
    assert example.lines() == [
        f"test {test['id']} payment.settled",
        f"test {test['id']} payment.settled",
        f"verified {real['id']} payment.settled",
        "verified dlv_1 payment.settled",
    ]


@pytest.mark.serve_only
@every_scheme
def test_a_receiver_refuses_what_was_not_signed_just_now(start: Start, scheme: str) -> None:
    secret = new_secret()
    example = start(f" {scheme.upper()} ", new_secret(), secret)
    good = signed(scheme, secret)
    name = "webhook-signature" if scheme == "standard" else "X-Signature"
    front, back = ENVELOPE.split(b".", 1)

    refusals = {
        "no headers": example.post({}),
        "another secret": example.post(signed(scheme, new_secret())),
        "too old": example.post(signed(scheme, secret, age=600)),
        "too new": example.post(signed(scheme, secret, age=-600)),
        "parsed and written again": example.post(good, json.dumps(json.loads(ENVELOPE)).encode()),
        "cut short": example.post(good | {name: good[name][:-4]}),
        "empty": example.post(good | {name: ""}),
        "cut at a dot": example.post(good | {"webhook-id": f"dlv_1.{front.decode()}"}, back),
    }
    assert {case: reply.status_code for case, reply in refusals.items()} == dict.fromkeys(refusals, 401)
    assert all(reply.text for reply in refusals.values())

    assert example.post(signed(scheme, secret, body=b"[1]"), b"[1]").status_code == 400
    assert example.post(good).status_code == 204
    example.wait_for(f"verified {'evt_1' if scheme == 'timestamp-body' else 'dlv_1'} payment.settled")


@pytest.mark.serve_only
def test_a_receiver_does_not_start_with_a_bad_setting(command: list[str | Path]) -> None:
    for name, env in {
        "WEBHOOK_SECRETS": environment("standard", " ", ""),
        "WEBHOOK_SCHEME": environment("stripe", new_secret()),
    }.items():
        ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, check=False)
        assert ended.returncode != 0
        assert name in ended.stderr


@pytest.mark.stack_only
def test_the_payment_watch_makes_one_event_of_each_stage(
    hookspan: Stack, project: Project, receiver: Receiver
) -> None:
    endpoint = project.add_endpoint(receiver)
    sightings = (EXAMPLES / "payment-watch/sightings.jsonl").read_text().replace("acme", project.id)
    ended = subprocess.run(
        [sys.executable, EXAMPLES / "payment-watch/payment_watch.py"],
        env=os.environ | {"INTAKE_QUEUE_URL": hookspan.outputs["IntakeQueueUrl"]},
        input=f"\ufeff{sightings}\nnot json\n{sightings}".replace("\n", "\r\n").encode(),
        capture_output=True,
        check=False,
    )
    assert (ended.returncode, re.findall(rb"^line \d+", ended.stderr, re.MULTILINE)) == (1, [b"line 6"])

    arrivals = receiver.wait_for(4)
    assert all(verifies(arrival, endpoint.secret) for arrival in arrivals)
    assert sorted((arrival.json["data"]["payment"], arrival.json["type"]) for arrival in arrivals) == [
        ("pay_1", "payment.detected"),
        ("pay_1", "payment.finalized"),
        ("pay_1", "payment.settled"),
        ("pay_2", "payment.detected"),
    ]
    receiver.stays_at(4)
    assert hookspan.messages("Faults", project.id) == []
