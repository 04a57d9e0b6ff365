"""The client commands, against a real deployment."""

import json
import re
import signal
import time

import pytest

from harness import Answer, eventually, refusal, unique
from harness.command import Command
from harness.deployment import EXAMPLE, UNAVAILABLE

ODD_PAYLOAD = '{ "z":1.10,\n\t"a": 12345678901234567890123, "é":"\\u00e9" }'


@pytest.fixture
def cli(hookspan, project):
    return Command(hookspan.env, HOOKSPAN_PROJECT=project.id)


def test_a_project_is_made_changed_and_deleted(cli):
    name = unique("shop")
    assert cli.json("project", "create", name, "--name", "Zoë's", "--max-endpoints", 3)["max_endpoints"] == 3
    assert "already_exists" in cli("project", "create", name, code=5).err
    assert re.search(rf"^{name} +Zoë's +3 ", cli("project", "list").out, re.M)
    changed = cli.json("project", "update", name, "--clear", "max-endpoints")
    assert (changed["name"], changed["max_endpoints"]) == ("Zoë's", None)

    assert "--yes" in cli("project", "delete", name, code=2).err
    assert "nothing was changed" in cli.on_terminal("project", "delete", name, typing="\n")
    assert "Deleted" in cli.on_terminal("project", "delete", name, typing="Y\n")
    cli("project", "get", name, code=4)


def test_changing_an_event_type_keeps_the_rest_of_it(cli):
    name = unique("order.shipped")
    cli(
        "event-type", "set", name, "--example", "-", "--unavailable", "not yet", stdin='\ufeff{"kg":1.10}\r\n'
    )
    assert "not yet" in cli("publish", name, "{}", code=2).err
    shown = cli("event-type", "set", name, "--description", "It left", "--clear", "unavailable", "--json")
    assert b'{"kg":1.10}' in shown.stdout
    assert re.search(rf"^{name} +It left +-$", cli("event-type", "list").out, re.M)
    cli("event-type", "delete", name)
    cli("event-type", "get", name, code=4)


def test_every_flag_of_an_endpoint_reaches_it(cli, project, receiver):
    cli(
        *("endpoint", "create", receiver.url, "--id", "billing", "--event-types", "payment.*, invoice.paid"),
        *("--scheme", "Timestamp-Body", "--secret", "an-imported-secret-0123456789", "--body", "RAW"),
        *("--signature-header", "acme-signature", "-H", "X-Type: {event_type}", "--rate-limit", 50),
        *("--filter", '{"/currency":["EUR"]}', "--on-client-error", "dead_letter", "--description", "Bills"),
    )
    wanted = {
        "event_types": ["payment.*", "invoice.paid"],
        "scheme": "timestamp-body",
        "body": "raw",
        "signature_header": "acme-signature",
        "headers": {"x-type": "{event_type}"},
        "rate_limit": 50,
        "filter": {"/currency": ["EUR"]},
        "on_client_error": "dead_letter",
        "description": "Bills",
    }
    assert wanted.items() <= project.get("/endpoints/billing").items()
    assert cli("endpoint", "secret", "billing").out == "an-imported-secret-0123456789\n"

    fields = ["description", "event-types", "signature-header", "headers", "filter", "rate-limit"]
    cleared = cli.json("endpoint", "update", "billing", *(f"--clear={field}" for field in fields))
    assert not any(cleared[field.replace("-", "_")] for field in fields)
    assert re.search(rf"^billing +active +healthy +all +{receiver.url}$", cli("endpoint", "list").out, re.M)
    assert UNAVAILABLE in cli("endpoint", "update", "billing", "-t", "refund.issued", code=2).err

    cli("endpoint", "delete", "billing", "--yes")
    assert cli.json("endpoint", "list") == []


def test_a_rotation_shows_the_new_secret_and_the_old_ones_end(cli, project, receiver):
    endpoint = project.add_endpoint(receiver)
    rotated = cli("endpoint", "rotate", endpoint.id, "--overlap", "1h")
    assert rotated.out.strip() == endpoint.get("/secret")["secret"] != endpoint.secret
    assert "older secret signs too" in rotated.err
    assert cli.json("endpoint", "rotate", endpoint.id, "--overlap", "0")["older"] == []


def test_a_test_tells_how_it_went(cli, project, receiver):
    endpoint = project.add_endpoint(receiver)
    receiver.answers(200, 500)
    assert "succeeded" in cli("endpoint", "test", endpoint.id, "payment.settled").out
    assert receiver.arrivals[0].json["data"] == EXAMPLE
    assert ": 500" in cli("endpoint", "test", endpoint.id, "payment.settled", code=1).out


def test_a_paused_endpoint_gets_its_events_once_resumed(cli, project, receiver):
    endpoint = project.add_endpoint(receiver)
    cli("endpoint", "pause", endpoint.id)
    event = project.publish()
    project.delivery_of(event, status="held")
    assert cli.json("endpoint", "resume", endpoint.id)["state"] == "active"
    receiver.gets(event)


