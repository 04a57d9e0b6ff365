"""A URL's query and the values of custom headers reach the receiver, and nobody who may only read."""

import html
import json
import re
from dataclasses import replace
from urllib.parse import quote

import pytest

from harness import CANARY, Answer, at_once, eventually, refusal, unique
from harness.command import Command
from harness.items import edit_items
from harness.portal import Visitor, customer_of, home_of


class Guarded:
    """An endpoint with a token in its query and another in a header."""

    def __init__(self, project, receiver, **fields):
        self.project, self.receiver = project, receiver
        self.sig, self.token = unique(CANARY), unique(CANARY)
        self.url = f"{receiver.url}?v=1&sig={self.sig}"
        self.headers = {"Authorization": f"Bearer {self.token}"}
        self.endpoint = project.add_endpoint(self.url, headers=self.headers, **fields)

    def shows_in(self, text):
        return self.sig in str(text) or self.token in str(text)

    def check_delivery(self):
        arrival = self.receiver.gets(self.project.publish())
        assert arrival.target == f"{self.receiver.path}?v=1&sig={self.sig}"
        assert arrival.headers["authorization"] == f"Bearer {self.token}"


def test_credentials_are_sent_and_not_stored_as_they_are(hookspan, project, receiver):
    guarded = Guarded(project, receiver)

    guarded.check_delivery()

    project.wait_for_deliveries(1, status="succeeded")
    assert not guarded.shows_in(hookspan.stored())
    for shown in [guarded.endpoint.get(), *project.every("/endpoints"), guarded.endpoint.post("/resume")]:
        assert (shown["url"], shown["headers"]) == (guarded.url, guarded.headers)
    settings = f"{home_of(project)}/endpoints/{guarded.endpoint.id}/settings"
    assert guarded.token in customer_of(hookspan, project).get(settings).text


def test_a_read_key_sees_no_credential_in_the_api_the_portal_or_the_command(hookspan, project, receiver):
    guarded = Guarded(project, receiver, on_client_error="dead_letter")
    receiver.answers(Answer(401, body=f"{guarded.token} may not call {guarded.url}".encode()))
    delivery = project.delivery_of(project.publish(), status="dead")
    key = hookspan.add_key("read")["key"]
    reader, visitor = project.with_key(key), Visitor(hookspan)
    visitor.sign_in(key)
    command = Command(hookspan.env, HOOKSPAN_API_KEY=key)

    paths = [f"/endpoints/{guarded.endpoint.id}", "/deliveries", f"/deliveries/{delivery['id']}"]
    seen = [reader.get(path) for path in [*paths, "/endpoints"]]
    seen.append(hookspan.api.with_key(key).every("/v1/endpoints"))
    seen += [visitor.get(home_of(project) + path).raise_for_status().text for path in [*paths, ""]]
    seen.append(command("endpoint", "list", "-p", project.id).out)

    assert [text for text in seen if guarded.shows_in(text)] == []
    assert seen[0]["url"] == f"{receiver.url}?[hidden]"
    assert seen[2]["attempts"] == delivery["attempts"]
    assert delivery["attempts"][0]["url"] == f"{receiver.url}?[hidden]"
    assert delivery["attempts"][0]["response"] == f"[hidden] may not call {receiver.url}?[hidden]"


def test_an_echo_is_masked_however_it_is_escaped_or_cut(project, receiver):
    token = f'{CANARY}/"<&>-{{attempt}}'
    project.add_endpoint(receiver, headers={"X-Token": token, "X-Debug": "true", "X-Version": "1"})

    def echo(arrival):
        sent = arrival.headers["x-token"]
        start = f"1 true {json.dumps(sent)} {html.escape(sent)} {quote(sent)} "
        return Answer(500, body=(start.ljust(2048 - 15, ".") + sent).encode())

    receiver.decides(echo)

    for attempt in project.delivery_of(project.publish(), status="dead")["attempts"]:
        assert attempt["response"].replace(".", "") == '1 true "[hidden]" [hidden] [hidden] [hidden]'


