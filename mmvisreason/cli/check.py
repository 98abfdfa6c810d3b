"""List every problem in a config and its data, or test this job's devices."""

import os
from argparse import ArgumentParser, Namespace
from typing import Any

from mmvisreason.cli.arguments import add_config_arguments, config_options
from mmvisreason.cli.importing import quick_imports
from mmvisreason.errors import InputError

_RECORDS_OF_A_WARNING, _RECORDS_OF_AN_ERROR = 10, 1000


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser, "?")
    add = parser.add_argument
    add("--splits", nargs="+", choices=["train", "val", "test"], help="default: train val")
    add(
        "--no-validate",
        action="store_const",
        dest="splits",
        const=["train"],
        help="the same as --splits train",
    )
    add("--all", action="store_true", help="list every record, however many")
    add("--device", action="store_true", help="test ops, precision and collectives on each rank")


def _test_devices() -> list[str]:
    with quick_imports():
        from mmvisreason.engine.self_test import self_test
        from mmvisreason.launch.group import joined

    with joined() as device:
        return self_test(device)


def _check_data(args: Namespace, options: dict[str, Any]) -> None:
    with quick_imports():
        from mmvisreason.apis import check

    findings = check(args.config, splits=args.splits, **options)
    for note in findings.notes:
        print(note)
    for problem in sorted(findings.problems, key=lambda problem: problem.fault):
        limit = _RECORDS_OF_AN_ERROR if problem.fault else _RECORDS_OF_A_WARNING
        print(problem.listing(None if args.all else limit))
    faults = sum(problem.fault for problem in findings.problems)
    totals = f"Errors: {faults}. Warnings: {len(findings.problems) - faults}."
    if faults:
        raise InputError(f"The check failed. {totals}")
    print(f"The check passed. {totals}")


def run(args: Namespace) -> None:
    if not (args.config or args.device):
        raise InputError("Nothing to check. Name a config, or pass `--device`.")
    options = config_options(args)
    passed = _test_devices() if args.device else []
    if os.environ.get("RANK", "0") == "0":
        for line in passed:
            print(line)
        if args.config:
            _check_data(args, options)
