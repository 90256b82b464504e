"""Rounds of training, in which onmt and each installed peer take turns."""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from lib.measured_process import ONMT as PROGRAM
from lib.measured_process import print_header, print_row

from .machine import (
    AS_SHIPPED,
    describe_processor,
    gemm_libraries,
    has_instructions,
    measure_ceiling,
)
from .trainers import ONMT, ONMT_BF16, ONMT_TRIMMED, Config, Job, Trainer
from .workloads import Workload

SCALINGS = {"twice the batch": ["batch_size"], "twice the depth": ["enc_layers", "dec_layers"]}


@dataclass(frozen=True)
class Entrant:
    trainer: Trainer
    program: str  # onmt, or the Python that has the peer
    library: str = AS_SHIPPED


@dataclass(frozen=True)
class Result:
    tokens_per_second: float
    peak_megabytes: float
    log: str


@dataclass
class Round:
    """One configuration's figures from one round; the dictionaries are keyed by trainer."""

    workload: str
    processor: str
    threads: int
    ceiling: float  # GFLOP/s
    flops_per_token: float
    speeds: dict[str, float]
    peak_megabytes: dict[str, float]
    libraries: dict[str, str]
    step_ratios: dict[str, float]  # keyed as SCALINGS


def find_entrants(workload: Workload, arguments: argparse.Namespace) -> list[Entrant]:
    probe = "import sys, importlib.util as u; sys.exit(u.find_spec(sys.argv[1]) is None)"
    pythons = [sys.executable, *(os.path.abspath(shutil.which(p) or p) for p in arguments.python)]
    found = []
    for trainer in workload.trainers:
        if not trainer.module:
            if trainer is not ONMT_BF16 or has_instructions("avx512_bf16"):
                found.append(Entrant(trainer, str(PROGRAM.resolve())))
        elif trainer.name in arguments.only:
            for python in pythons:
                if subprocess.run([python, "-I", "-c", probe, trainer.module]).returncode == 0:
                    found.append(Entrant(trainer, python))
                    break
            else:
                print(f"{trainer.name} is not installed, and is left out.\n")
    return found


class TrainingFailed(Exception):
    pass


def train(entrant: Entrant, config: Config, files: Path, threads: int) -> Result:
    trainer = entrant.trainer
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in filter(Path.is_file, files.iterdir()):
            shutil.copy(file, folder)
        command = trainer.command(Job(entrant.program, folder, config, threads))
        # Marian has a thread per graph, so its BLAS must not start more.
        blas_threads = "1" if trainer.name == "Marian" else str(threads)
        environment = os.environ | {
            "OMP_NUM_THREADS": blas_threads,
            "OPENBLAS_NUM_THREADS": blas_threads,
            "LD_PRELOAD": gemm_libraries()[entrant.library],
            "PYTHONPATH": "",
        }
        with (folder / "log").open("w") as out:
            process = subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=out)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        log = (folder / "log").read_text(errors="replace")
    speeds = [float(speed) for speed in trainer.speed.findall(log)][1:]
    if process.returncode != 0 or not speeds:
        raise TrainingFailed(f"{log[-3000:]}\n{trainer.name} failed or reported only once.")
    speed = statistics.harmonic_mean(speeds)
    print(f"{trainer.name}, GEMMs {entrant.library}: {speed:.0f} tokens/s", file=sys.stderr)
    return Result(speed, usage.ru_maxrss * 1024 / 1e6, log)


def with_best_library(peer: Entrant, config: Config, files: Path, threads: int) -> Entrant:
    short = config | {"train_steps": 2 * config["report_every"]}
    speeds = {}
    for library in gemm_libraries():
        try:
            result = train(replace(peer, library=library), short, files, threads)
            speeds[library] = result.tokens_per_second
        except TrainingFailed:
            if library == AS_SHIPPED:
                raise
            print(f"{peer.trainer.name} does not run with {library}.\n")
    return replace(peer, library=max(speeds, key=speeds.__getitem__))


def mean_batch(log: str) -> tuple[float, float]:
    """The source and target tokens of a batch, from onmt's log."""
    sizes = re.findall(r"bsz: *(\d+)/ *(\d+)", log)[1:]
    return statistics.mean(int(s) for s, _ in sizes), statistics.mean(int(t) for _, t in sizes)


