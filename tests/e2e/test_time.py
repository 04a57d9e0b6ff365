"""Long stops, wrong clocks and short retention lose nothing.

A stack's clocks cannot be moved, so the simulator covers functions.
"""

import signal
import time

import pytest

from harness import Answer, eventually, parse_time, time_from_now
from harness.verify import verifies

pytestmark = pytest.mark.waits

HOUR = 3600


def start(serve, seconds_ahead, **settings):
    serve.settings |= settings
    serve.set_clock(seconds_ahead)
    serve.start()
    serve.fill_catalogue()
    return serve.add_project()


def read_feed(project, cursor=""):
    """The ids of the events after the cursor, and the next cursor."""
    ids = []
    while (page := project.get("/feed", cursor=cursor, limit=250))["data"]:
        ids, cursor = ids + [event["id"] for event in page["data"]], page["next_cursor"]
    return ids, page["next_cursor"]


@pytest.mark.serve_only
def test_a_stop_that_outlasts_the_retention_loses_nothing_that_was_owed(unstarted, receiver):
    project = start(unstarted, 0, retention="1h")
    project.add_endpoint(receiver)
    receiver.answers(Answer(delay=10))
    events = unstarted.publish_batch([project.entry() for _ in range(2000)])
    unstarted.stop(signal.SIGKILL)

    receiver.answers(200)
    unstarted.set_clock(2 * HOUR)
    unstarted.start()

    receiver.wait_for_events(events)


@pytest.mark.serve_only
def test_a_clock_that_was_fast_hides_no_later_event(unstarted, receiver):
    project = start(unstarted, HOUR, repair_after="1s")
    endpoint = project.add_endpoint(receiver)
    first = project.publish()
    receiver.gets(first)
    # The search for lost deliveries passes the event meanwhile.
    time.sleep(4)
    seen, cursor = read_feed(project)
    assert seen == [first["id"]]
    unstarted.set_clock(0)
    unstarted.restart(repair_after="4m")

    receiver.answers(Answer(delay=10))
    since = time_from_now()
    events = unstarted.publish_batch([project.entry() for _ in range(50)])
    until = time_from_now(seconds=1)
    unstarted.stop(signal.SIGKILL)
    receiver.answers(200)
    unstarted.start()

    receiver.wait_for_events(events)
    ids = sorted(event["id"] for event in events)
    assert read_feed(project, cursor)[0] == ids
    assert sorted(event["id"] for event in project.every("/events", since=since, until=until)) == ids
    assert all(parse_time(since) <= parse_time(event["created_at"]) <= parse_time(until) for event in events)
    later = project.publish()
    arrival = receiver.gets(later)
    assert arrival.json["timestamp"] == later["created_at"]
    assert verifies(arrival, endpoint.secret)
    project.wait_for_deliveries(52, status="succeeded")
    job = endpoint.post("/replay", include="all", dry_run=True)
    assert project.wait_for(f"/jobs/{job['id']}", status="done")["matched"] == 52


@pytest.mark.serve_only
def test_a_clock_that_is_set_back_freezes_no_rate_limit_and_sends_nothing_early(unstarted, receiver):
    project = start(unstarted, HOUR)
    project.add_endpoint(receiver, rate_limit=20)
    receiver.wait_for_events([project.publish() for _ in range(3)])
    project.publish(deliver_at=time_from_now(hours=1, seconds=5))

    unstarted.set_clock(0)

    receiver.wait_for_events([project.publish() for _ in range(3)])
    receiver.stays_at(6, seconds=8)


def test_a_dead_letter_is_kept_for_the_retention_from_when_it_died(launch, receiver):
    project = launch(retention="20s").add_project()
    endpoint = project.add_endpoint(receiver, state="paused")
    event = project.publish()
    eventually(lambda: time.time() > parse_time(event["created_at"]) + 21, "the retention to pass")

    endpoint.patch(state="disabled")

    [dead] = project.wait_for_deliveries(1, status="dead")
    endpoint.patch(state="active")
    project.post(f"/deliveries/{dead['id']}/replay")
    receiver.gets(event)
    project.delivery_of(event, status="succeeded")


@pytest.mark.serve_only
@pytest.mark.parametrize("restarts", [False, True], ids=["running", "stopped"])
@pytest.mark.parametrize("slow_by", [300, 3 * HOUR])
def test_an_event_scheduled_while_the_clock_was_slow_is_sent_on_time(unstarted, receiver, restarts, slow_by):
    project = start(unstarted, 0)
    project.add_endpoint(receiver)
    unstarted.set_clock(-slow_by)
    event = project.publish(deliver_at=time_from_now(seconds=8))
    receiver.stays_at(0, seconds=2)

    unstarted.set_clock(0)
    if restarts:
        unstarted.restart()

    receiver.gets(event)


@pytest.mark.serve_only
def test_a_link_and_a_rotation_window_outlast_a_clock_that_was_briefly_fast(unstarted, receiver):
    project = start(unstarted, 0)
    endpoint = project.add_endpoint(receiver)
    endpoint.post("/secret/rotate", overlap_seconds=HOUR)
    link = project.post("/portal-links", expires_in_seconds=HOUR)
    holder = unstarted.api.with_key(link["url"].split("token=")[1])

    unstarted.set_clock(48 * HOUR)
    project.wait_for_deliveries(0)
    time.sleep(2)
    unstarted.set_clock(0)

    eventually(lambda: holder.send("GET", "/v1/whoami").status_code == 200, "the link to work")
    assert verifies(receiver.gets(project.publish()), endpoint.secret)


@pytest.mark.serve_only
def test_since_and_until_go_by_the_times_that_are_shown(unstarted, receiver):
    project = start(unstarted, 0)
    endpoint = project.add_endpoint(receiver)
    since, first = time_from_now(seconds=-1), project.publish()
    unstarted.set_clock(-HOUR)
    between = project.publish()
    unstarted.set_clock(0)
    last = project.publish()
    receiver.wait_for_events([first, between, last])

    wanted = [last["id"], first["id"]]
    assert [event["id"] for event in project.every("/events", since=since)] == wanted
    assert [delivery["event_id"] for delivery in project.every("/deliveries", since=since)] == wanted
    assert [event["id"] for event in project.every("/events", until=since)] == [between["id"]]
    project.wait_for_deliveries(3, status="succeeded")
    job = endpoint.post("/replay", include="all", since=since, dry_run=True)
    assert project.wait_for(f"/jobs/{job['id']}", status="done")["matched"] == 2


@pytest.mark.serve_only
def test_the_chart_keeps_whole_hours_after_a_step_back(unstarted, receiver):
    project = start(unstarted, 1500)
    endpoint = project.add_endpoint(receiver)
    unstarted.set_clock(0)
    project.delivery_of(project.publish(), status="succeeded")

    hours = endpoint.get("/activity")["hours"]

    assert all(parse_time(hour["hour"]) % HOUR == 0 for hour in hours)
    assert sum(hour["succeeded"] for hour in hours) == 1
