"""OpenNMT-py's checkpoints: its numbers, its older layouts, and damaged or foreign files."""

import argparse
import os
import pickle
import re
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import Program

SEARCH = ["-max_length_ratio", 0, "-max_length", 100]


@pytest.fixture
def reference(shared: Path) -> Path:
    return shared / "data" / "opennmt-py-reference"


@pytest.fixture
def subwords(reference: Path) -> list[object]:
    model = reference / "spm.model"
    return [
        "-transforms",
        "sentencepiece",
        "-src_subword_model",
        model,
        "-tgt_subword_model",
        model,
    ]


def lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines()


def numbers(text_lines: list[str]) -> list[float]:
    return [float(line.split()[0]) for line in text_lines]


def first_lines(reference: Path, count: int, folder: Path) -> list[object]:
    for name in ("src.txt", "tgt.txt"):
        (folder / name).write_text("\n".join(lines(reference / name)[:count]) + "\n", "utf-8")
    return ["-src", folder / "src.txt", "-tgt", folder / "tgt.txt"]


@pytest.fixture(params=["cpu", "virtual-gpu"])
def device(request: pytest.FixtureRequest) -> tuple[Program, list[object], int]:
    """The program, its device options, and how many lines it has time for."""
    if request.param == "cpu":
        return request.getfixturevalue("onmt"), ["-threads", 1], 100
    return request.getfixturevalue("vgpu"), ["-gpuid", 1, "-precision", "fp32"], 2


def test_translations_and_scores_are_opennmts(device, reference, subwords, tmp_path):
    program, options, count = device
    pair = first_lines(reference, count, tmp_path)
    options = ["-model", reference / "model.pt", *subwords, *options]
    for beam_size, expected in ((1, "greedy.txt"), (5, "beam5.txt")):
        output = program("translate", *options, *pair[:2], *SEARCH, "-beam_size", beam_size).stdout
        assert output.splitlines() == lines(reference / expected)[:count]
    scores = numbers(program("score", *options, *pair).stdout.splitlines())
    assert scores == pytest.approx(numbers(lines(reference / "gold.txt"))[:count], abs=0.002)


def test_fine_tuning_follows_opennmt(onmt, reference, tmp_path):
    shutil.copytree(reference, tmp_path, dirs_exist_ok=True)
    log = onmt("train", "-config", "finetune.yaml", "-threads", 1).stderr
    ours, theirs = (
        [float(value) for value in re.findall(r"Step .*? ppl: +([\d.]+);", text)]
        for text in (log, (reference / "finetune.log").read_text())
    )
    assert ours == pytest.approx(theirs, abs=0.11)
    output = onmt("score", "-model", "out/tuned_step_10.pt", "-src", "src.txt", "-tgt", "tgt.txt")
    expected = numbers(lines(reference / "gold-after-finetune.txt"))
    assert numbers(output.stdout.splitlines()) == pytest.approx(expected, abs=0.1)


def test_fine_tuning_on_the_virtual_gpu_follows_the_cpu(onmt, vgpu, reference, tmp_path):
    shutil.copytree(reference, tmp_path, dirs_exist_ok=True)
    pair = first_lines(reference, 2, tmp_path)
    recipe = ["train", "-config", "finetune.yaml", "-train_steps", 2, "-batch_size", 2]
    onmt(*recipe, "-save_model", "cpu", "-threads", 1)
    vgpu(*recipe, "-save_model", "gpu", "-gpuid", 1)
    cpu, gpu = (
        numbers(onmt("score", "-model", name, *pair).stdout.splitlines()) for name in ("cpu", "gpu")
    )
    assert gpu == pytest.approx(cpu, abs=0.01)
    assert cpu[0] > numbers(lines(reference / "gold.txt"))[0] + 1