def flops_per_target_token(workload: Workload, log: str) -> float:
    """Six times the weights in GEMMs, each counted for the tokens that it sees."""
    width = workload.width
    attention, feed_forward = 4 * width * width, 2 * width * workload.feed_forward
    source = workload.layers * (1.5 * attention + feed_forward)
    target = source + workload.words * width
    source_tokens, target_tokens = mean_batch(log)
    return 6 * (source * source_tokens / target_tokens + target)


def spread(values: list[float], form: str) -> str:
    middle = format(statistics.median(values), form)
    return (
        middle if len(values) == 1 else f"{middle} ({min(values):{form}} to {max(values):{form}})"
    )


def step_seconds(result: Result) -> float:
    return mean_batch(result.log)[1] / result.tokens_per_second


def run_round(
    entrants: list[Entrant], workload: Workload, files: Path, arguments: argparse.Namespace
) -> Round:
    config, threads = workload.config, arguments.threads
    ceiling = measure_ceiling(threads)
    results = {each.trainer.name: train(each, config, files, threads) for each in entrants}
    ours = results[ONMT.name]
    step_ratios = {}
    for name, keys in SCALINGS.items() if arguments.scaling and "batch_size" in config else []:
        doubled = config | {key: 2 * config[key] for key in keys}
        result = train(entrants[0], doubled, files, threads)
        step_ratios[name] = step_seconds(result) / step_seconds(ours)
    return Round(
        workload.name,
        describe_processor(),
        threads,
        ceiling,
        flops_per_target_token(workload, ours.log),
        {name: result.tokens_per_second for name, result in results.items()},
        {name: result.peak_megabytes for name, result in results.items()},
        {each.trainer.name: each.library for each in entrants},
        step_ratios,
    )


def print_rounds(rounds: list[Round]) -> None:
    first = rounds[0]
    ceiling = spread([each.ceiling for each in rounds], ".0f")
    print(f"GEMM ceiling: {ceiling} GFLOP/s.")
    print(f"{first.flops_per_token / 1e6:.1f} MFLOP per target token.\n")
    print_header(
        "Trainer",
        "GEMMs",
        "Rounds",
        "Target tokens/s",
        "Of the ceiling",
        "onmt's lead",
        "Peak RSS, MB",
    )
    for name in dict.fromkeys(name for each in rounds for name in each.speeds):
        ran = [each for each in rounds if name in each.speeds]
        shares = [each.speeds[name] * each.flops_per_token / each.ceiling / 1e9 for each in ran]
        print_row(
            name,
            ", ".join(sorted({each.libraries[name] for each in ran})),
            str(len(ran)),
            spread([each.speeds[name] for each in ran], ",.0f"),
            "" if name == ONMT_TRIMMED.name else spread(shares, ".0%"),  # it does less
            spread([each.speeds[ONMT.name] / each.speeds[name] for each in ran], ".2f"),
            f"{max(each.peak_megabytes[name] for each in ran):,.0f}",
        )
    print()
    for name in SCALINGS:
        if ratios := [each.step_ratios[name] for each in rounds if name in each.step_ratios]:
            print(f"With {name}, a step takes {spread(ratios, '.2f')} times as long.\n")


def compare_trainers(workload: Workload, files: Path, arguments: argparse.Namespace) -> None:
    every = arguments.report_every or workload.config["report_every"]
    config = workload.config | {"report_every": every, "train_steps": arguments.reports * every}
    workload = replace(workload, config=config)
    rounds = []
    if arguments.record and arguments.record.exists():
        key = (workload.name, describe_processor(), arguments.threads)
        recorded = [Round(**json.loads(line)) for line in arguments.record.read_text().splitlines()]
        rounds = [each for each in recorded if (each.workload, each.processor, each.threads) == key]
    try:
        entrants = [
            with_best_library(each, config, files, arguments.threads)
            if each.trainer.module
            else each
            for each in find_entrants(workload, arguments)
            if arguments.rounds > 0
        ]
        for _ in range(arguments.rounds):
            rounds.append(run_round(entrants, workload, files, arguments))
            if arguments.record:
                with arguments.record.open("a") as record:
                    print(json.dumps(asdict(rounds[-1])), file=record)
    except TrainingFailed as failure:
        sys.exit(str(failure))
    if rounds:
        print_rounds(rounds)
