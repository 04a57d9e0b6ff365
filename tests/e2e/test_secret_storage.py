"""Signing secrets move between stores and under new keys while deliveries go on."""

import pytest

from harness import eventually, in_background
from harness.verify import verifies

pytestmark = pytest.mark.waits


def wait_until_moved(deployment, storage):
    deployment.api.wait_for("/v1/status", secret_storage=storage, moving_secrets=False)


class Shop:
    """An endpoint in a rotation window, whose receiver needs both secrets to stay as they are."""

    def __init__(self, deployment, receiver):
        self.project, self.receiver = deployment.add_project(), receiver
        self.endpoint = self.project.add_endpoint(receiver)
        self.secrets = self.endpoint.post("/secret/rotate")

    def check(self, events):
        self.receiver.wait_for_events([*events, self.project.publish()])
        for arrival in self.receiver.arrivals:
            assert verifies(arrival, self.secrets["secret"])
            assert verifies(arrival, self.endpoint.secret)
        assert self.endpoint.get("/secret") == self.secrets
        assert self.project.every("/deliveries", status="dead") == []


@pytest.mark.stack_only
@pytest.mark.parametrize(("old", "new"), [("secrets-manager", "sealed"), ("sealed", "secrets-manager")])
def test_secrets_move_while_deliveries_go_on(launch, receiver, old, new):
    # MiniStack kills running functions when a stack is updated, so this has their work repaired soon.
    stack = launch(secret_storage=old, repair_after="10s")
    shop = Shop(stack, receiver)

    def is_in_secrets_manager():
        return bool(stack.signing_secret_names())

    assert is_in_secrets_manager() == (old == "secrets-manager")

    with in_background(shop.project.publish_until_accepted, pause=2) as events:
        stack.deploy(secret_storage=new)
        eventually(lambda: is_in_secrets_manager() == (new == "secrets-manager"), "the secret to move")
        wait_until_moved(stack, new)

    shop.check(events)


def test_the_key_ring_is_rotated_while_deliveries_go_on(launch, receiver):
    deployment = launch(secret_storage="sealed")
    shop = Shop(deployment, receiver)

    with in_background(shop.project.publish, pause=1) as events:
        deployment.api.post("/v1/key-ring/rotate", expect=202)
        wait_until_moved(deployment, "sealed")

    shop.check(events)
    assert len(receiver.arrivals) == len(events) + 1


@pytest.mark.stack_only
def test_a_deleted_endpoint_leaves_no_secret_to_pay_for(launch, receiver):
    stack = launch()
    kept, deleted = stack.add_project(), stack.add_project()
    kept.add_endpoint(receiver)
    [name] = stack.signing_secret_names()
    deleted.add_endpoint(receiver)

    kept.add_endpoint(receiver).delete()
    deleted.delete()

    eventually(lambda: stack.signing_secret_names() == [name], "the other secrets to be deleted")
