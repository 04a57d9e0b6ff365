"""A customer says "we never got payment X", and the operator finds out why."""

import time
from datetime import datetime, timedelta, timezone

import pytest

from harness import Answer, eventually, in_background, refusal, time_from_now


def ids(items):
    return [item["id"] for item in items]


def publish_apart(project, *fields):
    """Each in a millisecond of its own, so that their order is certain."""
    events = []
    for one in fields:
        events.append(project.publish(**one))
        time.sleep(0.005)
    return events


def test_an_event_is_found_by_tag_key_type_or_time(project):
    first, second, third, fourth = publish_apart(
        project,
        {"tags": ["pay_1", "customer 7 & co/é"], "key": "tx 1+1"},
        {"tags": ["pay_10"], "type": "invoice.paid"},
        {"tags": ["pay_1"], "type": "payment.finalized"},
        {"key": "tx-4"},
    )

    def found(**query):
        return ids(project.every("/events", limit=2, **query))

    assert found() == ids([fourth, third, second, first])
    assert found(tag="pay_1") == ids([third, first])
    assert found(tag="customer 7 & co/é") == ids([first])
    assert found(tag="pay_1", type="payment.finalized") == ids([third])
    assert found(idempotency_key="tx 1+1") == ids([first])
    assert found(type="payment.settled") == ids([fourth, first])
    assert found(tag="pay") == found(idempotency_key="tx") == []
    assert found(since=second["created_at"]) == ids([fourth, third, second])

    after_third = datetime.fromisoformat(third["created_at"]) + timedelta(milliseconds=2)
    in_tokyo = after_third.astimezone(timezone(timedelta(hours=9))).isoformat()
    assert found(until=in_tokyo) == ids([third, second, first])


def test_deliveries_keep_one_order_under_every_filter(project, add_receiver):
    accepting, refusing = add_receiver(), add_receiver()
    refusing.answers(Answer(400, body=b"bad order"))
    good = project.add_endpoint(accepting)
    bad = project.add_endpoint(refusing, on_client_error="dead_letter")
    events = publish_apart(project, {}, {}, {})
    newest_first = ids(reversed(events))
    project.wait_for_deliveries(3, status="succeeded")
    project.wait_for_deliveries(3, status="dead")

    def found(**query):
        return [delivery["event_id"] for delivery in project.every("/deliveries", limit=2, **query)]

    assert found() == [event for event in newest_first for _ in range(2)]
    assert found(endpoint_id=good.id) == found(status="dead") == found(status="succeeded") == newest_first
    hour = {"since": time_from_now(hours=-1), "until": time_from_now(hours=1)}
    assert found(endpoint_id=bad.id, status="dead", **hour) == newest_first
    assert found(status="dead", since=events[1]["created_at"]) == newest_first[:2]
    assert found(endpoint_id=good.id, status="dead") == []

    [dead] = project.every("/deliveries", event_id=events[0]["id"], endpoint_id=bad.id)
    [attempt] = project.get(f"/deliveries/{dead['id']}")["attempts"]
    assert (attempt["url"], attempt["status_code"], attempt["response"]) == (refusing.url, 400, "bad order")
    assert attempt["duration_ms"] >= 0


def test_an_event_says_why_an_endpoint_got_no_delivery(project, receiver):
    project.add_endpoint(receiver, id="gets-it")
    project.add_endpoint(receiver, id="invoices", event_types=["invoice.paid"])
    project.add_endpoint(receiver, id="euros", filter={"/currency": "EUR"})
    project.add_endpoint(receiver, id="off").patch(state="disabled")
    event = project.publish({"currency": "USD"})
    time.sleep(0.005)
    project.add_endpoint(receiver, id="new")
    project.delivery_of(event, status="succeeded")

    stored = project.get(f"/events/{event['id']}")

    assert stored["deliveries"] == [{**event["deliveries"][0], "status": "succeeded"}]
    assert {skipped["endpoint_id"]: skipped["reason"] for skipped in stored["skipped"]} == {
        "invoices": "not_subscribed",
        "euros": "filtered_out",
        "off": "disabled",
        "new": "created_later",
    }


@pytest.mark.parametrize(
    ("path", "field", "value"),
    [
        ("/events", "cursor", "nonsense"),
        ("/events", "since", "yesterday"),
        ("/deliveries", "status", "lost"),
        ("/deliveries", "cursor", "é"),
        ("/feed", "cursor", "nonsense"),
    ],
)
def test_a_bad_query_is_refused_by_name(project, path, field, value):
    with refusal(422, "invalid_request", field):
        project.get(path, **{field: value})


def test_activity_counts_successes_and_failures_by_the_hour(project, receiver):
    endpoint = project.add_endpoint(receiver, on_client_error="dead_letter")
    receiver.answers(200, 200, 400)
    for status in ("succeeded", "succeeded", "dead"):
        project.delivery_of(project.publish(), status=status)

    def totals():
        hours = endpoint.get("/activity")["hours"]
        assert len(hours) == 24
        return [sum(hour[outcome] for hour in hours) for outcome in ("succeeded", "failed")]

    eventually(lambda: totals() == [2, 1], lambda: f"the counts, and saw {totals()}")


@pytest.mark.waits
def test_the_feed_skips_nothing_and_repeats_nothing_while_events_are_published(hookspan, project):
    polled, position = [], {}

    def poll():
        page = project.get("/feed", limit=20, **position)
        position["cursor"] = page["next_cursor"]
        assert position["cursor"]
        polled.extend(page["data"])
        return len(polled)

    poll()
    with (
        in_background(project.publish, threads=3, most=40) as singles,
        in_background(lambda: hookspan.publish_batch([project.entry()] * 10), pause=0.3, most=8) as batches,
    ):
        eventually(lambda: poll() >= 60, "the feed to flow")
    published = singles + [event for batch in batches for event in batch]

    eventually(lambda: poll() >= len(published), lambda: f"{len(published)} events, and saw {len(polled)}")
    poll()
    assert sorted(ids(polled)) == sorted(ids(published))
    times = [datetime.fromisoformat(event["created_at"]) for event in polled]
    assert times == sorted(times)
