"""An event is published, and reaches the endpoints that want it."""

import json
import time

import pytest

from harness import CANARY, parse_time, refusal, time_from_now
from harness.deployment import EXAMPLE, UNAVAILABLE
from harness.verify import verifies


def endpoints_of(event):
    return {delivery["endpoint_id"] for delivery in event["deliveries"]}


def test_an_event_arrives_once_in_a_signed_envelope(project, receiver):
    endpoint = project.add_endpoint(receiver)
    payload = {"amount": "12.50", "note": CANARY}

    event = project.publish(payload)

    arrival = receiver.gets(event)
    assert verifies(arrival, endpoint.secret)
    assert arrival.headers["content-type"] == "application/json"
    assert event["deliveries"] == [{"id": arrival.id, "endpoint_id": endpoint.id}]
    assert "." not in arrival.id
    envelope = {"id": event["id"], "type": event["type"], "timestamp": event["created_at"], "data": payload}
    assert list(arrival.json.items()) == list(envelope.items())

    [attempt] = project.delivery_of(event, status="succeeded")["attempts"]
    assert (attempt["url"], attempt["status_code"], attempt["error"]) == (receiver.url, 200, None)
    receiver.stays_at(1)


def test_the_published_bytes_are_the_delivered_bytes(project, add_receiver):
    enveloped, raw = add_receiver(), add_receiver()
    project.add_endpoint(enveloped)
    project.add_endpoint(raw, body="raw")
    payloads = [
        b'{"z":1.10,"a":12345678901234567890123}',
        b'{ "e": 1E+400,\r\n\t"e": -0.0 }',
        '{"text":"é \\u00e9 \\/ \\ud83d\\ude00 😀 \u2028 \\u0000"}'.encode(),
        '{"not for SQS":"\uffff \ufffe"}'.encode(),
        b"null",
        b'"text"',
        b"[]",
    ]

    events = [project.publish(payload) for payload in payloads]

    assert [arrival.body for arrival in raw.wait_for_events(events)] == payloads
    for arrival, event, payload in zip(enveloped.wait_for_events(events), events, payloads, strict=True):
        assert arrival.body.endswith(b',"data":' + payload + b"}")
        assert payload in project.send("GET", f"/events/{event['id']}").content


def test_a_request_saved_with_a_bom_and_crlf_is_taken(project, receiver):
    saved = f'\ufeff{{\r\n  "url": "{receiver.url}",\r\n  "body": "raw"\r\n}}\r\n'
    project.call("POST", "/endpoints", expect=201, content=saved.encode())

    body = '\ufeff{\r\n  "type": "payment.settled",\r\n  "payload": {"a": 1}\r\n}\r\n'
    assert receiver.gets(project.publish_body(body.encode())).body == b'{"a": 1}'


def test_an_event_fans_out_to_the_endpoints_that_subscribe(project, receiver):
    secrets = {
        name: project.add_endpoint(f"{receiver.url}/{name}", id=name, **fields).secret
        for name, fields in {
            "all": {},
            "payments": {"event_types": ["payment.*"]},
            "settled": {"event_types": ["payment.settled"]},
            "invoices": {"event_types": ["invoice.paid"]},
        }.items()
    }

    assert endpoints_of(project.publish(type="payment.settled")) == {"all", "payments", "settled"}
    assert endpoints_of(project.publish(type="payment.detected")) == {"all", "payments"}
    assert endpoints_of(project.publish(type="invoice.paid")) == {"all", "invoices"}

    arrivals = receiver.wait_for(7)
    assert len({arrival.id for arrival in arrivals}) == 7
    for arrival in arrivals:
        signers = [name for name, secret in secrets.items() if verifies(arrival, secret)]
        assert signers == [arrival.target.split("/")[-1]]


def test_an_endpoint_gets_the_first_event_after_its_creation(project, receiver):
    assert project.publish()["deliveries"] == []

    for count in (1, 2, 3):
        project.add_endpoint(receiver)
        assert len(project.publish()["deliveries"]) == count
    receiver.wait_for(6)
    receiver.stays_at(6)


@pytest.mark.parametrize(
    ("body", "status", "code", "mention"),
    [
        ({"type": "payment.setled", "payload": CANARY}, 422, "unknown_event_type", "payment.setled"),
        ({"type": "refund.issued", "payload": CANARY}, 422, "event_type_unavailable", UNAVAILABLE),
        ({"type": "payment.settled"}, 422, "invalid_request", "payload"),
        ({"payload": CANARY}, 422, "invalid_request", "type"),
        ({"type": "payment.settled", "payload": 1, "tag": "a"}, 422, "invalid_request", "tag"),
        (
            {"type": "payment.settled", "payload": 1, "deliver_at": "soon"},
            422,
            "invalid_request",
            "deliver_at",
        ),
    ],
)
def test_a_bad_event_is_refused_and_not_stored(project, body, status, code, mention):
    with refusal(status, code, mention):
        project.publish_body(json.dumps(body).encode())
    assert project.every("/events") == []


