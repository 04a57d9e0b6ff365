"""Seeded payloads of an exact size that all differ."""

import base64
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from random import Random
from typing import Any

from clock import START
from function import compact

Payloads = Callable[[Random, int], Any]

NAMES = ("Amara", "Bjorn", "Chen", "Dalia", "Emeka", "Farah", "Goran", "Hana", "Ivo", "Jun", "Kofi", "Lucia")
GOODS = ("Annual plan", "Extra seats", "Priority support", "Storage add-on", "Setup fee", "API overage")


def payment(random: Random, size: int) -> Any:
    """A payment with random ids, hashes and amounts. Line items, and then a random receipt, fill it up."""

    def token(prefix: str, length: int = 24) -> str:
        return prefix + _noise(random, length)

    def digits(byte_count: int) -> str:
        return "0x" + random.randbytes(byte_count).hex()

    def line() -> Any:
        price = random.randrange(100, 99_999)
        return {
            "id": token("li_"),
            "name": random.choice(GOODS),
            "quantity": random.randint(1, 9),
            "price": price,
        }

    name, lines = random.choice(NAMES), list[Any]()
    payload = {
        "id": token("pay_"),
        "status": "settled",
        "amount": f"{random.uniform(1, 9999):.2f}",
        "fee": f"{random.uniform(0, 9):.6f}",
        "currency": random.choice(("USDC", "EURC")),
        "created_at": datetime.fromtimestamp(START + random.uniform(0, 1e6), UTC).isoformat(),
        "customer": {
            "id": token("cus_"),
            "name": f"{name} {random.choice(NAMES)}",
            "email": f"{name.lower()}{random.randrange(999)}@example.com",
            "country": random.choice(("DE", "BR", "JP", "NG", "US")),
        },
        "transaction": {
            "network": "base",
            "hash": digits(32),
            "block_number": random.randrange(10**7, 10**8),
            "from": digits(20),
            "to": digits(20),
            "confirmations": random.randrange(64),
        },
        "metadata": {"order_id": str(uuid.UUID(int=random.getrandbits(128))), "invoice": token("in_")},
        "lines": lines,
        "receipt": "",
    }
    room = size - len(compact(payload))
    while len(compact(item := line())) < room:
        lines.append(item)
        room -= len(compact(item)) + 1
    return payload | {"receipt": _noise(random, size - len(compact(payload)))}


def ciphertext(random: Random, size: int) -> Any:
    """Random bytes in base64, as a payload that the publisher has encrypted."""
    return {"data": _noise(random, size - len('{"data":""}'))}


def _noise(random: Random, length: int) -> str:
    return base64.urlsafe_b64encode(random.randbytes(length)).decode()[:length]


class Events:
    """Events for each project in turn, each with an idempotency key."""

    def __init__(self, projects: list[str], types: tuple[str, ...], size: int, payloads: Payloads) -> None:
        self._projects, self._types, self._size, self._payloads = projects, types, size, payloads
        self._random, self._made = Random(size), 0

    def take(self, count: int) -> list[dict[str, Any]]:
        self._made += count
        return [
            {
                "project": self._projects[number % len(self._projects)],
                "type": self._random.choice(self._types),
                "payload": self._payloads(self._random, self._size),
                "idempotency_key": str(uuid.uuid4()),
            }
            for number in range(self._made - count, self._made)
        ]
