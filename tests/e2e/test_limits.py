"""Every stated limit, at the limit and one past it. Those of responses are with the hostile receivers."""

import base64
import json
import random
import socket
from contextlib import suppress

import pytest

from harness import refusal, time_from_now, unique
from harness.verify import verifies
from harness.waiting import PATIENCE

MIB = 1 << 20

heavy = pytest.mark.usefixtures("heavy")


def noise(size, seed=0):
    """A JSON string of just that many bytes, which compresses about as little as JSON can."""
    return b'"' + base64.b85encode(random.Random(seed).randbytes(size))[: size - 2] + b'"'


@heavy
def test_a_payload_of_one_mib_arrives_intact_and_again_on_a_retry(project, receiver):
    endpoint = project.add_endpoint(receiver, body="raw")
    receiver.answers(500, 200)
    payload = noise(MIB)

    event = project.publish(payload)

    for arrival in receiver.wait_for(2):
        assert arrival.body == payload
        assert verifies(arrival, endpoint.secret)
    assert project.get(f"/events/{event['id']}")["payload"] == json.loads(payload)
    with refusal(413, "too_large", "payload"):
        project.publish(noise(MIB + 1))


@heavy
def test_a_list_of_the_largest_events_can_be_read(project):
    # Escapes grow most when Lambda wraps the reply in JSON of its own.
    events = [project.publish(b'"' + b"\\\\" * (MIB // 2 - 1) + b'"') for _ in range(7)]
    assert [event["id"] for event in project.every("/events")] == [event["id"] for event in reversed(events)]


def test_a_payload_may_be_nested_128_deep(project, receiver):
    project.add_endpoint(receiver, body="raw")
    payload = b"[" * 128 + b"]" * 128

    assert receiver.gets(project.publish(payload)).body == payload
    for depth in (129, 100_000):
        with refusal(413, "too_large", "128"):
            project.publish(b"[" * depth + b"]" * depth)
    project.publish("[" * 200)


@heavy
def test_a_batch_may_hold_100_events(hookspan, project, receiver):
    project.add_endpoint(receiver)
    with refusal(413, "too_large", "100"):
        hookspan.publisher.post("/v1/events/batch", events=[project.entry()] * 101)
    assert project.every("/events") == []

    receiver.wait_for_events(hookspan.publish_batch([project.entry()] * 100))
    assert len(receiver.arrivals) == 100


@heavy
def test_a_batch_may_hold_four_mib(hookspan, project):
    def send(size):
        entries = [project.entry("x" * (MIB - 1000)) for _ in range(4)] + [project.entry("")]
        entries[-1]["payload"] = "x" * (size - len(json.dumps({"events": entries})))
        body = json.dumps({"events": entries}).encode()
        return hookspan.publisher.call("POST", "/v1/events/batch", content=body)

    assert [result["status"] for result in send(4 * MIB)["results"]] == [202] * 5
    with refusal(413, "too_large"):
        send(4 * MIB + 1)


@pytest.mark.parametrize(("count", "size"), [(10, 200_000), (30, 55_000)])
@heavy
def test_large_events_that_are_queued_together_all_arrive(hookspan, project, receiver, count, size):
    project.add_endpoint(receiver, body="raw")
    payloads = [noise(size, seed) for seed in range(count)]

    entries = [project.entry(json.loads(payload), idempotency_key=unique("order")) for payload in payloads]
    # A busy emulator can be too slow for some. The keys make it safe to send them all again.
    hookspan.publisher.post("/v1/events/batch", expect=200, events=entries)

    events = hookspan.publish_batch(entries)

    assert [arrival.body for arrival in receiver.wait_for_events(events)] == payloads


def test_ids_and_names_may_have_128_characters(hookspan, add_project, receiver):
    name = unique("Az09_.").ljust(128, "x")
    hookspan.api.put(f"/v1/event-types/{name}", expect=201)
    project = add_project(id=name)
    project.add_endpoint(receiver, id=name, event_types=[name])
    assert receiver.gets(project.publish(type=name)).json["type"] == name

    for bad in (name + "x", "a:b", "é"):
        with refusal(422, "invalid_request"):
            hookspan.api.put(f"/v1/event-types/{bad}")
        with refusal(422, "invalid_request", "id"):
            add_project(id=bad)
        with refusal(422, "invalid_request", "id"):
            project.add_endpoint(receiver, id=bad)


def test_an_idempotency_key_may_have_255_bytes(project):
    assert project.publish(key="k" * 255) == project.publish(key="k" * 255)
    with refusal(422, "invalid_request", "255"):
        project.publish(key="k" * 256)


def test_a_url_may_have_2048_bytes(project, receiver):
    url = f"{receiver.url}?".ljust(2048, "x")
    project.add_endpoint(url)
    assert url.endswith(receiver.gets(project.publish()).target)

    with refusal(422, "invalid_request", "url"):
        project.add_endpoint(url + "x")


def test_an_endpoint_may_have_20_headers_of_8_kib_in_all(project, receiver):
    headers = {f"X-{number:02}": "v" for number in range(20)}
    with refusal(422, "invalid_request", "headers"):
        project.add_endpoint(receiver, headers=headers | {"X-20": "v"})

    headers["X-00"] += "v" * (8192 - 20 * len("X-00v"))
    with refusal(413, "too_large", "headers"):
        project.add_endpoint(receiver, headers=headers | {"X-01": "vv"})

    project.add_endpoint(receiver, headers=headers)
    arrival = receiver.gets(project.publish())
    assert {name: arrival.headers[name] for name in headers} == headers


def test_five_secrets_may_sign_at_once(project, receiver):
    endpoint = project.add_endpoint(receiver)
    secrets = [endpoint.secret] + [endpoint.post("/secret/rotate")["secret"] for _ in range(4)]
    with refusal(409, "too_many_secrets"):
        endpoint.post("/secret/rotate")

    arrival = receiver.gets(project.publish())
    assert [verifies(arrival, secret) for secret in secrets] == [True] * 5
    assert endpoint.post("/secret/rotate", overlap_seconds=0)["older"] == []


def test_a_rotation_window_may_last_a_week(project, receiver):
    endpoint = project.add_endpoint(receiver)
    endpoint.post("/secret/rotate", expect=200, overlap_seconds=604800)
    for seconds in (604801, -1):
        with refusal(422, "invalid_request", "overlap_seconds"):
            endpoint.post("/secret/rotate", overlap_seconds=seconds)


def test_an_event_may_have_five_tags_of_128_bytes(project):
    tags = [letter * 128 for letter in "abcd"] + ["é" * 64]
    event = project.publish(tags=tags)
    assert sorted(project.get(f"/events/{event['id']}")["tags"]) == tags

    for too_much in ([*tags, "f"], ["é" * 64 + "x"]):
        with refusal(422, "invalid_request", "tags"):
            project.publish(tags=too_much)


def test_an_event_may_be_scheduled_30_days_ahead(project):
    project.publish(deliver_at=time_from_now(days=30, seconds=-1))
    with refusal(422, "invalid_request", "deliver_at"):
        project.publish(deliver_at=time_from_now(days=30, minutes=2))


@heavy
def test_a_page_holds_50_and_at_most_250(hookspan, project):
    hookspan.publish_batch([project.entry()] * 251)

    assert len(project.get("/events")["data"]) == 50
    assert len(project.get("/events", limit=250)["data"]) == 250
    for limit in (251, 0):
        with refusal(422, "invalid_request", "limit"):
            project.get("/events", limit=limit)


def start_request(serve, project, framing):
    host, port = serve.address.split(":")
    connection = socket.create_connection((host, int(port)), PATIENCE)
    head = f"POST /v1/projects/{project.id}/events HTTP/1.1\r\nhost: {host}\r\n"
    connection.sendall(f"{head}authorization: Bearer {serve.admin_key}\r\n{framing}".encode())
    return connection


@pytest.mark.serve_only
def test_an_oversized_request_is_refused_without_being_read(launch):
    serve = launch()
    project = serve.add_project()
    project.publish()
    memory = serve.peak_memory_mib()

    with start_request(serve, project, f"content-length: {1 << 30}\r\n\r\n") as announced:
        assert announced.recv(12) == b"HTTP/1.1 413"

    sent = 0
    with start_request(serve, project, "transfer-encoding: chunked\r\n\r\n") as endless, suppress(OSError):
        while sent < 256:
            endless.sendall(b"100000\r\n" + b" " * MIB + b"\r\n")
            sent += 1
    assert sent < 256
    assert serve.peak_memory_mib() - memory < 32


@pytest.mark.serve_only
@pytest.mark.waits
@pytest.mark.parametrize("stalls_in", ["head", "body"])
def test_a_slowly_sent_request_is_ended(hookspan, project, stalls_in):
    framing = "x-slow: " if stalls_in == "head" else "content-length: 100000\r\n\r\n"
    answer = None

    with start_request(hookspan, project, framing) as connection:
        connection.settimeout(1)
        for _ in range(int(PATIENCE)):
            try:
                connection.sendall(b" ")
                answer = connection.recv(12)
                break
            except TimeoutError:
                project.get()
            except ConnectionError:
                answer = b""
                break

    assert answer in (b"HTTP/1.1 408", b"")
    assert project.every("/events") == []
