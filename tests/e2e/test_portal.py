"""The portal's cookie, guards and forms, over plain HTTP."""

import html
import re
import subprocess
import sys
from urllib.parse import quote

import pytest

from harness import CANARY, eventually
from harness.portal import Visitor, customer_of, home_of, link_to, text_of


@pytest.fixture
def customer(hookspan, project) -> Visitor:
    return customer_of(hookspan, project)


def test_a_link_becomes_a_cookie_that_opens_pages_and_sends_forms(hookspan, project, receiver):
    visitor, link = Visitor(hookspan), link_to(project)

    entered = visitor.send("GET", link)

    assert entered.status_code == 303
    assert "token" not in entered.headers["location"]
    assert "; HttpOnly; SameSite=Lax" in entered.headers["set-cookie"]
    assert "No endpoints yet" in visitor.follow(entered).text

    added = visitor.post(
        f"{home_of(project)}/new-endpoint",
        url=f" {receiver.url} ",
        description="Café\r\norders\r\n",
        ticked=["payment.settled", "invoice.*"],
        headers="X-One: 1\r\n\r\nX-Two: a: b\r\n",
    )

    [endpoint] = project.every("/endpoints")
    assert endpoint["description"] == "Café\norders"
    assert endpoint["event_types"] == ["payment.settled", "invoice.*"]
    assert endpoint["headers"] == {"X-One": "1", "X-Two": "a: b"}
    assert project.get(f"/endpoints/{endpoint['id']}/secret")["secret"] in text_of(added.text)


@pytest.mark.serve_only
@pytest.mark.parametrize("headers", [{"host": "hooks.example.com"}, {"x-forwarded-proto": "https"}])
def test_the_cookie_is_secure_unless_the_request_is_plain_http_on_loopback(hookspan, project, headers):
    link = link_to(project)

    assert "Secure" not in Visitor(hookspan).send("GET", link).headers["set-cookie"]
    cookie = Visitor(hookspan).send("GET", link, headers=headers).headers["set-cookie"]
    assert cookie.startswith("__Host-hookspan=")
    assert {"Path=/", "Secure"} <= set(cookie.split("; "))


def test_a_browser_that_drops_the_cookie_is_told_why(hookspan, project):
    entered = Visitor(hookspan).send("GET", link_to(project))

    assert "only over HTTPS or on localhost" in Visitor(hookspan).follow(entered).text


def test_a_token_that_is_refused_leaves_the_address_too(hookspan):
    for token, why in [("hsp_unknown", "expired, was revoked"), (hookspan.admin_key, "Paste it below")]:
        visitor = Visitor(hookspan)
        page = visitor.get(f"/portal/enter?token={quote(token, safe='')}")
        assert why in page.text
        assert (visitor.cookie, page.url.params.get("token")) == ("", None)


def test_revoking_links_signs_their_holders_out(project, customer):
    project.delete("/portal-links")

    eventually(lambda: "you are signed out" in customer.get(home_of(project)).text, "the session to end")


def test_a_key_that_cannot_sign_in_is_refused_and_not_shown_again(hookspan):
    for key, why in [
        (CANARY, "unknown, revoked or expired"),
        (hookspan.add_key("publish")["key"], "only publish"),
    ]:
        visitor = Visitor(hookspan)
        page = visitor.sign_in(key)
        assert page.is_client_error
        assert why in page.text
        assert (visitor.cookie, key in page.text) == ("", False)


def test_every_kind_of_reply_is_protected(project, customer):
    home = home_of(project)
    paths = [
        link_to(project),
        home,
        "/portal/sign-in",
        "/portal/no/such",
        "/portal/sign-out",
        f"{home}/events/x",
    ]

    replies = [customer.send("GET", path) for path in paths]

    assert [reply.status_code for reply in replies] == [303, 200, 200, 404, 405, 404]
    for reply in replies:
        policy = reply.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert (reply.headers["cache-control"], reply.headers["referrer-policy"]) == (
            "no-store",
            "no-referrer",
        )
    assert all(reply.headers["content-type"].startswith("text/html") for reply in replies[1:])


def changing_paths(project, endpoint, event) -> list[str]:
    actions = ["test", "pause", "activate", "resume", "settings", "secret", "delete"]
    paths = [f"/endpoints/{endpoint.id}/{action}" for action in actions]
    paths += ["/new-endpoint", "/replays", "/replays/job_0/cancel"]
    return [
        home_of(project) + path for path in [*paths, f"/deliveries/{event['deliveries'][0]['id']}/replay"]
    ]


