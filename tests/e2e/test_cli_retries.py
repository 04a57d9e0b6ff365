"""The command's retries, through a gateway that loses the replies of a real deployment."""

import json
import re
from collections.abc import Callable

import pytest

from harness import Json
from harness.command import Call, Command, ScriptedApi, problem

Reply = tuple[int, Json]
LINES = "".join(f'{{"type":"payment.settled","payload":{number}}}\n' for number in range(6))


def gateway(deployment, spoil: Callable[[Reply], Reply], times: int = 1) -> ScriptedApi:
    """Passes every request on, and spoils the first replies."""

    def answer(call: Call) -> Reply:
        headers = {name: value for name, value in call.headers.items() if name == "idempotency-key"}
        reply = deployment.publisher.send(call.method, call.path, content=call.body, headers=headers)
        true = reply.status_code, reply.json()
        return spoil(true) if len(api.calls) <= times else true

    api = ScriptedApi(answer)
    return api


def lost(_: Reply) -> Reply:
    return 502, b"Bad Gateway"


def half_unsure(reply: Reply) -> Reply:
    """As when the table times out on writes that it has in fact made."""
    unsure = {"status": 503, "error": problem(503, "unavailable")[1]}
    return 200, {"results": [unsure if n % 2 else result for n, result in enumerate(reply[1]["results"])]}


def expect_events(project, count: int) -> None:
    assert len(project.every("/events")) == count


@pytest.mark.parametrize("spoil", [lost, half_unsure])
def test_a_retried_line_is_published_once(hookspan, project, spoil):
    with gateway(hookspan, spoil) as api:
        results = api.command("publish", "-p", project.id, "--json", stdin=LINES).lines

    assert len(api.calls) >= 2
    stored = sorted(event["id"] for event in project.every("/events"))
    assert stored == sorted(result["event"]["id"] for result in results)
    assert len(stored) == 6


def test_a_retried_event_is_published_once(hookspan, project):
    with gateway(hookspan, lost) as api:
        api.command("publish", "-p", project.id, "payment.settled", "1")

    assert len(api.calls) >= 2
    expect_events(project, 1)


def test_equal_lines_and_a_second_run_publish_again(hookspan, project):
    command = Command(hookspan.env, HOOKSPAN_PROJECT=project.id)
    line = json.dumps({"type": "payment.settled", "payload": 1}) + "\n"

    for _ in range(2):
        command("publish", stdin=line * 2)
        command("publish", "payment.settled", "1")

    expect_events(project, 6)


def test_going_on_as_advised_publishes_no_line_twice(hookspan, project):
    def cut_short(_: Reply) -> Reply:
        return 200, {"results": []}

    with gateway(hookspan, cut_short) as api:
        stopped = api.command("publish", "-p", project.id, stdin=LINES, code=1)
        [flags] = re.findall("go on with (.*)", stopped.err)
        api.command("publish", "-p", project.id, *flags.split(), stdin=LINES)

    expect_events(project, 6)


def test_repeating_an_event_as_advised_publishes_it_once(hookspan, project):
    words = ["publish", "-p", project.id, "payment.settled", "1"]

    with gateway(hookspan, lost, times=4) as api:
        [flags] = re.findall(r"--idempotency-key \S+", api.command(*words, code=6).err)
        api.command(*words, *flags.split())

    expect_events(project, 1)


@pytest.mark.serve_only
@pytest.mark.parametrize(
    "words",
    [
        "project create p",
        "endpoint create http://127.0.0.1/hooks",
        "endpoint rotate e",
        "endpoint test e paid",
        "endpoint replay e",
        "delivery replay d",
        "key create read",
        "key rotate-ring",
        "portal",
    ],
)
def test_a_request_that_would_act_twice_is_not_retried(words):
    with ScriptedApi(lambda call: (200, {}) if call.method == "GET" else (502, b"Bad Gateway")) as api:
        api.command(*words.split(), code=6)

    assert [call.method for call in api.calls if call.method != "GET"] == ["POST"]
