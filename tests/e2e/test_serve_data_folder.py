"""`serve` starts only on a database and a key file that belong together."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness import Serve
from harness.command import Command
from harness.verify import verifies

pytestmark = pytest.mark.serve_only

DATABASE, KEYS = "hookspan.db", "keys.json"
RELEASED = Path(__file__).parent / "stored/format-1/serve/data"


def use(serve: Serve, receiver=None) -> Path:
    """Runs it once, and gives its folder. Only an endpoint makes it store a secret."""
    serve.start()
    serve.fill_catalogue()
    project = serve.add_project(id="acme")
    if receiver:
        project.add_endpoint(receiver)
    serve.stop()
    return serve.data


def alter(folder: Path, script: str) -> None:
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        database.executescript(script)


def refused(serve: Serve) -> str:
    """What a start says, which names both files and the mend, changes neither, and fails again."""

    def files() -> list[bytes | None]:
        return [file.read_bytes() if file.exists() else None for file in paths]

    paths = [serve.data / DATABASE, serve.data / KEYS]
    before, said = files(), serve.failed_start()
    assert all(str(path) in said for path in paths)
    assert "backup" in said
    assert files() == before
    assert serve.failed_start() == said
    return said


@pytest.fixture
def other(tmp_path, unstarted, cleanup) -> Serve:
    serve = Serve(tmp_path / "other", unstarted.settings)
    cleanup.callback(serve.close)
    return serve


@pytest.fixture
def released(unstarted) -> Serve:
    shutil.copytree(RELEASED, unstarted.data)
    unstarted.settings["retention"] = "3650d"
    return unstarted


@pytest.fixture(params=["with a secret", "with no secret", "released"])
def used(request, unstarted, receiver) -> Serve:
    if request.param == "released":
        return request.getfixturevalue("released")
    use(unstarted, receiver if request.param == "with a secret" else None)
    return unstarted


def test_a_missing_database_is_refused_until_it_is_back(used, tmp_path):
    shutil.move(used.data / DATABASE, tmp_path)

    assert "is missing" in refused(used)

    shutil.move(tmp_path / DATABASE, used.data)
    used.start()
    assert used.project("acme").get()["id"] == "acme"


def test_a_database_of_no_bytes_is_refused_and_not_backed_up(used, tmp_path):
    (used.data / DATABASE).write_bytes(b"")

    assert "is empty" in refused(used)
    assert "no Hookspan data" in Command()("backup", "--data", used.data, tmp_path / "copy", code=1).err


def test_a_freshly_laid_out_database_is_refused(used, other):
    other.start()
    other.stop()
    shutil.copy(other.data / DATABASE, used.data)

    assert "is empty" in refused(used)


def test_an_empty_database_in_the_released_format_is_refused(used):
    shutil.copy(RELEASED / DATABASE, used.data)
    alter(used.data, "DELETE FROM items")

    assert "is empty" in refused(used)


@pytest.mark.parametrize("file", [KEYS, DATABASE])
@pytest.mark.parametrize("has_secret", [True, False])
def test_a_file_of_another_installation_is_refused(used, other, receiver, file, has_secret):
    shutil.copy(use(other, receiver if has_secret else None) / file, used.data)

    assert "another installation" in refused(used)


def test_released_files_are_matched_by_their_key_ring(released):
    keys = released.data / KEYS
    version = json.loads(keys.read_text())["secrets"]["key-ring"][0]["version"]
    keys.write_text(keys.read_text().replace(version, version[::-1]))

    assert "another installation" in refused(released)


def test_an_older_database_works_with_the_newer_key_file(launch, receiver, tmp_path):
    serve = launch()
    project = serve.add_project()
    endpoint = project.add_endpoint(receiver)
    Command()("backup", "--data", serve.data, tmp_path / "monday")
    serve.api.post("/v1/key-ring/rotate")
    serve.stop()
    shutil.copy(tmp_path / "monday" / DATABASE, serve.data)

    serve.start()

    assert verifies(receiver.gets(project.publish()), endpoint.secret)


def formats(folder: Path) -> list[int]:
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        [in_database] = database.execute("PRAGMA user_version").fetchone()
    return [in_database, json.loads((folder / KEYS).read_text())["format"]]


@pytest.mark.parametrize("file", [KEYS, DATABASE])
def test_a_released_folder_is_migrated_and_takes_either_old_file_back(released, file):
    """One old file beside a new one is also what a crash in the migration leaves."""
    secrets = []
    for _ in range(2):
        released.start()
        secrets.append(released.project("acme").get("/endpoints/paused/secret")["secret"])
        released.stop()
        assert formats(released.data) == [2, 2]
        shutil.copy(RELEASED / file, released.data)

    assert secrets == [json.loads((RELEASED.parent / "facts.json").read_text())["secret"]] * 2


def test_two_migrated_copies_of_a_released_folder_are_one_installation(released, other):
    shutil.copytree(RELEASED, other.data)
    other.settings["retention"] = released.settings["retention"]
    for serve in [released, other]:
        serve.start()
        serve.stop()
    shutil.copy(other.data / DATABASE, released.data)

    released.start()

    assert released.project("acme").get("/endpoints/paused/secret")["secret"]


def test_a_released_folder_that_never_stored_a_secret_opens(released):
    alter(released.data, "DELETE FROM items WHERE CAST(key AS TEXT) NOT LIKE 'types%'")
    (released.data / KEYS).write_text('{"format": 1, "secrets": {}}')

    released.start()

    assert released.api.get("/v1/event-types/payment.settled")["name"] == "payment.settled"
