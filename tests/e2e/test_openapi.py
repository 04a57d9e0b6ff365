"""The API does what /openapi.json says: a generated client works, and generated requests break nothing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import requests

from harness import time_from_now

pytestmark = pytest.mark.serve_only

SLICES = 4

PUBLISH = """
import sys
from hookspan_client import AuthenticatedClient
from hookspan_client.api.events import publish_event
from hookspan_client.models import NewEvent

url, key, project = sys.argv[1:]
client = AuthenticatedClient(url, key, raise_on_unexpected_status=True, httpx_args={"trust_env": False})
body = NewEvent(type_="payment.settled", payload={"amount": "12.50"})
print(publish_event.sync(project, client=client, body=body, idempotency_key="order-1").id)
"""


def test_a_generated_python_client_publishes(hookspan, project, receiver, tmp_path):
    project.add_endpoint(receiver)
    (tmp_path / "openapi.json").write_text(json.dumps(hookspan.api.get("/openapi.json")))
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    generate = [Path(sys.executable).with_name("openapi-python-client"), "generate", "--fail-on-warning"]
    options = ["--path=openapi.json", "--config=config.json", "--meta=none", "--output-path=hookspan_client"]
    subprocess.run([*generate, *options], cwd=tmp_path, check=True)

    publish = [sys.executable, "-c", PUBLISH, hookspan.url, hookspan.admin_key, project.id]
    event_id = subprocess.check_output(publish, cwd=tmp_path, text=True).strip()

    [arrival] = receiver.wait_for()
    assert (arrival.json["id"], arrival.json["data"]) == (event_id, {"amount": "12.50"})
    assert project.get(f"/events/{event_id}")["idempotency_key"] == "order-1"


def confine(body, own_url):
    """The body with every URL that the server could take from it replaced."""
    try:
        document = json.loads(body)
    except ValueError:
        # Still not JSON, but sure to name no host.
        return b"{"
    if isinstance(document, list):
        # serde can read a struct from an array, where any place could be the URL's.
        document = [own_url if isinstance(value, str) else value for value in document]
    elif isinstance(document, dict) and isinstance(document.get("url"), str):
        document["url"] = own_url
    return json.dumps(document).encode()


class ConfinedSession(requests.Session):
    """The last step before the socket, so no generated request gets round it."""

    def __init__(self, server_url, own_url):
        super().__init__()
        self.trust_env = False
        self.server_url, self.own_url = server_url, own_url

    def send(self, request, **options):
        assert request.url.startswith(f"{self.server_url}/")
        if request.body:
            request.body = confine(request.body, self.own_url)
            request.prepare_content_length(request.body)
        return super().send(request, **options | {"allow_redirects": False})


def test_generated_bodies_are_confined():
    assert json.loads(confine(b'\xef\xbb\xbf{"\\u0075rl": "other", "id": "a"}', "own")) == {
        "url": "own",
        "id": "a",
    }
    assert json.loads(confine(b'["other", 1]', "own")) == ["own", 1]
    assert confine(b"url=other", "own") == b"{"


def real_ids(serve, receiver):
    """Without these, nearly every generated request would end at a 404."""
    project = serve.add_project()
    endpoint = project.add_endpoint(receiver)
    event = project.publish(1)
    job = endpoint.post("/replay", since=time_from_now(hours=-1))
    delivery = event["deliveries"][0]
    ids = {"event": event["id"], "delivery": delivery["id"], "job": job["id"]}
    return ids | {"project": project.id, "endpoint": endpoint.id}


@pytest.mark.parametrize("part", range(SLICES))
def test_generated_requests_get_no_5xx_and_no_reply_off_the_schema(launch, receiver, part):
    # Slow to import, and no other test needs them.
    import hypothesis
    import schemathesis
    from schemathesis.specs.openapi import checks

    serve = launch()
    schema = schemathesis.openapi.from_dict(serve.api.get("/openapi.json"))
    operations = [found.ok() for found in schema.get_all_operations()][part::SLICES]
    assert operations
    wanted = [
        schemathesis.checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    session = ConfinedSession(serve.url, receiver.url)

    @hypothesis.settings(
        max_examples=25,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(data=hypothesis.strategies.data())
    def fuzz(cases, ids, data):
        case = data.draw(cases)
        if data.draw(hypothesis.strategies.integers(0, 4)) < 4:
            case.path_parameters = {
                name: ids.get(name, value) for name, value in case.path_parameters.items()
            }
        headers = {"Authorization": f"Bearer {serve.admin_key}"}
        case.call_and_validate(base_url=serve.url, session=session, headers=headers, checks=wanted)

    for operation in operations:
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
        fuzz(hypothesis.strategies.one_of(modes), real_ids(serve, receiver))
