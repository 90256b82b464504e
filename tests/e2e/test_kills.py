"""A short, seeded run of tools/kill-and-resume."""

import os
import subprocess
import sys
from pathlib import Path


def kill_and_resume(root: Path, program, *arguments: str, **env: str) -> str:
    result = subprocess.run(
        [sys.executable, root / "tools/kill-and-resume", "--program", program.path, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | env,
        timeout=600,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_kills_change_nothing_on_the_cpu(root, onmt):
    assert kill_and_resume(root, onmt, "--kills", "15", "--steps", "45").startswith("15 kills")


def test_kills_change_nothing_on_two_virtual_cards_in_fp16(root, vgpu):
    options = "--kills 2 --steps 10 -- -gpuid 1,2 -model_dtype fp16 -accum_count 1 -valid_steps 9"
    report = kill_and_resume(root, vgpu, *options.split(), ONMT_VGPU_DEVICES="2")
    assert report.startswith("2 kills")
