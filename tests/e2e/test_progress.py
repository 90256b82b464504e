"""The live line, which a terminal gets and a job's log does not."""

import contextlib
import os
import re
import subprocess

LINE = ["train", "-config", "data/sample.yaml", "-train_steps", "12", "-report_every", "4"]


def screen(stream):
    """The rows that a terminal shows after `stream`, which may return and erase."""
    rows = []
    for text in stream.split("\n"):
        row = ""
        for piece in text.split("\r"):
            row = piece[3:] if piece.startswith("\x1b[K") else piece + row[len(piece) :]
        rows.append(row)
    return rows


def test_a_terminal_gets_a_live_line_that_leaves_no_trace(programs, root, tmp_path):
    terminal, program_side = os.openpty()
    files = ["-save_model", tmp_path / "m", "-log_file", tmp_path / "log", "-threads", "1"]
    command = [programs / "onmt", *LINE, *files]
    received = b""
    with subprocess.Popen(command, cwd=root, stderr=program_side) as process:
        os.close(program_side)
        with open(terminal, "rb", buffering=0) as reader, contextlib.suppress(OSError):
            while chunk := reader.read(4096):
                received += chunk
    assert process.returncode == 0
    stream = received.decode()
    assert re.search(r"step \d+ of 12, loss \d\.\d+, \d+ tokens/s, \w+ left\r", stream)
    assert screen(stream) == (tmp_path / "log").read_text().split("\n")


def test_a_job_log_gets_plain_lines(onmt, root, tmp_path):
    log = onmt(*LINE, "-save_model", tmp_path / "m", "-threads", 1, cwd=root).stderr
    assert log.count("] Step ") == 3 and "translation: " in log
    assert "\r" not in log and "\x1b" not in log
