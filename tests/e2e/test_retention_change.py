"""A shorter retention applies to what is already stored.

Functions keep every copy for at least two days, so only `serve` can show it.
"""

import pytest

from harness import eventually, unique

pytestmark = [pytest.mark.waits, pytest.mark.serve_only]


def test_a_shorter_retention_deletes_what_was_stored_but_nothing_that_is_owed(launch, add_receiver):
    deployment = launch(repair_after="2s", delivery_timeout="5s")
    project, personal = deployment.add_project(), unique("personal")
    prompt, paused = add_receiver(), add_receiver()
    project.add_endpoint(prompt, event_types=["payment.*"])
    holiday = project.add_endpoint(paused, event_types=["invoice.paid"], state="paused")
    owed = project.publish("still owed", type="invoice.paid")
    done = project.publish(personal, key=personal)
    prompt.gets(done)
    assert personal.encode() in deployment.stored()

    deployment.restart(retention="1s")

    eventually(lambda: personal.encode() not in deployment.stored(), "every copy to go")
    holiday.patch(state="active")
    assert paused.gets(owed).json["data"] == "still owed"
