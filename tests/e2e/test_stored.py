"""What a release stored opens whole in this one.

Each folder under `stored` was written by the release that introduced its format, and never changes.
`facts.json` holds what the API answered then. The keys and secrets were made for it, and guard nothing.

Format 2's data folder was written with the clock a century fast, and set back an hour half way. The time of
`serve` never goes back, so that sample does not age. A stack's clock cannot be moved, so in its sample the
expiry of the portal link and of its session were put off by a century; nothing else was edited.
"""

import base64
import json
import shutil
from pathlib import Path

import pytest

from harness import Project, eventually, refusal, stays
from harness.items import edit_items
from harness.portal import Visitor
from harness.stack import aws
from harness.verify import verifies

SAMPLES = sorted((Path(__file__).parent / "stored").iterdir())
# The samples were stored for this long, and a shorter time would delete them.
RETENTION = "3650d"
# The value of a custom header, which format 1 kept as plain text.
PLAIN_HEADER = b"{event_type}"

pytestmark = [pytest.mark.waits, pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)]


def load(file):
    return json.loads(file.read_text())


def check_replies(api, replies):
    for path, then in replies.items():
        now = api.get(path)
        assert {field: now[field] for field in then} == then, path


def check_format_2(deployment, project, receiver, facts):
    """Credentials, erased keys, test events and sessions. The paused endpoint is sending to `receiver`."""
    stored = deployment.stored()
    assert [text for text in facts["never_plain"] if text.encode() in stored] == []

    test = receiver.gets(facts["test"])
    assert {name: test.headers[name] for name in facts["headers"]} == facts["headers"]
    assert [arrival.id for arrival in receiver.arrivals if "webhook-test" in arrival.headers] == [test.id]

    with refusal(409, "idempotency_conflict") as problem:
        project.publish("another", key=facts["erased"]["idempotency_key"])
    assert problem["event_id"] == facts["erased"]["id"]

    visitor, latecomer = Visitor(deployment), Visitor(deployment)
    # The cookie's name depends on whether the deployment is on loopback.
    visitor.cookie = "hookspan={session}; __Host-hookspan={session}".format(**facts["portal"])
    latecomer.get(facts["portal"]["link"])
    assert (visitor.is_signed_in(), latecomer.is_signed_in()) == (True, True)
    visitor.copy().sign_out()
    assert (visitor.is_signed_in(), latecomer.is_signed_in()) == (False, False)


def check(sample, deployment, facts, add_receiver):
    api = deployment.api.with_key(facts["admin_key"])
    project = Project(api, deployment.publisher.with_key(facts["publish_key"]), "acme")
    eventually(lambda: PLAIN_HEADER not in deployment.stored(), "the header's value to be sealed")
    check_replies(api, facts["replies"])
    if "read_key" in facts:
        check_replies(api.with_key(facts["read_key"]), facts["read_replies"])
    assert [event["id"] for event in project.every("/events", tag="pay_1")] == [facts["settled"]["id"]]
    assert [delivery["id"] for delivery in project.every("/deliveries", status="dead")] == [facts["dead"]]

    assert project.publish(facts["payload"].encode(), key="order-1") == facts["settled"]
    with refusal(409, "idempotency_conflict"):
        project.publish("another", key="order-1")

    receiver = add_receiver()
    project.patch("/endpoints/paused", url=receiver.url, state="active")
    for owed in facts["owed"]:
        arrival = receiver.gets(owed["event"])
        assert arrival.body == owed["payload"].encode()
        assert verifies(arrival, facts["secret"], "timestamp-body", "X-Acme-Signature")
    if sample.name != "format-1":
        check_format_2(deployment, project, receiver, facts)

    project.patch("/endpoints/broken", url=receiver.url)
    project.post(f"/deliveries/{facts['dead']}/replay")
    project.wait_for(f"/deliveries/{facts['dead']}", status="succeeded")
    eventually(lambda: api.get("/v1/status")["sweep_lag_seconds"] < 60, "all that was due to be done")
    assert [line for line in deployment.log_lines() if line.get("level") == "ERROR"] == []


@pytest.mark.serve_only
def test_a_data_folder_opens(sample, unstarted, add_receiver):
    shutil.copytree(sample / "serve/data", unstarted.data)
    assert (PLAIN_HEADER in (unstarted.data / "hookspan.db").read_bytes()) == (sample.name == "format-1")
    unstarted.settings["retention"] = RETENTION
    unstarted.start()

    check(sample, unstarted, load(sample / "serve/facts.json"), add_receiver)


@pytest.mark.stack_only
def test_items_secrets_and_messages_open(sample, launch, add_receiver):
    stack = launch(retention=RETENTION, repair_after="10s")
    prefix = stack.outputs["SecretPrefix"].rstrip("/")
    for secret in load(sample / "aws/secrets.json"):
        name = f"{prefix}/{secret.pop('Name')}"
        aws("secretsmanager").create_secret(Name=name)
        aws("secretsmanager").put_secret_value(SecretId=name, **secret)
    for item in load(sample / "aws/items.json"):
        binary = {name: {"B": base64.b64decode(value["B"])} for name, value in item.items() if "B" in value}
        aws("dynamodb").put_item(TableName=stack.outputs["TableName"], Item=item | binary)
    if sample.name == "format-1":
        # A sweep of the empty table may have found that there was nothing to seal.
        edit_items(stack, "scrub", lambda _: None)
    stack.enqueue("Deliveries", *load(sample / "aws/messages.json"))

    check(sample, stack, load(sample / "aws/facts.json"), add_receiver)

    eventually(lambda: stack.depth("Deliveries", ["", "NotVisible"]) == 0, "the messages to be handled")
    stays(lambda: stack.depth("Faults") == 0, "every message was understood")
