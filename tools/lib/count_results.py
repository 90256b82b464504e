"""Prints the totals of some JUnit reports. A missing report counts as one failure."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "passed" if case.find("skipped") is None else "skipped"


def main() -> None:
    counts: Counter[str] = Counter()
    for report in map(Path, sys.argv[1:]):
        if report.exists():
            counts.update(map(outcome, ElementTree.parse(report).iter("testcase")))
        else:
            counts["failed"] += 1
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")


if __name__ == "__main__":
    main()
