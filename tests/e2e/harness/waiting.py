"""Waiting for things, and doing them at the same time."""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Item = TypeVar("Item")

# Only a failing test waits this long. It spans three of a stack's sweeps, which are a minute apart.
PATIENCE = float(os.environ.get("E2E_PATIENCE", "200"))


def eventually(probe: Callable[[], T | None], what: str | Callable[[], str] = "the condition") -> T:
    """Polls until `probe` gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    pause = 0.05
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {PATIENCE:.0f} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 2)
    return found


def stays(probe: Callable[[], object], what: str, seconds: float = 3) -> None:
    """Shows that something does not happen. A loaded machine can only make this pass, never fail."""
    deadline = time.monotonic() + seconds
    while True:
        assert probe(), f"it did not stay true that {what}"
        if time.monotonic() > deadline:
            return
        time.sleep(0.25)


def at_once(action: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    """Starts `action` on every item at the same moment."""
    racers = list(items)
    start = threading.Barrier(len(racers))

    def race(item: Item) -> T:
        start.wait()
        return action(item)

    with ThreadPoolExecutor(len(racers)) as pool:
        return list(pool.map(race, racers))


@contextmanager
def in_background(
    action: Callable[[], T], *, threads: int = 1, pause: float = 0.02, most: int = 5000
) -> Iterator[list[T]]:
    """Repeats `action` while the block runs, `most` times a thread at most. Its results gather in a list."""
    results: list[T] = []
    stop = threading.Event()

    def repeat() -> None:
        for _ in range(most):
            results.append(action())
            if stop.wait(pause):
                return

    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(repeat) for _ in range(threads)]
        try:
            yield results
        finally:
            stop.set()
            for thread in running:
                thread.result()


@contextmanager
def turn(lock: Path) -> Iterator[None]:
    """One test process at a time runs the block."""
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def time_from_now(**span: float) -> str:
    return (datetime.now(UTC) + timedelta(**span)).isoformat()
