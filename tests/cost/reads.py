"""The read units of each page and look-up, on a log and again once it is three times as long."""

import uuid
from typing import Any

from costs import AUDITED_AFTER
from deployment import EVENT_TYPES, Deployment
from payloads import Events, payment
from report import print_table
from rig import Rig

LOG_LENGTHS = (2500, 7500)
DEAD_LETTERS = 60
RARE_TYPE = "refund.issued"
# Every request also reads its key and its project, unless it has them from a moment ago.
ACCESS = {"keys", "project"}


def report_reads(rig: Rig) -> None:
    deployment = Deployment(rig)
    deployment.api("PUT", f"/v1/event-types/{RARE_TYPE}", {})
    project = deployment.add_project(endpoints=0)
    busy = deployment.add_endpoint(project, event_types=["payment.*"], on_client_error="dead_letter")
    rare = deployment.add_endpoint(project, event_types=[RARE_TYPE])
    events = Events([project], EVENT_TYPES, 1024, payment)

    # What is looked for is at the far end of the log.
    key = str(uuid.uuid4())
    deployment.publish(events.take(1)[0] | {"type": RARE_TYPE, "tags": ["pay_1"], "idempotency_key": key})
    deployment.catch_up()
    for _ in range(DEAD_LETTERS):
        # Successes in between keep the circuit closed.
        for status in (400, 200):
            rig.receiver_status = status.__int__
            deployment.publish(*events.take(1))
            deployment.catch_up()
    base = f"/v1/projects/{project}"
    [oldest] = deployment.api("GET", f"{base}/events?idempotency_key={key}")["data"]
    targets = {
        "Event by id": f"{base}/events/{oldest['id']}",
        "Event by idempotency key": f"{base}/events?idempotency_key={key}",
        "Event by tag": f"{base}/events?tag=pay_1",
        "Events": f"{base}/events",
        "Events before a time": f"{base}/events?until={deployment.api('GET', '/v1/status')['now']}",
        "Events of a type that a third have": f"{base}/events?type={EVENT_TYPES[0]}",
        "Events of a type that one has": f"{base}/events?type={RARE_TYPE}",
        "Feed": f"{base}/feed",
        "Delivery with its attempts": f"{base}/deliveries/{oldest['deliveries'][0]['id']}",
        "Deliveries of an event": f"{base}/deliveries?event_id={oldest['id']}",
        "Deliveries": f"{base}/deliveries",
        "Deliveries to a busy endpoint": f"{base}/deliveries?endpoint_id={busy}",
        "Deliveries to an endpoint that has one": f"{base}/deliveries?endpoint_id={rare}",
        "Dead letters": f"{base}/deliveries?status=dead",
        "Pending deliveries, with none": f"{base}/deliveries?status=pending",
        "An endpoint's last day": f"{base}/endpoints/{busy}/activity",
        "Failing endpoints, with none": "/v1/endpoints?health=failing",
    }
    rows: dict[str, list[str]] = {title: [] for title in targets}
    published = 1 + 2 * DEAD_LETTERS
    for length in LOG_LENGTHS:
        while published < length:
            batch = events.take(min(100, length - published))
            deployment.publish_batch(batch)
            deployment.catch_up()
            published += len(batch)
        deployment.wait(AUDITED_AFTER)
        for title, target in targets.items():
            rows[title].append(_units(deployment, target))
    heads = [f"Read units with {length:,} events" for length in LOG_LENGTHS]
    print_table(["A page of 50, or a look-up", *heads], ([title, *cells] for title, cells in rows.items()))


def _units(deployment: Deployment, target: str) -> str:
    """Follows the cursor past empty pages, as a client must."""
    units, pages, cursor = 0.0, 0, ""
    while True:
        page: Any = deployment.api("GET", target + cursor)
        calls = deployment.rig.invocations[-1].calls
        own = (call for call in calls if not (call.operation == "GetItem" and call.subject in ACCESS))
        units, pages = units + sum(call.usage.get("read units", 0) for call in own), pages + 1
        if page.get("data") or not page.get("next_cursor") or "/feed" in target:
            return f"{units:g}" + (f" over {pages} pages" if pages > 1 else "")
        cursor = f"&cursor={page['next_cursor']}"
