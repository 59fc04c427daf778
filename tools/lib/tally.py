#!/usr/bin/env python3
"""Sums up a run of `bazel test`: each test that ended early or failed, then the number of cases."""

import argparse
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlparse

CHECK_SUMMARY = re.compile(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)")
SKIP = re.compile(r"^SKIP.*", re.MULTILINE)
NOT_APPLICABLE = re.compile(r"^N/A .*", re.MULTILINE)
CAUSE = re.compile(
    r":\d+:[FE]:"  # Check
    r"|: broken: |but the model has |^FAILED on |^replay with |^it ended by signal"  # the model
    r"|^SUMMARY: |: runtime error: |Assertion .* failed"  # the sanitizers, and assert
    r"|^FAIL: |^ERROR: "  # unittest
)
MOST_CAUSES = 6
KINDS = ("passed", "failed", "skipped", "not applicable")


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
    inapplicable = len(NOT_APPLICABLE.findall(run.log))
    if not run.passed:
        cases["failed"] = max(cases["failed"], 1)
    elif not cases and not skips and not inapplicable:
        cases["passed"] = 1
    # Check takes a case that ends early for one that passed.
    cases["passed"] = max(cases["passed"] - skips - inapplicable, 0)
    cases["skipped"] = skips
    cases["not applicable"] = inapplicable
    return cases


def find_causes(run: Run) -> list[str]:
    """The lines of a failed test's log that say why, or else its last one."""
    lines = run.log.strip().splitlines() or ["its log is empty"]
    return [line for line in lines if CAUSE.search(line)][:MOST_CAUSES] or lines[-1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path, help="from --build_event_json_file")
    total: Counter[str] = Counter()
    for run in read_runs(parser.parse_args().events):
        total.update(count_cases(run))
        for skip in dict.fromkeys(SKIP.findall(run.log)):
            print(f"{run.label}: {skip}")
        reasons = Counter(line.partition(": ")[2] for line in NOT_APPLICABLE.findall(run.log))
        for reason, count in reasons.items():
            print(f"{run.label}: {count} N/A: {reason}")
        if not run.passed:
            for cause in find_causes(run):
                print(f"Failed: {run.label}: {cause}")
    print("Cases:", ", ".join(f"{total[kind]} {kind}" for kind in KINDS))
    if total["skipped"] and os.environ.get("THINLOOP_NO_SKIP", "0") not in ("", "0"):
        sys.exit("THINLOOP_NO_SKIP forbids those skips.")


if __name__ == "__main__":
    main()
