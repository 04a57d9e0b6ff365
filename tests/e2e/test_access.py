"""Every route with every kind of key, and with another project's ids."""

from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import CANARY, time_from_now, unique

P = "/v1/projects/{project}"
E = P + "/endpoints/{endpoint}"

# A portal link has a project key's rights.
CUSTOMER = {"project", "portal"}
READERS = {"read", *CUSTOMER}
ANY_KEY = {"publish", *READERS}
ANYONE = {"no key", "wrong key", *ANY_KEY}


@dataclass
class Row:
    method: str
    path: str
    # Beside the admin, who may do everything.
    allowed: set[str] = field(default_factory=set)
    body: str = ""


# Rows run in this order, so those that destroy come last.
ROUTES = [
    Row("GET", "/health", ANYONE),
    Row("GET", "/openapi.json", ANYONE),
    Row("GET", "/v1/whoami", ANY_KEY),
    Row("GET", "/v1/status", {"read"}),
    Row("POST", "/v1/key-ring/rotate"),
    Row("GET", "/v1/event-types", ANY_KEY),
    Row("GET", "/v1/event-types/{name}", ANY_KEY),
    Row("PUT", "/v1/event-types/{name}", body="empty"),
    Row("GET", "/v1/projects", {"read"}),
    Row("POST", "/v1/projects", body="project"),
    Row("GET", P, READERS),
    Row("PATCH", P, body="limit"),
    Row("GET", "/v1/endpoints", {"read"}),
    Row("GET", P + "/endpoints", READERS),
    Row("POST", P + "/endpoints", CUSTOMER, "endpoint"),
    Row("GET", E, READERS),
    Row("PATCH", E, CUSTOMER, "endpoint"),
    Row("GET", E + "/activity", READERS),
    Row("GET", E + "/secret", CUSTOMER),
    Row("POST", E + "/secret/rotate", CUSTOMER, "empty"),
    Row("POST", E + "/test", CUSTOMER, "type"),
    Row("POST", E + "/resume", CUSTOMER),
    Row("POST", E + "/replay", CUSTOMER, "range"),
    Row("POST", P + "/events", {"publish"}, "event"),
    Row("POST", "/v1/events/batch", {"publish"}, "batch"),
    Row("GET", P + "/events", READERS),
    Row("GET", P + "/events/{event}", READERS),
    Row("GET", P + "/feed", READERS),
    Row("GET", P + "/deliveries", READERS),
    Row("GET", P + "/deliveries/{delivery}", READERS),
    Row("POST", P + "/deliveries/{delivery}/replay", CUSTOMER),
    Row("GET", P + "/jobs", READERS),
    Row("GET", P + "/jobs/{job}", READERS),
    Row("DELETE", P + "/jobs/{job}", CUSTOMER),
    Row("GET", "/v1/keys"),
    Row("POST", "/v1/keys", body="key"),
    Row("POST", P + "/portal-links", body="empty"),
    Row("DELETE", "/v1/keys/{key}"),
    Row("DELETE", "/v1/event-types/{name}"),
    Row("DELETE", P + "/events/{event}"),
    Row("DELETE", E, CUSTOMER),
    Row("DELETE", P + "/portal-links"),
    Row("DELETE", P),
]


class World:
    """A project with one of everything that a route can name."""

    def __init__(self, hookspan, project, receiver):
        self.hookspan, self.project = hookspan, project
        endpoint = project.add_endpoint(receiver, headers={"Authorization": CANARY})
        event = project.publish(1)
        self.secret = endpoint.secret
        self.bodies = {
            "empty": {},
            "project": {"id": unique("shop")},
            "limit": {"max_endpoints": 9},
            "endpoint": {"url": receiver.url},
            "type": {"type": "payment.settled"},
            "range": {"since": time_from_now(hours=-1), "dry_run": True},
            "event": {"type": "payment.settled", "payload": 1},
            "batch": {"events": [project.entry(1)]},
            "key": {"scope": "read"},
        }
        self.ids = {
            "project": project.id,
            "endpoint": endpoint.id,
            "event": event["id"],
            "delivery": project.delivery_of(event, status="succeeded")["id"],
            "job": endpoint.post("/replay", **self.bodies["range"])["id"],
            "key": hookspan.add_key("read")["id"],
            "name": hookspan.api.put(f"/v1/event-types/{unique('access')}")["name"],
        }

    def key_for(self, holder):
        if holder == "portal":
            return parse_qs(urlsplit(self.project.post("/portal-links")["url"]).query)["token"][0]
        if holder == "project":
            return self.hookspan.add_key("project", project=self.project.id)["key"]
        if holder in ("no key", "wrong key"):
            return None if holder == "no key" else self.hookspan.add_key("admin")["key"][:-4] + "0000"
        return self.hookspan.add_key(holder)["key"]

    def send(self, row, key, **ids):
        body = {"json": self.bodies[row.body]} if row.body else {}
        return self.hookspan.api.with_key(key).send(row.method, row.path.format(**self.ids | ids), **body)


@pytest.fixture
def world(hookspan, project, receiver):
    return World(hookspan, project, receiver)


def without_names(path):
    return "/".join("{}" if part.startswith("{") else part for part in path.split("/"))


def test_every_route_has_a_row(hookspan):
    paths = hookspan.api.get("/openapi.json")["paths"]
    described = {(method.upper(), without_names(path)) for path in paths for method in paths[path]}
    assert described == {(row.method, without_names(row.path)) for row in ROUTES}


@pytest.mark.parametrize("holder", sorted({"admin", *ANYONE}))
def test_a_key_opens_the_routes_of_its_scope_and_no_others(world, holder):
    key = world.key_for(holder)
    refused = 403 if holder in ANY_KEY else 401
    wrong = []

    for row in ROUTES:
        reply = world.send(row, key)
        allowed = holder == "admin" or holder in row.allowed
        # A stack that keeps its secrets in Secrets Manager has no key ring.
        let_in = reply.is_success or (row.path, reply.status_code) == ("/v1/key-ring/rotate", 409)
        if not (let_in if allowed else reply.status_code == refused):
            wrong.append(f"{row.method} {row.path}: {reply.status_code}")
        if holder in ("read", "publish"):
            assert world.secret not in reply.text
            assert CANARY not in reply.text

    assert wrong == []


@pytest.mark.parametrize("holder", sorted(CUSTOMER))
def test_a_customer_reaches_nothing_of_another_project(hookspan, world, add_project, add_receiver, holder):
    theirs = World(hookspan, add_project(), add_receiver())
    key = world.key_for(holder)
    wrong = []

    for row in (row for row in ROUTES if row.path.startswith(P)):
        if (status := theirs.send(row, key).status_code) != 403:
            wrong.append(f"{row.method} {row.path} of their project: {status}")
        takes_an_id = row.path.count("{") > 1 and holder in row.allowed
        if takes_an_id and (status := theirs.send(row, key, project=world.project.id).status_code) != 404:
            wrong.append(f"{row.method} {row.path} with their id: {status}")

    assert wrong == []
    ours = world.project.with_key(key)
    assert ours.every("/deliveries", event_id=theirs.ids["event"]) == []


def test_a_cursor_of_another_project_shows_nothing_of_it(hookspan, add_project):
    ours, theirs = add_project(), add_project()
    hookspan.publish_batch([theirs.entry()] * 3)
    cursor = theirs.get("/events", limit=1)["next_cursor"]

    reply = ours.send("GET", "/events", params={"cursor": cursor})

    assert reply.status_code == 422 or reply.json()["data"] == []
