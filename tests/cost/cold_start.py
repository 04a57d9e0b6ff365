"""From the start of a process to its first reply, beside a baseline function that makes the same calls."""

import json
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from deployment import EVENT_TYPES, Deployment
from function import Function, compact
from payloads import Events, payment
from report import print_table
from rig import Rig
from server import Request
from usage import Invocation

RUNS = 101


class Start(NamedTuple):
    milliseconds: float
    cpu_milliseconds: float
    calls: int


class Recording:
    """Gives the emulator's first answers again at once, so that its own time is not measured."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._exact: dict[tuple[str, str], bytes] = {}
        self._by_operation: dict[str, bytes] = {}
        self.complete = False
        self.calls = 0

    def answer(self, request: Request) -> None:
        operation = request.headers.get("x-amz-target", "")
        # Only a read's answer depends on the request, whose fields come in any order.
        asked = json.dumps(json.loads(request.body), sort_keys=True) if operation.endswith("GetItem") else ""
        if not self.complete:
            self._exact[operation, asked] = self._by_operation[operation] = self._rig.count(request).reply
        self.calls += 1
        request.answer(200, self._exact.get((operation, asked), self._by_operation[operation]))


def _start(rig: Rig, program: Path, event: bytes, recording: Recording, **more: str) -> Start:
    environment = rig.environment() | rig.clock.environment | more
    recording.calls = 0
    function = Function(program, environment, rig.server, rig.folder)
    try:
        function.invoke(event, rig.clock.now + 60)
        while not function.reply:
            arrived = rig.server.poll(10)
            if arrived is None:
                raise RuntimeError(f"{program} does not reply:\n{function.log.read_text()}")
            for request in arrived:
                if request.connection.port == function.port:
                    function.take(request)
                else:
                    recording.answer(request)
        took = time.perf_counter() - function.started
        # The kernel has the whole of a process's CPU time only once it sleeps.
        rig.until_blocked(function)
        reply = json.loads(function.reply.body) or {}
        if reply.get("batchItemFailures") or reply.get("statusCode", 202) != 202:
            raise RuntimeError(f"{program} did not do its work: {reply}")
        return Start(took * 1000, function.cpu() * 1000, recording.calls)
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
    # Whether the baseline builds a client for receivers, as well as the three for AWS.
    cases = [("ingest", False), ("ingest", True), ("dispatch", True)]
    rows = []
    for name, sends in cases:
        event = compact(first_events[name]).encode()
        script = compact(_script(rig, cold[name], rig.add_receiver())).encode()
        sender = {"RECEIVER_ROOT": rig.environment()["HOOKSPAN_EXTRA_ROOTS"]} if sends else {}
        recording = Recording(rig)
        _start(rig, rig.programs[name], event, recording)
        recording.complete = True
        own, other = [], []
        # In turns, so that whatever else the machine does falls on both.
        for _ in range(RUNS):
            own.append(_start(rig, rig.programs[name], event, recording))
            other.append(_start(rig, baseline, script, recording, **sender))
        if {start.calls for start in own + other} != {len(cold[name].calls)}:
            raise RuntimeError(f"{name} and the baseline made different calls")
        times = [[start.milliseconds for start in starts] for starts in (own, other)]
        cpu = [[start.cpu_milliseconds for start in starts] for starts in (own, other)]
        figures = map(median, times), map(min, times), map(median, cpu)
        cells = [f"{ours:.1f} / {theirs:.1f} = {ours / theirs:.2f}" for ours, theirs in figures]
        rows.append([name, "AWS and HTTP" if sends else "AWS", len(cold[name].calls), *cells])
    print_table(["Function", "Baseline's clients", "Calls", "Median, ms", "Fastest, ms", "CPU, ms"], rows)
