"""An operator sets up event types, projects and endpoints."""

import pytest

from harness import Refused, at_once, refusal, unique
from harness.deployment import UNAVAILABLE


def outcome(action):
    try:
        action()
    except Refused as refused:
        return refused.problem["code"]
    return "accepted"


def test_health_and_the_api_description_need_no_key(hookspan):
    stranger = hookspan.api.with_key(None)
    assert stranger.send("GET", "/health").status_code == 200
    assert stranger.get("/openapi.json")["openapi"].startswith("3.1")


def test_an_event_type_is_made_changed_listed_and_deleted(hookspan):
    name = unique("order.shipped")
    event_type = f"/v1/event-types/{name}"
    hookspan.api.put(event_type, expect=201, description="first")
    hookspan.api.put(event_type, expect=200, description="second", example={"order": 1})

    stored = {"name": name, "description": "second", "example": {"order": 1}, "unavailable": None}
    assert hookspan.api.get(event_type) == stored
    assert stored in hookspan.api.every("/v1/event-types", limit=3)

    hookspan.api.delete(event_type)
    with refusal(404, "not_found"):
        hookspan.api.get(event_type)


def test_a_project_is_made_changed_listed_and_deleted(hookspan, add_project):
    project = add_project(name="Corner shop", max_endpoints=3)
    with refusal(409, "already_exists"):
        hookspan.add_project(id=project.id)

    renamed = project.patch(name="Big shop")
    assert (renamed["name"], renamed["max_endpoints"]) == ("Big shop", 3)
    assert project.patch(max_endpoints=None)["max_endpoints"] is None
    assert project.get() in hookspan.api.every("/v1/projects")

    project.delete()
    with refusal(404, "not_found"):
        project.get()


def test_a_new_endpoint_has_safe_defaults_and_shows_its_secret_only_on_request(project, receiver):
    endpoint = project.add_endpoint(receiver)

    stored = endpoint.get()
    defaults = {
        "url": receiver.url,
        "project": project.id,
        "scheme": "standard",
        "body": "envelope",
        "on_client_error": "retry",
        "state": "active",
        "health": "healthy",
    }
    assert {field: stored[field] for field in defaults} == defaults
    assert "secret" not in stored
    assert project.every("/endpoints") == [stored]
    assert endpoint.secret.startswith("whsec_")
    assert endpoint.get("/secret") == {"secret": endpoint.secret, "older": []}


def test_a_patch_keeps_absent_fields_and_clears_null_ones(project, receiver):
    endpoint = project.add_endpoint(receiver, description="shop", rate_limit=5, event_types=["payment.*"])
    changed = endpoint.patch(rate_limit=None, body="raw")
    assert (changed["description"], changed["event_types"]) == ("shop", ["payment.*"])
    assert (changed["rate_limit"], changed["body"]) == (None, "raw")
    assert endpoint.get() == changed


def test_a_set_up_script_can_be_run_twice(project, receiver):
    first = project.add_endpoint(receiver, id="orders")
    with refusal(409, "already_exists", "orders"):
        project.add_endpoint(receiver, id="orders")
    assert project.get("/endpoints/orders/secret")["secret"] == first.secret


@pytest.mark.parametrize(
    ("name", "code", "mention"),
    [
        ("payment.setled", "unknown_event_type", "payment.setled"),
        ("shipment.*", "unknown_event_type", "shipment.*"),
        ("refund.issued", "event_type_unavailable", UNAVAILABLE),
        ("refund.*", "event_type_unavailable", UNAVAILABLE),
    ],
)
def test_a_subscription_that_would_stay_silent_is_refused(project, receiver, name, code, mention):
    with refusal(422, code, mention):
        project.add_endpoint(receiver, event_types=["payment.settled", name])
    assert project.every("/endpoints") == []

    endpoint = project.add_endpoint(receiver, event_types=["payment.settled"])
    with refusal(422, code, mention):
        endpoint.patch(event_types=[name])
    assert endpoint.get()["event_types"] == ["payment.settled"]


@pytest.mark.parametrize(
    "fields",
    [
        {"event_typs": ["payment.settled"]},
        {"event_types": "payment.settled"},
        {"scheme": "md5"},
        {"body": "xml"},
        {"state": "asleep"},
        {"rate_limit": 0},
        {"rate_limit": "fast"},
        {"on_client_error": "shrug"},
        {"filter": {"amount": 1}},
        {"id": "no spaces"},
        {"secret": "whsec_not base64 canary-7f3a9c"},
        {"signature_header": "Not A Header", "scheme": "timestamp-body"},
    ],
    ids=str,
)
def test_a_bad_field_is_named_and_nothing_is_stored(project, receiver, fields):
    with refusal(422, "invalid_request", next(iter(fields))):
        project.add_endpoint(receiver, **fields)
    assert project.every("/endpoints") == []


def test_a_request_that_is_not_understood_gets_a_problem_document(hookspan, project):
    with refusal(422, "invalid_request", "url"):
        project.post("/endpoints")
    with refusal(400, "malformed_json"):
        project.call("POST", "/endpoints", content=b'{"url": ')
    with refusal(422, "invalid_request", "limt"):
        project.get("/endpoints", limt=1)
    with refusal(404, "not_found"):
        hookspan.api.get("/v1/nothing")
    with refusal(405, "method_not_allowed"):
        project.put()


def test_the_endpoint_limit_holds_when_creations_race(add_project, receiver):
    project = add_project(max_endpoints=3)

    def create(name):
        # As a script does: it sends again after a 503, and its id tells it if the first try counted.
        while (result := outcome(lambda: project.add_endpoint(receiver, id=name))) == "unavailable":
            refused_for_now.append(name)
            assert refused_for_now.count(name) < 3
        return "accepted" if result == "already_exists" and name in refused_for_now else result

    refused_for_now = []
    outcomes = at_once(create, "abcdefgh")

    assert sorted(outcomes) == ["accepted"] * 3 + ["endpoint_limit"] * 5
    first, _, _ = project.every("/endpoints")
    project.delete(f"/endpoints/{first['id']}")
    project.add_endpoint(receiver)


def test_one_of_the_creations_that_race_for_an_id_wins(project, receiver):
    outcomes = at_once(lambda _: outcome(lambda: project.add_endpoint(receiver, id="orders")), range(5))
    assert sorted(outcomes) == ["accepted"] + ["already_exists"] * 4


def test_settings_choose_the_default_scheme_and_the_endpoint_limit(launch, receiver):
    project = launch(default_scheme="timestamp-body", max_endpoints="1").add_project()

    assert project.add_endpoint(receiver).get()["scheme"] == "timestamp-body"
    with refusal(409, "endpoint_limit"):
        project.add_endpoint(receiver)
    project.patch(max_endpoints=2)
    project.add_endpoint(receiver)
