"""When a secret cannot be had, Hookspan says so, and sends what it owes once the secret is back."""

import re
import shutil

import pytest

from harness import CANARY, eventually
from harness.command import Command
from harness.items import edit_items
from harness.stack import aws
from harness.verify import verifies

pytestmark = pytest.mark.waits


def rotate_ring(deployment):
    deployment.api.post("/v1/key-ring/rotate", expect=202)
    deployment.api.wait_for("/v1/status", moving_secrets=False)


def stall_lines(deployment):
    return [line for line in deployment.log_lines() if line.get("message") == "deliveries are stalled"]


def check_stalled(deployment, project, endpoint, events):
    line = eventually(lambda: stall_lines(deployment), "the stall to be logged")[0]
    assert (line["level"], line["project"], line["endpoint_id"]) == ("ERROR", project.id, endpoint.id)
    eventually(lambda: deployment.api.get("/v1/status")["stall"], "the status to show the stall")
    assert f"{project.id}/{endpoint.id}" in Command(deployment.env)("doctor", "--no-canary", code=1).out
    for event in events:
        project.delivery_of(event, status="pending", attempt_count=0)


def check_sent(project, receiver, events):
    receiver.wait_for_events(events)
    for event in events:
        project.delivery_of(event, status="succeeded", attempt_count=1)


@pytest.mark.serve_only
def test_serve_refuses_a_key_file_from_before_a_rotation(launch, receiver):
    serve = launch()
    project = serve.add_project()
    project.add_endpoint(receiver)
    keys = serve.data / "keys.json"
    older = keys.read_bytes()
    rotate_ring(serve)
    serve.stop()
    newer = keys.read_bytes()

    keys.write_bytes(older)
    assert "Restore the keys.json" in serve.failed_start()

    keys.write_bytes(newer)
    serve.start()
    receiver.gets(project.publish())


@pytest.mark.serve_only
def test_a_backup_of_any_age_opens_with_the_newest_key_file(launch, receiver, tmp_path):
    serve = launch()
    project = serve.add_project()
    endpoint = project.add_endpoint(receiver, headers={"X-Token": CANARY})

    def back_up(name):
        serve.stop()
        shutil.copy(serve.data / "hookspan.db", tmp_path / name)
        serve.start()

    def restore(name):
        serve.stop()
        shutil.copy(tmp_path / name, serve.data / "hookspan.db")
        serve.start()
        arrival = receiver.gets(project.publish())
        assert verifies(arrival, endpoint.secret)
        assert arrival.headers["x-token"] == CANARY

    back_up("first")
    rotate_ring(serve)
    back_up("second")
    # The key file keeps only the last eight versions of the ring.
    for _ in range(9):
        serve.api.post("/v1/key-ring/rotate", expect=202)

    restore("first")
    rotate_ring(serve)
    restore("second")


@pytest.mark.serve_only
def test_a_stalled_backlog_is_counted_whole_and_logged_once(launch, receiver):
    serve = launch()
    project = serve.add_project()
    endpoint = project.add_endpoint(receiver)

    def lose_key(item):
        item.body["secret"]["place"]["sealed"]["key"] = "lost"
        return item

    [whole] = edit_items(serve, "endpoints#", lose_key)
    events = serve.publish_batch([project.entry() for _ in range(50)])

    def counted():
        metrics = serve.api.send("GET", "/metrics").text
        return sum(map(int, re.findall(r"^hookspan_deliveries_stalled_total (\d+)", metrics, re.MULTILINE)))

    eventually(lambda: counted() >= len(events), "every delivery to be counted")
    assert len(stall_lines(serve)) == 1
    check_stalled(serve, project, endpoint, events)

    edit_items(serve, "endpoints#", lambda _: whole)
    check_sent(project, receiver, events)


def test_credentials_copied_from_another_endpoint_stall_until_they_are_given_again(launch, receiver):
    deployment = launch()
    project, other = deployment.add_project(), deployment.add_project()
    other.add_endpoint(receiver, headers={"X-Token": "the other's"})
    [source] = edit_items(deployment, "endpoints#", lambda item: item)
    endpoint = project.add_endpoint(receiver, headers={"X-Token": CANARY})

    def copy(item):
        item.body["credentials"] = source.body["credentials"]
        return item

    edit_items(deployment, "endpoints#", copy)
    events = [project.publish()]

    check_stalled(deployment, project, endpoint, events)
    assert endpoint.get()["headers"] == {"X-Token": "[hidden]"}
    rotate_ring(deployment)

    endpoint.patch(headers={"X-Token": CANARY})
    check_sent(project, receiver, events)
    assert [arrival.headers["x-token"] for arrival in receiver.arrivals] == [CANARY]


@pytest.mark.stack_only
def test_deliveries_wait_for_a_deleted_secret_to_be_restored(launch, receiver):
    stack = launch()
    project = stack.add_project()
    endpoint = project.add_endpoint(receiver)
    [name] = stack.signing_secret_names()

    aws("secretsmanager").delete_secret(SecretId=name, RecoveryWindowInDays=7)
    events = [project.publish() for _ in range(3)]

    check_stalled(stack, project, endpoint, events)
    eventually(lambda: [line for line in stack.log_lines() if line.get("deliveries_stalled")], "the metric")

    aws("secretsmanager").restore_secret(SecretId=name)
    check_sent(project, receiver, events)
    assert stack.depth("Faults") == 0
