"""Each function's peak memory, on the work that needs most."""

import template
from costs import AUDITED_AFTER
from deployment import EVENT_TYPES, Deployment
from function import compact
from payloads import Events, ciphertext
from queues import Message
from report import print_table
from rig import FUNCTIONS, Rig

MEBIBYTE = 2**20
ENDPOINTS = 50
# Four such events fill a batch, and one fills a message on the intake queue.
NEARLY_LARGEST = MEBIBYTE - 300
# The largest payload that rides in a message, and that dispatch does not count against its budget.
CARRIED = 60 * 1024


def report_memory(rig: Rig) -> None:
    deployment, queues = Deployment(rig), rig.queues.messages
    wide, narrow = [deployment.add_project(ENDPOINTS)], [deployment.add_project() for _ in range(10)]
    rows = []

    def events(projects: list[str], size: int) -> Events:
        return Events(projects, EVENT_TYPES, size, ciphertext)

    def note(function: str, work: str) -> None:
        rows.append(
            [function, work, round(rig.functions[function].peak_megabytes()), template.megabytes(function)]
        )
        rig.restart(*FUNCTIONS)

    def dispatch_retries(work: str) -> None:
        size = template.batch_size("dispatch", "retries")
        queues["retries"], queues["deliveries"] = queues["deliveries"][-size:], []
        rig.delivered.clear()
        deployment.consume("retries", size)
        if len(rig.delivered) != size:
            raise RuntimeError(f"dispatch sent {len(rig.delivered)} of {size}")
        note("dispatch", work)

    def intake(batch: list[dict[str, object]], work: str) -> None:
        queues["intake"] = [Message(compact(event), rig.clock.now, fair=False) for event in batch]
        deployment.consume("intake", len(batch))
        if queues["intake"] or queues["faults"]:
            raise RuntimeError("intake did not take every event")
        note("intake", work)

    for function in ("ingest", "api"):
        rig.restart(function)
        deployment.publish_batch(events(wide, NEARLY_LARGEST).take(4), function)
        note(function, f"A batch of 4 events of 1 MiB, each to {ENDPOINTS} endpoints")
    deployment.api("GET", f"/v1/projects/{wide[0]}/events?limit=250")
    note("api", "A page of those events")
    dispatch_retries("100 retries of 1 MiB")
    deployment.publish_batch(events(wide, 4 * MEBIBYTE // 100 - 200).take(100))
    note("ingest", f"A batch of 100 events of 41 KiB, each to {ENDPOINTS} endpoints")
    intake(events(narrow, NEARLY_LARGEST).take(5), "5 events of 1 MiB, which fill Lambda's 6 MB")
    intake(events(wide, CARRIED).take(10), f"10 events of 60 KiB, each to {ENDPOINTS} endpoints")
    dispatch_retries("100 retries of 60 KiB")
    rig.clock.move_to(rig.clock.now + AUDITED_AFTER)
    deployment.sweep()
    note("sweep", f"Queuing {len(queues['deliveries']):,} lost deliveries again")
    print_table(["Function", "Work", "Peak, MB", "Configured"], sorted(rows, key=lambda row: str(row[0])))
