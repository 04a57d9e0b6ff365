"""No secret, key, custom header value or payload shows where it should not.

Every error of the whole run is searched as it arrives, and every deployment's logs when it ends. These tests
lead such data down the paths that are likeliest to spill it.
"""

import json

import pytest

from harness import CANARY, Answer, eventually, leaks, misbehaviour


def test_the_search_finds_what_it_looks_for(hookspan, project, receiver):
    planted = [
        project.add_endpoint(receiver).secret,
        project.add_endpoint(receiver, scheme="timestamp-body").secret,
        hookspan.add_key("read")["key"],
        project.post("/portal-links")["url"],
        hookspan.admin_key,
        json.dumps(project.entry()),
    ]
    assert leaks.find("\n".join(["harmless", *planted])) == planted


def test_errors_do_not_quote_what_was_sent(hookspan, project, receiver):
    url = json.dumps(receiver.url)
    requests = [
        ("/events", f'{{"type": "payment.settled", "payload": {{"card": "{CANARY}" oops}}}}'),
        ("/events", f'{{"type": "payment.settled", "payload": {CANARY}}}'),
        ("/events", f'"{CANARY}"'),
        ("/endpoints", f'{{"url": {url}, "headers": "Authorization: {CANARY}"}}'),
        ("/endpoints", f'{{"url": {url}, "headers": {{"Authorization": ["{CANARY}"]}}}}'),
        ("/endpoints", f'{{"url": {url}, "headers": {{"Authorization": "{CANARY}\\n"}}, "scheme": 1}}'),
        ("/endpoints", f'{{"url": {url}, "secret": "{CANARY}!"}}'),
        ("/endpoints", f'{{"url": {url}, "secret": "{CANARY}!", "scheme": "standard-ed25519"}}'),
    ]
    replies = [project.send("POST", path, content=body.encode()) for path, body in requests]
    replies.append(project.with_key(CANARY).send("GET"))

    assert [reply.status_code for reply in replies if not reply.is_client_error] == []
    batch = hookspan.publisher.send("POST", "/v1/events/batch", json={"events": [CANARY]})
    assert leaks.find(batch.text) == []


def test_a_failing_delivery_is_logged_by_its_ids_alone(hookspan, project, receiver):
    project.add_endpoint(f"{receiver.url}?token={CANARY}", headers={"Authorization": CANARY})
    receiver.answers(misbehaviour.reset, Answer(500, body=f"cannot parse {CANARY}".encode()))

    event = project.publish()
    dead = project.delivery_of(event, status="dead")

    assert CANARY not in dead["attempts"][0]["error"]
    eventually(lambda: [line for line in hookspan.log_lines() if dead["id"] in str(line)], "a line about it")
    hookspan.check_logs()


def test_keys_and_signing_secrets_are_not_stored_as_they_are(hookspan, project, receiver):
    secret = project.add_endpoint(receiver).secret
    key = hookspan.add_key("publish")["key"]

    stored = hookspan.stored()

    assert project.id.encode() in stored
    for credential in (secret.removeprefix("whsec_"), key[-20:], hookspan.admin_key):
        assert credential.encode() not in stored


@pytest.mark.serve_only
def test_metrics_name_no_tenant(hookspan, project, receiver):
    project.add_endpoint(receiver)
    receiver.gets(project.publish())

    metrics = hookspan.api.send("GET", "/metrics").text

    assert "# TYPE hookspan_" in metrics
    assert project.id not in metrics
    assert leaks.find(metrics) == []
