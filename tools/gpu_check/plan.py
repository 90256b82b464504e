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

from gpu_check import correctness, features, speed
from gpu_check.session import Failed, Session, Skipped


@dataclass
class Step:
    name: str
    share: int  # seconds out of 540 that are kept for it; it also gets what earlier steps leave
    run: Callable[[Session], None]


# First whether the card computes rightly, then how fast, then what few users meet.
STEPS = [
    Step("devices", 20, correctness.devices),
    Step("cpu", 10, correctness.cpu_training),
    Step("training", 25, correctness.gpu_training),
    Step("sizes", 30, speed.real_sizes),
    Step("speed", 45, speed.speed_table),
    Step("tests", 60, correctness.backend_tests),
    Step("multi30k", 70, correctness.multi30k),
    Step("translation", 25, speed.translation),
    Step("recipes", 25, features.recipes),
    Step("searches", 15, features.searches),
    Step("server", 10, features.server),
    Step("scaling", 35, speed.scaling),
    Step("tune", 40, speed.tuning),
    Step("pytorch", 60, speed.pytorch),
    Step("unlisted", 10, correctness.unlisted_cards),
    Step("cudnn", 20, correctness.cudnn),
    Step("sanitizer", 40, correctness.sanitizer),
]
# No share has been timed on a card, and NCCL alone can take a minute to start. So a step may take
# this many times its share, at the cost of the last steps.
MOST_SHARES = 5


def time_for(own: float, later: float, left: float) -> tuple[float, float]:
    """The seconds that a step should take and may take, given its share and those after it."""
    planned = max(left - later, own)
    return min(planned, left), min(max(planned, MOST_SHARES * own), left)


def attempt(step: Step, session: Session) -> tuple[str, str]:
    """The step's verdict and its reason."""
    session.lines, session.failures, session.claims = [], 0, 0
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
    if not session.claims:
        return "FAILED", "it checked nothing"
    return ("FAILED", "see its section") if session.failures else ("passed", "")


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
    verdicts: list[str] = []
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as folder:

        def section() -> list[str]:
            return [f"## {step.name}", "", *session.lines] if session.lines else []

        def save_report() -> None:
            left = [f"| {later.name} | not finished | | |" for later in steps[len(verdicts) :]]
            options.report.write_text(
                "\n".join([*head, *summary, *left, "", *sections, *section()])
            )

        session = Session(options, Path(folder), save_report=save_report)
        for index, step in enumerate(steps):
            start = time.monotonic()
            print(f"{step.name} ...", flush=True)
            later = seconds_per_share * sum(other.share for other in steps[index + 1 :])
            planned, most = time_for(seconds_per_share * step.share, later, end - start)
            session.planned_end, session.deadline = start + planned, start + most
            verdict, reason = attempt(step, session)
            seconds = time.monotonic() - start
            verdicts.append(verdict)
            summary.append(f"| {step.name} | {verdict} | {seconds:.0f} | {reason} |")
            print(f"{step.name:<12} {verdict:<8}{seconds:4.0f} s  {reason}", flush=True)
            sections += section()
            session.lines = []
            save_report()
    counts = (f"{verdicts.count(kind)} {kind.lower()}" for kind in ("passed", "skipped", "FAILED"))
    print(f"{', '.join(counts)}. The report is {options.report}")
    return int("FAILED" in verdicts)
