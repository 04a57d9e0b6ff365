"""A receiver goes down and comes back. Others do not notice, and the operator is told."""

import pytest

from harness import eventually, in_background, misbehaviour, refusal, stays
from harness.verify import verifies

pytestmark = pytest.mark.waits

# Quick probes, for longer than any test runs.
PROBING = ",".join(["3s"] * 49 + ["1h"])


class Operator:
    """Listens to the reserved project."""

    def __init__(self, deployment, receiver):
        self.project = deployment.project("hookspan")
        self.endpoint = self.project.add_endpoint(receiver)
        self.receiver = receiver

    def notices(self, kind):
        arrivals = list(self.receiver.arrivals)
        assert all(verifies(arrival, self.endpoint.secret) for arrival in arrivals)
        by_id = {arrival.id: arrival.json for arrival in arrivals}
        return [notice["data"] for notice in by_id.values() if notice["type"] == f"hookspan.{kind}"]

    def hears(self, kind):
        return eventually(lambda: self.notices(kind), f"a notice of {kind}")[0]


def failing_endpoints(deployment):
    return [
        (found["project"], found["id"]) for found in deployment.api.every("/v1/endpoints", health="failing")
    ]


def test_outage_hold_recovery_and_drain_beside_another_project(launch, add_receiver):
    deployment = launch(retry_schedule=PROBING)
    operator = Operator(deployment, add_receiver())
    shop, neighbour = deployment.add_project(), deployment.add_project()
    flaky, steady = add_receiver(), add_receiver()
    endpoint = shop.add_endpoint(flaky)
    neighbour.add_endpoint(steady)

    with in_background(neighbour.publish, pause=1) as beside:
        flaky.answers(503)
        events = deployment.publish_batch([shop.entry()] * 8)
        assert endpoint.wait_for(health="failing")["failing_since"]
        eventually(lambda: failing_endpoints(deployment) == [(shop.id, endpoint.id)], "it to be listed")
        notice = operator.hears("endpoint.failing")
        assert (notice["project"], notice["endpoint_id"]) == (shop.id, endpoint.id)

        events += deployment.publish_batch([shop.entry()] * 30)
        eventually(lambda: len(shop.every("/deliveries", status="held")) >= 30, "the backlog to be held")
        untried = [held for held in shop.every("/deliveries", status="held") if not held["attempt_count"]]
        assert len(untried) >= 10
        steady.gets(neighbour.publish())

        flaky.answers(200)
        flaky.wait_for_events(events)

    assert endpoint.wait_for(health="healthy")["failing_since"] is None
    assert operator.hears("endpoint.recovered")["endpoint_id"] == endpoint.id
    assert [arrival.status for arrival in flaky.arrivals].count(200) == len(events)
    steady.wait_for_events(beside)
    assert len(steady.arrivals) == len(beside) + 1
    assert len(operator.notices("endpoint.failing")) == 1
    eventually(lambda: failing_endpoints(deployment) == [], "it to leave the list")


def test_resume_closes_a_circuit_without_waiting_for_the_next_probe(patient, patient_project, receiver):
    endpoint = patient_project.add_endpoint(receiver)
    receiver.answers(500)
    with in_background(patient_project.publish, pause=0.5, most=100) as events:
        endpoint.wait_for(health="failing")
    # The schedule's one short wait passes, and the next probe is an hour away.
    stays(lambda: endpoint.get()["health"] == "failing", "the circuit was open", seconds=5)

    receiver.answers(200)
    endpoint.post("/resume", expect=202)

    receiver.wait_for_events(events)
    endpoint.wait_for(health="healthy")


def test_what_a_circuit_holds_dies_when_its_schedule_is_up(hookspan, project, receiver):
    endpoint = project.add_endpoint(receiver)
    receiver.answers(500)
    with in_background(project.publish, pause=0.5, most=100) as events:
        endpoint.wait_for(health="failing")

    events += hookspan.publish_batch([project.entry()] * 15)

    dead = project.wait_for_deliveries(len(events), status="dead")
    assert "circuit_open" in {delivery["reason"] for delivery in dead}
    assert sum(delivery["attempt_count"] for delivery in dead) == len(receiver.arrivals)


def test_one_payload_that_is_always_refused_opens_no_circuit(project, receiver):
    endpoint = project.add_endpoint(receiver)
    receiver.decides(lambda arrival: 500 if arrival.json["data"] == "poison" else 200)

    poison = project.publish("poison")
    delivery = project.delivery_of(poison, status="dead", reason="exhausted")
    project.post(f"/deliveries/{delivery['id']}/replay")
    project.delivery_of(poison, status="dead", attempt_count=8)

    assert endpoint.get()["health"] == "healthy"
    receiver.gets(project.publish())


@pytest.mark.serve_only
def test_a_hanging_endpoint_holds_up_neither_its_project_nor_another(launch, add_receiver):
    deployment = launch(delivery_timeout="30s", retry_schedule="1h")
    shop, neighbour = deployment.add_project(), deployment.add_project()
    hanging, healthy = add_receiver(), add_receiver()
    hanging.answers(misbehaviour.hang)
    shop.add_endpoint(hanging, event_types=["payment.*"])
    shop.add_endpoint(healthy, event_types=["invoice.paid"])
    neighbour.add_endpoint(healthy)
    deployment.publish_batch([shop.entry()] * 1000)
    hanging.wait_for(1)

    healthy.wait_for_events([shop.publish(type="invoice.paid"), neighbour.publish()])

    # They came before any request ahead of them had timed out.
    assert shop.every("/deliveries", status="retrying") == []
    assert len(hanging.arrivals) <= 256


def test_an_endpoint_that_fails_for_too_long_is_disabled(launch, add_receiver):
    deployment = launch(retry_schedule=PROBING, disable_after="10s")
    operator = Operator(deployment, add_receiver())
    shop, broken = deployment.add_project(), add_receiver()
    broken.answers(500)
    endpoint = shop.add_endpoint(broken)

    deployment.publish_batch([shop.entry()] * 6)

    assert endpoint.wait_for(state="disabled")["disabled_reason"]
    assert {dead["reason"] for dead in shop.wait_for_deliveries(6, status="dead")} == {"endpoint_disabled"}
    assert operator.hears("endpoint.disabled")["endpoint_id"] == endpoint.id


def test_dead_letters_are_told_in_one_summary_and_notices_never_cause_notices(launch, add_receiver):
    deployment = launch()
    operator = Operator(deployment, add_receiver())
    gone, refusing = add_receiver(), add_receiver()
    gone.answers(410)
    refusing.answers(400)
    operators_broken_endpoint = operator.project.add_endpoint(gone)
    shop = deployment.add_project()
    endpoint = shop.add_endpoint(refusing, on_client_error="dead_letter")

    deployment.publish_batch([shop.entry()] * 3)

    summary = operator.hears("dead_letters")
    assert (summary["project"], summary["count"], summary["endpoints"]) == (shop.id, 3, {endpoint.id: 3})
    operators_broken_endpoint.wait_for(state="disabled")
    shop.delivery_of(shop.publish(), status="dead")
    stays(lambda: operator.notices("dead_letters") == [summary], "there was one summary", seconds=12)
    assert len(operator.receiver.arrivals) == 1
    with refusal(403, "forbidden"):
        operator.project.publish()
