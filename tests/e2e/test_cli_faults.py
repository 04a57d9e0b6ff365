"""The client commands, against an API that is awkward or broken."""

import json
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import eventually, time_from_now
from harness.command import Command, ScriptedApi, problem

pytestmark = pytest.mark.serve_only

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202eend"


def page(records, cursor=None):
    return 200, {"data": records, "next_cursor": cursor}


def accepted(events):
    return 200, {"results": [{"status": 202, "event": {"id": f"evt_{event['payload']}"}} for event in events]}


def numbered(count):
    return "".join(f'{{"type":"paid","payload":{number}}}\n' for number in range(1, count + 1))


def test_a_list_goes_on_through_short_and_empty_pages():
    pages = {
        None: page([], "a b"),
        "a b": page([{"id": "1"}], "c"),
        "c": page([], "d"),
        "d": page([{"id": "2"}]),
    }
    with ScriptedApi(lambda call: pages[call.query.get("cursor")]) as api:
        assert api.command.json("delivery", "list") == [{"id": "1"}, {"id": "2"}]
        assert api.command.json("delivery", "list", "--limit", 1) == [{"id": "1"}]


@pytest.mark.parametrize(
    "words",
    [
        "project list",
        "project get p",
        "delivery get d",
        "delivery get d --json",
        "event get e --payload",
        "portal",
    ],
)
@pytest.mark.parametrize("status", [200, 409])
def test_no_reply_can_drive_the_terminal(words, status):
    record = dict.fromkeys(["id", "name", "url", "payload", "response", "error", HOSTILE], HOSTILE)
    reply = record | {
        "data": [record],
        "attempts": [record],
        "erased": False,
        "code": HOSTILE,
        "detail": HOSTILE,
    }
    with ScriptedApi(lambda _: (status, reply)) as api:
        shown = api.command.on_terminal(*words.split())
    assert "end" in shown
    uncoloured = re.sub(r"\x1b\[[\d;]*m|\r\n", "", shown)
    assert uncoloured.isprintable(), repr(shown)


@pytest.mark.parametrize("words", ["event list --all --json", "completions bash"])
def test_a_closed_pipe_ends_quietly(words):
    def endless(call):
        return page([{"id": "x" * 1000}] * 50, str(int(call.query.get("cursor", 0)) + 1))

    with ScriptedApi(endless) as api:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(api.command.line(*words.split()), env=api.command.env, **pipes) as process:
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_full_disk_is_an_error():
    with Path("/dev/full").open("wb") as full:
        ran = subprocess.run(Command().line("completions", "zsh"), stdout=full, stderr=subprocess.PIPE)
    assert ran.returncode == 1
    assert b"cannot write" in ran.stderr


def test_each_way_to_miss_the_api_says_what_to_set():
    with ScriptedApi(lambda _: (200, b"<html>")) as api:
        assert "not as Hookspan does" in api.command("project", "list", code=2).err
        assert (
            "HOOKSPAN_API_KEY" in Command(api.command.env, HOOKSPAN_API_KEY="")("project", "list", code=3).err
        )
        assert "not an id" in api.command("endpoint", "delete", "..", "--yes", code=2).err
        assert len(api.calls) == 1
    assert "hookspan serve" in api.command("project", "list", code=6).err
    assert "http://" in Command(api.command.env, HOOKSPAN_URL="localhost:1")("project", "list", code=2).err


def test_publish_sends_again_just_what_was_not_accepted():
    stored, trouble = Counter(), [problem(429, "slow_down"), (502, b"Bad Gateway")]
    refused_once = set()

    def answer(call):
        if trouble:
            return trouble.pop()
        results = []
        for number in (event["payload"] for event in call.json["events"]):
            if number % 7 == 0 and number not in refused_once:
                refused_once.add(number)
                results.append({"status": 503, "error": problem(503, "unavailable")[1]})
            else:
                stored[number] += 1
                results.append({"status": 202, "event": {"id": f"evt_{number}"}})
        return 200, {"results": results}

    with ScriptedApi(answer) as api:
        results = api.command("publish", "--json", stdin=numbered(350)).lines
    assert stored == Counter(range(1, 351))
    assert [(result["line"], result["event"]["id"]) for result in results] == [
        (n, f"evt_{n}") for n in range(1, 351)
    ]


