#!/usr/bin/env python3
# /// script
# requires-python = ">=3.11"
# dependencies = ["boto3", "httpx", "standardwebhooks"]
# ///
"""Deploys Hookspan to the emulator at AWS_ENDPOINT_URL, and follows one event from the intake queue to a
receiver that verifies it, and to the dead-letter queue by way of a receiver that fails.
"""

import argparse
import json
import os
import queue
import secrets
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import boto3
import httpx
from standardwebhooks import Webhook

import stack

PATIENCE_SECONDS = 120
arrivals: queue.Queue[tuple[dict[str, str], bytes]] = queue.Queue()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/healthy":
            arrivals.put((dict(self.headers), body))
        else:
            say("the broken receiver got an attempt, and answered 500")
        self.send_response(204 if self.path == "/healthy" else 500)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


def say(text: str) -> None:
    print(f"{time.strftime('%H:%M:%S')}  {text}", flush=True)


def deploy(options: argparse.Namespace) -> None:
    script = Path(__file__).with_name("deploy-local")
    parameters = ["RetrySchedule=1s,2s", f"AllowNetworks={options.allow_networks}"]
    steps = [] if options.no_build else [["build"]]
    for step in [*steps, ["deploy", options.stack, *parameters]]:
        if subprocess.run([script, *step], stdout=sys.stderr, check=False).returncode:
            sys.exit(f"error: infra/deploy-local {step[0]} failed")


def set_up(outputs: dict[str, str], project: str, receiver: str) -> str:
    """Gives the healthy endpoint's signing secret."""
    key = boto3.client("secretsmanager").get_secret_value(SecretId=outputs["AdminKeySecretName"])[
        "SecretString"
    ]
    # An emulator tells Function URLs apart by Host, so their names need not resolve.
    headers = {"authorization": f"Bearer {key}", "host": httpx.URL(outputs["ApiUrl"]).netloc.decode()}
    with httpx.Client(
        base_url=os.environ["AWS_ENDPOINT_URL"], headers=headers, timeout=60, trust_env=False
    ) as api:

        def call(method: str, path: str, **body: str) -> Any:
            reply = api.request(method, path, json=body)
            if reply.is_error:
                sys.exit(f"error: {method} {path} gave {reply.status_code}: {reply.text!r}")
            return reply.json()

        call("PUT", "/v1/event-types/payment.settled")
        call("POST", "/v1/projects", id=project)
        call("POST", f"/v1/projects/{project}/endpoints", id="broken", url=f"{receiver}/broken")
        return str(
            call("POST", f"/v1/projects/{project}/endpoints", id="healthy", url=f"{receiver}/healthy")[
                "secret"
            ]
        )


def dead_letter(url: str, project: str) -> str:
    sqs, deadline = boto3.client("sqs"), time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        for message in sqs.receive_message(QueueUrl=url, WaitTimeSeconds=2).get("Messages", []):
            if json.loads(message["Body"])["project"] == project:
                sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
                return message["Body"]
    sys.exit("error: no dead letter came; see the functions' logs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", default="hookspan-local", help="default: %(default)s")
    parser.add_argument("--no-build", action="store_true", help="deploy what infra/deploy-local built last")
    parser.add_argument("--listen", default="127.0.0.1", help="the receivers' address; default: %(default)s")
    parser.add_argument("--receiver-host", help="how the functions reach that address, if by another name")
    parser.add_argument("--allow-networks", default="127.0.0.0/8", help="what holds it; default: %(default)s")
    options = parser.parse_args()
    if not os.environ.get("AWS_ENDPOINT_URL"):
        parser.error("set AWS_ENDPOINT_URL to the address of an emulator, such as http://127.0.0.1:4566")
    region = os.environ.get("AWS_DEFAULT_REGION", "us-east-1")
    boto3.setup_default_session(aws_access_key_id="test", aws_secret_access_key="test", region_name=region)

    deploy(options)
    outputs = stack.outputs(options.stack)
    say(f"deployed {options.stack}, with its API at {outputs['ApiUrl']}")

    server = ThreadingHTTPServer((options.listen, 0), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    project = f"shop-{secrets.token_hex(3)}"
    secret = set_up(
        outputs, project, f"http://{options.receiver_host or options.listen}:{server.server_port}"
    )
    say(f"made project {project}, with a healthy endpoint and a broken one")

    event = json.dumps({"project": project, "type": "payment.settled", "payload": {"amount": "12.50"}})
    boto3.client("sqs").send_message(QueueUrl=outputs["IntakeQueueUrl"], MessageBody=event)
    say(f"put on the intake queue: {event}")

    try:
        headers, body = arrivals.get(timeout=PATIENCE_SECONDS)
    except queue.Empty:
        sys.exit("error: nothing arrived. Can the functions reach this machine? See docs/localstack.md")
    Webhook(secret).verify(body, headers)
    say(f"the healthy receiver verified: {body.decode()}")
    say(f"read off the dead-letter queue: {dead_letter(outputs['DeadLetterQueueUrl'], project)}")


if __name__ == "__main__":
    main()
