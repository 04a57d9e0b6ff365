"""The search for secrets, keys, custom header values and payloads in text that must hold none."""

import re
import threading
from typing import Any
from urllib.parse import parse_qs, urlsplit

# Tests put this in payloads and in the values of custom headers.
CANARY = "canary-7f3a9c"

_SHAPES = re.compile(rf"{CANARY}|wh(?:sec|sk)_[A-Za-z0-9+/]{{24,}}")
_known: set[str] = set()
_lock = threading.Lock()


def remember(secret: str) -> None:
    # A public key is no secret, and a short text would be found by chance.
    if len(secret) >= 16 and not secret.startswith("whpk_"):
        with _lock:
            _known.add(secret.removeprefix("whsec_"))


def remember_from(reply: Any) -> None:
    """Notes the credentials that a reply of the API hands out."""
    if isinstance(reply, dict):
        tokens = parse_qs(urlsplit(reply.get("url", "")).query).get("token", [])
        for secret in [reply.get("secret"), reply.get("key"), *tokens]:
            if secret:
                remember(secret)


def find(text: str) -> list[str]:
    """The lines of `text` that give something away."""
    with _lock:
        present = [secret for secret in _known if secret in text]
    present += _SHAPES.findall(text)
    return [line[:500] for line in text.splitlines() if any(secret in line for secret in present)]
