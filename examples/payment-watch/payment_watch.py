"""Turns sightings of payments into events on Hookspan's intake queue.

    INTAKE_QUEUE_URL=https://sqs… python3 payment_watch.py < sightings.jsonl

Each line of input is one sighting, as a node or a block indexer would report it:

    {"project": "acme", "payment": "pay_1", "amount": "12.50", "confirmations": 1}

The watch keeps no state. It sends every stage that a payment has reached, and the idempotency key makes
each one a single event, so it can crash, miss a block or read one twice.
"""

import json
import os
import sys

import boto3

# The confirmations at which a payment reaches each stage.
STAGES = {"payment.detected": 0, "payment.settled": 1, "payment.finalized": 12}


def messages(sighting: object) -> list[str]:
    match sighting:
        case {
            "project": str(project),
            "payment": str(payment),
            "amount": str(amount),
            "confirmations": int(seen),
        }:
            # A repeated key must come with the same payload bytes, so nothing that changes goes in it.
            event = {"project": project, "payload": {"payment": payment, "amount": amount}}
            return [
                json.dumps({**event, "type": stage, "idempotency_key": f"{payment}:{stage}"})
                for stage, needed in STAGES.items()
                if seen >= needed
            ]
    raise ValueError("expected project, payment and amount as strings, and confirmations as a whole number")


def main() -> int:
    queue_url = os.environ.get("INTAKE_QUEUE_URL", "").strip()
    if not queue_url:
        sys.exit("set INTAKE_QUEUE_URL to the stack's IntakeQueueUrl output")
    sqs = boto3.client("sqs")
    status = 0
    for number, line in enumerate(sys.stdin.buffer, start=1):
        try:
            text = line.decode("utf-8-sig").strip()
            bodies = messages(json.loads(text)) if text else []
        except ValueError as error:
            print(f"line {number}: {error}", file=sys.stderr)
            status = 1
            continue
        for body in bodies:
            sqs.send_message(QueueUrl=queue_url, MessageBody=body)
    return status


if __name__ == "__main__":
    sys.exit(main())
