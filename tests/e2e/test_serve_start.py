"""Starting `serve`."""

import re
import stat

import pytest

from harness import eventually, leaks

pytestmark = pytest.mark.serve_only


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("retry_schedule", "5s,soon"),
        ("delivery_timeout", "31s"),
        ("default_scheme", "md5"),
        ("allow_networks", "127.0.0.1/33"),
        ("max_endpoints", "many"),
        ("retention", "0d"),
        ("disable_after", "5"),
        ("extra_roots", "not a certificate"),
        ("api_key", "short"),
    ],
)
def test_a_bad_setting_stops_the_start_and_is_named(unstarted, setting, value):
    unstarted.settings[setting] = value
    assert f"HOOKSPAN_{setting.upper()}" in unstarted.failed_start()


def test_the_first_start_makes_an_admin_key_and_shows_it_once(unstarted):
    serve = unstarted
    del serve.settings["api_key"]

    serve.start()

    serve.admin_key = eventually(lambda: re.search(r"HOOKSPAN_API_KEY=(\S+)", serve.printed()), "the key")[1]
    leaks.remember(serve.admin_key)
    serve.restart()
    assert serve.api.get("/v1/whoami")["scope"] == "admin"
    assert serve.admin_key not in serve.printed()


def test_the_data_is_readable_by_its_owner_alone(launch, receiver):
    serve = launch()
    serve.add_project().add_endpoint(receiver)

    assert stat.S_IMODE(serve.data.stat().st_mode) == 0o700


def test_a_port_that_is_taken_is_named(launch, unstarted):
    unstarted.address = launch().address
    assert unstarted.address in unstarted.failed_start()
