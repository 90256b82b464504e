"""What the inference benchmarks share: running, timing and scoring onmt, and a peer in a child."""

import json
import os
import resource
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

ONMT = Path(os.environ.get("ONMT_BIN", Path(__file__).resolve().parents[2] / "build/bin")) / "onmt"
LATENCY_LINES = 11


def onmt(*arguments: object) -> str:
    return subprocess.check_output([ONMT, *map(str, arguments)], text=True)


def read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")


def bleu(translations: list[str], references: list[str]) -> float:
    with TemporaryDirectory() as folder:
        files = Path(folder) / "hyp", Path(folder) / "ref"
        for path, lines in zip(files, (translations, references), strict=True):
            path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        scores = onmt("evaluate", "-hyp", files[0], "-ref", files[1], "-json")
    return float(json.loads(scores)["bleu"])


@dataclass
class Measurement:
    lines_per_second: float
    latency_ms: float  # the median for one line at a time
    first_line_seconds: float  # loading included
    peak_mb: float
    output: list[str]


def measure(
    start: float, one: Callable[[str], object], many: Callable[[], list[str]], lines: list[str]
) -> Measurement:
    """Times one line after loading began at `start`, then single lines, then all of them."""
    one(lines[0])
    marks = [time.perf_counter()]
    for line in lines[:LATENCY_LINES]:
        one(line)
        marks.append(time.perf_counter())
    output = many()
    seconds = time.perf_counter() - marks[-1]
    latency = statistics.median(b - a for a, b in zip(marks, marks[1:], strict=False))
    return Measurement(len(lines) / seconds, 1000 * latency, marks[0] - start, 0, output)


def measure_onmt(arguments: list[str], lines: list[str]) -> Measurement:
    """Through pipes, so that tokenising, printing and the process's exit are all timed."""
    start = time.perf_counter()
    command = [str(ONMT), *arguments, "-log_level", "ERROR"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        stdin, stdout = process.stdin, process.stdout
        assert stdin and stdout

        def one(line: str) -> None:
            stdin.write(f"{line}\n".encode())
            stdin.flush()
            if not stdout.readline():
                sys.exit(f"{' '.join(command)} failed")

        def feed() -> None:
            with stdin:
                stdin.write("".join(f"{line}\n" for line in lines).encode())

        def many() -> list[str]:
            threading.Thread(target=feed).start()
            return stdout.read().decode().split("\n")[:-1]

        result = measure(start, one, many, lines)
        result.peak_mb = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    if len(result.output) != len(lines):
        sys.exit(f"{' '.join(command)} failed")
    return result


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_child(work: Callable[[], Measurement]) -> Measurement:
    """Gives each run of a peer its own memory and thread pools."""
    read_end, write_end = os.pipe()
    if (child := os.fork()) == 0:
        with os.fdopen(write_end, "w") as pipe:
            json.dump(asdict(work()), pipe)
        os._exit(0)
    os.close(write_end)
    with os.fdopen(read_end) as pipe:
        text = pipe.read()
    if os.waitpid(child, 0)[1] != 0:
        sys.exit("the peer failed")
    return Measurement(**json.loads(text))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))
