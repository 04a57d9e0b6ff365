"""Installs prebuilt programs from conda-forge, on a machine that has no conda: PINS PREFIX."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(pins: Path, prefix: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"], pins.read_text().splitlines(), virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