def test_a_form_needs_the_token_of_its_own_cookie(hookspan, project, receiver, customer):
    endpoint = project.add_endpoint(receiver)
    before = endpoint.get()
    anothers = customer_of(hookspan, project).token()

    for path in changing_paths(project, endpoint, project.publish()):
        assert customer.send("POST", path, data={"csrf": anothers}).status_code == 403, path
    pause = f"{home_of(project)}/endpoints/{endpoint.id}/pause"
    elsewhere = {"sec-fetch-site": "cross-site"}
    refused = [
        customer.send("POST", pause),
        customer.send("POST", pause, data={"csrf": customer.token()}, headers=elsewhere),
        customer.send("POST", "/portal/sign-in", data={"key": hookspan.admin_key}, headers=elsewhere),
    ]

    assert [reply.status_code for reply in refused] == [403] * 3
    assert endpoint.get() == before


def test_a_link_reaches_its_own_project_alone(hookspan, project, add_project, receiver, customer):
    other = add_project(hookspan)
    endpoint = other.add_endpoint(receiver)
    event = other.publish()

    for path in [home_of(other), "/portal/projects/absent", "/portal/projects", "/portal/health"]:
        assert customer.get(path).status_code == 403, path
    assert customer.post(f"{home_of(other)}/endpoints/{endpoint.id}/delete").status_code == 403
    assert customer.get(f"{home_of(project)}/events/{event['id']}/payload").status_code == 404
    assert "Nothing matches" in customer.get(f"{home_of(project)}/deliveries?q={event['id']}").text


def test_a_read_key_sees_no_secret_and_no_action(hookspan, project, receiver):
    endpoint = project.add_endpoint(receiver, headers={"X-Token": CANARY}, on_client_error="dead_letter")
    receiver.answers(400)
    event = project.publish({"n": 1})
    project.delivery_of(event, status="dead")
    endpoint.post("/replay", dry_run=True)
    reader, home = Visitor(hookspan), home_of(project)
    reader.sign_in(hookspan.add_key("read")["key"])

    waiting, seen = {home}, set()
    while waiting:
        seen.add(path := waiting.pop())
        page = reader.get(path)
        assert page.status_code == 200, path
        assert endpoint.secret not in text_of(page.text)
        assert CANARY not in page.text
        assert set(re.findall('method="post" action="([^"]*)"', page.text)) <= {"/portal/sign-out"}, path
        waiting |= set(map(html.unescape, re.findall(f'href="({home}[^"]*)"', page.text))) - seen

    assert len(seen) >= 15
    assert reader.get(f"{home}/endpoints/{endpoint.id}/secret?reveal=yes").status_code == 403
    token = reader.token()
    for path in changing_paths(project, endpoint, event):
        assert reader.send("POST", path, data={"csrf": token}).status_code == 403, path


def test_a_refusal_is_shown_by_its_field(project, receiver, customer):
    refused = [
        ("url", "example.com/hooks", "write it like https://"),
        ("event_types", "Payment.settled", "letter case counts"),
        ("event_types", "refund.*", "is unavailable"),
        ("headers", "Host: a", "is set by Hookspan"),
        ("headers", "A: 1\r\nB", "Line 2 has no colon"),
        ("filter", '{"/a": 1,}', "not a JSON object"),
        ("filter", '{"currency": "EUR"}', "not a JSON pointer"),
        ("rate_limit", "1,5", "Write a number"),
        ("rate_limit", "NaN", "or leave it empty"),
        ("event_types", "nothing.*", "or choose from the list"),
        ("id", "a b", "must be 1 to 128"),
    ]
    for field, value, reason in refused:
        page = customer.post(f"{home_of(project)}/new-endpoint", **{"url": receiver.url, field: value})
        assert page.status_code == 422, field
        assert reason in text_of(re.findall(f'id="{field}-notes">(.*?)</p>', page.text)[0])
        assert value.replace("\r", "") in html.unescape(page.text)
    assert project.every("/endpoints") == []

    for query in ["since=soon", "status=lost", "cursor=x", "since=2027-01-02T00:00&until=2027-01-01T00:00"]:
        page = customer.get(f"{home_of(project)}/deliveries?{query}")
        assert (page.status_code, page.text.count('role="alert"')) == (422, 1), query