def test_variants_agree_with_the_real_program_in_both_directions(root, programs):
    variants = ["shaw-rms", "interleaved-rotary-geglu-multiquery"]
    command = [sys.executable, root / "tools" / "compare-opennmt", "--variants", *variants]
    result = subprocess.run(
        [*command, "--steps", "40", "--lines", "16"],
        capture_output=True,
        text=True,
        env=os.environ | {"ONMT_BIN": str(programs)},
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count(" ok\n") == 2 * len(variants)


def converted(onmt: Program, model: Path) -> dict:
    """What we read from a .pt file, as PyTorch reads our copy of it."""
    import torch

    onmt("convert", "-model", model, "-output", "copy.pt")
    return torch.load(onmt.folder / "copy.pt")


def assert_same_training(ours: dict, theirs: dict) -> None:
    from torch.testing import assert_close

    assert ours["vocab"] == theirs["vocab"]
    assert ours["optim"]["training_step"] == theirs["optim"]["training_step"]
    for part in ("model", "generator"):
        # The position table is computed anew, in double precision.
        assert_close(ours[part], dict(theirs[part]), rtol=0, atol=1e-3)
        weights = {name: value for name, value in theirs[part].items() if ".pe." not in name}
        assert all(ours[part][name].equal(value) for name, value in weights.items())
    assert_close(*(c["optim"]["optimizer"]["state"] for c in (ours, theirs)), rtol=0, atol=0)


def test_a_2x_file_in_the_format_before_zip_is_read(onmt, reference, tmp_path):
    import torch

    old = torch.load(reference / "model.pt")
    record = argparse.Namespace  # stands for torchtext's classes, whose names do not matter
    old["vocab"] = {
        side: record(fields=[(side, record(vocab=record(itos=old["vocab"][side])))])
        for side in ("src", "tgt")
    }
    old["generator"] = {f"0.{name}": value for name, value in old["generator"].items()}
    old["model"] = {
        name.replace("layer_norm.weight", "layer_norm.a_2"): value.t().contiguous().t()
        if value.dim() == 2
        else value
        for name, value in old["model"].items()
    }
    for name in ("hidden_size", "add_qkvbias", "add_ffnbias", "num_kv", "position_encoding_type"):
        delattr(old["opt"], name)
    for state in old["optim"]["optimizer"]["state"].values():
        state["step"] = int(state["step"])
    torch.save(old, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    assert_same_training(converted(onmt, tmp_path / "old.pt"), torch.load(reference / "model.pt"))


def test_weights_saved_beside_the_pt_are_read(onmt, reference, tmp_path):
    import torch
    from safetensors.torch import save_file

    split = torch.load(reference / "model.pt")
    weights = split.pop("model") | {f"generator.{k}": v for k, v in split.pop("generator").items()}
    torch.save(split, tmp_path / "m_step_1.pt", pickle_protocol=4)
    assert (
        "m_step_1.safetensors" in onmt("convert", "-m", "m_step_1.pt", "-o", "x", status=2).stderr
    )
    save_file({k: v.clone() for k, v in weights.items()}, tmp_path / "m_step_1.safetensors")
    assert_same_training(
        converted(onmt, tmp_path / "m_step_1.pt"), torch.load(reference / "model.pt")
    )


def test_average_and_release_under_opennmts_names(program, reference, tmp_path):
    import torch

    other = torch.load(reference / "model.pt")
    bias = other["generator"]["bias"]
    other["generator"]["bias"] = (bias + 2).half()
    torch.save(other, tmp_path / "other.pt")
    program("onmt_average_models")("-m", reference / "model.pt", "other.pt", "-o", "mean.pt")
    program("onmt_release_model")("--model", reference / "model.pt", "--output", "released.pt")
    mean, released = (torch.load(tmp_path / name) for name in ("mean.pt", "released.pt"))
    assert mean["optim"] is None and released["optim"] is None
    torch.testing.assert_close(mean["generator"]["bias"], bias + 1, rtol=0, atol=2e-3)
    assert released["generator"]["bias"].equal(bias)
    refusal = program("onmt_average_models")(
        "-m", "mean.pt", "other.pt", "-o", "other.pt", status=2
    )
    assert "would replace" in refusal.stderr


def write_archive(path: Path, document: bytes, compression: int = zipfile.ZIP_STORED) -> None:
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("m/data.pkl", document)


def write_sparse(path: Path, start: bytes) -> None:
    path.write_bytes(start)
    os.truncate(path, len(start) + 2**33)


def with_options(**options: object) -> bytes:
    return pickle.dumps({"vocab": {}, "opt": argparse.Namespace(**options)}, protocol=2)


HUGE_HEADER = b'{"w":{"dtype":"F32","shape":[2147483648],"data_offsets":[0,8589934592]}}'
BAD_FILES = {
    "not an OpenNMT-py checkpoint": lambda path: write_archive(
        path, b"\x80\x02cos\nmkdir\nX\x03\0\0\0ran\x85R."
    ),
    "encoder_type: brnn": lambda path: write_archive(path, with_options(encoder_type="brnn")),
    "LoRA": lambda path: write_archive(
        path, with_options(encoder_type="transformer", lora_layers=["w_1"])
    ),
    "compressed": lambda path: write_archive(path, b"N" * 10**6, zipfile.ZIP_DEFLATED),
    "too large": lambda path: write_archive(path, b"}" * 10**7),
    "cut short": lambda path: write_archive(path, b"X\xff\xff\xff\xff"),
    "zip directory": lambda path: write_sparse(path, b"PK\3\4"),
    "not a model file": lambda path: write_sparse(path, b""),
    "not an onmt checkpoint": lambda path: write_sparse(
        path, struct.pack("<Q", len(HUGE_HEADER)) + HUGE_HEADER
    ),
}


@pytest.mark.parametrize("reason", BAD_FILES)
def test_bad_files_are_refused_in_little_memory(reason, programs, tmp_path):
    BAD_FILES[reason](tmp_path / "bad.pt")
    command = [programs / "onmt", "convert", "-model", "bad.pt", "-output", "out"]
    result = subprocess.run(
        ["prlimit", f"--data={10**9}", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 2
    assert "bad.pt" in result.stderr and reason in result.stderr
    assert os.listdir(tmp_path) == ["bad.pt"]
    (tmp_path / "bad.pt").unlink()