@pytest.mark.waits
def test_dead_letters_are_listed_and_replayed(cli, project, receiver):
    endpoint = project.add_endpoint(receiver, on_client_error="dead_letter")
    receiver.answers(Answer(400, body=b"no such order"))
    events = [project.publish() for _ in range(3)]
    first, *_ = project.wait_for_deliveries(3, status="dead")
    listed = cli.json("delivery", "list", "--status", "DEAD", "--endpoint", endpoint.id, "--since", "1h")
    assert {delivery["event_id"] for delivery in listed} == {event["id"] for event in events}
    assert "no such order" in cli("delivery", "get", first["id"]).out

    receiver.answers(200)
    cli("delivery", "replay", first["id"])
    project.wait_for_deliveries(2, status="dead")
    assert "Would replay 2 deliveries" in cli("endpoint", "replay", endpoint.id, "--dry-run").out
    job = cli.json("endpoint", "replay", endpoint.id, "--since", "1h", "--no-wait")
    assert "Replayed 2 deliveries" in cli("endpoint", "job", "wait", job["id"]).out
    assert job["id"] in cli("endpoint", "job", "list").out
    assert cli.json("endpoint", "job", "cancel", job["id"])["status"] == "done"
    receiver.wait_for_events(events)


def test_a_payload_keeps_its_bytes_from_publish_to_erasure(cli, project, receiver):
    project.add_endpoint(receiver, body="raw")
    project.add_endpoint(receiver, id="invoices", event_types=["invoice.paid"])
    publish = ("publish", "payment.settled", ODD_PAYLOAD, "--tag", "order 7&8", "-k", "once", "--json")
    event, delivery = cli(*publish, "--wait").lines
    assert delivery["status"] == "succeeded"
    assert cli(*publish).lines[0]["id"] == event["id"]
    cli("publish", "payment.settled", "-1", "-k", "once", code=5)

    assert [arrival.body.decode() for arrival in receiver.arrivals] == [ODD_PAYLOAD]
    assert cli("event", "get", event["id"], "--payload").out == ODD_PAYLOAD
    assert ODD_PAYLOAD in cli("event", "search", "--tag", "order 7&8", "--json").out
    assert re.search("^invoices +not_subscribed$", cli("event", "get", event["id"]).out, re.M)
    eventually(lambda: event["id"] in cli("event", "feed").out, "the feed")

    cli("event", "erase", event["id"], "--yes")
    assert "erased" in cli("event", "get", event["id"], "--payload", code=1).err


def test_lines_go_through_beside_bad_ones_and_a_second_run_adds_nothing(cli, project, tmp_path):
    lines = [json.dumps({"payload": {"n": number}}) for number in range(120)]
    lines[4] = '{"payload": 1,}'
    lines[50] = '{"type": "no.such", "payload": 1}'
    lines[110] = '{"project": "no-such-project", "payload": 1}'
    (file := tmp_path / "events.jsonl").write_text("\n".join(lines))
    publish = ("publish", "payment.settled", "--key-prefix", "run", "--json", "--file")

    first = cli(*publish, file, code=1)
    assert re.findall(r"^line (\d+): .*\((\w+)\)$", first.err, re.M) == [
        ("5", "malformed_json"),
        ("51", "unknown_event_type"),
        ("111", "not_found"),
    ]
    second = cli(*publish, "-", stdin="\ufeff" + "\r\n\r\n".join(lines), code=1)
    ids = [[line["event"]["id"] for line in ran.lines if "event" in line] for ran in (first, second)]
    assert ids[0] == ids[1]
    assert sorted(event["id"] for event in cli.json("event", "list", "--all")) == sorted(ids[0])
    assert len(ids[0]) == 117
    limited = cli("event", "list")
    assert len(limited.out.splitlines()) == 51
    assert "--all" in limited.err


def test_a_slow_producers_line_is_published_at_once(cli, project, receiver):
    project.add_endpoint(receiver)
    with cli.start("publish") as publish:
        publish.feed('{"type":"payment.settled","payload":1}\n{"type":"payment.set')
        receiver.wait_for(1)
        assert "--from-line 2" in publish.ends(130, by=signal.SIGINT).err


def test_tail_follows_a_delivery_through_its_attempts(cli, project, receiver):
    project.add_endpoint(receiver)
    earlier = project.delivery_of(project.publish(), status="succeeded")
    with cli.start("tail", "--json") as tail:
        tail.says("Following")
        receiver.answers(500)
        dead = project.delivery_of(project.publish(), status="dead")
        tail.says('"dead"')
        first, *later = tail.ends(by=signal.SIGINT).lines
    assert first["id"] == earlier["id"]
    states = [(line["id"], line["status"], line["attempt_count"]) for line in later]
    assert len(set(states)) == len(states)
    assert states[-1] == (dead["id"], "dead", 4)


