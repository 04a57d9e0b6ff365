"""An operator recovers from an outage by replaying one delivery, or a range of them."""

import time

import pytest

from harness import eventually, refusal, stays, time_from_now
from harness.verify import verifies

pytestmark = pytest.mark.waits


@pytest.fixture
def endpoint(project, receiver):
    """Its deliveries die on their first 400, which opens no circuit."""
    return project.add_endpoint(receiver, on_client_error="dead_letter", event_types=["payment.*"])


def replay(project, endpoint, **fields):
    job = endpoint.post("/replay", expect=202, **{"since": time_from_now(hours=-1), **fields})
    return project.wait_for(f"/jobs/{job['id']}", status="done")


def dead_event(project, receiver):
    receiver.answers(400)
    event = project.publish()
    project.delivery_of(event, status="dead")
    receiver.answers(200)
    return event


def test_a_dead_letter_is_replayed_under_its_id_with_a_new_schedule(project, receiver):
    endpoint = project.add_endpoint(receiver)
    receiver.answers(500)
    event = project.publish()
    dead = project.delivery_of(event, status="dead")
    receiver.answers(500, 500, 200)

    assert project.post(f"/deliveries/{dead['id']}/replay", expect=202)["id"] == dead["id"]

    attempts = project.delivery_of(event, status="succeeded")["attempts"]
    assert [attempt["status_code"] for attempt in attempts] == [500] * 6 + [200]
    arrival = receiver.gets(event)
    assert verifies(arrival, endpoint.secret)
    assert arrival.body == receiver.arrivals[0].body
    project.wait_for_deliveries(0, status="dead")


def test_a_delivery_that_succeeded_can_be_sent_again(project, receiver, endpoint):
    event = project.publish()
    delivery = project.delivery_of(event, status="succeeded")

    project.post(f"/deliveries/{delivery['id']}/replay", expect=202)

    project.delivery_of(event, status="succeeded", attempt_count=2)
    assert [arrival.id for arrival in receiver.arrivals] == [delivery["id"]] * 2


def test_replaying_a_delivery_that_is_owed_tries_it_now(patient_project, receiver):
    patient_project.add_endpoint(receiver)
    receiver.answers(500, 500, 200)
    event = patient_project.publish()
    owed = patient_project.delivery_of(event, status="retrying", attempt_count=2)

    patient_project.post(f"/deliveries/{owed['id']}/replay", expect=202)

    patient_project.delivery_of(event, status="succeeded", attempt_count=3)


def test_a_dry_run_counts_the_dead_letters_and_a_real_one_sends_them(project, receiver, endpoint):
    project.delivery_of(project.publish(), status="succeeded")
    dead = [dead_event(project, receiver) for _ in range(3)]
    project.wait_for_deliveries(3, status="dead")

    rehearsal = replay(project, endpoint, dry_run=True)
    assert (rehearsal["matched"], rehearsal["replayed"]) == (3, 0)
    assert len(receiver.arrivals) == 4

    job = replay(project, endpoint)
    assert (job["include"], job["matched"], job["replayed"]) == ("dead", 3, 3)
    assert job["finished_at"]
    receiver.wait_for_events(dead)
    receiver.stays_at(7)
    assert project.every("/jobs") == [job, rehearsal]


def test_a_replay_keeps_to_its_range_and_its_endpoint(project, receiver, add_receiver, endpoint):
    dead_event(project, receiver)
    since = time_from_now()
    neighbour = add_receiver()
    neighbour.answers(400)
    project.add_endpoint(neighbour, on_client_error="dead_letter")
    receiver.answers(400)
    wanted = project.publish()
    until = time_from_now(milliseconds=2)
    time.sleep(0.01)
    project.publish()
    project.wait_for_deliveries(5, status="dead")
    receiver.answers(200)

    assert replay(project, endpoint, since=since, until=until)["replayed"] == 1

    receiver.gets(wanted)
    receiver.stays_at(4)
    assert len(neighbour.arrivals) == 2


def test_one_project_cannot_replay_anothers_events(hookspan, add_project, add_receiver):
    projects, receivers = [add_project(), add_project()], [add_receiver(), add_receiver()]
    for project, receiver in zip(projects, receivers, strict=True):
        project.add_endpoint(receiver, id="same", on_client_error="dead_letter")
        dead_event(project, receiver)
    customer = projects[0].with_key(hookspan.add_key("project", project=projects[0].id)["key"])

    customer.post("/endpoints/same/replay", expect=202, since=time_from_now(hours=-1), include="all")

    receivers[0].wait_for(2)
    receivers[1].stays_at(1)


@pytest.mark.parametrize(
    ("include", "expected"), [("missed", ["missed"]), ("all", ["dead", "missed", "sent"])]
)
def test_events_missed_while_disabled_are_brought_by_a_replay(project, receiver, endpoint, include, expected):
    receiver.answers(200, 400, 200)
    project.delivery_of(project.publish("sent"), status="succeeded")
    project.delivery_of(project.publish("dead"), status="dead")
    endpoint.patch(state="disabled")
    missed = project.publish("missed")
    assert missed["deliveries"] == []
    project.publish("not subscribed", type="invoice.paid")
    with refusal(409, "endpoint_disabled"):
        replay(project, endpoint, include=include)
    endpoint.patch(state="active")

    assert replay(project, endpoint, include=include)["replayed"] == len(expected)

    assert sorted(arrival.json["data"] for arrival in receiver.wait_for(2 + len(expected))[2:]) == expected
    project.wait_for_deliveries(1, event_id=missed["id"], status="succeeded")
    assert replay(project, endpoint, include="missed")["replayed"] == 0


def test_a_replay_respects_the_rate_limit(hookspan, project, receiver):
    hookspan.publish_batch([project.entry()] * 24)
    endpoint = project.add_endpoint(receiver, rate_limit=3)

    replay(project, endpoint, include="missed")

    arrivals = receiver.wait_for(24)
    assert arrivals[-1].at - arrivals[0].at >= (24 - 2 * 3) / 3 / 1.1


def test_a_job_shows_its_progress_and_stops_when_cancelled(hookspan, project, receiver):
    hookspan.publish_batch([project.entry()] * 100)
    endpoint = project.add_endpoint(receiver, rate_limit=0.5)
    job = endpoint.post("/replay", since=time_from_now(hours=-1), include="missed")
    path = f"/jobs/{job['id']}"
    eventually(lambda: project.get(path)["replayed"], "the job to make progress")

    cancelled = project.call("DELETE", path, expect=200)

    assert cancelled["status"] == "cancelled"
    endpoint.patch(rate_limit=None)
    receiver.wait_for(cancelled["replayed"])
    stays(lambda: len(receiver.arrivals) < 100, "the rest was not replayed")
    assert project.get(path) == cancelled