def test_a_batch_has_a_result_for_each_event_in_order(hookspan, add_project, receiver):
    ours, theirs = add_project(), add_project()
    ours.add_endpoint(receiver, body="raw")
    theirs.add_endpoint(receiver, body="raw")
    entries = [
        ours.entry(1, idempotency_key="one", tags=["first"]),
        ours.entry(2, type="payment.setled"),
        theirs.entry(3, idempotency_key="one"),
        ours.entry(4, project="no-such-project"),
        ours.entry(5, tagz=[]),
        ours.entry(6),
    ]

    results = hookspan.publisher.post("/v1/events/batch", expect=200, events=entries)["results"]

    assert [result["status"] for result in results] == [202, 422, 202, 404, 422, 202]
    codes = [result["error"]["code"] for result in results if result["status"] != 202]
    assert codes == ["unknown_event_type", "not_found", "invalid_request"]
    events = [result["event"] for result in results if result["status"] == 202]
    assert [arrival.json for arrival in receiver.wait_for_events(events)] == [1, 3, 6]
    assert ours.get(f"/events/{events[0]['id']}")["tags"] == ["first"]


@pytest.mark.waits
def test_a_scheduled_event_is_not_sent_before_its_time(project, receiver):
    project.add_endpoint(receiver)
    soon, next_week = time_from_now(seconds=8), time_from_now(days=7)

    distant = project.publish(deliver_at=next_week)
    overdue = project.publish(deliver_at=time_from_now(hours=-1))
    near = project.publish(deliver_at=soon)

    receiver.gets(overdue)
    assert receiver.gets(near).at >= parse_time(soon) - 0.001
    waiting = project.delivery_of(distant, status="pending")
    assert parse_time(waiting["next_attempt_at"]) == pytest.approx(parse_time(next_week), abs=1)
    assert len(receiver.arrivals) == 2


def test_a_filter_narrows_an_endpoint_to_payloads_that_match_all_of_it(project, receiver):
    project.add_endpoint(receiver, filter={"/asset": ["BTC", "ETH"], "/to/0/a~1b": True})

    def is_sent(payload):
        return bool(project.publish(payload)["deliveries"])

    assert is_sent({"asset": "BTC", "to": [{"a/b": True}]})
    assert is_sent({"asset": "ETH", "to": [{"a/b": True}], "more": 1})
    assert not is_sent({"asset": "XRP", "to": [{"a/b": True}]})
    assert not is_sent({"asset": "BTC", "to": [{"a/b": "true"}]})
    assert not is_sent({"asset": "BTC"})
    assert not is_sent("BTC")
    assert {arrival.json["data"]["asset"] for arrival in receiver.wait_for(2)} == {"BTC", "ETH"}


def test_a_test_event_carries_the_example_to_one_endpoint(project, add_receiver):
    tested, other = add_receiver(), add_receiver()
    endpoint = project.add_endpoint(tested)
    project.add_endpoint(other)

    event = endpoint.post("/test", expect=202, type="payment.settled")

    assert endpoints_of(event) == {endpoint.id}
    arrival = tested.gets(event)
    assert verifies(arrival, endpoint.secret)
    assert arrival.json["data"] == EXAMPLE
    other.stays_at(0)
    with refusal(422, "unknown_event_type"):
        endpoint.post("/test", type="payment.setled")


def test_a_new_url_governs_attempts_within_a_second(project, add_receiver):
    old, new = add_receiver(), add_receiver()
    endpoint = project.add_endpoint(old)
    old.gets(project.publish())

    endpoint.patch(url=new.url)
    time.sleep(1)

    new.gets(project.publish())
    assert len(old.arrivals) == 1


@pytest.mark.stack_only
def test_the_publish_url_has_the_publish_routes_alone(hookspan, project, receiver):
    endpoint = project.add_endpoint(receiver)
    with refusal(404, "not_found"):
        hookspan.publisher.get(f"/v1/projects/{project.id}/endpoints/{endpoint.id}/secret")

    through_the_api_url = project.post("/events", expect=202, type="payment.settled", payload=1)
    receiver.gets(through_the_api_url)


@pytest.mark.parametrize("body", ["envelope", "raw"])
def test_a_test_event_is_marked_on_every_attempt_and_no_other_event_is(project, receiver, body):
    endpoint = project.add_endpoint(receiver, body=body)
    receiver.answers(500, 200)

    test = endpoint.post("/test", type="payment.settled")
    receiver.gets(test)
    real = receiver.gets(project.publish(EXAMPLE))

    for arrival in receiver.arrivals[:2]:
        assert arrival.headers["webhook-test"] == "true"
        assert arrival.json.get("test") is (True if body == "envelope" else None)
        assert verifies(arrival, endpoint.secret)
    assert "webhook-test" not in real.headers
    assert "test" not in real.json
    with refusal(422, "invalid_request", "set by Hookspan"):
        endpoint.patch(headers={"Webhook-Test": "true"})
