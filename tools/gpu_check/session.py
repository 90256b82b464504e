"""What the steps share: the cards, a folder, a deadline, and the section being written."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpu_check.layout import PROGRAMS


class Failed(Exception):
    """Ends a step as failed."""


class Skipped(Exception):
    """Ends a step for want of something that it needs."""


@dataclass
class Ended:
    status: int
    out: str
    log: str
    seconds: float


def pip_library_path() -> str:
    """The libraries of this Python's nvidia-* packages, which its PyTorch needs, then the rest."""
    folders = [str(path) for entry in sys.path for path in Path(entry).glob("nvidia/*/lib")]
    return ":".join(filter(None, [*folders, os.environ.get("LD_LIBRARY_PATH")]))


def words(command: Sequence[object]) -> list[str]:
    """Strings are split at spaces; paths and numbers are one word each."""
    split = (part.split() if isinstance(part, str) else [str(part)] for part in command)
    return [word for part in split for word in part]


@dataclass
class Session:
    options: argparse.Namespace
    folder: Path
    deadline: float = 0  # at which the step is stopped
    planned_end: float = 0  # for a step that takes whatever time it gets
    lines: list[str] = field(default_factory=list)
    claims: int = 0
    failures: int = 0
    save_report: Callable[[], None] = lambda: None
    # What earlier steps have found.
    visible_cards: list[dict[str, Any]] = field(default_factory=list)
    cards: list[dict[str, Any]] = field(default_factory=list)
    benches: dict[str, dict[str, Any]] = field(default_factory=dict)
    model: tuple[Path, Path] | None = None  # a trained run, and text that suits it

    @property
    def program(self) -> Path:
        return PROGRAMS / ("onmt-vgpu" if self.options.rehearse else "onmt")

    @property
    def short_steps(self) -> int:
        return 3 if self.options.rehearse else 20

    @property
    def card(self) -> dict[str, Any]:
        self.require_gpu()
        return self.cards[0]

    def require_gpu(self) -> None:
        if not self.cards:
            raise Skipped("no GPU can be used")

    def on_card(self) -> dict[str, str]:
        """The environment for a program that takes the first card that it sees."""
        return {"CUDA_VISIBLE_DEVICES": self.card["uuid"]}

    def say(self, text: str) -> None:
        self.lines += [text, ""]
        self.show(text)

    def show(self, text: str) -> None:
        """Every finding goes out at once, so that a job that is cut short still leaves it."""
        print(textwrap.indent(text, "    "), flush=True)
        self.save_report()

    def quote(self, text: str) -> None:
        self.say("```\n" + text.strip("\n") + "\n```")

    def table(self, *header: str) -> Callable[..., None]:
        """Starts a table, and returns the function that adds a row to it."""
        at = len(self.lines)
        self.say(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")

        def add_row(*cells: object) -> None:
            row = f"| {' | '.join(map(str, cells))} |"
            self.lines[at] += f"\n{row}"
            self.show(row)

        return add_row

    def expect(self, holds: bool, claim: str) -> None:
        self.claims += 1
        self.failures += not holds
        self.say(f"{'Passed' if holds else '**Failed**'}: {claim}.")

    @contextlib.contextmanager
    def time_limit(self) -> Iterator[None]:
        """Holds work that does not go through `run` to the step's deadline."""

        def give_up(_number: int, _frame: object) -> None:
            raise Failed("it ran out of time (see --minutes)")

        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, max(self.deadline - time.monotonic(), 0.001))
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def run(
        self,
        *command: object,
        env: dict[str, str] | None = None,
        accept: Sequence[int] = (0,),
        meanwhile: Callable[[], object] = lambda: time.sleep(0.002),
    ) -> Ended:
        """Runs a command until the step's deadline. Raises Failed, with the end of its output."""
        start = time.monotonic()
        stem = self.folder / f"output-{time.monotonic_ns()}"
        out, log = stem.with_suffix(".out"), stem.with_suffix(".log")
        with out.open("wb") as out_file, log.open("wb") as log_file:
            process = subprocess.Popen(
                words(command),
                stdin=subprocess.DEVNULL,
                stdout=out_file,
                stderr=log_file,
                cwd=self.folder,
                env={**os.environ, "LD_LIBRARY_PATH": pip_library_path(), **(env or {})},
                preexec_fn=os.setpgrp,
            )
        try:
            while process.poll() is None and time.monotonic() < self.deadline:
                meanwhile()
            late = process.poll() is None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout=10)
        if (status := process.returncode) is None:
            raise Failed(f"`{' '.join(words(command))}` hangs in the driver")
        texts = [path.read_text(errors="replace") for path in (out, log)]
        ended = Ended(status, texts[0], texts[1], time.monotonic() - start)
        if late or ended.status not in accept:
            self.quote("\n".join((ended.out + ended.log).splitlines()[-40:]))
            how = "ran out of time (see --minutes)" if late else f"exited with {ended.status}"
            raise Failed(f"`{' '.join(words(command))}` {how}")
        return ended

    def onmt(self, *arguments: object, **how: Any) -> Ended:
        return self.run(self.program, *arguments, **how)

    def onmt_json(self, *arguments: object, **how: Any) -> Any:
        return json.loads(self.onmt(*arguments, "-json", **how).out)

    def python(self, script: Path, *arguments: object) -> str:
        """The output of a script, run on the first card. It exits 3 if it cannot run here."""
        env = {**self.on_card(), "ONMT_BIN": str(PROGRAMS)}
        ended = self.run(Path(sys.executable), script, *arguments, env=env, accept=(0, 3))
        if ended.status == 3:
            raise Skipped(ended.out.strip())
        return ended.out
