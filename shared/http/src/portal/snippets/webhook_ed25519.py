import base64
import re
import time
from collections.abc import Mapping
from contextlib import suppress

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


class VerificationError(Exception):
    pass


def check_webhook(public_key: str, headers: Mapping[str, str], body: bytes) -> None:
    """Raises unless the request was signed for `public_key` (`whpk_…`) in the last five minutes.

    `body` is `request.get_data()` in Flask, `request.body` in Django and `await request.body()` in FastAPI.
    """
    header = {name.lower(): value for name, value in headers.items()}
    delivery_id, timestamp = header.get("webhook-id", ""), header.get("webhook-timestamp", "")
    if not re.fullmatch("[0-9]{1,12}", timestamp) or abs(time.time() - int(timestamp)) > 300:
        raise VerificationError("the timestamp is not within five minutes of this machine's clock")
    # Dots part what is signed, so an id with one could take in the start of a signed body.
    if "." in delivery_id:
        raise VerificationError("the webhook-id header holds a dot")

    key = Ed25519PublicKey.from_public_bytes(base64.b64decode(public_key.removeprefix("whpk_")))
    signed = f"{delivery_id}.{timestamp}.".encode() + body
    for signature in re.findall(r"v1a,(\S+)", header.get("webhook-signature", ""))[:10]:
        with suppress(InvalidSignature, ValueError):
            key.verify(base64.b64decode(signature), signed)
            return
    raise VerificationError("no signature matches; check the public key")
