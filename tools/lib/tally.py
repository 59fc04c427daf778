#!/usr/bin/env python3
"""Sums up a run of `bazel test`: each reason for a skip, then the number of test cases."""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlparse

CHECK_SUMMARY = re.compile(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)")
SKIP = re.compile(r"^SKIP.*", re.MULTILINE)


class Run(NamedTuple):
    label: str
    passed: bool
    log: str


def read_runs(events: Path) -> Iterator[Run]:
    for line in events.read_text().splitlines():
        event = json.loads(line)
        for output in event.get("testResult", {}).get("testActionOutput", []):
            if output["name"] == "test.log":
                log = Path(unquote(urlparse(output["uri"]).path))
                yield Run(
                    label=event["id"]["testResult"]["label"],
                    passed=event["testResult"]["status"] == "PASSED",
                    log=log.read_text(errors="replace"),
                )


def count_cases(run: Run) -> Counter[str]:
    """Check's own counts, where it gives any. Any other test is one case."""
    cases: Counter[str] = Counter()
    for checks, failures, errors in CHECK_SUMMARY.findall(run.log):
        cases["passed"] += int(checks) - int(failures) - int(errors)
        cases["failed"] += int(failures) + int(errors)
    skips = len(SKIP.findall(run.log))
    if not run.passed:
        cases["failed"] = max(cases["failed"], 1)
    elif not cases and not skips:
        cases["passed"] = 1
    # Check takes a case that skips itself for one that passed.
    cases["passed"] = max(cases["passed"] - skips, 0)
    cases["skipped"] = skips
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path, help="from --build_event_json_file")
    total: Counter[str] = Counter()
    for run in read_runs(parser.parse_args().events):
        total.update(count_cases(run))
        for skip in dict.fromkeys(SKIP.findall(run.log)):
            print(f"{run.label}: {skip}")
    print("Cases:", ", ".join(f"{total[kind]} {kind}" for kind in ("passed", "failed", "skipped")))


if __name__ == "__main__":
    main()
