"""Receivers verify deliveries with the libraries that they have, through rotations and migrations."""

import base64
import dataclasses
import os
import time

import pytest

from harness import CANARY, at_once, eventually, in_background, parse_time, refusal, tls
from harness.receiver import HOST
from harness.verify import SCHEMES, verifies


@pytest.mark.parametrize("transport", ["http", "https"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_delivery_verifies_and_an_altered_one_does_not(project, add_receiver, authority, scheme, transport):
    receiver = add_receiver(tls.serving(authority, HOST) if transport == "https" else None)
    endpoint = project.add_endpoint(receiver, scheme=scheme)
    before = time.time()

    arrival = receiver.gets(project.publish('{"amount": 1.10, "shop": "Café"}'.encode()))

    assert verifies(arrival, endpoint.secret, scheme)
    altered = dataclasses.replace(arrival, body=arrival.body.replace(b"1.10", b"9.10"))
    assert not verifies(altered, endpoint.secret, scheme)
    assert int(before) <= int(arrival.headers["webhook-timestamp"]) <= arrival.at


def test_the_private_key_of_an_ed25519_endpoint_is_never_shown(project, receiver):
    endpoint = project.add_endpoint(receiver, scheme="standard-ed25519")
    rotated = endpoint.post("/secret/rotate")

    shown = [endpoint.secret, rotated["secret"], rotated["older"][0]["secret"]]
    assert [key[:5] for key in shown] == ["whpk_"] * 3
    assert endpoint.get("/secret") == rotated


@pytest.mark.parametrize("scheme", SCHEMES)
def test_both_secrets_verify_in_a_rotation_window_until_it_is_ended(project, receiver, scheme):
    endpoint = project.add_endpoint(receiver, scheme=scheme)

    def signers(*secrets):
        time.sleep(1)  # A change governs attempts within a second.
        arrival = receiver.gets(project.publish())
        return [verifies(arrival, secret, scheme) for secret in secrets]

    first = endpoint.secret
    second = endpoint.post("/secret/rotate", expect=200)["secret"]
    assert signers(first, second) == [True, True]

    third = endpoint.post("/secret/rotate", overlap_seconds=0)["secret"]
    assert signers(first, second, third) == [False, False, True]
    assert endpoint.get("/secret") == {"secret": third, "older": []}


def test_the_oldest_secret_signs_first(project, receiver):
    endpoint = project.add_endpoint(receiver)
    endpoint.post("/secret/rotate")
    time.sleep(1)

    arrival = receiver.gets(project.publish())

    first, _ = arrival.headers["webhook-signature"].split(" ")
    arrival.headers.replace_header("webhook-signature", first)
    assert verifies(arrival, endpoint.secret)


def test_an_old_secret_stops_when_its_window_ends(project, receiver):
    endpoint = project.add_endpoint(receiver)
    new = endpoint.post("/secret/rotate", overlap_seconds=2)["secret"]

    eventually(lambda: endpoint.get("/secret")["older"] == [], "the window to end")

    arrival = receiver.gets(project.publish())
    assert verifies(arrival, new)
    assert not verifies(arrival, endpoint.secret)


def test_rotating_again_does_not_shorten_an_open_window(project, receiver):
    endpoint = project.add_endpoint(receiver)
    before = time.time()
    [window] = endpoint.post("/secret/rotate")["older"]
    assert window["secret"] == endpoint.secret
    assert before - 1 <= parse_time(window["expires_at"]) - 86400 <= time.time() + 1

    assert window in endpoint.post("/secret/rotate", overlap_seconds=600)["older"]


def test_racing_rotations_lose_no_secret(project, receiver):
    endpoint = project.add_endpoint(receiver)

    given = at_once(lambda _: endpoint.post("/secret/rotate")["secret"], range(3))
    time.sleep(1)

    arrival = receiver.gets(project.publish())
    assert [verifies(arrival, secret) for secret in {endpoint.secret, *given}] == [True] * 4


def test_no_delivery_is_dropped_while_a_secret_is_rotated(project, receiver):
    endpoint = project.add_endpoint(receiver)
    receiver.decides(lambda arrival: 200 if verifies(arrival, endpoint.secret) else 401)

    with in_background(project.publish, pause=0.2) as events:
        receiver.wait_for(2)
        new = endpoint.post("/secret/rotate")["secret"]
        eventually(lambda: verifies(receiver.arrivals[-1], new), "the new secret to sign")

    receiver.wait_for_events(events)
    assert [arrival.status for arrival in receiver.arrivals] == [200] * len(events)


def test_a_receiver_is_migrated_with_no_change_on_its_side(project, receiver):
    secret = f"the old system's secret, {CANARY}"
    project.add_endpoint(
        receiver,
        scheme="timestamp-body",
        secret=secret,
        signature_header="Shop-Signature",
        body="raw",
        headers={"Authorization": f"Basic {CANARY}", "X-Event": "{event_type} {event_id} try {attempt}"},
    )
    receiver.answers(500, 200)

    event = project.publish(b'{"order": 7}')

    for attempt, arrival in enumerate(receiver.wait_for(2), start=1):
        assert arrival.body == b'{"order": 7}'
        assert verifies(arrival, secret, "timestamp-body", "Shop-Signature")
        assert "X-Signature" not in arrival.headers
        assert arrival.headers["Authorization"] == f"Basic {CANARY}"
        assert arrival.headers["X-Event"] == f"payment.settled {event['id']} try {attempt}"


def test_a_standard_secret_is_imported_at_creation_or_by_rotation(project, receiver):
    first, second = (f"whsec_{base64.b64encode(os.urandom(24)).decode()}" for _ in range(2))
    endpoint = project.add_endpoint(receiver, secret=first)
    assert endpoint.post("/secret/rotate", secret=second)["secret"] == second
    time.sleep(1)

    arrival = receiver.gets(project.publish())
    assert verifies(arrival, first)
    assert verifies(arrival, second)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X-Note", f"{CANARY}\r\nX-Injected: yes"),
        ("X-Note\r\nX-Injected", CANARY),
        ("Webhook-Signature", CANARY),
        ("WEBHOOK-ID", CANARY),
        ("webhook-timestamp", CANARY),
        ("shop-signature", CANARY),
        ("Content-Length", "0"),
        ("Transfer-Encoding", "chunked"),
        ("Host", "localhost"),
    ],
)
def test_a_custom_header_can_neither_inject_nor_replace(project, receiver, name, value):
    with refusal(422, "invalid_request", "header"):
        project.add_endpoint(
            receiver, scheme="timestamp-body", signature_header="Shop-Signature", headers={name: value}
        )