def test_a_mask_that_is_sent_back_is_refused(hookspan, project, receiver):
    guarded = Guarded(project, receiver)
    shown = guarded.endpoint.with_key(hookspan.add_key("read")["key"]).get()

    for field in ("headers", "url"):
        with refusal(422, "invalid_request", field, "[hidden]"):
            guarded.endpoint.patch(**{field: shown[field]})
    with refusal(422, "invalid_request", "url", "[hidden]"):
        project.add_endpoint(f"{receiver.url}?%5Bhidden%5D")

    guarded.check_delivery()


def test_a_change_to_one_credential_keeps_the_other(project, receiver):
    endpoint = Guarded(project, receiver).endpoint
    changes = [{"url": f"{receiver.url}?sig=second"}, {"headers": {"X-Key": "second"}}]

    at_once(lambda change: endpoint.patch(**change), changes)

    arrival = receiver.gets(project.publish())
    assert (arrival.target, arrival.headers["x-key"]) == (f"{receiver.path}?sig=second", "second")
    assert "authorization" not in arrival.headers
    endpoint.patch(url=receiver.url, headers=None)
    arrival = receiver.gets(project.publish())
    assert (arrival.target, arrival.headers["x-key"]) == (receiver.path, None)


def test_a_new_query_is_a_new_url_and_the_same_one_is_not(patient_project, receiver):
    guarded = Guarded(patient_project, receiver)
    receiver.answers(500)
    eventually(
        lambda: patient_project.publish() and guarded.endpoint.get()["health"] == "failing",
        "it to be failing",
    )
    guarded.endpoint.patch(state="paused")

    assert guarded.endpoint.patch(url=guarded.url, headers=guarded.headers)["health"] == "failing"
    assert guarded.endpoint.patch(url=f"{receiver.url}?sig=another")["health"] == "healthy"


@pytest.mark.waits
def test_rotating_the_ring_seals_credentials_anew_wherever_secrets_are_kept(launch, receiver):
    deployment = launch()
    guarded = Guarded(deployment.add_project(), receiver)
    deployment.add_project().add_endpoint(receiver)

    def stored():
        plain, sealed = sorted(
            edit_items(deployment, "endpoints#", lambda item: item), key=lambda i: i.format
        )
        assert (plain.format, sealed.format) == (1, 2)
        return sealed.body["credentials"]["sealed"]["key"]

    before = stored()
    deployment.api.post("/v1/key-ring/rotate", expect=202)
    deployment.api.wait_for("/v1/status", moving_secrets=False)

    assert stored() != before
    guarded.check_delivery()


@pytest.mark.waits
def test_what_the_last_release_stored_is_masked_at_once_and_then_sealed(launch, receiver):
    deployment = launch(repair_after="10s")
    eventually(lambda: edit_items(deployment, "scrub", lambda item: item), "the first sweep")
    project = deployment.add_project()
    guarded = Guarded(project, receiver, on_client_error="dead_letter")
    receiver.answers(Answer(401, body=b"no"), 200)
    dead = f"/deliveries/{project.delivery_of(project.publish(), status='dead')['id']}"

    # The row's last write, which says that its dead letter is sent, would undo the edit below.
    eventually(lambda: re.search(rb'"dead":\{[^}]*"due":null', deployment.stored()), "the dead letter")

    def plain_attempt(item):
        for attempt in item.body.get("a", []):
            attempt.pop("masked", None)
            attempt.update(u=guarded.url, response=f"{guarded.token} and {guarded.sig} are wrong")
        return item

    def plain_endpoint(item):
        item.body.pop("credentials", None)
        return replace(item, format=1, body=item.body | {"url": guarded.url, "headers": guarded.headers})

    edit_items(deployment, "log#", plain_attempt)
    edit_items(deployment, "endpoints#", plain_endpoint)
    reader = project.with_key(deployment.add_key("read")["key"])
    before = project.get(dead)

    guarded.check_delivery()
    assert not guarded.shows_in([reader.get("/endpoints"), reader.get(dead)])
    assert guarded.shows_in(deployment.stored())

    # The last release left no record of the task that seals them.
    edit_items(deployment, "scrub", lambda _: None)

    eventually(lambda: not guarded.shows_in(deployment.stored()), "the plain values to leave the table")
    before["attempts"][0]["response"] = "[hidden] and [hidden] are wrong"
    assert project.get(dead) == before
    guarded.check_delivery()
