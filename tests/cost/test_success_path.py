"""Pins what a delivery that succeeds uses on AWS. It runs the functions of `infra/deploy-local build`."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pytest

from costs import AUDITED_AFTER
from deployment import EVENT_TYPES, Deployment, body_of
from emulator import emulator
from function import compact
from payloads import Events, payment
from prices import DAY, MONTH
from rig import FUNCTIONS, Rig
from template import ROOT
from usage import Invocation, total

PROGRAMS = {name: ROOT / f".aws-sam/local/{name.title()}Function/bootstrap" for name in FUNCTIONS}
# Longer than any lease, and shorter than the time for which a project stays watched.
LEASES_END = 5
# A new event outlives a stop of 30 days, so it is stored for a day more than the default retention.
STORED_MONTHS = 31 * DAY / MONTH


@pytest.fixture(scope="module")
def deployment() -> Iterator[Deployment]:
    with emulator() as aws, Rig(aws, PROGRAMS) as rig:
        yield Deployment(rig)


def warm_project(deployment: Deployment, endpoints: int = 1, **fields: Any) -> Events:
    """A project that the functions have seen, but whose leases have ended: the dearest warm case."""
    events = Events([deployment.add_project(endpoints, **fields)], EVENT_TYPES[:1], 1024, payment)
    deployment.publish(*events.take(1))
    deployment.catch_up()
    deployment.rig.clock.move_to(deployment.rig.clock.now + LEASES_END)
    return events


def rounds(invocation: Invocation) -> list[dict[str, int]]:
    counts: list[Counter[str]] = [Counter() for _ in range(invocation.rounds)]
    for call in invocation.calls:
        counts[call.round - 1][f"{call.operation} {call.subject}".strip()] += 1
    return [dict(count) for count in counts]


def units(invocation: Invocation) -> dict[str, float]:
    varying = ("invocations", "GB-seconds", "egress bytes", "log bytes")
    return {unit: count for unit, count in invocation.usage.items() if unit not in varying}


def test_a_publish_takes_four_rounds_and_two_write_units(deployment: Deployment) -> None:
    publish = deployment.publish(*warm_project(deployment).take(1))
    assert rounds(publish) == [
        {"GetItem keys": 1, "GetItem project": 1, "GetItem types": 1},
        {"PutItem once": 1},
        {"PutItem event": 1},
        {"SendMessageBatch deliveries": 1},
    ]
    assert units(publish) == {"read units": 3, "write units": 2, "fair queue requests": 1}
    assert publish.usage["log bytes"] == 0


def test_a_publish_that_follows_another_reads_nothing(deployment: Deployment) -> None:
    publishes = [deployment.publish(event) for event in warm_project(deployment).take(2)]
    assert rounds(publishes[1]) == [
        {"PutItem once": 1},
        {"PutItem event": 1},
        {"SendMessageBatch deliveries": 1},
    ]


def test_dispatch_reads_once_before_it_sends_and_writes_one_unit_after(deployment: Deployment) -> None:
    deployment.publish_batch(warm_project(deployment).take(10))
    dispatch = deployment.consume("deliveries", 10)
    assert rounds(dispatch) == [{"GetItem project": 1}, {"Deliver": 10}, {"PutItem delivery": 10}]
    assert units(dispatch) == {"read units": 1, "write units": 10, "fair queue requests": 2}
    assert dispatch.usage["log bytes"] < 300


def test_dispatch_reads_a_project_again_only_once_it_has_changed_or_a_second_is_nearly_up(
    deployment: Deployment,
) -> None:
    events, clock = warm_project(deployment), deployment.rig.clock

    def reads_after(pause: float) -> bool:
        deployment.publish(*events.take(1))
        clock.move_to(clock.now + pause)
        return "project" in {call.subject for call in deployment.consume("deliveries", 1).calls}

    assert [reads_after(pause) for pause in (0, 0.2, 0.3)] == [True, False, True]
    deployment.api("PATCH", f"/v1/projects/{events.take(1)[0]['project']}", {"name": "Renamed"})
    assert reads_after(0)


def test_a_batch_shares_its_reads_and_its_sends(deployment: Deployment) -> None:
    batch = deployment.publish_batch(warm_project(deployment).take(100))
    assert units(batch) == {"read units": 3, "write units": 200, "fair queue requests": 10}


def test_fan_out_adds_nothing_to_a_publish(deployment: Deployment) -> None:
    publish = deployment.publish(*warm_project(deployment, endpoints=5).take(1))
    assert units(publish) == {"read units": 3, "write units": 2, "fair queue requests": 1}


@pytest.mark.parametrize(
    ("endpoint", "event", "writes"),
    [
        ({}, {}, ["event", "delivery"]),
        ({}, {"idempotency_key": "a"}, ["once", "event", "delivery"]),
        ({}, {"tags": ["a", "b"]}, ["tag", "tag", "event", "delivery"]),
        ({"filter": {"/status": "settled"}, "event_types": ["payment.*"]}, {}, ["event", "delivery"]),
        ({"scheme": "standard-ed25519", "body": "raw", "headers": {"x-a": "b"}}, {}, ["event", "delivery"]),
    ],
)
def test_only_the_features_that_an_event_uses_add_writes(
    deployment: Deployment, endpoint: dict[str, Any], event: dict[str, Any], writes: list[str]
) -> None:
    [plain] = warm_project(deployment, **endpoint).take(1)
    both = deployment.publish(plain | {"idempotency_key": None} | event), deployment.consume("deliveries", 1)
    written = [call for invocation in both for call in invocation.calls if "write units" in call.usage]
    assert [(call.subject, call.usage["write units"]) for call in written] == [(kind, 1) for kind in writes]


def test_a_delivery_leaves_few_bytes_in_the_table(deployment: Deployment) -> None:
    events, rig = warm_project(deployment), deployment.rig
    before = rig.table.storage(rig.clock.now)["stored byte-months"]
    deployment.publish_batch(events.take(10))
    deployment.consume("deliveries", 10)
    assert (rig.table.storage(rig.clock.now)["stored byte-months"] - before) / 10 < 1500 * STORED_MONTHS


def test_the_audit_reads_in_bulk_and_then_costs_nothing(deployment: Deployment) -> None:
    deployment.wait(2 * AUDITED_AFTER)
    idle = units(deployment.sweep())
    assert idle == {"read units": 43.5, "queue requests": 2}

    deployment.publish_batch(warm_project(deployment).take(100))
    deployment.rig.invocations.clear()
    deployment.wait(2 * AUDITED_AFTER)
    calls = [call for each in deployment.rig.invocations if each.function == "sweep" for call in each.calls]
    assert 20 < total(call.usage for call in calls if call.subject == "log")["read units"] < 35
    assert {call.subject for call in calls if "write units" in call.usage} <= {"watch", "discard"}
    assert units(deployment.sweep()) == idle


def test_a_very_busy_project_is_read_less_often_and_its_changes_still_count_at_once(
    deployment: Deployment,
) -> None:
    rig, events = deployment.rig, warm_project(deployment)
    first, second, third = events.take(3)
    # As throttling would have left it.
    item = rig.table.items[f"project#{first['project']}", " "]
    body = compact(json.loads(item["b"]["S"]) | {"shards": 16})
    spread = {**item, "b": {"S": body}, "r": {"B": "AAAAAAAAAAA="}}
    rig.emulator.call("DynamoDB_20120810.PutItem", {"TableName": rig.name, "Item": spread})

    deployment.publish(first)
    rig.clock.move_to(rig.clock.now + 0.3)
    assert "project" not in {call.subject for call in deployment.publish(second).calls}
    deployment.add_endpoint(first["project"])
    assert len(body_of(deployment.publish(third))["deliveries"]) == 2
    deployment.catch_up()


def test_a_type_that_is_made_unavailable_is_refused_at_once(deployment: Deployment) -> None:
    first, second = (event | {"type": "brief"} for event in warm_project(deployment).take(2))
    deployment.api("PUT", "/v1/event-types/brief", {})
    deployment.publish(first)
    deployment.api("PUT", "/v1/event-types/brief", {"unavailable": "withdrawn"})
    with pytest.raises(RuntimeError, match="event_type_unavailable"):
        deployment.publish(second)
    deployment.catch_up()