def test_a_refusal_gives_a_mend_that_the_portal_offers(hookspan, add_project, receiver):
    project = add_project(hookspan, max_endpoints=1)
    endpoint = project.add_endpoint(receiver, state="disabled")
    for _ in range(4):
        endpoint.post("/secret/rotate")
    customer, home = customer_of(hookspan, project), home_of(project)

    assert "ask for a higher limit" in customer.post(f"{home}/new-endpoint", url=receiver.url).text
    assert "enable it first" in customer.post(f"{home}/replays", endpoint_id=endpoint.id).text
    rotation = customer.post(f"{home}/endpoints/{endpoint.id}/secret", overlap_seconds="3600")
    assert "or use no overlap" in rotation.text


def test_a_large_payload_is_cut_short_on_the_page_and_whole_as_text(project, customer):
    payload = b'[1.10,\r\n"' + b'\\"' * 500_000 + b'"]'
    event = project.publish(payload)

    page = customer.get(f"{home_of(project)}/events/{event['id']}")
    exact = customer.get(f"{home_of(project)}/events/{event['id']}/payload")

    assert "This is only its start" in page.text
    assert len(page.content) < 2_000_000
    assert (exact.headers["content-type"], exact.content) == ("text/plain; charset=utf-8", payload)


def test_pages_of_the_log_hold_each_delivery_once(hookspan, project, receiver, customer):
    project.add_endpoint(receiver, state="paused")
    events = hookspan.publish_batch([project.entry(tags=["bulk"]) for _ in range(30)])
    keyed = project.publish(key="bulk")
    expected = sorted(event["deliveries"][0]["id"] for event in [*events, keyed])

    for query in ["", "?q=bulk"]:
        found, following = [], [f"{home_of(project)}/deliveries{query}"]
        while following:
            page = customer.get(html.unescape(following[0])).text
            found += re.findall(r'/deliveries/(dlv_\w+)"', page)
            following = re.findall('rel="next" href="([^"]*)"', page)
        assert sorted(found) == expected, query


# Each reads the secret, the headers and the body from its arguments.
CALLERS = {
    "node": (
        ["node", "caller.mjs"],
        'import { checkWebhook } from "./MODULE.mjs";\n'
        "const [secret, body, ...headers] = process.argv.slice(2);\n"
        'const pairs = headers.map((line) => line.split(": "));\n'
        "checkWebhook(secret, Object.fromEntries(pairs), Buffer.from(body));",
    ),
    "python": (
        [sys.executable, "caller.py"],
        "import sys\nfrom MODULE import check_webhook\n"
        "secret, body, *headers = sys.argv[1:]\n"
        'check_webhook(secret, dict(line.split(": ") for line in headers), body.encode())',
    ),
}


@pytest.mark.serve_only
@pytest.mark.parametrize(
    "signing",
    [
        {"scheme": "standard"},
        {"scheme": "timestamp-body"},
        {"scheme": "timestamp-id-body", "signature_header": "Acme's-Signature"},
        {"scheme": "standard-ed25519"},
    ],
    ids=lambda signing: signing["scheme"],
)
def test_the_code_that_is_shown_verifies_a_real_delivery(project, receiver, customer, tmp_path, signing):
    endpoint = project.add_endpoint(receiver, **signing)
    secret = endpoint.post("/secret/rotate")["secret"]
    arrival = receiver.gets(project.publish({"n": 1}))
    headers = [f"{name.lower()}: {value}" for name, value in arrival.headers.items()]

    for language, (command, caller) in CALLERS.items():
        page = customer.get(f"{home_of(project)}/endpoints/{endpoint.id}/verify?language={language}")
        files = re.findall(r'<pre[^>]*><code id="([^"]+)">(.*?)</code>', page.text, re.DOTALL)
        for name, code in files:
            (tmp_path / name).write_text(text_of(code))
        (tmp_path / command[1]).write_text(caller.replace("MODULE", files[0][0].split(".")[0]))

        genuine, altered = (
            subprocess.run([*command, secret, body, *headers], cwd=tmp_path, capture_output=True, text=True)
            for body in (arrival.body.decode(), arrival.body.decode() + " ")
        )
        assert genuine.returncode == 0, genuine.stderr
        assert altered.returncode != 0
        assert "no signature matches" in altered.stderr
