"""From the start of a process to its first reply, beside a baseline function that makes the same calls."""

import json
import time
from pathlib import Path
from statistics import median
from typing import Any

from deployment import EVENT_TYPES, Deployment
from function import Function, compact
from payloads import Events, payment
from report import print_table
from rig import Rig
from server import Request
from usage import Invocation

RUNS = 41


class Recording:
    """Gives the emulator's first answers again at once, so that its own time is not measured."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._exact: dict[bytes, bytes] = {}
        self._by_operation: dict[str, bytes] = {}
        self.complete = False
        self.calls = 0

    def answer(self, request: Request) -> None:
        operation = request.headers.get("x-amz-target", "")
        if not self.complete:
            self._exact[request.body] = self._by_operation[operation] = self._rig.count(request).reply
        self.calls += 1
        request.answer(200, self._exact.get(request.body, self._by_operation[operation]))


def _start(
    rig: Rig, program: Path, event: bytes, recording: Recording, **more: str
) -> tuple[float, float, int]:
    """Gives the milliseconds that passed, those of CPU, and how many calls were made."""
    environment = rig.environment() | rig.clock.environment | more
    recording.calls, began = 0, time.perf_counter()
    function = Function(program, environment, rig.server, rig.folder)
    try:
        function.invoke(event, rig.clock.now + 60)
        while not function.reply:
            arrived = rig.server.poll(10)
            if arrived is None:
                raise RuntimeError(f"{program} does not reply:\n{function.log.read_text()}")
            for request in arrived:
                function.take(request) if request.connection.port == function.port else recording.answer(
                    request
                )
        took = time.perf_counter() - began
        # The kernel has the whole of a process's CPU time only once it sleeps.
        rig.until_blocked(function)
        reply = json.loads(function.reply.body) or {}
        if reply.get("batchItemFailures") or reply.get("statusCode", 202) != 202:
            raise RuntimeError(f"{program} did not do its work: {reply}")
        return took * 1000, function.cpu() * 1000, recording.calls
    finally:
        function.stop()


def _script(rig: Rig, cold: Invocation, receiver: str) -> Any:
    """The baseline's event."""
    targets = {"Deliver": receiver, "SendMessageBatch": rig.environment()["HOOKSPAN_DELIVERIES_QUEUE"]}
    rounds: list[list[Any]] = [[] for _ in range(cold.rounds)]
    for call in cold.calls:
        target = targets.get(call.operation, rig.name)
        rounds[call.round - 1].append(
            {"operation": call.operation, "target": target, "body": "x" * call.sent_bytes}
        )
    return rounds


def report_cold_start(rig: Rig, baseline: Path) -> None:
    deployment = Deployment(rig)
    events = Events([deployment.add_project()], EVENT_TYPES, 1024, payment)
    deployment.publish(*events.take(1))
    rig.restart("ingest")
    cold = {"ingest": deployment.publish(*events.take(1)), "dispatch": deployment.consume("deliveries", 1)}
    first_events = {
        "ingest": deployment.publish_request(*events.take(1)),
        "dispatch": rig.queues.receive("deliveries", rig.queues.visible("deliveries")),
    }
    rows = []
    for name, invocation in cold.items():
        event, script = (
            compact(first_events[name]).encode(),
            compact(_script(rig, invocation, rig.add_receiver())),
        )
        sender = {"RECEIVER_ROOT": rig.environment()["HOOKSPAN_EXTRA_ROOTS"]} if name == "dispatch" else {}
        recording = Recording(rig)
        _start(rig, rig.programs[name], event, recording)
        recording.complete = True
        # In turns, so that whatever else the machine does falls on both.
        pairs = [
            _start(rig, rig.programs[name], event, recording)
            + _start(rig, baseline, script.encode(), recording, **sender)
            for _ in range(RUNS)
        ]
        took, cpu, calls, base_took, base_cpu, base_calls = map(median, zip(*pairs, strict=True))
        if calls != base_calls:
            raise RuntimeError(f"{name} made {calls} calls, and the baseline {base_calls}")
        sizes = [program.stat().st_size / 1e6 for program in (rig.programs[name], baseline)]
        rows.append([name, calls, took, base_took, took / base_took, cpu, base_cpu, *sizes])
    heads = ["Median ms", "Baseline", "Ratio", "CPU ms", "Baseline", "Binary, MB", "Baseline"]
    print_table(["Cold start", "Calls", *heads], rows)
