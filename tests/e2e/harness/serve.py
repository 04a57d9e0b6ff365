"""`hookspan serve` as a child process."""

import os
import re
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from . import leaks
from .api import unique
from .deployment import Deployment
from .waiting import PATIENCE, eventually


def hookspan_binary() -> str:
    assert "E2E_HOOKSPAN" in os.environ, "set E2E_HOOKSPAN to the hookspan command, as tests/run does"
    return os.environ["E2E_HOOKSPAN"]


def _faketime_library() -> str:
    return subprocess.check_output(["faketime", "-m", "now", "printenv", "LD_PRELOAD"], text=True).strip()


class Serve(Deployment):
    def __init__(self, folder: Path, settings: dict[str, str]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.data = folder / "data"
        self.settings = {"api_key": unique("admin-key"), **settings}
        self.admin_key = self.settings["api_key"]
        self.extra_env: dict[str, str] = {}
        self.address = "127.0.0.1:0"
        self._stdout = folder / "stdout"
        self._stderr = folder / "stderr"
        self._process: subprocess.Popen[bytes] | None = None
        leaks.remember(self.admin_key)

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    def command(self) -> list[str]:
        return [hookspan_binary(), "serve", "--listen", self.address, "--data", str(self.data)]

    def environment(self) -> dict[str, str]:
        return {f"HOOKSPAN_{name.upper()}": value for name, value in self.settings.items()} | self.extra_env

    def start(self) -> None:
        """Starts on the data and the address of the last run, if there was one."""
        with self._stdout.open("wb") as stdout, self._stderr.open("ab") as stderr:
            # Python ignores SIGXFSZ. Passing that on makes a file-size limit fail writes as a full disk does.
            self._process = process = subprocess.Popen(
                self.command(), env=self.environment(), stdout=stdout, stderr=stderr, restore_signals=False
            )

        def listening() -> re.Match[str] | None:
            assert process.poll() is None, f"serve ended:\n{self.logs()}"
            return re.search(r"listening on http://([\d.]+:\d+)\s", self.printed())

        self.address = eventually(listening, "serve to listen")[1]
        self.url = self.publish_url = f"http://{self.address}"

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        assert self._process
        self._process.send_signal(how)
        return self._process.wait(PATIENCE)

    def restart(self, how: signal.Signals = signal.SIGTERM, **settings: str) -> None:
        self.stop(how)
        self.settings |= settings
        self.start()

    def set_clock(self, seconds_ahead: int) -> None:
        """The first call takes effect at the next start, and later ones at once."""
        file = self.data.with_name("clock")
        file.with_suffix(".new").write_text(f"{seconds_ahead:+}")
        file.with_suffix(".new").replace(file)
        self.extra_env |= {
            "LD_PRELOAD": _faketime_library(),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }

    def close(self) -> None:
        if self._process:
            self.stop(signal.SIGKILL)
            self.check_logs()

    def failed_start(self) -> str:
        """Runs a start that must fail, and gives what it said."""
        ended = subprocess.run(
            self.command(), env=self.environment(), capture_output=True, text=True, timeout=PATIENCE
        )
        assert ended.returncode > 0
        return ended.stderr

    def printed(self) -> str:
        return self._stdout.read_text()

    def logs(self) -> str:
        return self._stderr.read_text(errors="replace")

    def stored(self) -> bytes:
        [file] = self.data.glob("*.db")
        with closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True)) as database:
            tables = database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
            rows = [row for (table,) in tables for row in database.execute(f'SELECT * FROM "{table}"')]
        return repr(rows).encode()

    def peak_memory_mib(self) -> float:
        """Counts the pages of the program itself too, so compare it only with an earlier reading."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024
