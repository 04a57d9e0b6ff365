"""Keys and portal links are handed out, revoked and audited."""

import time
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import CANARY, eventually, refusal

# The promise is that a revoked key stops within this long.
REVOCATION_SECONDS = 5


def assert_refused(api):
    with refusal(401, "unauthorized"):
        api.get("/v1/whoami")


def holder_of(hookspan, link):
    return hookspan.api.with_key(parse_qs(urlsplit(link["url"]).query)["token"][0])


@pytest.mark.waits
def test_a_key_is_shown_once_and_stops_when_revoked(hookspan, project):
    made = hookspan.add_key("project", project=project.id, description="the shop's backend")
    holder = hookspan.api.with_key(made.pop("key"))
    assert holder.get("/v1/whoami") == {"key_id": made["id"], "scope": "project", "project": project.id}
    assert made in hookspan.api.every("/v1/keys")

    hookspan.api.delete(f"/v1/keys/{made['id']}")
    time.sleep(REVOCATION_SECONDS)

    assert_refused(holder)
    assert made["id"] not in [key["id"] for key in hookspan.api.every("/v1/keys")]


def test_only_a_project_key_names_a_project(hookspan, project):
    with refusal(422, "invalid_request", "project"):
        hookspan.add_key("project")
    with refusal(422, "invalid_request", "project"):
        hookspan.add_key("admin", project=project.id)


@pytest.mark.waits
def test_the_admin_key_is_replaced(launch):
    deployment = launch()
    project = deployment.add_project()
    project.publish()
    [original] = deployment.api.every("/v1/keys")
    assert original["description"] == "deployment"
    new = deployment.api.with_key(deployment.add_key("admin")["key"])

    new.delete(f"/v1/keys/{original['id']}")
    time.sleep(REVOCATION_SECONDS)

    assert_refused(deployment.api)
    with refusal(401, "unauthorized"):
        project.publish()
    assert new.get("/v1/whoami")["scope"] == "admin"


@pytest.mark.waits
def test_portal_links_expire_and_are_revoked_together(hookspan, project):
    brief = holder_of(hookspan, project.post("/portal-links", expect=201, expires_in_seconds=1))
    lasting = [holder_of(hookspan, project.post("/portal-links")) for _ in range(2)]
    eventually(lambda: brief.send("GET", "/v1/whoami").status_code == 401, "the link to expire")
    assert [holder.get("/v1/whoami")["project"] for holder in lasting] == [project.id] * 2

    project.delete("/portal-links")
    time.sleep(REVOCATION_SECONDS)

    for holder in lasting:
        assert_refused(holder)
    assert holder_of(hookspan, project.post("/portal-links")).get("/v1/whoami")["project"] == project.id


def test_a_read_key_sees_the_names_of_custom_headers_but_not_their_values(hookspan, project, receiver):
    endpoint = project.add_endpoint(receiver, headers={"X-Token": CANARY})

    assert list(endpoint.get()["headers"].values()) == [CANARY]
    assert list(endpoint.with_key(hookspan.add_key("read")["key"]).get()["headers"].values()) == ["[hidden]"]


def test_secret_reads_and_changes_leave_audit_lines(hookspan, project, receiver):
    key = hookspan.add_key("project", project=project.id)
    customer = project.with_key(key["key"])
    endpoint = "/endpoints/audited"

    customer.post("/endpoints", id="audited", url=receiver.url)
    customer.get(endpoint)
    customer.get(f"{endpoint}/secret")
    customer.post(f"{endpoint}/secret/rotate")
    customer.patch(endpoint, state="paused")
    customer.delete(endpoint)

    def audited():
        lines = [line for line in hookspan.log_lines() if line.get("target") == "audit"]
        theirs = [line for line in lines if line["key_id"] == key["id"]]
        return len(theirs) >= 5 and theirs

    lines = eventually(audited, "five audit lines")
    assert len({line["action"] for line in lines}) == len(lines) == 5
    assert {(line["project"], line["subject"]) for line in lines} == {(project.id, "audited")}
