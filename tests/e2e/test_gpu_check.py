"""tools/gpu-check, on a machine without a card and rehearsed on the virtual GPU."""

import os
import re
import subprocess
import sys
import time

import pytest
from gpu_check.plan import time_for

pytestmark = pytest.mark.usefixtures("vgpu")

# For each step a fault, and what the report must then say. A fault is the emulator's, or, after the
# name of a command, options that are slipped into its command line.
FAULTS = [
    ("devices", "wrong_sum", "wrong result in the self-test of the all-reduce"),
    ("cpu", "train -learning_rate 1e-9", "**Failed**: the loss falls"),
    ("training", "no_capture", "**Failed**: graphs are replayed"),
    ("sizes", "wrong_kernel=add_norm", "failed its self-check"),
    ("speed", "bench -loss_scale 1", "its gradients were not scaled"),
    ("tests", "wrong_gemm", "**Failed**: 0 of the 2 tests of Fp16*.Gemm pass"),
    ("multi30k", "train -model_dtype fp32", "**Failed**: fp16 GEMMs run on Tensor Cores"),
    ("translation", "wrong_kernel=cached_attention", "translations have the CPU's score"),
    ("recipes", "wrong_kernel=adafactor_scale", "'gradient' of adafactor"),
    ("searches", "wrong_kernel=shared_source_attention", "**Failed**: with attention weights"),
    ("server", "no_capture", "**Failed**: unloading a model leaves the other one its graphs"),
    ("scaling", "bench -gpuid 1", "**Failed**: every card took part"),
    ("tune", "no_tensor_cores", "its GEMMs left the Tensor Cores"),
    ("pytorch", "", "a planted fault"),
    ("unlisted", "train -gpuid all", "**Failed**: only the listed cards get a context"),
    ("cudnn", "train -attention_backend native", "**Failed**: cuDNN's attention is used"),
    ("sanitizer", "", "**Failed**: compute-sanitizer's memcheck finds nothing"),
]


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
    assert set(verdicts.values()) == {"skipped"} and len(verdicts) == len(FAULTS) - 2
    assert "CUDA_VISIBLE_DEVICES is set but empty" in report


def test_a_rehearsal_goes_through_every_step(root, tmp_path, corpus):
    arguments = ["--rehearse", "--corpus", corpus, "--minutes", 60]
    tool = root / "tools/gpu-check"
    verdicts, report = check(tool, tmp_path, *arguments, status=0, ONMT_VGPU_DEVICES="2")
    assert {step for step in verdicts if verdicts[step] != "passed"} == {"sanitizer", "cudnn"}
    assert set(verdicts) == {step for step, _, _ in FAULTS}
    assert "no figure here says anything about a GPU" in report
    assert "two cards follow one card" in report
    assert "Passed: a sharded optimiser on two cards" in report
    # A scaling row, a row beside CTranslate2, and one beside both kinds of PyTorch.
    assert re.search(r"\| 2 \| [\d,]+ \| [\d.]+x \|", report)
    assert re.search(r"\| fp32, beam 4 \| \d+ / \d+ \|", report)
    for mode in ("eager", "compiled"):
        assert re.search(rf"\| toy \| {mode} \| [\d,]+ \| [\d,]+ \| [\d.]+x \|", report)


def test_an_important_step_may_overrun_its_share_but_not_the_whole_time():
    assert time_for(own=20, later=520, left=540) == (20, 100)
    assert time_for(own=20, later=100, left=400) == (300, 300)
    # After an overrun, the next steps keep their shares and the last ones pay.
    assert time_for(own=20, later=500, left=440) == (20, 100)
    assert time_for(own=40, later=0, left=5) == (5, 5)


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(("step", "fault", "finding"), FAULTS, ids=[row[0] for row in FAULTS])
def test_each_step_fails_on_its_fault(root, programs, tmp_path, corpus, step, fault, finding):
    command, _, slipped = fault.partition(" ")
    env = {
        "ONMT_VGPU_DEVICES": "2" if step in ("devices", "scaling", "unlisted") else "1",
        "ONMT_VGPU_FAULTS": "" if slipped else fault,
        "ONMT_BIN": str(tmp_path / "bin"),
        # A sanitizer that runs the program, and does not watch it.
        "ONMT_SANITIZER": script(tmp_path / "sanitizer", 'shift 6; exec "$@"'),
        "PYTHONPATH": str(tmp_path / "broken") if step == "pytorch" else "",
    }
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/torch.py").write_text("raise RuntimeError('a planted fault')")
    (tmp_path / "test-bin").symlink_to(programs.parent / "test-bin")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/onmt").symlink_to(programs / "onmt")
    # The step `devices` always runs. Without its self-check it fails, and saves time.
    script(
        tmp_path / "bin/onmt-vgpu",
        f"""[ "$1" = '{command}' ] && set -- "$@" {slipped}
        [ "$1" = devices ] && set -- "$@" -self_check false
        exec '{programs}/onmt-vgpu' "$@" """,
    )
    steps = ["training", step] if step == "translation" else [step]
    arguments = ["--rehearse", "--only", *steps, "--corpus", corpus, "--minutes", 60]
    verdicts, report = check(root / "tools/gpu-check", tmp_path, *arguments, status=1, **env)
    assert verdicts[step] == "FAILED"
    assert finding in report.split(f"## {step}")[-1] + re.search(rf"\| {step} \|.*", report)[0]


def test_results_appear_before_the_step_ends(root, programs, tmp_path):
    # The second run on the card never ends, as if it hung.
    script(
        tmp_path / "bin/onmt-vgpu",
        f"""case "$*" in *eager*) echo $$ >'{tmp_path}/pid'; touch '{tmp_path}/reached'
        exec sleep 600;; esac
        exec '{programs}/onmt-vgpu' "$@" """,
    )
    arguments = ["--rehearse", "--only", "training", "--minutes", "60"]
    with subprocess.Popen(
        [sys.executable, root / "tools/gpu-check", *arguments],
        cwd=tmp_path,
        env=os.environ | {"ONMT_BIN": str(tmp_path / "bin")},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as job:
        assert any("Passed: fp16 follows the CPU's loss" in line for line in job.stdout)
        while not (tmp_path / "reached").exists():
            assert job.poll() is None
            time.sleep(0.05)
        report = (tmp_path / "gpu-check.md").read_text()
        job.terminate()
    with pytest.raises(ProcessLookupError):  # or the hung run would hold the card
        os.kill(int((tmp_path / "pid").read_text()), 0)
    assert "| training | not finished |" in report
    assert "Passed: fp16 follows the CPU's loss" in report
