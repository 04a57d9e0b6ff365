#!/usr/bin/env python3
# /// script
# requires-python = ">=3.11"
# dependencies = ["boto3"]
# ///
"""Lists, redrives or deletes the messages on a Hookspan stack's faults queue.

SQS's own redrive cannot do it: that knows where a message came from only if SQS itself moved it.
"""

import argparse
import json
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

import boto3
from botocore.exceptions import BotoCoreError, ClientError

import stack

if TYPE_CHECKING:
    from types_boto3_sqs import SQSClient
    from types_boto3_sqs.type_defs import MessageTypeDef

HOLD_SECONDS = 600
MESSAGE_BYTES = 1 << 20
MOVED_BY_SQS = "received too many times without being processed"


@dataclass
class Fault:
    id: str
    queue: str
    reason: str
    body: str
    receipt: str

    @classmethod
    def of(cls, message: "MessageTypeDef") -> "Fault":
        noted = {
            name: value.get("StringValue", "") for name, value in message.get("MessageAttributes", {}).items()
        }
        is_work = fields(message["Body"]).keys() == {"format", "message"}
        return cls(
            id=noted.get("message_id", message["MessageId"]),
            queue=noted.get("queue", "retries" if is_work else "intake"),
            reason=noted.get("reason", MOVED_BY_SQS),
            body=message["Body"],
            receipt=message["ReceiptHandle"],
        )

    def keyed_body(self) -> str:
        """An event's default idempotency key is its message id, and a redrive gives it a new one.

        The old id is spliced in as text, so that the payload's bytes stay as they were published.
        """
        event = fields(self.body)
        if not event or "idempotency_key" in event:
            return self.body
        keyed = self.body.replace("{", f'{{"idempotency_key":{json.dumps(self.id)},', 1)
        return keyed if len(keyed.encode()) <= MESSAGE_BYTES else self.body


def fields(body: str) -> dict[str, object]:
    try:
        # A payload may hold a number that is too long for Python's int.
        parsed = json.loads(body.removeprefix("\ufeff"), parse_int=str)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def hold(sqs: "SQSClient", url: str, limit: int) -> list[Fault]:
    """Takes them all before any is redriven, since one that is refused again comes straight back."""
    held: dict[str, Fault] = {}
    while len(held) < limit:
        messages = sqs.receive_message(
            QueueUrl=url,
            MaxNumberOfMessages=min(10, limit - len(held)),
            MessageAttributeNames=["All"],
            VisibilityTimeout=HOLD_SECONDS,
            WaitTimeSeconds=1,
        ).get("Messages", [])
        if not messages:
            break
        held |= {message["MessageId"]: Fault.of(message) for message in messages}
    return list(held.values())


def run(options: argparse.Namespace) -> int:
    outputs = stack.outputs(options.stack)
    sqs, faults = boto3.client("sqs"), outputs["FaultsQueueUrl"]
    held = hold(sqs, faults, options.limit)
    wanted = {text.strip().lower() for text in options.ids}
    chosen = [fault for fault in held if not wanted or fault.id.lower() in wanted]
    removed = set()
    try:
        for fault in chosen:
            if options.action == "redrive" and fault.queue == "intake":
                sqs.send_message(QueueUrl=outputs["IntakeQueueUrl"], MessageBody=fault.keyed_body())
            elif options.action == "redrive":
                # Never the deliveries queue, where it would pass for a first attempt.
                sqs.send_message(QueueUrl=outputs["RetriesQueueUrl"], MessageBody=fault.body)
            if options.action != "list":
                sqs.delete_message(QueueUrl=faults, ReceiptHandle=fault.receipt)
                removed.add(fault.receipt)
            line = {"id": fault.id, "queue": fault.queue, "reason": fault.reason}
            print(json.dumps(line | ({"body": fault.body} if options.bodies else {})))
    finally:
        for receipt in {fault.receipt for fault in held} - removed:
            sqs.change_message_visibility(QueueUrl=faults, ReceiptHandle=receipt, VisibilityTimeout=0)

    if len(held) == options.limit:
        print(f"Stopped at {options.limit} messages; --limit raises that.", file=sys.stderr)
    if missing := wanted - {fault.id.lower() for fault in held}:
        print(f"error: not found on the faults queue: {json.dumps(sorted(missing))}", file=sys.stderr)
    return 1 if missing else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["list", "redrive", "delete"])
    parser.add_argument("ids", nargs="*", metavar="ID", help="as list prints them")
    parser.add_argument("--all", action="store_true", help="redrive or delete every message")
    parser.add_argument("--stack", default="hookspan", help="default: %(default)s")
    parser.add_argument(
        "--bodies", action="store_true", help="print the messages too, which may hold payloads"
    )
    parser.add_argument("--limit", type=int, default=1000, help="messages to look at; default: %(default)s")
    options = parser.parse_intermixed_args()
    if options.action != "list" and bool(options.ids) == options.all:
        parser.error(f"{options.action} takes either ids or --all")
    try:
        return run(options)
    except (BotoCoreError, ClientError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    sys.exit(main())
