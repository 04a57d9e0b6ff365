"""No request leaves for an address that is neither public nor allowed.

Every URL here leads to a listener of the test's own, so a broken guard would reach nothing else. The other
ranges, NAT64 and 6to4 among them, are judged without a socket in the sender's unit tests.
"""

import pytest

from harness import refusal

NOT_ALLOWED = "127.0.0.2"


@pytest.fixture
def forbidden(add_receiver):
    return add_receiver(host=NOT_ALLOWED)


def test_no_spelling_of_an_address_gets_past_the_guard(project, receiver, forbidden):
    endpoint = project.add_endpoint(receiver)
    spellings = [
        NOT_ALLOWED,
        f"{NOT_ALLOWED}.",
        "127.2",
        "2130706434",
        "0x7f000002",
        "0177.0.0.02",
        "127.0.0.%32",
        "[::ffff:127.0.0.2]",
        "[0:0:0:0:0:FFFF:7F00:2]",
    ]

    for host in spellings:
        for scheme in ("http", "https"):
            url = f"{scheme}://{host}:{forbidden.port}/"
            with refusal(422, "url_not_allowed"):
                project.add_endpoint(url)
            with refusal(422, "url_not_allowed"):
                endpoint.patch(url=url)

    assert [stored["url"] for stored in project.every("/endpoints")] == [receiver.url]
    assert forbidden.connections == 0


@pytest.mark.parametrize("scheme", ["ftp", "ws", "gopher"])
def test_only_http_and_https_are_spoken(project, receiver, scheme):
    with refusal(422, "url_not_allowed"):
        project.add_endpoint(receiver.url.replace("http", scheme, 1))


@pytest.mark.serve_only
def test_the_guard_is_asked_again_at_every_attempt(launch, receiver):
    serve = launch()
    project = serve.add_project()
    project.add_endpoint(receiver)

    serve.restart(allow_networks="")

    delivery = project.delivery_of(project.publish(), status="dead")
    assert "allow" in delivery["last_error"].lower()
    assert receiver.connections == 0
    with refusal(422, "url_not_allowed"):
        project.add_endpoint(receiver)


@pytest.mark.serve_only
def test_a_proxy_in_the_environment_is_not_used(unstarted, receiver, forbidden):
    names = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]
    unstarted.extra_env = dict.fromkeys(names, f"http://{NOT_ALLOWED}:{forbidden.port}")
    unstarted.start()
    unstarted.fill_catalogue()
    project = unstarted.add_project()
    project.add_endpoint(receiver)

    receiver.gets(project.publish())
    assert forbidden.connections == 0
