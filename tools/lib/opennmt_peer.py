"""Runs the real OpenNMT-py."""

import contextlib
import importlib
import io
import logging
import os
import re
import subprocess
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path

Options = Mapping[str, object]


def arguments(options: Options) -> list[str]:
    """A command line that both programs read."""
    words = []
    for name, value in options.items():
        if value is not False:
            words += [f"-{name}"] if value is True else [f"-{name}", str(value)]
    return words


class OpenNmt:
    """The installed release, inside this process, which spares each call its slow start."""

    name = "3.5.1"

    def run(self, tool: str, options: Options) -> str:
        """Returns the log."""
        importlib.import_module("torch").set_num_threads(1)
        log = io.StringIO()
        with (
            contextlib.redirect_stderr(log),
            contextlib.redirect_stdout(log),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            module = importlib.import_module(f"onmt.bin.{tool}")
            try:
                getattr(module, tool)(module._get_parser().parse_args(arguments(options)))
            except SystemExit as stop:
                raise RuntimeError(f"OpenNMT-py stopped:\n{log.getvalue()}") from stop
            finally:
                logging.getLogger().handlers.clear()
        return log.getvalue()

    def train(self, options: Options) -> None:
        self.run("train", options)

    def translate(self, options: Options, output: Path) -> tuple[list[str], list[float]]:
        """The translations and, if `options` has a tgt, the gold scores."""
        log = self.run("translate", {**options, "output": output, "verbose": True})
        gold = re.findall(r"^GOLD SCORE: (\S+)$", log, re.MULTILINE)
        return output.read_text(encoding="utf-8").splitlines(), [float(score) for score in gold]


class OpenNmt2(OpenNmt):
    """The last 2.x release, which is installed into `folder`."""

    name = "2.3.0"
    NEWER_OPTIONS = ("hidden_size", "num_workers", "save_format", "max_length_ratio")

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        packages = Path(__file__).resolve().parents[1] / "packages" / "python-opennmt2.txt"
        install = ["pip", "install", "-q", "--no-deps", "--target", str(folder), "-r"]
        subprocess.run([sys.executable, "-m", *install, packages], check=True)

    def run(self, tool: str, options: Options) -> str:
        known = {name: value for name, value in options.items() if name not in self.NEWER_OPTIONS}
        if "hidden_size" in options:
            known["rnn_size"] = options["hidden_size"]
        result = subprocess.run(
            [sys.executable, "-m", f"onmt.bin.{tool}", *arguments(known)],
            env=os.environ | {"PYTHONPATH": str(self.folder), "OMP_NUM_THREADS": "1"},
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        if result.returncode != 0:
            raise RuntimeError(f"OpenNMT-py {self.name} failed:\n{result.stderr}")
        return result.stderr + result.stdout
