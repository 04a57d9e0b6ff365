"""Pausing, disabling and rate limits."""

import time

import pytest

from harness import Answer, eventually, refusal

pytestmark = pytest.mark.waits


def owed_event(project, receiver):
    """In the patient deployment, its next attempt is hours away."""
    receiver.answers(500, 500, 200)
    event = project.publish()
    project.delivery_of(event, status="retrying", attempt_count=2)
    return event


def test_a_paused_endpoint_is_held_for_and_drained_once_active(hookspan, project, receiver):
    endpoint = project.add_endpoint(receiver)
    endpoint.patch(state="paused")
    time.sleep(1)  # A change governs attempts within a second.

    events = hookspan.publish_batch([project.entry()] * 12)

    project.wait_for_deliveries(12, status="held")
    # Longer than the whole retry schedule: a pause does not use it up.
    receiver.stays_at(0, seconds=6)
    endpoint.patch(state="active")
    receiver.wait_for_events(events)
    assert {sent["attempt_count"] for sent in project.wait_for_deliveries(12, status="succeeded")} == {1}


def test_disabling_an_endpoint_makes_what_it_is_owed_replayable(patient_project, receiver):
    project = patient_project
    endpoint = project.add_endpoint(receiver)
    event = owed_event(project, receiver)

    assert endpoint.patch(state="disabled")["disabled_reason"]

    assert project.publish()["deliveries"] == []
    dead = project.delivery_of(event, status="dead", reason="endpoint_disabled")
    with refusal(409, "endpoint_disabled"):
        project.post(f"/deliveries/{dead['id']}/replay")

    assert endpoint.patch(state="active")["disabled_reason"] is None
    project.post(f"/deliveries/{dead['id']}/replay", expect=202)
    receiver.gets(event)


def test_deleting_an_endpoint_cancels_what_it_is_owed(patient_project, receiver):
    endpoint = patient_project.add_endpoint(receiver)
    event = owed_event(patient_project, receiver)

    endpoint.delete()

    assert patient_project.delivery_of(event, status="cancelled")["next_attempt_at"] is None
    assert patient_project.publish()["deliveries"] == []


def test_resume_tries_now_and_drains_what_is_retrying(patient_project, receiver):
    endpoint = patient_project.add_endpoint(receiver)
    events = [owed_event(patient_project, receiver) for _ in range(3)]

    assert endpoint.post("/resume", expect=202)["id"] == endpoint.id

    receiver.wait_for_events(events)
    receiver.stays_at(9)


def test_a_rate_limit_holds_and_spends_no_attempts(hookspan, project, receiver):
    rate, count = 4, 48
    project.add_endpoint(receiver, rate_limit=rate)
    before = time.time()

    receiver.wait_for_events(hookspan.publish_batch([project.entry()] * count))

    # Measured from before the first could leave, so that a late start cannot look like haste.
    for sent, arrival in enumerate(receiver.arrivals, start=1):
        assert sent <= rate * 1.1 * (arrival.at - before) + rate, "more than one second's burst over the rate"
    assert {sent["attempt_count"] for sent in project.wait_for_deliveries(count, status="succeeded")} == {1}


def test_retry_after_slows_the_whole_endpoint(project, receiver):
    project.add_endpoint(receiver)
    receiver.answers(Answer(429, {"retry-after": "15"}), 200)
    project.delivery_of(project.publish(), attempt_count=1)
    time.sleep(1)

    later = project.publish()

    assert receiver.gets(later).at - receiver.arrivals[0].at >= 15
    assert project.delivery_of(later, status="succeeded")["attempt_count"] == 1


def test_an_endpoint_is_slow_while_a_request_hangs_and_healthy_when_quick_again(project, receiver):
    endpoint = project.add_endpoint(receiver)
    receiver.answers(Answer(delay=12), 200)

    slow = project.publish()

    endpoint.wait_for(health="slow")
    assert project.delivery_of(slow, status="succeeded")["attempt_count"] == 1

    def is_quick_again():
        receiver.gets(project.publish())
        return endpoint.get()["health"] == "healthy"

    eventually(is_quick_again, "the endpoint to be healthy")
