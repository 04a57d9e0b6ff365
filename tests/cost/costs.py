"""What a million deliveries cost under each kind of work, and what a month costs with none."""

import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from random import Random
from statistics import mean

import prices
import template
from deployment import CONSUMERS, EVENT_TYPES, SWEEP_EVERY, Deployment
from function import compact
from payloads import Events, Payloads, ciphertext, payment
from report import print_table
from rig import Rig
from usage import Invocation, Usage, scaled, total

PROJECTS = 10
# Longer than the repair scan takes to reach an event and to go idle again.
AUDITED_AFTER = 10 * 60
# The series that a stack with traffic and some failures writes all the time.
STEADY_METRICS = ("sweeps", "attempts_succeeded", "attempts_failed", "first_attempt_lag_ms")


@dataclass(frozen=True)
class Work:
    title: str
    target: float | None = None
    events: int = 1000
    batch: int = 1
    endpoints: int = 1
    size: int = 1024
    payloads: Payloads = payment
    # How many messages a batch of first attempts holds.
    fill: int = 10
    # Seconds between publishes.
    pause: float = 0
    failing: float = 0
    projects: int = PROJECTS
    # Seconds from a publish to its `deliver_at`.
    ahead: float = 0


WORKS = {
    "single": Work("One publish a request, one endpoint", 4.00),
    "batch": Work("Batches of 100", 3.00, events=2000, batch=100),
    "fan-out": Work("Fan-out to 5", 1.70, endpoints=5),
    "projects": Work("50 projects in turn", projects=50),
    "half-full": Work("Queue batches half full", fill=5),
    "quiet": Work("Quiet queue: an event a second", events=480, fill=1, pause=1),
    "rare": Work("An event an hour in each project", events=20, fill=1, pause=3600 / PROJECTS),
    "failures": Work("10% of attempts fail", failing=0.1),
    "scheduled": Work("Each event scheduled an hour ahead", ahead=3600),
    "ciphertext": Work("Payloads of random base64", payloads=ciphertext),
    "large": Work("100 KB payloads", events=200, size=100_000),
}


