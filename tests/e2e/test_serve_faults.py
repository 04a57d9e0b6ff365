"""`serve` is killed, stopped, started twice, runs out of disk and is restored, and loses nothing."""

import base64
import os
import resource
import signal
import subprocess

import pytest

from harness import (
    Answer,
    Refused,
    Serve,
    eventually,
    hookspan_binary,
    in_background,
    misbehaviour,
    refusal,
    time_from_now,
)
from harness.verify import verifies

pytestmark = pytest.mark.serve_only


@pytest.fixture
def serve(launch):
    return launch(retry_schedule="2s,2s,2s,2s,2s,1h")


@pytest.fixture
def project(serve):
    return serve.add_project()


def test_nothing_accepted_is_lost_to_sigkill_under_load(serve, project, receiver):
    project.add_endpoint(receiver)
    receiver.answers(Answer(delay=0.1))

    with in_background(project.publish_until_accepted, threads=6, most=500) as accepted:
        for _ in range(4):
            enough = len(accepted) + 40
            eventually(lambda enough=enough: len(accepted) >= enough, "load")
            serve.restart(signal.SIGKILL)

    receiver.wait_for_events(accepted)
    project.wait_for_deliveries(len(accepted), status="succeeded")
    assert len(project.every("/events", limit=250)) == len(accepted)


def test_work_in_flight_resumes_at_the_start_and_not_at_a_later_repair(launch, receiver):
    serve = launch(repair_after="6m", retry_schedule="1h", delivery_timeout="30s")
    project = serve.add_project()
    project.add_endpoint(receiver)
    receiver.answers(misbehaviour.hang, 200)
    event = project.publish(key="order-1")
    receiver.wait_for(1)

    serve.restart(signal.SIGKILL)

    receiver.gets(event)
    assert project.publish(key="order-1") == event
    with refusal(409, "idempotency_conflict"):
        project.publish("another", key="order-1")


def test_retries_scheduled_events_and_jobs_survive_a_crash(serve, project, add_receiver):
    flaky, late = add_receiver(), add_receiver()
    flaky.answers(500)
    project.add_endpoint(flaky, event_types=["payment.*"])
    serve.publish_batch([project.entry(type="invoice.paid")] * 600)
    endpoint = project.add_endpoint(late, event_types=["invoice.paid"])
    retrying = project.publish()
    project.delivery_of(retrying, status="retrying")
    scheduled = project.publish(deliver_at=time_from_now(seconds=4))
    job = endpoint.post("/replay", since=time_from_now(hours=-1), include="missed")

    serve.stop(signal.SIGKILL)
    flaky.answers(200)
    serve.start()

    flaky.wait_for_events([retrying, scheduled])
    project.wait_for(f"/jobs/{job['id']}", status="done")
    eventually(lambda: len({arrival.id for arrival in list(late.arrivals)}) == 600, "the whole replay")


def test_sigterm_finishes_what_is_in_flight(serve, project, receiver):
    project.add_endpoint(receiver)
    receiver.answers(Answer(delay=1.5))
    event = project.publish()
    receiver.wait_for(1)

    assert serve.stop(signal.SIGTERM) == 0

    serve.start()
    assert project.get(f"/deliveries/{event['deliveries'][0]['id']}")["status"] == "succeeded"
    receiver.stays_at(1)


def test_a_full_disk_gives_503_and_never_a_false_202(serve, project, receiver):
    project.add_endpoint(receiver)
    _, most = resource.prlimit(serve.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(serve.pid, resource.RLIMIT_FSIZE, (2 << 20, most))
    accepted, refused = [], []

    for _ in range(200):
        try:
            accepted.append(project.publish(base64.b64encode(os.urandom(50_000)).decode()))
        except Refused as error:
            refused.append((error.status, error.problem["code"]))
        if len(refused) == 5:
            break

    assert accepted
    assert refused == [(503, "unavailable")] * 5
    assert project.get(f"/events/{accepted[0]['id']}")["payload"]

    resource.prlimit(serve.pid, resource.RLIMIT_FSIZE, (most, most))
    accepted.append(project.publish())
    serve.restart(signal.SIGKILL)
    receiver.wait_for_events(accepted)
    assert {event["id"] for event in accepted} <= {event["id"] for event in project.every("/events")}


def test_a_second_serve_on_the_same_data_is_refused(serve, project, unstarted, receiver):
    unstarted.data = serve.data

    assert str(serve.data) in unstarted.failed_start()

    project.add_endpoint(receiver)
    receiver.gets(project.publish())


def test_a_backup_made_under_load_is_restored(serve, project, add_receiver, tmp_path, cleanup):
    receiver = add_receiver()
    endpoint = project.add_endpoint(receiver, state="paused")
    restored = Serve(tmp_path, serve.settings)
    cleanup.callback(restored.close)

    with in_background(project.publish, threads=3, most=500) as accepted:
        eventually(lambda: len(accepted) >= 50, "load")
        before_the_backup = list(accepted)
        backup = [hookspan_binary(), "backup", "--data", serve.data, restored.data]
        subprocess.run(backup, env={}, check=True, capture_output=True)
    serve.stop(signal.SIGKILL)

    restored.start()
    restored.project(project.id).patch(f"/endpoints/{endpoint.id}", state="active")
    assert all(verifies(arrival, endpoint.secret) for arrival in receiver.wait_for_events(before_the_backup))
