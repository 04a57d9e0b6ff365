"""What an operator, a publisher, the queues' mappings and the sweep's schedule do with the functions."""

import json
import uuid
from typing import Any

import template
from function import url_event
from rig import Rig
from usage import Invocation, total

EVENT_TYPES = ("payment.detected", "payment.settled", "payment.finalized")
CONSUMERS = {"deliveries": "dispatch", "retries": "dispatch", "intake": "intake"}
SWEEP_EVERY = 60
RETRIES_WINDOW = 1


def body_of(invocation: Invocation) -> Any:
    if invocation.reply["statusCode"] >= 300:
        raise RuntimeError(f"{invocation.function} refused a request: {invocation.reply}")
    return json.loads(invocation.reply["body"] or "null")


class Deployment:
    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        # The most messages that a batch of first attempts holds.
        self.fill = template.batch_size("dispatch", "deliveries")
        self._next_sweep = self._next_retries = rig.clock.now
        for name in EVENT_TYPES:
            self.api("PUT", f"/v1/event-types/{name}", {})
        self._publisher = self._bearer(self.api("POST", "/v1/keys", {"scope": "publish"})["key"])

    @staticmethod
    def _bearer(key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def api(self, method: str, target: str, body: Any = None) -> Any:
        return body_of(
            self.rig.invoke("api", url_event(method, target, self._bearer(self.rig.admin_key), body))
        )

    def add_project(self, endpoints: int = 1, **fields: Any) -> str:
        project = f"customer-{uuid.uuid4().hex[:6]}"
        self.api("POST", "/v1/projects", {"id": project})
        for _ in range(endpoints):
            self.add_endpoint(project, **fields)
        return project

    def add_endpoint(self, project: str, **fields: Any) -> str:
        fields = {"url": self.rig.add_receiver(), **fields}
        return str(self.api("POST", f"/v1/projects/{project}/endpoints", fields)["id"])

    def publish_request(self, event: dict[str, Any]) -> Any:
        """Takes an event in the form that a batch holds."""
        body, headers = dict(event), dict(self._publisher)
        if key := body.pop("idempotency_key", None):
            headers["idempotency-key"] = key
        return url_event("POST", f"/v1/projects/{body.pop('project')}/events", headers, body)

    def publish(self, event: dict[str, Any]) -> Invocation:
        invocation = self.rig.invoke("ingest", self.publish_request(event))
        body_of(invocation)
        return invocation

    def publish_batch(self, events: list[dict[str, Any]], function: str = "ingest") -> Invocation:
        request = url_event("POST", "/v1/events/batch", self._publisher, {"events": events})
        invocation = self.rig.invoke(function, request)
        if refused := [result for result in body_of(invocation)["results"] if result["status"] != 202]:
            raise RuntimeError(f"a batch's event was refused: {refused[0]}")
        return invocation

    def consume(self, queue: str, most: int) -> Invocation:
        batch = self.rig.queues.visible(queue)[:most]
        invocation = self.rig.invoke(CONSUMERS[queue], self.rig.queues.receive(queue, batch))
        invocation.usage = total([invocation.usage, self.rig.queues.settle(queue, batch, invocation.reply)])
        return invocation

    def sweep(self) -> Invocation:
        return self.rig.invoke("sweep", {})

    def catch_up(self, *, whole_batches: bool = False) -> None:
        """Runs what is due now."""
        queues, clock = self.rig.queues, self.rig.clock
        while len(queues.visible("deliveries")) >= (self.fill if whole_batches else 1):
            self.consume("deliveries", self.fill)
        if clock.now >= self._next_retries and queues.visible("retries"):
            self.consume("retries", template.batch_size("dispatch", "retries"))
            self._next_retries = clock.now + RETRIES_WINDOW
        if clock.now >= self._next_sweep:
            self._next_sweep = clock.now + SWEEP_EVERY
            self.sweep()

    def wait(self, seconds: float) -> None:
        clock = self.rig.clock
        until = clock.now + seconds
        while clock.now < until:
            self.catch_up()
            clock.move_to(min(until, clock.now + 1))