@pytest.mark.serve_only
@pytest.mark.waits
def test_tail_still_follows_what_was_owed_long_before(cli, project, receiver):
    paused = project.add_endpoint(receiver, state="paused", event_types=["invoice.paid"])
    held = project.delivery_of(project.publish(type="invoice.paid"), status="held")
    project.add_endpoint(receiver, event_types=["payment.settled"])
    project.delivery_of(project.publish(), status="succeeded")
    with cli.start("tail", "--last", 0, "--status", "succeeded") as tail:
        tail.says("Following")
        # Longer than a poll looks back.
        receiver.stays_at(1, seconds=12)
        paused.patch(state="active")
        tail.says(held["id"])
        assert len(tail.ends(by=signal.SIGTERM).out.splitlines()) == 1


def test_a_project_key_needs_no_project_flag_and_can_be_revoked(cli, hookspan, project, receiver):
    endpoint = project.add_endpoint(receiver)
    made = cli.json("key", "create", "project", "--project", project.id)
    assert made["id"] in (listed := cli("key", "list").out)
    assert made["key"] not in listed
    customer = Command(hookspan.env, HOOKSPAN_API_KEY=f" {made['key']}\r\n")
    assert [found["id"] for found in customer.json("endpoint", "list")] == [endpoint.id]
    assert "key whoami" in customer("project", "list", code=3).err
    assert "needs an admin key" in customer("doctor", code=3).err

    cli("key", "revoke", made["id"], "--yes")
    # Each function may go on accepting it for up to 5 s.
    time.sleep(5)
    assert made["key"] not in customer("key", "whoami", code=3).err
    assert "--project" in Command(hookspan.env)("delivery", "list", code=2).err


def test_a_portal_link_is_made_and_revoked(cli, hookspan, project):
    token = cli("portal", "--expires-in", "15m").out.strip().split("/portal/enter?token=")[1]
    holder = hookspan.api.with_key(token)
    assert holder.get("/v1/whoami")["project"] == project.id
    cli("portal", "--revoke")
    eventually(lambda: holder.send("GET", "/v1/whoami").status_code == 401)


def test_listen_adds_its_endpoint_fails_on_purpose_forwards_and_cleans_up(cli, project, receiver):
    with cli.start("listen", "--fail-first", 1, "--forward", receiver.url) as listen:
        listen.says("Listening")
        event = project.publish(ODD_PAYLOAD.encode())
        delivery = project.delivery_of(event, status="succeeded")
        shown = listen.ends(by=signal.SIGINT).out
    assert [attempt["status_code"] for attempt in delivery["attempts"]] == [500, 200]
    assert shown.count("✓ verified") == 2
    assert "12345678901234567890123" in shown
    [forwarded] = receiver.arrivals
    assert forwarded.id == delivery["id"]
    assert ODD_PAYLOAD.encode() in forwarded.body
    assert project.every("/endpoints") == []


def test_listen_removes_its_endpoint_when_its_terminal_closes(cli, project):
    with cli.start("listen") as listen:
        listen.says("Listening")
        assert len(project.every("/endpoints")) == 1
        listen.ends(by=signal.SIGHUP)
    assert project.every("/endpoints") == []


def test_listen_stands_in_for_an_endpoint(cli, project, receiver):
    receiver.close()
    endpoint = project.add_endpoint(receiver, scheme="standard-ed25519")
    with cli.start("listen", "--endpoint", endpoint.id, "--count", 1, "--json") as listen:
        listen.says("Listening")
        event = project.publish()
        [request] = listen.ends().lines
    assert request["verified"]
    assert json.loads(request["body"])["id"] == event["id"]
    assert endpoint.get()["state"] == "active"


def canary_of(report):
    return next(check for check in report["checks"] if check["check"] == "canary")


def test_doctor_finds_a_sound_deployment_sound(cli, project, receiver):
    endpoint = project.add_endpoint(receiver, state="disabled")
    report = cli.json("doctor", "--timeout", "150s")
    checks = {check["check"]: check for check in report["checks"]}
    assert report["ok"]
    assert list(checks) == ["api", "clock", "sweep", "queue", "endpoints", "secrets", "canary", "clean-up"]
    assert "held" in checks["canary"]["detail"]
    assert checks["endpoints"]["result"] == "warning", f"{endpoint.id} is disabled"
    assert "a month with SecretStorage=secrets-manager" in checks["secrets"]["detail"]


def test_doctor_delivers_its_canary_if_asked_and_leaves_nothing(cli, hookspan, receiver):
    receiver.answers(200, 503)
    doctor = ("doctor", "--deliver-to", receiver.url, "--timeout", "150s")
    assert canary_of(cli.json(*doctor))["result"] == "ok"
    assert "503" in canary_of(cli.json(*doctor, code=1))["detail"]
    for name in {arrival.json["type"] for arrival in receiver.arrivals}:
        for collection in ("projects", "event-types"):
            with refusal(404, "not_found"):
                hookspan.api.get(f"/v1/{collection}/{name}")
