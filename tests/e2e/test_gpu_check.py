"""tools/gpu-check, on a machine without a card and rehearsed on the virtual GPU."""

import os
import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.usefixtures("vgpu")


def check(tool, folder, *arguments, status, **env):
    result = subprocess.run(
        [sys.executable, tool, *map(str, arguments)],
        cwd=folder,
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    report = folder / "gpu-check.md"
    text = report.read_text() if report.exists() else ""
    assert result.returncode == status, result.stdout + result.stderr + text
    return dict(re.findall(r"^\| (\w+) \| (passed|skipped|FAILED) \|", text, re.MULTILINE)), text


@pytest.fixture
def corpus(sample, tmp_path):
    folder = tmp_path / "multi30k"
    folder.mkdir()
    for ours, theirs, count in (
        ("train", "train", 2000),
        ("valid", "val", 2),
        ("test", "test2016", 2),
    ):
        for side in ("en", "de"):
            lines = (sample / f"{ours}.{side}").read_text().splitlines(keepends=True)
            (folder / f"{theirs}.{side}").write_text("".join(lines[:count]))
    return folder


def test_the_pack_runs_elsewhere_and_reports_a_missing_gpu(root, tmp_path, corpus):
    arguments = ["--no-build", "--level", 0, "--corpus", corpus, "--output", "pack.tar.xz"]
    check(root / "tools/gpu-check", tmp_path, "pack", *arguments, status=0)
    assert (tmp_path / "pack.tar.xz").stat().st_size < 48 << 20
    node = tmp_path / "another place"
    node.mkdir()
    subprocess.run(["tar", "xf", "../pack.tar.xz"], cwd=node, check=True)
    top = node / "onmt-gpu-check"
    assert (top / "corpus/test2016.de").exists()
    for program in (top / "bin").iterdir():
        listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
        outside = set(re.findall(r"(lib[\w+-]+)\.so\S* => (?!.*onmt-gpu-check)", listing))
        assert outside <= {"libc", "libm", "libdl", "librt", "libpthread"}

    verdicts, report = check(top / "gpu-check", node, status=1, CUDA_VISIBLE_DEVICES="")
    assert (verdicts.pop("devices"), verdicts.pop("cpu")) == ("FAILED", "passed")
    assert set(verdicts.values()) == {"skipped"} and len(verdicts) == 10
    assert "CUDA_VISIBLE_DEVICES is set but empty" in report


def test_a_rehearsal_goes_through_every_step(root, tmp_path, corpus):
    arguments = ["--rehearse", "--corpus", corpus, "--minutes", 60]
    tool = root / "tools/gpu-check"
    verdicts, report = check(tool, tmp_path, *arguments, status=0, ONMT_VGPU_DEVICES="2")
    assert {step for step in verdicts if verdicts[step] != "passed"} == {
        "sanitizer",
        "cudnn",
        "unlisted",
    }
    assert "no figure here says anything about a GPU" in report
    assert "two cards follow one card" in report
    # A scaling row, a row beside CTranslate2, and one beside both kinds of PyTorch.
    assert re.search(r"\| 2 \| [\d,]+ \| [\d.]+x \|", report)
    assert re.search(r"\| fp32, beam 4 \| \d+ / \d+ \|", report)
    assert re.search(r"\| toy \| [\d,]+ \| [\d,]+ \| [\d,]+ \| [\d.]+x \|", report)


def test_the_check_goes_on_past_a_failure(root, tmp_path):
    arguments = ["--rehearse", "--only", "tests", "--minutes", 60]
    env = {"ONMT_VGPU_DEVICES": "2", "ONMT_VGPU_FAULTS": "wrong_sum"}
    verdicts, report = check(root / "tools/gpu-check", tmp_path, *arguments, status=1, **env)
    assert verdicts == {"devices": "FAILED", "tests": "passed"}
    assert "wrong result in the self-test of the all-reduce" in report