def run(rig: Rig, work: Work) -> tuple[Usage, list[Invocation]]:
    """Gives what one delivery uses, and the invocations that were counted."""
    deployment = Deployment(rig)
    deployment.fill = work.fill
    projects = [deployment.add_project(work.endpoints) for _ in range(work.projects)]
    events = Events(projects, EVENT_TYPES, work.size, work.payloads)
    # Starting the functions and reading the secrets belong to the monthly costs, as an idle sweep does.
    deployment.publish_batch(events.take(work.projects))
    deployment.wait(20 * 60)
    idle_sweep, stored = deployment.sweep().usage, rig.table.storage(rig.clock.now)
    began, random = rig.clock.now, Random(1)
    rig.receiver_status = lambda: 500 if random.random() < work.failing else 200
    rig.invocations.clear()
    rig.delivered.clear()

    for _ in range(work.events // work.batch):
        if work.batch == 1:
            [event] = events.take(1)
            at = datetime.fromtimestamp(rig.clock.now + work.ahead, UTC).isoformat()
            deployment.publish(event | ({"deliver_at": at} if work.ahead else {}))
        else:
            deployment.publish_batch(events.take(work.batch))
        deployment.catch_up(whole_batches=True)
        deployment.wait(work.pause)
    deliveries = work.events * work.endpoints
    deployment.wait(AUDITED_AFTER)
    while len(rig.delivered) < deliveries and rig.clock.now < began + prices.DAY:
        deployment.wait(SWEEP_EVERY)
    if not len(rig.delivered) == len(set(rig.delivered)) == deliveries:
        raise RuntimeError(
            f"{len(rig.delivered)} arrived, {len(set(rig.delivered))} different, of {deliveries}"
        )

    sweeps = sum(invocation.function == "sweep" for invocation in rig.invocations)
    used = [invocation.usage for invocation in rig.invocations]
    used += [rig.table.storage(began), scaled(stored, -1), scaled(idle_sweep, -sweeps)]
    return scaled(total(used), 1 / deliveries), rig.invocations


def report_works(new_rig: Callable[[], Rig], names: list[str], detail: bool) -> None:
    works, rows = [WORKS[name] for name in names], []
    for work in works:
        with new_rig() as rig:
            usage, invocations = run(rig, work)
            if detail:
                _print_detail(work, usage, invocations)
        bill = prices.bill(scaled(usage, prices.MILLION))
        with_backups = sum(bill.values())
        del bill[prices.BACKUPS]
        rows.append([work.title, work.target or "", sum(bill.values()), with_backups, *bill.values()])
    print_table(["Dollars a million deliveries", "Target", "Total", "With backups", *bill], rows)
    print_table(
        ["Payloads", "Deflated to"],
        (
            [f"{work.payloads.__name__}, {work.size:,} bytes", f"{_deflated_share(work):.0%}"]
            for work in {(work.payloads, work.size): work for work in works}.values()
        ),
    )


def _deflated_share(work: Work) -> float:
    payloads = (compact(work.payloads(Random(seed), work.size)).encode() for seed in range(20))
    return mean(len(zlib.compress(payload, wbits=-15)) / work.size for payload in payloads)


def _print_detail(work: Work, usage: Usage, invocations: list[Invocation]) -> None:
    deliveries = work.events * work.endpoints
    print_table([work.title, "For a delivery"], ([unit, f"{count:.4g}"] for unit, count in usage.items()))
    calls, functions = defaultdict(list), defaultdict(list)
    for invocation in invocations:
        functions[invocation.function].append(invocation)
        for call in invocation.calls:
            calls[f"{invocation.function}: {call.operation} {call.subject}"].append(call.usage)
    print_table(
        ["Calls, idle sweeps included", "Count", "Dollars a million"],
        (
            [name, len(own), f"{prices.dollars(total(own)) / deliveries * 1e6:.3f}"]
            for name, own in calls.items()
        ),
    )
    print_table(
        ["Function", "Invocations", "Mean wait, ms", "CPU in all, ms"],
        (
            [name, len(own), mean(each.waited for each in own) * 1000, sum(each.cpu for each in own) * 1000]
            for name, own in functions.items()
        ),
    )


def report_month(rig: Rig) -> None:
    deployment = Deployment(rig)
    project = deployment.add_project(endpoints=0)
    deployment.sweep()
    stored = [rig.table.storage(rig.clock.now)]
    deployment.add_endpoint(project)
    deployment.wait(20 * 60)
    stored.append(rig.table.storage(rig.clock.now))
    sweeps = prices.dollars(deployment.sweep().usage) * prices.MONTH / SWEEP_EVERY
    polls = len(CONSUMERS) * prices.IDLE_POLLS_A_SECOND * prices.MONTH
    idle = {
        "Sweeps": sweeps,
        "Polls of empty queues": prices.dollars({"queue requests": polls}),
        "The admin key's secret": prices.SECRET_A_MONTH,
        "The sweeps metric": prices.METRIC_A_MONTH,
    }
    alarms = (
        template.ALARM_METRICS * prices.ALARM_METRIC_A_MONTH + template.DASHBOARDS * prices.DASHBOARD_A_MONTH
    )
    [record] = (prices.dollars(after) - prices.dollars(before) for before, after in pairwise(stored))
    reads = prices.dollars({"secret calls": prices.MONTH / prices.ENVIRONMENT_LIFE})
    rows = {
        **idle,
        "Idle stack": sum(idle.values()),
        "Alarms and dashboard": alarms,
        "Metrics that traffic adds": (len(STEADY_METRICS) - 1) * prices.METRIC_A_MONTH,
        "An endpoint's secret in Secrets Manager": prices.SECRET_A_MONTH,
        "Reading it, for each dispatch environment": reads,
        "An endpoint's record": record,
    }
    print_table(["A month", "Dollars"], ([name, f"{cost:.3g}"] for name, cost in rows.items()))
