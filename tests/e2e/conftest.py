"""Fixtures. A test runs on the back end that --backend names, unless a mark keeps it to one."""

import os
import shutil
import ssl
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import trustme
from botocore.exceptions import ClientError

pytest.register_assert_rewrite("harness")

from harness import Deployment, Json, Project, Receiver, Serve, Stack, tls, unique  # noqa: E402
from harness.receiver import HOST  # noqa: E402
from harness.waiting import turn  # noqa: E402

RUNNING: dict[str, Deployment] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--backend", choices=["serve", "stack"], default="serve")


def leads_the_run(config: pytest.Config) -> bool:
    return not hasattr(config, "workerinput")


def run_folder() -> Path:
    """Shared by the processes of a run."""
    return Path(os.environ["E2E_RUN"])


def pytest_configure(config: pytest.Config) -> None:
    if leads_the_run(config):
        os.environ["E2E_RUN"] = tempfile.mkdtemp(prefix="hookspan-e2e-")
        os.environ["E2E_RUN_NAME"] = unique("e2e")
        tls.create_authority(run_folder())


def pytest_unconfigure(config: pytest.Config) -> None:
    if leads_the_run(config):
        for deployed in run_folder().glob("*/deployed"):
            Stack(deployed.parent, {}).delete()
        shutil.rmtree(run_folder())


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    other = "stack_only" if config.option.backend == "serve" else "serve_only"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(other)])
    items[:] = [item for item in items if not item.get_closest_marker(other)]
    # What mostly waits starts first, so that the rest runs meanwhile.
    items.sort(key=lambda item: not item.get_closest_marker("waits"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """A 5xx says little on purpose, so a failure shows what the deployments logged."""
    report = yield
    if report.failed:
        for name, deployment in RUNNING.items():
            # An error here, from a stack that the test deleted, would end the whole run.
            with suppress(ClientError):
                errors = [line for line in deployment.logs().splitlines() if '"level":"ERROR"' in line]
                report.sections.append((f"Last errors of {name}", "\n".join(errors[-10:])))
    return report


def base_settings() -> dict[str, str]:
    return {
        "allow_networks": f"{HOST}/32",
        "retry_schedule": "1s,1s,2s",
        "extra_roots": (run_folder() / "ca.pem").read_text(),
    }


@contextmanager
def running(config: pytest.Config, name: str, settings: dict[str, str]) -> Iterator[Deployment]:
    """When it ends, all that it logged is searched for leaks."""
    settings = base_settings() | settings
    deployment: Serve | Stack
    if config.option.backend == "serve":
        deployment = Serve(run_folder() / unique(name), settings)
    else:
        deployment = Stack(run_folder() / f"{os.environ['E2E_RUN_NAME']}-{name}", settings)
    deployment.start()
    RUNNING[name] = deployment
    try:
        if isinstance(deployment, Serve):
            deployment.fill_catalogue()
        yield deployment
    finally:
        del RUNNING[name]
        deployment.close()


@pytest.fixture(scope="session")
def hookspan(pytestconfig: pytest.Config) -> Iterator[Deployment]:
    """Shared by many tests. It makes four attempts in about four seconds."""
    with running(pytestconfig, "main", {}) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def patient(pytestconfig: pytest.Config) -> Iterator[Deployment]:
    """Shared too. It makes two attempts, then waits for longer than SQS can. An attempt may take 5 s."""
    settings = {"retry_schedule": "1s,20h,20h", "delivery_timeout": "5s"}
    with running(pytestconfig, "patient", settings) as deployment:
        yield deployment


@pytest.fixture
def cleanup() -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def heavy() -> Iterator[None]:
    """For tests that move megabytes. Several at once make the emulator miss the functions' deadlines."""
    with turn(run_folder() / "heavy.lock"):
        yield


@pytest.fixture
def launch(pytestconfig: pytest.Config, cleanup: ExitStack) -> Callable[..., Deployment]:
    """Makes a deployment for this test alone, with the settings given."""

    def launch(**settings: str) -> Deployment:
        with ExitStack() as own:
            deployment = own.enter_context(running(pytestconfig, unique("own")[:10], settings))
            if isinstance(deployment, Stack):
                # Stacks that went on polling and sweeping would, together, stall the emulator.
                cleanup.callback(deployment.delete)
            cleanup.enter_context(own.pop_all())
        return deployment

    return launch


@pytest.fixture
def unstarted(tmp_path: Path, cleanup: ExitStack) -> Serve:
    serve = Serve(tmp_path / "serve", base_settings())
    cleanup.callback(serve.close)
    return serve


@pytest.fixture
def add_project(request: pytest.FixtureRequest, cleanup: ExitStack) -> Callable[..., Project]:
    """Makes a project in a shared deployment, and deletes it afterwards, which ends its retries."""

    def add_project(deployment: Deployment | None = None, /, **fields: Json) -> Project:
        project = (deployment or request.getfixturevalue("hookspan")).add_project(**fields)
        cleanup.callback(project.send, "DELETE")
        return project

    return add_project


@pytest.fixture
def project(hookspan: Deployment, add_project: Callable[..., Project]) -> Project:
    return add_project(hookspan)


@pytest.fixture
def patient_project(patient: Deployment, add_project: Callable[..., Project]) -> Project:
    return add_project(patient)


@pytest.fixture
def add_receiver(cleanup: ExitStack) -> Callable[..., Receiver]:
    def add_receiver(context: ssl.SSLContext | None = None, host: str = HOST) -> Receiver:
        receiver = Receiver(context, host)
        cleanup.callback(receiver.close)
        return receiver

    return add_receiver


@pytest.fixture
def receiver(add_receiver: Callable[..., Receiver]) -> Receiver:
    return add_receiver()


@pytest.fixture(scope="session")
def authority() -> trustme.CA:
    return tls.load_authority(run_folder())
