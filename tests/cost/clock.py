"""The time that the functions see. It moves only when the meter moves it."""

import mmap
import secrets
import subprocess
from pathlib import Path

# The start of an hour, so that no run straddles one by chance.
START = 1_800_000_000.0


class Clock:
    def __init__(self, folder: Path) -> None:
        library, file = folder / "clock.so", folder / "clock"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c")], check=True
        )
        file.write_bytes(bytes(8))
        with file.open("r+b") as opened:
            self._nanoseconds = memoryview(mmap.mmap(opened.fileno(), 8)).cast("q")
        self.environment = {"LD_PRELOAD": str(library), "METER_CLOCK": str(file)}
        # The SDK seeds its request tokens from the clock, and two runs must not share any.
        self._offset = secrets.randbelow(100_000)
        self.now = 0.0
        self.move_to(START)

    def move_to(self, time: float) -> None:
        self.now = max(self.now, time)
        self._nanoseconds[0] = round(self.now * 1e6) * 1000 + self._offset
