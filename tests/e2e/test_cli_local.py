"""The commands that need no deployment, and a newcomer's first steps."""

import re
import shlex
import signal
import time
from datetime import UTC, datetime

import httpx
import pytest
from standardwebhooks import Webhook
from stripe import WebhookSignature

from harness.command import Command

pytestmark = pytest.mark.serve_only

SECRET = "whsec_KoYglv1mEH1lXZSodWBfFLgngzPYDvXRbU7Y2aUFU7w="
OTHER_SECRET = "whsec_" + "A" * 32
BODY = '{"id":"evt_1","type":"paid","timestamp":"2027-01-02T00:00:00Z","data":{"to":"Zoë"}}'
cli = Command(HOOKSPAN_SECRET=SECRET)


def test_the_demo_plays_every_story_and_leaves_no_file(tmp_path):
    shown = Command(TMPDIR=str(tmp_path))("demo").out
    for words in [
        "verifies payment.detected",
        "verifies payment.finalized",
        "succeeded (503, 500, 200)",
        "dead letter: exhausted after 4 attempts",
        "succeeded (502, 502, 502, 502, 200)",
        "the old secret no longer signs",
        "refuses with event_type_unavailable",
        "All of it happened",
    ]:
        assert words in shown, shown
    assert list(tmp_path.iterdir()) == []


def test_three_commands_lead_to_a_verified_delivery(tmp_path):
    def as_printed(text, name):
        [line] = [line for line in text.splitlines() if f" hookspan {name} " in line]
        words = shlex.split(line)
        start = words.index("hookspan")
        return Command(dict(word.split("=", 1) for word in words[:start])), words[start + 1 :]

    with Command().start("serve", "--dev", "--listen", "127.0.0.1:0", "--data", tmp_path) as serve:
        printed = serve.says("hookspan publish")
        command, words = as_printed(printed, "listen")
        with command.start(*words) as listen:
            listen.says("Listening")
            command, words = as_printed(printed, "publish")
            command(*words)
            listen.says("✓ verified  payment.settled")


def test_other_libraries_accept_what_sign_prints():
    Webhook(SECRET).verify(BODY, cli.json("sign", stdin=BODY))
    header = cli.json("sign", "--scheme", "timestamp-body", stdin=BODY)["x-signature"]
    assert WebhookSignature.verify_header(BODY, header, SECRET, tolerance=300)


def test_verify_accepts_another_librarys_signature_under_either_secret(tmp_path):
    now = datetime.now(UTC)
    signature = Webhook(SECRET).sign("dlv_1", now, BODY)
    (secrets := tmp_path / "secrets").write_text(f"\ufeff{OTHER_SECRET}\r\n\r\n{SECRET} \r\n")
    flags = ("--id", "dlv_1", "--timestamp", int(now.timestamp()), "--signature", signature)
    assert "secret 2" in Command()("verify", "--secret-file", secrets, *flags, stdin=BODY).out


@pytest.mark.parametrize(
    ("signing", "received", "cause", "words"),
    [
        (("--timestamp", int(time.time()) - 7200), BODY, "timestamp", "--ignore-time"),
        (("--scheme", "timestamp-id-body"), BODY, "scheme", "--scheme timestamp-id-body"),
        ((), BODY.replace(",", ", "), "reserialised", "re-serialised"),
        ((), BODY + "\n", "trailing_newline", "newline"),
        (("--secret", OTHER_SECRET), BODY, "mismatch", "secret"),
    ],
    ids=["stale", "scheme", "reserialised", "newline", "secret"],
)
def test_verify_says_why_not(tmp_path, signing, received, cause, words):
    (headers := tmp_path / "headers").write_bytes(cli("sign", *signing, stdin=BODY).stdout)
    ran = cli("verify", "--headers", headers, "--json", stdin=received, code=1)
    assert ran.lines[0]["causes"] == [cause]
    assert words in ran.err
    assert SECRET not in ran.err


def test_listen_with_only_a_secret_forwards_nothing_unverified(receiver):
    body = BODY.replace("paid", "\x9b2J").encode()
    with cli.start("listen", "--port", 0, "--forward", receiver.url) as listen:
        url = re.search(r"http://\S+", listen.says("Ctrl-C"))[0]
        headers = cli.json("sign", stdin=body)
        receiver.answers(418)
        statuses = [
            httpx.post(url, headers=headers, content=sent, trust_env=False).status_code
            for sent in (body, body + b"\n", b"\x1b[2J\xff")
        ]
        shown = listen.ends(by=signal.SIGTERM).out
    assert statuses == [418, 401, 401]
    assert [arrival.body for arrival in receiver.arrivals] == [body]
    assert "gained a newline" in shown
    assert shown.replace("\n", "").isprintable()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_know_the_commands(shell):
    assert "rotate-ring" in cli("completions", shell).out
