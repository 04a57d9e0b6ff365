"""The template, deployed to whatever the AWS settings of the environment name."""

import json
import os
import subprocess
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import boto3

from . import leaks
from .api import Json
from .deployment import Deployment
from .waiting import eventually, turn

ROOT = Path(__file__).parents[3]


@cache
def aws(service: str) -> Any:
    assert "E2E_AWS" in os.environ, "run this through tests/run, so that it cannot meet an account by mistake"
    return boto3.client(service)


def _reachable(function_url: str) -> str:
    """MiniStack names its Function URLs as AWS does, and serves them under a path of its own address."""
    host = urlsplit(function_url).netloc
    emulator = os.environ.get("AWS_ENDPOINT_URL")
    if emulator and host.endswith(".on.aws"):
        return f"{emulator}/_aws/lambda-url/{host.split('.')[0]}"
    return function_url.rstrip("/")


def _unpacked(item: Json) -> Json:
    """A large item holds its body and its blob as one DEFLATE stream, which no search can see into."""
    if "z" not in item:
        return item
    both = zlib.decompress(item.pop("z")["B"], -zlib.MAX_WBITS)
    if "n" not in item:
        return item | {"b": {"S": both.decode()}}
    start = int(item.pop("n")["N"])
    return item | {"b": {"S": both[:start].decode()}, "d": {"B": both[start:]}}


class Stack(Deployment):
    """Several test processes may share one. They take turns through files in its folder."""

    def __init__(self, folder: Path, settings: dict[str, str]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.name = folder.name
        self.settings = settings
        self._folder = folder

    def start(self) -> None:
        """The first process to come deploys it and fills its catalogue."""
        with turn(self._folder / "start.lock"):
            first = not (self._folder / "deployed").exists()
            if first:
                self.deploy()
                (self._folder / "deployed").touch()
            self._connect()
            if first:
                self.fill_catalogue()

    def _connect(self) -> None:
        [stack] = aws("cloudformation").describe_stacks(StackName=self.name)["Stacks"]
        self.outputs = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
        self.url = _reachable(self.outputs["ApiUrl"])
        self.publish_url = _reachable(self.outputs["PublishUrl"])
        secret = aws("secretsmanager").get_secret_value(SecretId=self.outputs["AdminKeySecretName"])
        self.admin_key = secret["SecretString"]
        leaks.remember(self.admin_key)

    def deploy(self, **settings: str) -> None:
        self.settings |= settings
        parameters = [f'{name.title().replace("_", "")}="{value}"' for name, value in self.settings.items()]
        parameters += os.environ.get("E2E_PARAMETERS", "").split()
        if os.environ["E2E_AWS"] == "account":
            command = [
                "sam",
                "deploy",
                "--no-confirm-changeset",
                "--stack-name",
                self.name,
                "--parameter-overrides",
            ]
        else:
            command = ["infra/deploy-local", "deploy", self.name]
        command += parameters
        # One at a time, because sam makes its bucket on first use, and to leave CPU for the emulator.
        with turn(self._folder.parent / "deploy.lock"):
            done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def close(self) -> None:
        self.check_logs()

    def delete(self) -> None:
        aws("cloudformation").delete_stack(StackName=self.name)

    def logs(self) -> str:
        """Without the START, END and REPORT lines that Lambda adds."""
        search = {"logGroupName": self.outputs["LogGroupName"], "filterPattern": '-"RequestId:"'}
        pages = list(aws("logs").get_paginator("filter_log_events").paginate(**search))
        assert len(pages[-1]["events"]) < 10_000, "MiniStack gives no second page, so lines would be missed"
        return "\n".join(event["message"] for page in pages for event in page["events"])

    def items(self) -> list[Json]:
        """The whole table as DynamoDB's attributes, with no item packed."""
        scan = aws("dynamodb").get_paginator("scan")
        pages = scan.paginate(TableName=self.outputs["TableName"], ConsistentRead=True)
        return [_unpacked(item) for page in pages for item in page["Items"]]

    def stored(self) -> bytes:
        return repr(self.items()).encode()

    def signing_secret_names(self) -> list[str]:
        prefix = self.outputs["SecretPrefix"]
        pages = aws("secretsmanager").get_paginator("list_secrets").paginate()
        names = [secret["Name"] for page in pages for secret in page["SecretList"]]
        return [name for name in names if name.startswith(prefix) and "endpoints/" in name]

    def enqueue(self, queue: str, *bodies: Json) -> list[str]:
        """Puts messages on `Intake`, `Deliveries` or `Retries` in one call, and gives their ids."""
        entries = [
            {"Id": str(place), "MessageBody": body if isinstance(body, str) else json.dumps(body)}
            for place, body in enumerate(bodies)
        ]
        sent = aws("sqs").send_message_batch(QueueUrl=self._queue_url(queue), Entries=entries)
        assert not sent.get("Failed"), sent["Failed"]
        return [entry["MessageId"] for entry in sorted(sent["Successful"], key=lambda entry: entry["Id"])]

    def purge(self, queue: str) -> None:
        aws("sqs").purge_queue(QueueUrl=self._queue_url(queue))

    @contextmanager
    def unread(self, queue: str) -> Iterator[None]:
        """Turns the queue's event source mapping off while the block runs."""
        found = aws("sqs").get_queue_attributes(QueueUrl=self._queue_url(queue), AttributeNames=["QueueArn"])
        listed = aws("lambda").list_event_source_mappings(EventSourceArn=found["Attributes"]["QueueArn"])
        [mapping] = listed["EventSourceMappings"]
        aws("lambda").update_event_source_mapping(UUID=mapping["UUID"], Enabled=False)
        eventually(
            lambda: aws("lambda").get_event_source_mapping(UUID=mapping["UUID"])["State"] == "Disabled",
            "the mapping to stop",
        )
        try:
            yield
        finally:
            aws("lambda").update_event_source_mapping(UUID=mapping["UUID"], Enabled=True)

    def depth(self, queue: str, states: Sequence[str] = ("", "NotVisible", "Delayed")) -> int:
        names = [f"ApproximateNumberOfMessages{state}" for state in states]
        found = aws("sqs").get_queue_attributes(QueueUrl=self._queue_url(queue), AttributeNames=names)
        return sum(int(found["Attributes"][name]) for name in names)

    def messages(self, queue: str, holding: str) -> list[Json]:
        """What has ever come to `DeadLetter` or `Faults` with that text in its body."""
        url = self._queue_url(queue)
        with turn(self._folder / f"{queue}.lock"), (self._folder / f"{queue}.jsonl").open("a+") as seen:
            while batch := (
                aws("sqs")
                .receive_message(
                    QueueUrl=url, MaxNumberOfMessages=10, MessageAttributeNames=["All"], WaitTimeSeconds=0
                )
                .get("Messages")
            ):
                for message in batch:
                    print(json.dumps(message), file=seen)
                    aws("sqs").delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
            seen.seek(0)
            return [message for message in map(json.loads, seen) if holding in message["Body"]]

    def wait_for_message(self, queue: str, holding: str) -> Json:
        return eventually(lambda: self.messages(queue, holding), f"{holding} on the {queue} queue")[0]

    def _queue_url(self, queue: str) -> str:
        return str(self.outputs[f"{queue}QueueUrl"])
