"""A training run that takes milliseconds per step, for the tests that interrupt and continue it."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from lib.training_runs import quick_run_options, reported_losses, tensor_differences

ENDLESS = "-train_steps 0 -cooldown 0 -save_checkpoint_steps 0 -valid_steps 0"


class Job:
    """A `train` that is still running."""

    def __init__(self, process: subprocess.Popen) -> None:
        self.process = process
        self.log = ""

    def wait_for(self, text: str) -> None:
        for line in self.process.stderr:
            self.log += line
            if text in line:
                return
        pytest.fail(f"no '{text}' in:\n{self.log}")

    def stop(self, signal: int) -> int:
        self.process.send_signal(signal)
        self.log += self.process.stderr.read()
        return self.process.wait()


class SmallRun:
    """The run NAME/m in the program's folder. Options are one string, and come after the recipe."""

    def __init__(self, program, name: str = "run", options: str = "") -> None:
        self.program = program
        self.folder = program.folder / name
        self.prefix = self.folder / "m"
        self.arguments = ["train", *quick_run_options(program.folder), "-save_model", f"{name}/m"]
        self.arguments += ["-report_every", "4", "-valid_steps", "5", *options.split()]

    def train(self, options: str = "", **keywords) -> str:
        """Returns the log."""
        return self.program(*self.arguments, *options.split(), **keywords).stderr

    def refusal(self, options: str = "") -> str:
        """The message of a start that is refused and changes no file."""
        before = self.contents()
        message = self.train(options, status=2).splitlines()[-1]
        assert self.contents() == before
        return message

    @contextmanager
    def started(self, options: str = ENDLESS, wrapper: str = "", **env: str) -> Iterator[Job]:
        with subprocess.Popen(
            [*wrapper.split(), self.program.path, *self.arguments, *options.split()],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            cwd=self.program.folder,
            env=os.environ | env,
        ) as process:
            try:
                yield Job(process)
            finally:
                process.kill()

    def file(self, ending: str) -> Path:
        return self.folder / f"m_{ending}.safetensors"

    def steps(self) -> list[int]:
        return sorted(int(p.stem.split("_")[-1]) for p in self.folder.glob("m_step_*.safetensors"))

    def contents(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self.folder.glob("*") if path.is_file()}

    def metrics(self, kind: str = "train") -> list[dict]:
        rows = map(json.loads, (self.folder / "m_metrics.jsonl").read_text().splitlines())
        return [row for row in rows if row["kind"] == kind]

    def assert_same_tensors(self, other: "SmallRun") -> None:
        assert not tensor_differences(self.prefix, other.prefix)

    def assert_equals(self, other: "SmallRun") -> None:
        self.assert_same_tensors(other)
        assert not tensor_differences(self.prefix, other.prefix, "best")
        assert reported_losses(self.prefix) == reported_losses(other.prefix)
