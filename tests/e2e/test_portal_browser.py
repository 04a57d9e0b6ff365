"""The portal in headless Chromium. Scripts are off, unless a test turns them on."""

import os
import re
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright
from playwright.sync_api import Error as PlaywrightError

from harness import Answer, eventually, parse_time
from harness.portal import home_of
from harness.verify import verifies
from harness.waiting import PATIENCE

pytestmark = pytest.mark.serve_only

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
MARKUP = '</code></pre></textarea>"><img src=x onerror=alert(1)><script>alert(2)</script>'


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = shutil.which(os.environ.get("E2E_CHROMIUM", "chromium"))
    assert chromium, "put chromium on PATH, or name it in E2E_CHROMIUM"
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        # Users have the back/forward cache, which Playwright would turn off.
        yield playwright.chromium.launch(
            executable_path=chromium, args=FLAGS, ignore_default_args=["--disable-back-forward-cache"]
        )


@pytest.fixture
def new_page(browser: Browser) -> Iterator[Callable[..., Page]]:
    """No page may break its CSP, throw, or open a dialog."""
    complaints: list[str] = []

    def new_page(**options) -> Page:
        page = browser.new_context(**{"java_script_enabled": False, **options}).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("console", lambda said: "Content Security" in said.text and complaints.append(said.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        return page

    yield new_page
    for context in browser.contexts:
        context.close()
    assert complaints == []


@pytest.fixture
def enter(new_page) -> Callable[..., Page]:
    def enter(project, path: str = "", **options) -> Page:
        page = new_page(**options)
        page.goto(project.post("/portal-links")["url"])
        page.goto(page.url + path)
        return page

    return enter


def press(within: Page | Locator, name: str) -> None:
    within.get_by_role("button", name=name, exact=True).click()


def follow(page: Page, name: str) -> None:
    page.get_by_role("link", name=name, exact=True).click()


def rows(page: Page) -> Locator:
    return page.locator(".rows tbody tr")


def shows(page: Page, text: str | re.Pattern[str]) -> None:
    expect(page.get_by_role("main")).to_contain_text(text)


def test_a_link_works_from_another_site_and_leaves_the_address_bar(hookspan, project, new_page, cleanup):
    link = project.post("/portal-links")["url"]

    class Dashboard(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(f'<a href="{link}">Webhooks</a>'.encode())

    site = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Dashboard))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    cleanup.callback(site.shutdown)
    page = new_page(java_script_enabled=True)
    # To a browser, localhost and 127.0.0.1 are different sites.
    page.goto(f"http://localhost:{site.server_port}")

    follow(page, "Webhooks")

    shows(page, "No endpoints yet")
    assert page.url == hookspan.url + home_of(project)
    assert page.evaluate("document.cookie") == ""
    press(page, "Sign out")
    shows(page, "You are signed out")
    assert page.context.cookies() == []


def test_a_browser_keeps_and_drops_the_secure_cookie(project, enter):
    # Chromium trusts loopback as it does HTTPS.
    page = enter(project, extra_http_headers={"x-forwarded-proto": "https"})

    shows(page, "No endpoints yet")
    [cookie] = page.context.cookies()
    assert (cookie["name"], cookie["secure"]) == ("__Host-hookspan", True)
    press(page, "Sign out")
    shows(page, "You are signed out")
    assert page.context.cookies() == []


@pytest.mark.parametrize("scripts", [False, True], ids=["no scripts", "scripts"])
def test_back_shows_no_page_after_signing_out(project, receiver, new_page, scripts):
    endpoint = project.add_endpoint(receiver)
    page = new_page(java_script_enabled=scripts)
    page.goto(project.post("/portal-links")["url"])
    page.locator(f'a[href$="/endpoints/{endpoint.id}"]').first.click()
    shows(page, receiver.url)
    press(page, "Sign out")
    shows(page, "You are signed out")
    # Playwright loses track of a page that comes out of the cache, so this asks Chromium itself.
    chromium = page.context.new_cdp_session(page)

    def shown() -> str:
        with suppress(PlaywrightError):
            asked = {"expression": "location.search + document.body.innerText"}
            return chromium.send("Runtime.evaluate", asked)["result"].get("value", "")
        return ""

    history = chromium.send("Page.getNavigationHistory")["entries"]
    _blank, first, second, _signed_out = history
    for entry in [second, first]:
        last = eventually(shown)
        chromium.send("Page.navigateToHistoryEntry", {"entryId": entry["id"]})
        eventually(
            lambda last=last: (now := shown()) != last and "get a new portal link" in now,
            lambda: f"the sign-in page, and saw {shown()!r}",
        )


def test_a_customer_adds_an_endpoint_tests_it_and_rotates_its_secret(project, receiver, enter):
    page = enter(project)
    follow(page, "Add your first endpoint")
    page.get_by_label("URL").fill(receiver.url)
    page.get_by_label("payment.*").check()
    expect(page.get_by_label("refund.issued")).to_be_disabled()
    press(page, "Add endpoint")
    secret = page.locator("#current-secret").inner_text()

    follow(page, "Overview")
    expect(page.get_by_label("Event type")).to_have_value("payment.detected")
    page.get_by_label("Event type").select_option("payment.settled")
    press(page, "Send test")

    shows(page, "200 OK")
    shows(page, "pay_example")
    assert verifies(receiver.wait_for()[0], secret)
    follow(page, receiver.url)
    expect(page.get_by_role("img", name="The last 24 hours: 1 succeeded", exact=True)).to_be_visible()

    follow(page, "Secret")
    assert secret not in page.content()
    follow(page, "Reveal")
    shows(page, secret)
    page.get_by_label("The old one keeps signing").select_option("For 1 hour")
    press(page, "Rotate secret")

    shows(page, re.compile(r"also signs until .* UTC \(in (59|60) min\)"))
    [endpoint] = project.every("/endpoints")
    secrets = project.get(f"/endpoints/{endpoint['id']}/secret")
    assert endpoint["event_types"] == ["payment.*"]
    assert page.locator("#current-secret").inner_text() == secrets["secret"] != secret
    shown_end = page.locator(".window time").get_attribute("datetime")
    assert parse_time(shown_end) == parse_time(secrets["older"][0]["expires_at"])


def test_editing_keeps_what_was_typed_and_changes_nothing_else(hookspan, project, receiver, enter):
    withdrawn = f"/v1/event-types/{project.id}.withdrawn"
    hookspan.api.put(withdrawn)
    endpoint = project.add_endpoint(
        receiver,
        description="One\nTwo",
        event_types=["*.paid", f"{project.id}.withdrawn", "payment.settled"],
        scheme="timestamp-body",
        signature_header="Acme-Signature",
        body="raw",
        headers={"A": "1: {attempt}", "B": ""},
        filter={"/id": [12345678901234567890123, "x"]},
        on_client_error="dead_letter",
    )
    hookspan.api.delete(withdrawn)
    before = endpoint.get()
    page = enter(project, f"/endpoints/{endpoint.id}/settings")

    page.get_by_label("Rate limit").fill("fast")
    press(page, "Save changes")

    rate = page.get_by_label("Rate limit")
    expect(rate).to_be_focused()
    expect(rate).to_have_value("fast")
    expect(rate).to_have_accessible_description(re.compile("Write a number"))
    rate.fill("2.5")
    rate.press("Enter")
    shows(page, "The changes are saved")
    assert endpoint.get() == before | {"rate_limit": 2.5}

    follow(page, "Settings")
    page.get_by_label("This cannot be undone").check()
    press(page, "Delete endpoint")
    shows(page, "No endpoints yet")


def test_an_endpoint_is_paused_resumed_and_enabled(project, receiver, enter):
    endpoint = project.add_endpoint(receiver)
    page = enter(project, f"/endpoints/{endpoint.id}")

    press(page, "Pause")
    shows(page, "Its events are held")
    event = project.publish()
    project.delivery_of(event, status="held")
    press(page, "Resume")
    receiver.gets(event)

    endpoint.patch(state="disabled", disabled_reason="moved house")
    page.reload()
    shows(page, "It gets no events. Moved house.")
    press(page, "Enable")
    shows(page, "The endpoint is active")
    assert endpoint.get()["state"] == "active"


def test_the_log_is_filtered_and_searched(project, add_receiver, enter):
    good, bad = add_receiver(), add_receiver()
    bad.answers(400)
    project.add_endpoint(good, id="good")
    project.add_endpoint(bad, id="bad", event_types=["payment.*"], on_client_error="dead_letter")
    payment = project.publish(tags=["order 1&2"])
    invoice = project.publish(type="invoice.paid", key="invoice-7")
    [dead] = project.wait_for_deliveries(1, status="dead")
    project.wait_for_deliveries(2, status="succeeded")
    page = enter(project, "/deliveries")
    expect(rows(page)).to_have_count(3)

    searches = [
        ("Status", "dead", [bad.url]),
        ("Endpoint", "good", ["invoice.paid", "payment.settled"]),
        ("Event type", "invoice.paid", [good.url]),
        ("Search", " order 1&2 ", ["payment.settled"] * 2),
        ("Search", "invoice-7", ["invoice.paid"]),
        ("Search", payment["id"], ["payment.settled"] * 2),
        ("Search", dead["id"], ["400 Bad Request"]),
        ("Search", "nothing", []),
    ]
    for label, value, found in searches:
        field = page.get_by_label(label, exact=True)
        field.fill(value) if label == "Search" else field.select_option(value)
        press(page, "Filter")
        expect(page.get_by_role("link", name="Clear")).to_be_visible()
        expect(rows(page)).to_have_text([re.compile(re.escape(text)) for text in found])
        follow(page, "Clear")
        expect(rows(page)).to_have_count(3)

    page.get_by_text("Time range").click()
    page.get_by_label("Until (UTC)").fill("2020-01-01T00:00")
    press(page, "Filter")
    shows(page, "Nothing matches")

    follow(page, "Events")
    follow(page, "invoice.paid")
    shows(page, invoice["id"])
    expect(rows(page).filter(has_text=bad.url)).to_contain_text("not subscribed")


def test_a_delivery_shows_its_attempts_and_its_next_retry(patient_project, receiver, enter):
    patient_project.add_endpoint(receiver)
    receiver.answers(Answer(503, body=b"the database is away"), 500, 200)
    delivery = patient_project.delivery_of(patient_project.publish(), attempt_count=2)

    page = enter(patient_project, f"/deliveries/{delivery['id']}")

    shows(page, re.compile(r"Next retry: in \d+ h"))
    expect(page.locator(".entries li")).to_have_text(
        [re.compile("Attempt 2.*500"), re.compile("Attempt 1.*503 Service Unavailable.*the database is away")]
    )
    press(page, "Try now")
    shows(page, re.compile("Attempt 3.*200 OK"))


def test_dead_letters_are_replayed_one_by_one_or_as_a_range(project, receiver, enter):
    project.add_endpoint(receiver, on_client_error="dead_letter")
    receiver.answers(400)
    events = [project.publish() for _ in range(3)]
    project.wait_for_deliveries(3, status="dead")
    receiver.answers(200)
    page = enter(project, "/dead-letters")

    press(rows(page).first, "Replay")
    shows(page, "200 OK")
    receiver.gets(events[2])

    follow(page, "Dead letters")
    expect(rows(page)).to_have_count(2)
    follow(page, "Replay a range")
    press(page, "Count first")
    shows(page, "2 would be sent")
    assert len(receiver.arrivals) == 4
    press(page, "Replay them")
    shows(page, "All handed over")
    receiver.wait_for_events(events)


def test_the_operator_finds_who_is_failing(launch, receiver, new_page):
    hookspan = launch(retry_schedule="1s,1s,1s,1s,1s,20h")
    project = hookspan.add_project(name="Corner Shop")
    endpoint = project.add_endpoint(receiver)
    receiver.answers(500)
    events = hookspan.publish_batch([project.entry() for _ in range(6)])
    endpoint.wait_for(health="failing")
    page = new_page()

    page.goto(f"{hookspan.url}/portal/projects")
    page.get_by_label("API key").fill(f" {hookspan.admin_key} ")
    press(page, "Sign in")

    shows(page, "Corner Shop")
    page.get_by_label("Project id").fill("absent")
    press(page, "Open")
    shows(page, 'There is no project "absent"')
    follow(page, "Event types")
    shows(page, "refunds are not watched")
    follow(page, "Health")
    expect(rows(page)).to_have_text([re.compile(f"{project.id}.*Failing")])
    follow(page, receiver.url)
    receiver.answers(200)
    press(page, "It is back: try now")
    receiver.wait_for_events(events)


def test_everyones_text_stays_text_and_every_page_fits_a_phone(hookspan, add_project, receiver, enter):
    project = add_project(hookspan, name=MARKUP)
    endpoint = project.add_endpoint(
        f"{receiver.url}?{'x' * 300}",
        description=MARKUP,
        headers={"A": f"{MARKUP}!"},
        on_client_error="dead_letter",
    )
    receiver.answers(Answer(400, {"content-type": "text/html"}, f"{MARKUP}.".encode()))
    quoted = MARKUP.replace('"', '\\"')
    event = project.publish(f'{{"n":1.10E+400,"n":"\\u00e9{quoted}"}}'.encode(), tags=[MARKUP], key=MARKUP)
    delivery = project.delivery_of(event, status="dead")
    job = endpoint.post("/replay", dry_run=True)
    project.wait_for(f"/jobs/{job['id']}", status="done")
    page = enter(project, java_script_enabled=True, viewport={"width": 360, "height": 700})
    paths = ["", "/new-endpoint", "/deliveries", "/dead-letters", "/events", "/replays", "/event-types"]
    paths += [f"/endpoints/{endpoint.id}{tab}" for tab in ["", "/secret?reveal=yes", "/verify", "/settings"]]
    paths += [f"/replays/{job['id']}", f"/events?q={MARKUP}", f"/events/{event['id']}"]

    for path in [*paths, f"/deliveries/{delivery['id']}"]:
        assert page.goto(hookspan.url + home_of(project) + path).ok, path
        assert page.locator("main img, body script, [style]").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        unlabelled = "all => all.filter(field => field.type != 'hidden' && !field.labels.length).length"
        assert page.locator("input, select, textarea").evaluate_all(unlabelled) == 0, path

    assert page.locator("#payload").inner_text() == f'{{\n  "n": 1.10E+400,\n  "n": "\\u00e9{quoted}"\n}}'
    assert page.locator("#response-1").inner_text() == f"{MARKUP}."


def test_the_keyboard_is_enough_and_a_script_adds_copying(project, receiver, enter):
    page = enter(project, java_script_enabled=True, permissions=["clipboard-read", "clipboard-write"])

    for key in ["Tab", "Enter", "Tab", "Enter"]:
        page.keyboard.press(key)
    page.wait_for_url("**/new-endpoint")
    for key in ["Tab", "Enter", "Tab"]:
        page.keyboard.press(key)
    page.keyboard.type(receiver.url)
    page.keyboard.press("Enter")

    page.get_by_role("button", name="Copy the secret").press("Enter")
    secret = page.locator("#current-secret").inner_text()
    eventually(lambda: page.evaluate("navigator.clipboard.readText()") == secret, "the secret to be copied")
