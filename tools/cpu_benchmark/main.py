"""Times onmt on the CPU beside its peers, and prints Markdown tables.

Each peer is first tried with every GEMM library at hand, and keeps its fastest. A round of training
measures the GEMM ceiling and then runs every trainer in turn. Speeds are target tokens per second
after the first report. Ratios are taken within a round, and are given as the median and the range
over the rounds.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from lib.measured_process import ONMT

from .machine import AVX2_ONLY, describe_processor
from .trainers import FINE_TUNERS, TRAINERS
from .training import compare_trainers
from .workloads import fine_tuning, from_scratch, prepare_corpus, t5_folder, train_tiny_model

PARTS = ["gemm", "train-tiny", "train-base", "fine-tune", "translate-tiny", "translate-t5"]
TEST_SETS = ["test2016.en", "test.en", "val.en", "valid.en"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/cpu-benchmark", description=__doc__)
    add = parser.add_argument
    peers = [each.name for each in TRAINERS + FINE_TUNERS if each.module]
    add("corpus", type=Path, help=f"a folder with train.en, train.de and one of {TEST_SETS}")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="(all)")
    add("--avx2", action="store_true", help="hold every program to AVX2")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="(all cores)")
    add("--rounds", type=int, default=5, help="of training (5)")
    add("--reports", type=int, default=4, help="in each run, at least 2 (4)")
    add("--report-every", type=int, help="updates per report (10 for tiny, else 2)")
    add("--only", nargs="*", choices=peers, default=peers, help="peers to train with (all)")
    add("--python", action="append", default=[], help="another Python that has peers; repeatable")
    add("--record", type=Path, help="a file of earlier rounds: add these to it, and print them all")
    add("--scaling", action="store_true", help="also run onmt with twice the batch and the depth")
    add("--tiny-model", help="a trained model to translate with (else 1,000 updates make one)")
    add("--lines", type=int, help="to translate (all with tiny, 256 with t5-small)")
    arguments = parser.parse_args()
    if arguments.reports < 2:
        parser.error("--reports must be at least 2, since the first is left out")
    return arguments


def translate(model: str, lines: int | None, arguments: argparse.Namespace) -> None:
    texts = [arguments.corpus / name for name in TEST_SETS if (arguments.corpus / name).is_file()]
    if not texts:
        sys.exit(f"{arguments.corpus} has none of {', '.join(TEST_SETS)} to translate.")
    script = Path(__file__).parents[1] / "translate-benchmark"
    options = ["--threads", str(arguments.threads), *(["--lines", str(lines)] if lines else [])]
    subprocess.run([sys.executable, script, model, texts[0], *options], check=True)


def run_part(part: str, folder: Path, arguments: argparse.Namespace) -> None:
    if part == "gemm":
        subprocess.run([ONMT.parent / "gemm_benchmark"], check=True)
    elif part == "translate-tiny":
        model = arguments.tiny_model or train_tiny_model(folder, arguments.threads)
        translate(model, arguments.lines, arguments)
    elif part == "translate-t5":
        translate(t5_folder(), arguments.lines or 256, arguments)
    elif part == "fine-tune":
        compare_trainers(fine_tuning(), folder, arguments)
    else:
        compare_trainers(from_scratch(part.removeprefix("train-"), folder), folder, arguments)


def main() -> None:
    arguments = parse_arguments()
    if arguments.avx2:
        os.environ.update(AVX2_ONLY)
    with tempfile.TemporaryDirectory() as name:
        prepare_corpus(arguments.corpus, Path(name))
        print(f"# {describe_processor()}, {arguments.threads} thread(s)")
        for part in arguments.parts:
            print(f"\n## {part}\n", flush=True)
            run_part(part, Path(name), arguments)


if __name__ == "__main__":
    main()
