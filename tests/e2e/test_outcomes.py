"""What follows each kind of answer from a receiver."""

import time
from email.utils import formatdate
from itertools import pairwise

import pytest

from harness import CANARY, Answer, parse_time
from harness.verify import verifies


def status_codes(delivery):
    return [attempt["status_code"] for attempt in delivery["attempts"]]


@pytest.mark.parametrize("status", [200, 202, 204, 299])
def test_any_2xx_succeeds(project, receiver, status):
    receiver.answers(status)
    project.add_endpoint(receiver)

    delivery = project.delivery_of(project.publish(), status="succeeded")

    assert (status_codes(delivery), delivery["next_attempt_at"]) == ([status], None)


@pytest.mark.parametrize("status", [400, 401, 404, 408, 429, 500, 503])
def test_a_failure_is_retried(project, receiver, status):
    receiver.answers(Answer(status, body=b"not now"), 200)
    project.add_endpoint(receiver)

    delivery = project.delivery_of(project.publish(), status="succeeded")

    assert status_codes(delivery) == [status, 200]
    assert delivery["attempts"][0]["response"] == "not now"


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_is_retried_and_never_followed(project, add_receiver, status):
    receiver, elsewhere = add_receiver(), add_receiver()
    receiver.answers(Answer(status, {"location": elsewhere.url}), 200)
    project.add_endpoint(receiver)

    assert status_codes(project.delivery_of(project.publish(), status="succeeded")) == [status, 200]
    assert elsewhere.connections == 0


def test_410_ends_the_delivery_and_disables_the_endpoint(project, receiver):
    receiver.answers(410)
    endpoint = project.add_endpoint(receiver)

    delivery = project.delivery_of(project.publish(), status="dead")

    assert (status_codes(delivery), delivery["reason"]) == ([410], "gone")
    assert endpoint.wait_for(state="disabled")["disabled_reason"]
    assert project.publish()["deliveries"] == []


@pytest.mark.parametrize(
    ("status", "outcome", "reason"),
    [
        (400, "dead", "client_error"),
        (404, "dead", "client_error"),
        (408, "succeeded", None),
        (429, "succeeded", None),
        (500, "succeeded", None),
    ],
)
def test_an_endpoint_can_ask_that_client_errors_end_a_delivery(project, receiver, status, outcome, reason):
    receiver.answers(status, 200)
    endpoint = project.add_endpoint(receiver, on_client_error="dead_letter")

    delivery = project.delivery_of(project.publish(), status=outcome)

    assert delivery["reason"] == reason
    assert status_codes(delivery) == ([status] if outcome == "dead" else [status, 200])
    assert endpoint.get()["state"] == "active"


def test_many_client_errors_are_all_dead_at_once_and_none_is_held(hookspan, project, receiver):
    receiver.answers(400)
    project.add_endpoint(receiver, on_client_error="dead_letter")

    hookspan.publish_batch([project.entry()] * 70)

    dead = project.wait_for_deliveries(70, status="dead")
    assert {(delivery["reason"], delivery["attempt_count"]) for delivery in dead} == {("client_error", 1)}


@pytest.mark.waits
@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_the_retry_comes_no_sooner_than_retry_after(project, receiver, status, as_date):
    def come_back_later(arrival):
        receiver.answers(200)
        return Answer(status, {"retry-after": formatdate(arrival.at + 7, usegmt=True) if as_date else "6"})

    receiver.decides(come_back_later)
    project.add_endpoint(receiver)
    project.publish()

    first, second = receiver.wait_for(2)
    assert second.at - first.at >= 6


@pytest.mark.parametrize(("asked", "wait"), [(120, 120), (10 * 86400, 86400)])
def test_retry_after_is_obeyed_up_to_a_day(project, receiver, asked, wait):
    receiver.answers(Answer(429, {"retry-after": str(asked)}))
    project.add_endpoint(receiver)

    due = parse_time(project.delivery_of(project.publish(), attempt_count=1)["next_attempt_at"])

    assert receiver.arrivals[0].at + wait - 0.001 <= due <= time.time() + wait * 1.2


def test_every_attempt_has_the_same_id_and_bytes_and_a_fresh_signature(project, receiver):
    receiver.answers(Answer(500, body=f"cannot handle {CANARY}".encode()))
    endpoint = project.add_endpoint(receiver)

    delivery = project.delivery_of(project.publish(), status="dead")

    assert (status_codes(delivery), delivery["reason"]) == ([500] * 4, "exhausted")
    assert (delivery["attempt_count"], delivery["next_attempt_at"]) == (4, None)
    arrivals = receiver.arrivals
    assert {(arrival.id, arrival.body) for arrival in arrivals} == {(delivery["id"], arrivals[0].body)}
    assert all(verifies(arrival, endpoint.secret) for arrival in arrivals)
    assert arrivals[-1].headers["webhook-timestamp"] > arrivals[0].headers["webhook-timestamp"]
    for (earlier, later), wait in zip(pairwise(arrivals), [1, 1, 2], strict=True):
        assert later.at - earlier.at >= wait * 0.8 - 0.01
    receiver.stays_at(4)


def test_long_waits_are_jittered_and_may_pass_the_twelve_hours_of_sqs(patient_project, receiver):
    receiver.answers(500)
    for _ in range(4):
        patient_project.add_endpoint(receiver)

    hours = []
    for queued in patient_project.publish()["deliveries"]:
        delivery = patient_project.wait_for(f"/deliveries/{queued['id']}", attempt_count=2, status="retrying")
        hours.append(
            (parse_time(delivery["next_attempt_at"]) - parse_time(delivery["attempts"][1]["at"])) / 3600
        )

    assert all(15.99 <= wait <= 24.01 for wait in hours)
    assert max(hours) - min(hours) > 0.01
    receiver.stays_at(8)
