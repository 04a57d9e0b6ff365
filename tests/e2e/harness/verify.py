"""Checks signatures as receivers do, with no code of Hookspan's."""

import base64
import hashlib
import hmac

import standardwebhooks
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from .receiver import Arrival


def _standard(arrival: Arrival, secret: str, header: str) -> bool:
    try:
        standardwebhooks.Webhook(secret).verify(arrival.body, dict(arrival.headers.items()))
    except standardwebhooks.WebhookVerificationError:
        return False
    return True


def _timestamp_body(arrival: Arrival, secret: str, header: str) -> bool:
    # Slow to import, and few tests need it.
    import stripe

    try:
        stripe.WebhookSignature.verify_header(arrival.body.decode(), arrival.headers[header], secret, 300)
    except stripe.SignatureVerificationError:
        return False
    return True


def _timestamp_id_body(arrival: Arrival, secret: str, header: str) -> bool:
    stamp, *signatures = arrival.headers[header].split(",")
    signed = f"{stamp.removeprefix('t=')}.{arrival.id}.".encode() + arrival.body
    return f"v1={hmac.new(secret.encode(), signed, hashlib.sha256).hexdigest()}" in signatures


def _ed25519(arrival: Arrival, secret: str, header: str) -> bool:
    key = Ed25519PublicKey.from_public_bytes(base64.b64decode(secret.removeprefix("whpk_")))
    signed = f"{arrival.id}.{arrival.headers['webhook-timestamp']}.".encode() + arrival.body
    for signature in arrival.headers["webhook-signature"].split(" "):
        try:
            key.verify(base64.b64decode(signature.removeprefix("v1a,"), validate=True), signed)
        except InvalidSignature:
            continue
        return True
    return False


SCHEMES = {
    "standard": _standard,
    "timestamp-body": _timestamp_body,
    "timestamp-id-body": _timestamp_id_body,
    "standard-ed25519": _ed25519,
}


def verifies(arrival: Arrival, secret: str, scheme: str = "standard", header: str = "X-Signature") -> bool:
    return SCHEMES[scheme](arrival, secret, header)
