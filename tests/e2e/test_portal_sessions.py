"""What a portal session is, and all that ends one."""

import base64
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import eventually, unique
from harness.portal import Visitor, customer_of, home_of, link_to


def token_of(link: str) -> str:
    return parse_qs(urlsplit(link).query)["token"][0]


def works(deployment, key: str) -> bool:
    status = deployment.api.with_key(key).send("GET", "/v1/whoami").status_code
    assert status in (200, 401)
    return status == 200


def opening(deployment, *links: str) -> Visitor:
    visitor = Visitor(deployment)
    for link in links:
        visitor.get(link)
    return visitor


def signed_in_with(deployment, key: str) -> Visitor:
    visitor = Visitor(deployment)
    visitor.sign_in(key)
    assert visitor.is_signed_in()
    return visitor


def test_the_cookie_is_a_random_token_that_is_no_key_and_is_not_stored(hookspan):
    key = hookspan.add_key("read")["key"]

    first, second = (signed_in_with(hookspan, key).cookie.split("=", 1)[1] for _ in range(2))

    assert first != second
    assert not works(hookspan, first)
    assert Visitor(hookspan).sign_in(first).status_code == 422
    assert first.encode() not in hookspan.stored()


def test_a_key_is_no_cookie(hookspan):
    key = hookspan.add_key("read")["key"]
    visitor = signed_in_with(hookspan, key)
    name = visitor.cookie.split("=")[0]

    for value in [key, base64.urlsafe_b64encode(key.encode()).decode().rstrip("=")]:
        visitor.cookie = f"{name}={value}"
        assert not visitor.is_signed_in()


def test_signing_out_ends_the_session_its_link_and_the_links_other_sessions(hookspan, project):
    link = link_to(project)
    visitor, colleague = opening(hookspan, link), opening(hookspan, link)
    with_another_link, old_cookie = customer_of(hookspan, project), visitor.copy()
    assert colleague.is_signed_in()
    assert works(hookspan, token_of(link))

    assert "You are signed out" in visitor.sign_out().text

    assert not works(hookspan, token_of(link))
    assert not old_cookie.is_signed_in()
    assert not colleague.is_signed_in()
    assert not opening(hookspan, link).is_signed_in()
    assert with_another_link.is_signed_in()


def test_signing_out_revokes_no_key(hookspan, project):
    project_key = hookspan.add_key("project", project=project.id)["key"]
    for key in [hookspan.admin_key, hookspan.add_key("read")["key"], project_key]:
        visitor, colleague = signed_in_with(hookspan, key), signed_in_with(hookspan, key)
        old_cookie = visitor.copy()

        visitor.sign_out()

        assert not old_cookie.is_signed_in()
        assert colleague.is_signed_in()
        assert works(hookspan, key)
    opening(hookspan, f"/portal/enter?token={project_key}").sign_out()
    assert works(hookspan, project_key)


def test_signing_out_ends_every_link_that_the_browser_opened(hookspan, project, add_project):
    links = [link_to(project), link_to(add_project(hookspan))]
    visitor, old_cookies = Visitor(hookspan), []
    for link in links:
        visitor.get(link)
        old_cookies.append(visitor.copy())
    visitor.sign_in(hookspan.admin_key)
    assert not any(old.is_signed_in() for old in old_cookies)
    assert all(works(hookspan, token_of(link)) for link in links)

    visitor.sign_out()

    assert not any(works(hookspan, token_of(link)) for link in links)


@pytest.mark.serve_only
def test_a_link_that_a_session_can_no_longer_remember_is_ended(hookspan, project):
    links = [link_to(project) for _ in range(101)]
    visitor = Visitor(hookspan)

    for link in links:
        visitor.send("GET", link)

    assert [works(hookspan, token_of(link)) for link in links[:2]] == [False, True]
    visitor.sign_out()
    assert not any(works(hookspan, token_of(link)) for link in links)


def test_an_older_tab_signs_out(hookspan, project):
    visitor = customer_of(hookspan, project)
    older_form = {"csrf": visitor.token()}
    visitor.get(link_to(project))
    old_cookie = visitor.copy()

    # The second time, the browser is signed out already.
    for _ in range(2):
        page = visitor.follow(visitor.send("POST", "/portal/sign-out", data=older_form))
        assert "You are signed out" in page.text
        assert not old_cookie.is_signed_in()


def test_a_session_that_has_ended_still_signs_out_of_earlier_links(hookspan, project):
    link, key = link_to(project), hookspan.add_key("read")
    visitor = opening(hookspan, link)
    visitor.sign_in(key["key"])
    hookspan.api.delete(f"/v1/keys/{key['id']}")
    eventually(lambda: not visitor.is_signed_in(), "the session to end")

    visitor.send("POST", "/portal/sign-out")

    assert not works(hookspan, token_of(link))


def test_opening_a_link_again_keeps_other_tabs_forms_working(hookspan, project, receiver):
    endpoint, link = project.add_endpoint(receiver), link_to(project)
    visitor = opening(hookspan, link)
    form = {"csrf": visitor.token()}

    visitor.get(link)
    visitor.send("POST", f"{home_of(project)}/endpoints/{endpoint.id}/pause", data=form)

    assert endpoint.get()["state"] == "paused"


def test_signing_in_leads_on_to_the_page_that_was_asked_for(hookspan, project):
    visitor, wanted = Visitor(hookspan), f"{home_of(project)}/events"
    form = {"key": hookspan.admin_key, "next": visitor.get(wanted).url.params["next"]}

    page = visitor.follow(visitor.send("POST", "/portal/sign-in", data=form))

    assert page.url.path.endswith(wanted)


def test_another_origin_cannot_sign_anyone_out(hookspan, project):
    visitor = customer_of(hookspan, project)

    for headers in [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "https://other.example"},
    ]:
        form = {"csrf": visitor.token()}
        assert visitor.send("POST", "/portal/sign-out", data=form, headers=headers).status_code == 403

    assert visitor.is_signed_in()
    assert "set-cookie" not in Visitor(hookspan).send("POST", "/portal/sign-out").headers


def test_a_session_ends_with_its_project(hookspan):
    project = hookspan.add_project()
    visitor = customer_of(hookspan, project)

    project.delete()

    eventually(lambda: not visitor.is_signed_in(), "the session to end")


def test_a_session_ends_when_the_deployments_key_is_revoked(launch):
    deployment = launch()
    visitor = signed_in_with(deployment, deployment.admin_key)
    own = deployment.api.get("/v1/whoami")["key_id"]
    deployment.admin_key = deployment.add_key("admin")["key"]

    deployment.api.delete(f"/v1/keys/{own}")

    eventually(lambda: not visitor.is_signed_in(), "the session to end")


@pytest.mark.serve_only
def test_a_session_outlasts_a_restart_but_not_a_new_deployment_key(launch):
    serve = launch()
    visitor = signed_in_with(serve, serve.admin_key)

    serve.restart()
    assert visitor.is_signed_in()
    serve.restart(api_key=unique("admin-key"))
    assert not visitor.is_signed_in()


@pytest.mark.serve_only
def test_a_session_lasts_twelve_hours_or_as_long_as_its_link(unstarted):
    serve, hour = unstarted, 3600
    serve.set_clock(0)
    serve.start()
    operator = signed_in_with(serve, serve.admin_key)
    customer = opening(serve, link_to(serve.add_project(), expires_in_seconds=20 * hour))

    for hours, signed_in in [(11, [True, True]), (13, [False, True]), (21, [False, False])]:
        serve.set_clock(hours * hour)
        assert [operator.is_signed_in(), customer.is_signed_in()] == signed_in, hours
