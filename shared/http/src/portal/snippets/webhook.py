from collections.abc import Mapping

from verify import verify

SCHEME = "standard"
SIGNATURE_HEADER = "webhook-signature"


def check_webhook(secret: str, headers: Mapping[str, str], body: bytes) -> None:
    """Raises unless the request was signed with `secret` in the last five minutes.

    `body` is `request.get_data()` in Flask, `request.body` in Django and `await request.body()` in FastAPI.
    """
    verify(SCHEME, [secret], headers, body, SIGNATURE_HEADER)
