import base64
import hmac
import re
import time
from collections.abc import Iterable, Mapping

SCHEMES = ("standard", "timestamp-body", "timestamp-id-body")
TOLERANCE_SECONDS = 300


class VerificationError(Exception):
    pass


def verify(
    scheme: str,
    secrets: Iterable[str],
    headers: Mapping[str, str],
    body: bytes,
    signature_header: str = "x-signature",
) -> str | None:
    """Raises unless one of `secrets` signed this request in the last five minutes.

    `body` is the bytes as they arrived, before any parsing. `signature_header` is the endpoint's, under
    the timestamp schemes. Returns the delivery id, if the scheme signs it.
    """
    if scheme not in SCHEMES:
        raise ValueError(f"the scheme must be one of {', '.join(SCHEMES)}")
    if isinstance(secrets, str):
        raise TypeError("give a list of secrets; each letter of a string would count as one")

    def header(name: str) -> str:
        for key, value in headers.items():
            if key.lower() == name.lower():
                return value
        raise VerificationError(f"the {name} header is missing")

    def labelled(label: str) -> list[str]:
        return [entry.removeprefix(label) for entry in entries if entry.startswith(label)]

    standard = scheme == "standard"
    entries = header("webhook-signature").split(" ") if standard else header(signature_header).split(",")

    timestamp = header("webhook-timestamp") if standard else next(iter(labelled("t=")), "")
    if not re.fullmatch("[0-9]{1,12}", timestamp) or abs(time.time() - int(timestamp)) > TOLERANCE_SECONDS:
        raise VerificationError("the timestamp is not within five minutes of this machine's clock")
    delivery_id = None if scheme == "timestamp-body" else header("webhook-id")
    # Dots part what is signed, so an id with one could take in the start of a signed body.
    if delivery_id and "." in delivery_id:
        raise VerificationError("the webhook-id header holds a dot")

    parts = (delivery_id, timestamp) if standard else (timestamp, delivery_id)
    signed = "".join(f"{part}." for part in parts if part is not None).encode() + body
    for secret in secrets:
        key = base64.b64decode(secret.removeprefix("whsec_") + "==") if standard else secret.encode()
        if not key:
            raise ValueError("a secret is empty, so anyone could sign")
        digest = hmac.digest(key, signed, "sha256")
        expected = base64.b64encode(digest) if standard else digest.hex().encode()
        if any(hmac.compare_digest(one.encode(), expected) for one in labelled("v1," if standard else "v1=")):
            return delivery_id
    raise VerificationError("no signature matches; check the secret and the scheme")
