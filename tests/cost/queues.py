"""SQS and Lambda's pollers. The meter plays both itself, since delays must run on its own clock."""

import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from clock import Clock
from usage import Call, Usage, total

REQUEST_BYTES = 64 * 1024
MESSAGES_A_REQUEST = 10


@dataclass
class Message:
    body: str
    visible_at: float
    fair: bool
    receives: int = 0
    id: str = field(default_factory=lambda: str(uuid.uuid4()))


def requests(messages: list[Message], *, with_bodies: bool) -> Usage:
    """What sending, receiving, hiding or deleting these takes."""
    usages = []
    for start in range(0, len(messages), MESSAGES_A_REQUEST):
        batch = messages[start : start + MESSAGES_A_REQUEST]
        byte_count = sum(len(message.body.encode()) for message in batch) if with_bodies else 1
        unit = "fair queue requests" if any(message.fair for message in batch) else "queue requests"
        usages.append({unit: ceil(byte_count / REQUEST_BYTES)})
    return total(usages)


class Queues:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.messages: defaultdict[str, list[Message]] = defaultdict(list)

    def visible(self, queue: str) -> list[Message]:
        return [message for message in self.messages[queue] if message.visible_at <= self._clock.now]

    def answer(self, operation: str, request: Any) -> tuple[Any, Call]:
        queue, now = request["QueueUrl"].rpartition("/")[2], self._clock.now
        entries = request.get("Entries", [])
        reply: Any = {"Successful": [{"Id": entry["Id"]} for entry in entries], "Failed": []}
        match operation:
            case "SendMessageBatch":
                sent = [
                    Message(
                        entry["MessageBody"], now + entry.get("DelaySeconds", 0), "MessageGroupId" in entry
                    )
                    for entry in entries
                ]
                self.messages[queue] += sent
                usage = requests(sent, with_bodies=True)
            case "ChangeMessageVisibilityBatch":
                waits = {entry["ReceiptHandle"]: entry["VisibilityTimeout"] for entry in entries}
                hidden = [message for message in self.messages[queue] if message.id in waits]
                for message in hidden:
                    message.visible_at = now + waits[message.id]
                usage = requests(hidden, with_bodies=False)
            case "GetQueueAttributes":
                reply = {"Attributes": {"ApproximateNumberOfMessages": str(len(self.visible(queue)))}}
                usage = {"queue requests": 1}
            case _:
                raise NotImplementedError(f"the price of {operation}")
        return reply, Call(operation, queue, usage, "queue")

    def receive(self, queue: str, batch: list[Message]) -> Any:
        """The event that a mapping makes of these."""
        records = []
        for message in batch:
            message.receives += 1
            records.append(
                {
                    "messageId": message.id,
                    "receiptHandle": message.id,
                    "body": message.body,
                    "attributes": {"ApproximateReceiveCount": str(message.receives)},
                    "eventSourceARN": f"arn:aws:sqs:us-east-1:000000000000:{queue}",
                }
            )
        return {"Records": records}

    def settle(self, queue: str, batch: list[Message], reply: Any) -> Usage:
        """Deletes what the function did not keep. Gives all that the mapping used for the batch."""
        kept = {failure["itemIdentifier"] for failure in reply["batchItemFailures"]}
        done = {message.id: message for message in batch if message.id not in kept}
        self.messages[queue] = [message for message in self.messages[queue] if message.id not in done]
        return total([requests(batch, with_bodies=True), requests(list(done.values()), with_bodies=False)])
