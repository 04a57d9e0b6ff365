"""Counts what the functions would use on AWS, and prices it. `tests/cost/run` builds them and starts this."""

import argparse
from functools import partial
from pathlib import Path

from cold_start import report_cold_start
from costs import WORKS, report_month, report_works
from emulator import emulator
from memory import report_memory
from reads import report_reads
from rig import FUNCTIONS, Rig


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/cost/run", description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    commands = parser.add_subparsers(dest="command", required=True)
    costs = commands.add_parser("costs", help="dollars a million deliveries")
    costs.add_argument("--only", action="append", choices=WORKS, help="one kind of work; may be repeated")
    costs.add_argument("--detail", action="store_true", help="also list the units and each kind of call")
    commands.add_parser("month", help="the monthly cost of an idle stack and of an endpoint")
    commands.add_parser("reads", help="the read units of each page and look-up")
    commands.add_parser("cold-start", help="ingest and dispatch beside a baseline function")
    commands.add_parser("memory", help="each function's peak on its largest work")
    arguments = parser.parse_args()

    programs = {name: arguments.programs / f"hookspan-{name}" for name in FUNCTIONS}
    cold_start = partial(report_cold_start, baseline=arguments.programs / "hookspan-baseline")
    with emulator() as aws:
        if arguments.command == "costs":
            return report_works(lambda: Rig(aws, programs), arguments.only or list(WORKS), arguments.detail)
        with Rig(aws, programs) as rig:
            if arguments.command == "cold-start":
                return cold_start(rig)
            {"month": report_month, "reads": report_reads, "memory": report_memory}[arguments.command](rig)


if __name__ == "__main__":
    main()
