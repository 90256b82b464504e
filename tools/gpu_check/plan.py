"""The steps, their shares of the time, and the report."""

from __future__ import annotations

import argparse
import platform
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gpu_check import correctness, speed
from gpu_check.session import Failed, Session, Skipped


@dataclass
class Step:
    name: str
    share: int  # seconds out of 480 that are kept for it; it also gets what earlier steps leave
    run: Callable[[Session], None]


# The slowest to give anything, PyTorch's compiler, comes last.
STEPS = [
    Step("devices", 20, correctness.devices),
    Step("cpu", 10, correctness.cpu_training),
    Step("tests", 80, correctness.backend_tests),
    Step("sanitizer", 60, correctness.sanitizer),
    Step("training", 25, correctness.gpu_training),
    Step("cudnn", 30, correctness.cudnn),
    Step("speed", 50, speed.speed_table),
    Step("multi30k", 70, correctness.multi30k),
    Step("translation", 25, speed.translation),
    Step("unlisted", 10, correctness.unlisted_cards),
    Step("scaling", 40, speed.scaling),
    Step("pytorch", 60, speed.pytorch),
]


def attempt(step: Step, session: Session) -> tuple[str, str]:
    """The step's verdict and its reason."""
    session.lines, session.failures = [], 0
    try:
        step.run(session)
    except Skipped as reason:
        if not session.failures:
            return "skipped", str(reason)
    except Failed as reason:
        return "FAILED", str(reason)
    except Exception:
        session.quote(traceback.format_exc())
        return "FAILED", "the check itself broke"
    return ("FAILED", "see below") if session.failures else ("passed", "")


def run_check(options: argparse.Namespace) -> int:
    wanted = options.only and {"devices", *options.only}
    steps = [step for step in STEPS if not wanted or step.name in wanted]
    seconds_per_share = 60 * options.minutes / sum(step.share for step in steps)
    end = time.monotonic() + 60 * options.minutes
    head = ["# onmt gpu-check", "", f"{time.strftime('%Y-%m-%d %H:%M')}, {platform.platform()}", ""]
    if options.rehearse:
        head += [
            "**A rehearsal on the virtual GPU: no figure here says anything about a GPU.**",
            "",
        ]
    summary = ["| Step | Verdict | Seconds | Reason |", "|---|---|---|---|"]
    sections: list[str] = []
    failed = False
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as folder:
        session = Session(options, Path(folder))
        for index, step in enumerate(steps):
            start = time.monotonic()
            session.deadline = end - seconds_per_share * sum(s.share for s in steps[index + 1 :])
            verdict, reason = attempt(step, session)
            failed |= verdict == "FAILED"
            seconds = time.monotonic() - start
            summary.append(f"| {step.name} | {verdict} | {seconds:.0f} | {reason} |")
            print(f"{step.name:<12} {verdict:<8}{seconds:4.0f} s  {reason}", flush=True)
            if session.lines:
                sections += [f"## {step.name}", "", *session.lines]
            # After every step, so that a job that is cut short still leaves its findings.
            options.report.write_text("\n".join([*head, *summary, "", *sections]))
    print(f"The report is {options.report}")
    return int(failed)