def test_a_line_that_spoils_its_whole_batch_costs_no_other():
    def answer(call):
        events = call.json["events"]
        if len(events) > 30:
            return 413, b"a proxy's limit"
        return (
            problem(422, "invalid_request")
            if any(event["payload"] == 42 for event in events)
            else accepted(events)
        )

    with ScriptedApi(answer) as api:
        ran = api.command("publish", stdin=numbered(100), code=1)
    assert "Published 99 events" in ran.out
    assert re.findall(r"line (\d+):", ran.err) == ["42"]


def test_publish_stops_at_a_revoked_key_and_says_where_to_go_on():
    def answer(call):
        events = call.json["events"]
        return accepted(events) if len(api.calls) != 3 else problem(401, "unauthorized")

    with ScriptedApi(answer) as api:
        stopped = api.command("publish", "--concurrency", 1, stdin=numbered(1000), code=3)
        assert len(api.calls) == 3
        line = re.search(r"--from-line (\d+)", stopped.err)[1]
        api.command("publish", "--from-line", line, stdin=numbered(1000))
        del api.calls[2]
        sent = [event["payload"] for call in api.calls for event in call.json["events"]]
    assert sorted(sent) == list(range(1, 1001))


def test_publish_does_not_grow_with_its_input():
    line = json.dumps({"type": "paid", "payload": "x" * 20_000}) + "\n"

    def answer(call):
        count, call.body = call.body.count(b'"payload"'), b""
        return accepted([{"payload": 0}] * count)

    with ScriptedApi(answer) as api, api.command.start("publish", "--json", "--concurrency", 2) as publish:
        for _ in range(5000):
            publish.feed(line)
        publish.says('"line":5000,')
        status = Path(f"/proc/{publish.process.pid}/status").read_text()
    assert int(status.split("RssAnon:")[1].split()[0]) < 50_000, "100 MB went through it"


def stalled_deployment(call):
    """Its clock is wrong, its sweep has stopped, and nothing is dispatched."""
    if call.method == "DELETE":
        return 204, b""
    if call.method == "POST" and "127.0.0.1" in call.json.get("url", ""):
        return problem(422, "url_not_allowed")
    status = {
        "version": Command()("--version").out.split()[1],
        "hosting": "functions",
        "secret_storage": "secrets-manager",
        "now": time_from_now(minutes=20),
        "sweep_lag_seconds": 3600,
        "queued": 50_000,
        "moving_secrets": False,
    }
    endpoints = [
        {"project": "acme", "id": f"e{n}", "health": "failing" if n == 7 else "healthy"} for n in range(100)
    ]
    replies = {"/v1/whoami": {"scope": "admin"}, "/v1/status": status, "/v1/endpoints": page(endpoints)[1]}
    return 200, replies.get(call.path, {"deliveries": [{"id": "dlv_1"}], "status": "pending"})


def assert_canary_removed(api):
    [name] = [call.json["id"] for call in api.calls if call.path == "/v1/projects"]
    deleted = [call.path for call in api.calls if call.method == "DELETE"]
    assert deleted == [f"/v1/projects/{name}", f"/v1/event-types/{name}"]


def test_doctor_says_what_is_wrong_and_still_cleans_up():
    with ScriptedApi(stalled_deployment) as api:
        ran = api.command("doctor", "--timeout", "200ms", code=1)
    assert re.findall(r"^✗ (\w+)", ran.out, re.M) == ["clock", "sweep", "canary"]
    assert re.findall(r"^! (\w+)", ran.out, re.M) == ["queue", "endpoints"]
    assert "1 failing (acme/e7)" in ran.out
    assert "$40.00 a month" in ran.out
    assert {call.json["state"] for call in api.calls if b'"url"' in call.body} == {"paused"}
    assert_canary_removed(api)


def test_an_interrupted_doctor_cleans_up():
    with ScriptedApi(stalled_deployment) as api, api.command.start("doctor", "--timeout", "1h") as doctor:
        eventually(lambda: any(call.path.endswith("dlv_1") for call in api.calls))
        doctor.ends(130, by=signal.SIGINT)
    assert_canary_removed(api)
