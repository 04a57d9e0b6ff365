"""The stack's queues: intake, dead letters and faults, and work queues that lose their messages."""

import json

import pytest

from harness import CANARY, eventually, in_background
from harness.verify import verifies

pytestmark = pytest.mark.stack_only


def attribute(message, name):
    return message["MessageAttributes"][name]["StringValue"]


def test_an_event_put_on_the_intake_queue_arrives_verified(hookspan, project, receiver):
    endpoint = project.add_endpoint(receiver, body="raw")
    payload = '{"z":1.10,"a":12345678901234567890123}'
    body = f'{{"project":"{project.id}","type":"payment.settled","payload":{payload}}}'

    [message_id] = hookspan.enqueue("Intake", body)

    [arrival] = receiver.wait_for()
    assert verifies(arrival, endpoint.secret)
    assert arrival.body == payload.encode()
    assert [event["idempotency_key"] for event in project.every("/events")] == [message_id]


def test_a_producer_that_sends_twice_under_one_key_makes_one_event(hookspan, project, receiver):
    project.add_endpoint(receiver)
    entry = project.entry(idempotency_key="tx-1")

    hookspan.enqueue("Intake", entry, entry)
    receiver.wait_for()
    hookspan.enqueue("Intake", entry, project.entry(idempotency_key="tx-2"))

    receiver.wait_for(2)
    receiver.stays_at(2)
    assert hookspan.messages("Faults", project.id) == []


def test_a_refused_intake_message_goes_to_faults_with_the_reason(hookspan, project, receiver):
    project.add_endpoint(receiver, body="raw")
    unknown = json.dumps(project.entry(type="payment.setled"))
    malformed = f"not JSON, from {project.id}: {CANARY}"

    hookspan.enqueue("Intake", project.entry(1), unknown, malformed, project.entry(2))

    assert {arrival.json for arrival in receiver.wait_for(2)} == {1, 2}
    fault = hookspan.wait_for_message("Faults", unknown)
    assert (fault["Body"], attribute(fault, "queue")) == (unknown, "intake")
    assert "payment.setled" in attribute(fault, "reason")
    assert CANARY not in attribute(hookspan.wait_for_message("Faults", malformed), "reason")


@pytest.mark.parametrize("queue", ["Deliveries", "Retries"])
def test_a_poison_message_goes_to_faults_and_holds_nothing_up(hookspan, project, receiver, queue):
    project.add_endpoint(receiver)
    poison = json.dumps({"format": 1, "message": {"from": project.id, "note": CANARY}})

    hookspan.enqueue(queue, poison)
    events = hookspan.publish_batch([project.entry()] * 5)

    receiver.wait_for_events(events)
    assert attribute(hookspan.wait_for_message("Faults", poison), "queue") == queue.lower()
    receiver.stays_at(5)


def test_an_exhausted_delivery_is_read_off_the_dead_letter_queue(hookspan, project, receiver):
    receiver.answers(404)
    endpoint = project.add_endpoint(receiver)

    event = project.publish()

    body = hookspan.wait_for_message("DeadLetter", event["id"])["Body"]
    expected = {
        "project": project.id,
        "delivery_id": event["deliveries"][0]["id"],
        "event_id": event["id"],
        "endpoint_id": endpoint.id,
        "type": "payment.settled",
        "attempts": 4,
        "reason": "exhausted",
        "last_status_code": 404,
    }
    assert expected.items() <= json.loads(body).items()
    assert CANARY not in body
    receiver.stays_at(4)
    assert len(hookspan.messages("DeadLetter", event["id"])) == 1
    assert hookspan.messages("Faults", project.id) == []


@pytest.mark.waits
def test_a_retry_waits_on_the_retries_queue_under_a_visibility_delay(launch, receiver):
    stack = launch(retry_schedule="1s,10m")
    project = stack.add_project()
    project.add_endpoint(receiver)
    receiver.answers(500)

    project.delivery_of(project.publish(), status="retrying", attempt_count=2)

    eventually(lambda: stack.depth("Deliveries") == 0, "the first attempt's message to be deleted")
    receiver.stays_at(2)
    assert stack.depth("Retries", ["NotVisible"]) == 1


@pytest.mark.waits
def test_nothing_is_lost_when_both_work_queues_are_purged_under_load(launch, receiver):
    stack = launch(repair_after="10s", retry_schedule="20s,20s,20s")
    project = stack.add_project()
    project.add_endpoint(receiver, event_types=["payment.*"])
    project.add_endpoint(receiver, event_types=["invoice.paid"])
    receiver.answers(500)
    retrying = [project.publish(type="invoice.paid") for _ in range(3)]
    for event in retrying:
        project.delivery_of(event, status="retrying")
    receiver.answers(200)

    # With nothing reading the queue, the purge is sure to take first attempts as well as retries.
    with stack.unread("Deliveries"), in_background(project.publish, threads=2, pause=0.1, most=100) as load:
        backlog = stack.publish_batch([project.entry()] * 60)
        eventually(lambda: stack.depth("Deliveries") >= 30 and len(load) >= 5, "a backlog")
        stack.purge("Deliveries")
        stack.purge("Retries")

    events = retrying + backlog + load
    receiver.wait_for_events(events)
    project.wait_for_deliveries(len(events), status="succeeded")
    assert stack.depth("Faults") == stack.depth("DeadLetter") == 0


@pytest.mark.waits
def test_the_sweeps_of_a_large_stack_repair_every_project_between_them(launch, receiver):
    stack = launch(concurrency="1000", repair_after="10s")
    projects = [stack.add_project() for _ in range(8)]
    for project in projects:
        project.add_endpoint(receiver)

    with stack.unread("Deliveries"):
        events = stack.publish_batch([project.entry() for project in projects])
        stack.purge("Deliveries")

    receiver.wait_for_events(events)
