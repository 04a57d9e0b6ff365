"""The scripts in infra/, and the restore of docs/operating.md."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from harness import eventually, unique
from harness.stack import aws
from harness.verify import verifies

pytestmark = [pytest.mark.stack_only, pytest.mark.waits]
INFRA = Path(__file__).parents[2] / "infra"


def run(script, *arguments, status=0):
    done = subprocess.run([sys.executable, INFRA / script, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def test_faults_are_listed_and_then_redriven_or_deleted(launch, receiver):
    stack = launch()
    project = stack.add_project()
    project.add_endpoint(receiver, body="raw")
    payload = '{"z":1.10,"a":12345678901234567890123}'
    early = f'{{"project":"{project.id}","type":"payout.sent","payload":{payload}}}'

    def faults(*arguments):
        lines = run("faults.py", *arguments, "--stack", stack.name).stdout.splitlines()
        return {fault["id"]: fault for fault in map(json.loads, lines)}

    [refused] = stack.enqueue("Intake", early)
    [poison] = stack.enqueue("Retries", "junk")
    eventually(lambda: stack.depth("Faults") == 2, "both faults")

    listed = faults("list")
    assert {name: fault["queue"] for name, fault in listed.items()} == {refused: "intake", poison: "retries"}
    assert "payout.sent" in listed[refused]["reason"]
    assert "body" not in listed[refused]
    assert faults("list", "--bodies")[refused]["body"] == early
    assert "ids or --all" in run("faults.py", "delete", "--stack", stack.name, status=2).stderr
    assert "not found" in run("faults.py", "delete", "no-such-id", "--stack", stack.name, status=1).stderr

    stack.api.put("/v1/event-types/payout.sent")
    assert list(faults("redrive", refused)) == [refused]
    assert [arrival.body for arrival in receiver.wait_for()] == [payload.encode()]
    assert [event["idempotency_key"] for event in project.every("/events")] == [refused]

    assert list(faults("delete", "--all")) == [poison]
    assert stack.depth("Faults") == 0


def test_a_new_stack_takes_over_the_table_and_secrets_of_a_deleted_one(launch, receiver):
    old = launch()
    project_id = old.add_project().id
    endpoint = old.project(project_id).add_endpoint(receiver, state="paused")
    event = old.project(project_id).publish()
    old.project(project_id).delivery_of(event, status="held")
    old.check_logs()
    old.close = lambda: None
    old.delete()
    aws("cloudformation").get_waiter("stack_delete_complete").wait(
        StackName=old.name, WaiterConfig={"Delay": 2}
    )

    new = launch(
        existing_table_name=old.outputs["TableName"], existing_secret_prefix=old.outputs["SecretPrefix"]
    )
    assert new.admin_key == old.admin_key
    new.project(project_id).patch(f"/endpoints/{endpoint.id}", state="active")

    assert verifies(receiver.gets(event), endpoint.secret)


# A stack is deployed first, so that this does not race with it to make sam's bucket.
@pytest.mark.usefixtures("hookspan")
def test_the_walkthrough_shows_an_arrival_and_a_dead_letter(cleanup):
    name = unique("walkthrough")
    cleanup.callback(aws("cloudformation").delete_stack, StackName=name)

    shown = run("walkthrough.py", "--no-build", "--stack", name).stdout

    assert shown.count("answered 500") == 3
    assert '"data":{"amount": "12.50"}' in shown.split("the healthy receiver verified: ")[1]
    letter = json.loads(shown.split("dead-letter queue: ")[1])
    assert (letter["endpoint_id"], letter["attempts"], letter["reason"]) == ("broken", 3, "exhausted")
