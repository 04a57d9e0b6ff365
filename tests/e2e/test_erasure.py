"""What is erased, deleted or past its retention is gone."""

import time

import pytest

from harness import Answer, eventually, refusal, unique
from harness.verify import verifies

pytestmark = pytest.mark.waits


def wait_until_not_stored(deployment, text):
    eventually(lambda: text.encode() not in deployment.stored(), f"every copy of {text} to go")


def test_erasing_an_event_removes_its_data_and_cancels_what_is_owed(patient, patient_project, receiver):
    project, personal = patient_project, unique("personal")
    project.add_endpoint(receiver)
    receiver.answers(Answer(500, body=personal.encode()))
    event = project.publish(personal, key="order-1")
    project.delivery_of(event, status="retrying", attempt_count=2)
    kept = project.publish(type="invoice.paid")
    assert personal.encode() in patient.stored()

    project.delete(f"/events/{event['id']}")

    erased = project.get(f"/events/{event['id']}")
    assert (erased["erased"], erased["payload"]) == (True, None)
    delivery = project.delivery_of(event, status="cancelled")
    assert [(attempt["status_code"], attempt["response"]) for attempt in delivery["attempts"]] == [
        (500, None)
    ] * 2
    assert project.send("POST", f"/deliveries/{delivery['id']}/replay").status_code == 409
    with refusal(409, "idempotency_conflict"):
        project.publish("another", key="order-1")
    assert [fed["id"] for fed in eventually(lambda: project.get("/feed")["data"], "the feed")] == [kept["id"]]

    # The other event's failures hold the same response.
    project.delete(f"/events/{kept['id']}")
    wait_until_not_stored(patient, personal)


def test_erasing_an_event_leaves_its_idempotency_key_used_and_unreadable(hookspan, project):
    key = unique("someone") + "@example.com"
    event = project.publish("first", key=key)

    project.delete(f"/events/{event['id']}")

    assert project.get(f"/events/{event['id']}")["idempotency_key"] is None
    assert key.encode() not in hookspan.stored()
    assert project.publish("first", key=key) == event
    with refusal(409, "idempotency_conflict"):
        project.publish("another", key=key)


def test_an_endpoint_made_again_inherits_nothing(project, add_receiver):
    old_receiver, new_receiver = add_receiver(), add_receiver()
    old = project.add_endpoint(old_receiver, id="orders", state="paused")
    held = project.publish()
    project.delivery_of(held, status="held")

    old.delete()
    new = project.add_endpoint(new_receiver, id="orders")

    arrival = new_receiver.gets(project.publish())
    assert verifies(arrival, new.secret)
    assert not verifies(arrival, old.secret)
    project.delivery_of(held, status="cancelled")
    assert (len(old_receiver.arrivals), len(new_receiver.arrivals)) == (0, 1)


def test_a_project_made_again_inherits_nothing(hookspan, project, add_project, receiver):
    personal = unique("personal")
    project.add_endpoint(receiver, id="orders", state="paused", description=personal)
    old_event = project.publish(personal, key="order-1", tags=[personal])
    project.delivery_of(old_event, status="held")
    old_customer = project.with_key(hookspan.add_key("project", project=project.id)["key"])
    old_customer.get()

    project.delete()
    with refusal(404, "not_found"):
        project.publish()
    again = add_project(id=project.id)

    for listed in ("/endpoints", "/events", "/deliveries", "/jobs"):
        assert again.every(listed) == []
    with refusal(404, "not_found"):
        again.get(f"/events/{old_event['id']}")
    assert old_customer.send("GET").status_code in (401, 403)
    again.add_endpoint(receiver, id="orders")
    receiver.gets(again.publish("new", key="order-1"))
    wait_until_not_stored(hookspan, personal)
    assert len(receiver.arrivals) == 1


def test_retention_ends_every_copy_but_not_a_delivery_that_is_owed(launch, add_receiver):
    deployment = launch(retention="20s")
    project, personal = deployment.add_project(), unique("personal")
    prompt, paused = add_receiver(), add_receiver()
    prompt.answers(Answer(500, body=personal.encode()), 200)
    project.add_endpoint(prompt, event_types=["payment.*"])
    holiday = project.add_endpoint(paused, event_types=["invoice.paid"], state="paused")
    owed = project.publish("still owed", type="invoice.paid")
    done = project.publish(personal, key="order-1", tags=[personal])
    prompt.gets(done)

    eventually(lambda: project.send("GET", f"/events/{done['id']}").status_code == 404, "the event to expire")

    assert project.every("/events", tag=personal) == project.every("/events", idempotency_key="order-1") == []
    assert done["id"] not in [event["id"] for event in project.get("/feed")["data"]]
    with refusal(404, "not_found"):
        project.get(f"/deliveries/{done['deliveries'][0]['id']}")
    assert project.publish("another", key="order-1")["id"] != done["id"]
    holiday.patch(state="active")
    assert paused.gets(owed).json["data"] == "still owed"


@pytest.mark.serve_only
@pytest.mark.waits
def test_an_attempt_that_outlasts_its_project_is_not_reported_as_a_loss(launch, receiver):
    deployment = launch(retention="10m")
    project = deployment.add_project()
    project.add_endpoint(receiver)
    receiver.answers(Answer(500, delay=3))
    project.publish()
    eventually(lambda: receiver.arrivals, "the request")

    project.delete()

    eventually(lambda: "attempt failed" in deployment.logs(), "the attempt to end")
    time.sleep(1)
    assert "still owed" not in deployment.logs()
