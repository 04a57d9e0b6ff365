"""A publisher that is unsure sends again, and nothing is delivered twice."""

import pytest

from harness import at_once, refusal


def test_a_repeated_key_gives_the_first_reply_again(project, receiver):
    project.add_endpoint(receiver)
    first = project.publish(key="order-1")
    receiver.gets(first)
    project.add_endpoint(receiver)

    assert project.publish(key="order-1") == first
    receiver.stays_at(1)


@pytest.mark.parametrize(
    ("payload", "event_type"),
    [(b'{"a":2}', "payment.settled"), (b'{"a": 1}', "payment.settled"), (b'{"a":1}', "payment.detected")],
)
def test_a_key_used_for_another_event_is_a_conflict(project, payload, event_type):
    first = project.publish(b'{"a":1}', key="order-1")

    with refusal(409, "idempotency_conflict") as problem:
        project.publish(payload, type=event_type, key="order-1")

    assert problem["event_id"] == first["id"]
    assert len(project.every("/events")) == 1


def test_publishers_that_race_on_a_key_make_one_event(project, receiver):
    project.add_endpoint(receiver)
    keys = ["order-1", "order-2", "order-3"]

    for key in keys:
        replies = at_once(lambda key: project.publish(key=key), [key] * 6)
        assert replies == [replies[0]] * 6

    assert len(project.every("/events")) == len(keys)
    receiver.wait_for(len(keys))
    receiver.stays_at(len(keys))


def test_a_key_belongs_to_its_project(add_project):
    assert add_project().publish(1, key="order-1")["id"] != add_project().publish(2, key="order-1")["id"]


def test_a_refused_event_does_not_use_its_key_up(project):
    with refusal(422, "unknown_event_type"):
        project.publish(type="payment.setled", key="order-1")
    assert project.publish(key="order-1")["type"] == "payment.settled"


def test_a_batch_shares_keys_with_single_events_and_with_itself(hookspan, project, receiver):
    project.add_endpoint(receiver)
    single = project.publish(1, key="a")
    entries = [project.entry(payload, idempotency_key=key) for payload, key in [(1, "a"), (2, "b"), (2, "b")]]

    again, new, twin = hookspan.publish_batch(entries)

    assert (again, twin) == (single, new)
    assert hookspan.publish_batch(entries) == [single, new, new]
    receiver.wait_for(2)
    receiver.stays_at(2)
