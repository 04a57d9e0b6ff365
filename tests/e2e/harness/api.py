"""A client of the API, which also holds every error that it sees to the contract."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx

from . import leaks
from .receiver import Receiver
from .waiting import eventually

Json = Any

# Connections are not kept, so that a restart or an idle timeout never meets a stale one.
_HTTP = httpx.Client(
    timeout=120, trust_env=False, limits=httpx.Limits(max_connections=None, max_keepalive_connections=0)
)


def unique(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(6)}"


class Refused(Exception):
    def __init__(self, reply: httpx.Response) -> None:
        super().__init__(f"{reply.request.method} {reply.url.path}: {reply.status_code} {reply.text}")
        self.status = reply.status_code
        self.problem: Json = reply.json()


@contextmanager
def refusal(status: int, code: str, *mentions: str) -> Iterator[dict[str, Json]]:
    """Expects the block to be refused with a `detail` that holds `mentions`. Gives the problem document."""
    problem: dict[str, Json] = {}
    try:
        yield problem
    except Refused as refused:
        problem.update(refused.problem)
    else:
        raise AssertionError(f"accepted, where {status} {code} was expected")
    assert (problem["status"], problem["code"]) == (status, code), problem
    for mention in mentions:
        assert mention in problem["detail"], problem


def _check_problem(reply: httpx.Response) -> None:
    said = f"{reply.request.method} {reply.url.path}: {reply.status_code} {reply.text}"
    assert reply.headers.get("content-type") == "application/problem+json", said
    problem = reply.json()
    assert problem["status"] == reply.status_code, said
    assert all(problem[field] for field in ("type", "title", "code", "detail")), said
    assert not leaks.find(reply.text), f"an error gives something away: {said}"


class Api:
    """The routes under one address. Keyword arguments are a GET's query, or the fields of a JSON body."""

    def __init__(self, url: str, key: str | None) -> None:
        self.url = url
        self.key = key

    def with_key(self, key: str | None) -> "Api":
        return Api(self.url, key)

    def send(self, method: str, path: str = "", **options: Any) -> httpx.Response:
        """Gives the reply whatever its status. The options are httpx's."""
        headers = {"authorization": f"Bearer {self.key}"} if self.key else {}
        if "content" in options:
            headers["content-type"] = "application/json"
        headers |= options.pop("headers", {})
        reply = _HTTP.request(method, self.url + path, headers=headers, **options)
        # A busy emulator can miss a function's deadline. A read is safe to repeat, so it gets one more try.
        if reply.status_code == 503 and method == "GET":
            reply = _HTTP.request(method, self.url + path, headers=headers, **options)
        if reply.is_error:
            _check_problem(reply)
        elif reply.content and reply.headers.get("content-type") == "application/json":
            leaks.remember_from(reply.json())
        return reply

    def call(self, method: str, path: str = "", *, expect: int | None = None, **options: Any) -> Json:
        reply = self.send(method, path, **options)
        if reply.is_error:
            raise Refused(reply)
        assert expect in (None, reply.status_code), f"{method} {reply.url.path}: {reply.status_code}"
        return reply.json() if reply.content else None

    def get(self, path: str = "", /, **query: Json) -> Json:
        return self.call("GET", path, expect=200, params=query)

    def post(self, path: str = "", /, *, expect: int | None = None, **fields: Json) -> Json:
        return self.call("POST", path, expect=expect, json=fields)

    def put(self, path: str = "", /, *, expect: int | None = None, **fields: Json) -> Json:
        return self.call("PUT", path, expect=expect, json=fields)

    def patch(self, path: str = "", /, **fields: Json) -> Json:
        return self.call("PATCH", path, expect=200, json=fields)

    def delete(self, path: str = "", /) -> None:
        self.call("DELETE", path, expect=204)

    def every(self, path: str, /, **query: Json) -> list[Json]:
        """All of a list, page after page."""
        page = self.get(path, **query)
        found = list(page["data"])
        while page["next_cursor"] is not None:
            page = self.get(path, **query, cursor=page["next_cursor"])
            found += page["data"]
        return found

    def wait_for(self, path: str = "", /, **wanted: Json) -> Json:
        """Reads `path` until its fields are as wanted."""
        seen: dict[str, Json] = {}

        def probe() -> Json:
            seen.update(self.get(path))
            return all(seen[field] == value for field, value in wanted.items()) and seen

        return eventually(probe, lambda: f"{wanted}, and last saw {seen}")


class Endpoint(Api):
    def __init__(self, project: Api, created: Json) -> None:
        super().__init__(f"{project.url}/endpoints/{created['id']}", project.key)
        self.id: str = created["id"]
        self.secret: str = created["secret"]


class Project(Api):
    def __init__(self, api: Api, publisher: Api, project_id: str) -> None:
        super().__init__(f"{api.url}/v1/projects/{project_id}", api.key)
        self.id = project_id
        self._events = Api(f"{publisher.url}/v1/projects/{project_id}/events", publisher.key)

    def add_endpoint(self, to: Receiver | str, /, **fields: Json) -> Endpoint:
        url = to if isinstance(to, str) else to.url
        return Endpoint(self, self.post("/endpoints", expect=201, url=url, **fields))

    def publish(
        self, payload: Json = None, /, *, type: str = "payment.settled", key: str = "", **fields: Json
    ) -> Json:
        """A payload of bytes is sent as it is; any other is written as JSON."""
        if not isinstance(payload, bytes):
            payload = json.dumps({"note": leaks.CANARY} if payload is None else payload).encode()
        body = json.dumps({"type": type, **fields}).encode()[:-1] + b', "payload":' + payload + b"}"
        return self.publish_body(body, {"idempotency-key": key} if key else {})

    def publish_until_accepted(self) -> Json:
        """As an outbox does: sends again under one key, for as long as the deployment is down."""
        headers = {"authorization": f"Bearer {self.key}", "idempotency-key": unique("order")}
        event = {"type": "payment.settled", "payload": leaks.CANARY}

        def attempt() -> Json:
            with suppress(httpx.TransportError):
                reply = _HTTP.post(self._events.url, json=event, headers=headers)
                return None if reply.is_server_error else reply.raise_for_status().json()

        return eventually(attempt, "the event to be accepted")

    def publish_body(self, body: bytes, headers: dict[str, str] | None = None) -> Json:
        return self._events.call("POST", expect=202, content=body, headers=headers or {})

    def entry(self, payload: Json = None, /, **fields: Json) -> Json:
        """An element of a batch, or a message for the intake queue."""
        payload = {"note": leaks.CANARY} if payload is None else payload
        return {"project": self.id, "type": "payment.settled", "payload": payload, **fields}

    def delivery_of(self, event: Json, **wanted: Json) -> Json:
        """The event's one delivery, once its fields are as wanted."""
        [delivery] = event["deliveries"]
        return self.wait_for(f"/deliveries/{delivery['id']}", **wanted)

    def wait_for_deliveries(self, count: int, **query: Json) -> list[Json]:
        """The deliveries that match, once there are just so many."""
        seen: list[Json] = []

        def probe() -> bool:
            seen[:] = self.every("/deliveries", limit=250, **query)
            return len(seen) == count

        eventually(probe, lambda: f"{count} deliveries with {query}, and last saw {len(seen)}")
        return seen
