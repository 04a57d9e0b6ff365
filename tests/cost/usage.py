"""What was used, in the units that AWS bills."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Usage = Mapping[str, float]


@dataclass
class Call:
    """One request that a function made."""

    operation: str
    # The kind of item, or the index or queue.
    subject: str
    usage: Usage
    # Which of the assumed latencies it has.
    speed: str
    sent_bytes: int = 0
    # One more than the last round of any call that was answered before this one was made.
    round: int = 0


@dataclass
class Invocation:
    function: str
    reply: Any
    calls: list[Call]
    # By the meter's clock, which stands still while the function computes.
    waited: float
    cpu: float
    # That of its calls too.
    usage: Usage

    @property
    def rounds(self) -> int:
        return max((call.round for call in self.calls), default=0)


def total(usages: Iterable[Usage]) -> Usage:
    sums: defaultdict[str, float] = defaultdict(float)
    for usage in usages:
        for unit, count in usage.items():
            sums[unit] += count
    return sums


def scaled(usage: Usage, factor: float) -> Usage:
    return {unit: count * factor for unit, count in usage.items()}
