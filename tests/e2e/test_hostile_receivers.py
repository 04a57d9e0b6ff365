"""A receiver that misbehaves costs one attempt and at most the timeout, and the log says what happened."""

import re
import socket
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from harness import Answer, eventually, misbehaviour, tls
from harness.receiver import HOST


@pytest.fixture
def project(patient_project):
    return patient_project


def assert_retried_because(project, words):
    delivery = project.delivery_of(project.publish(), status="retrying", attempt_count=2)
    for attempt in delivery["attempts"]:
        assert attempt["status_code"] is None
        assert re.search(words, attempt["error"], re.IGNORECASE), attempt["error"]


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        pytest.param(misbehaviour.hang, "timed out|timeout|within 5", marks=pytest.mark.waits, id="hangs"),
        pytest.param(
            misbehaviour.drip_headers, "timed out|timeout|within 5", marks=pytest.mark.waits, id="drips"
        ),
        pytest.param(misbehaviour.reset, "reset|closed", id="resets"),
        pytest.param(misbehaviour.say(b""), "closed", id="hangs up"),
        pytest.param(misbehaviour.say(b"SSH-2.0\r\n\r\n"), "HTTP", id="speaks another protocol"),
    ],
)
def test_a_receiver_that_gives_no_answer_is_retried(project, receiver, behaviour, words):
    receiver.answers(behaviour)
    project.add_endpoint(receiver)

    assert_retried_because(project, words)
    assert len(receiver.arrivals) == 2


def test_a_refused_connection_is_retried(project):
    with socket.socket() as not_listening:
        not_listening.bind((HOST, 0))
        project.add_endpoint(f"http://{HOST}:{not_listening.getsockname()[1]}/")
        assert_retried_because(project, "refused")
        project.delete()


def test_a_name_that_does_not_resolve_is_retried(project):
    # The resolver answers for `invalid.` itself (RFC 6761), and the last dot keeps search domains out, so no
    # query leaves the process.
    project.add_endpoint("https://nothing.invalid./")
    assert_retried_because(project, "resolve|DNS")


@pytest.mark.parametrize(
    ("fault", "words"),
    [("expired", "expired"), ("wrong name", "name"), ("unknown issuer", "trust|self-signed|issuer")],
)
def test_a_bad_certificate_gets_no_request(project, add_receiver, authority, fault, words):
    context = tls.serving(
        trustme.CA() if fault == "unknown issuer" else authority,
        "other.test" if fault == "wrong name" else HOST,
        datetime.now(UTC) - timedelta(days=1) if fault == "expired" else None,
    )
    receiver = add_receiver(context)
    project.add_endpoint(receiver)

    assert_retried_because(project, words)
    assert receiver.arrivals == []


@pytest.mark.parametrize(
    "behaviour",
    [
        pytest.param(misbehaviour.endless(200, 65536, 0), id="floods"),
        pytest.param(misbehaviour.endless(200, 1, 0.2), id="drips"),
        pytest.param(
            misbehaviour.say(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\nshort"), id="is cut off"
        ),
    ],
)
def test_a_2xx_succeeds_whatever_its_body_does(project, receiver, behaviour):
    receiver.answers(behaviour)
    project.add_endpoint(receiver)

    assert project.delivery_of(project.publish(), status="succeeded")["attempt_count"] == 1


@pytest.mark.parametrize(
    ("behaviour", "kept"),
    [
        pytest.param(Answer(500, body=b"x" * 2048), 2048, id="2 KiB"),
        pytest.param(Answer(500, body=b"x" * 2049), 2048, id="one byte more"),
        pytest.param(misbehaviour.endless(500, 65536, 0), 2048, id="endless"),
    ],
)
def test_the_start_of_a_failed_response_is_kept(project, receiver, behaviour, kept):
    receiver.answers(behaviour, 200)
    project.add_endpoint(receiver)

    failed, _ = project.delivery_of(project.publish(), status="succeeded")["attempts"]

    assert (failed["status_code"], failed["response"]) == (500, "x" * kept)


def test_a_response_of_50_mb_is_not_read_to_its_end(project, receiver):
    cut_short = []

    def answer_at_length(connection, _):
        connection.sendall(b"HTTP/1.1 500 Oops\r\ncontent-length: 50000000\r\n\r\n")
        try:
            for _ in range(500):
                connection.sendall(b"x" * 100_000)
        except OSError:
            cut_short.append(True)

    receiver.answers(answer_at_length, 200)
    project.add_endpoint(receiver)

    assert project.delivery_of(project.publish(), status="succeeded")["attempt_count"] == 2
    eventually(lambda: cut_short, "the sender to hang up")


def test_a_response_that_is_not_text_is_recorded(project, receiver):
    receiver.answers(Answer(500, body=b"ok \x00\xff\xfe\x1b[2J \xef\xbf\xbf" + "é".encode() * 2000), 200)
    project.add_endpoint(receiver)

    failed, _ = project.delivery_of(project.publish(), status="succeeded")["attempts"]

    assert failed["response"].startswith("ok ")
    assert len(failed["response"].encode()) <= 2048


def test_a_pooled_connection_that_has_died_costs_no_attempt(project, receiver):
    def answer_then_die_when_used(connection, _):
        connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
        connection.recv(1)
        misbehaviour.reset(connection, _)

    receiver.answers(answer_then_die_when_used)
    project.add_endpoint(receiver)

    for _ in range(3):
        assert project.delivery_of(project.publish(), status="succeeded")["attempt_count"] == 1
