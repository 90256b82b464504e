"""A training run that is small enough for the virtual GPU, and readers for what it leaves."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

SAMPLE = Path(__file__).resolve().parents[2] / "data"

# Constant SGD with no clipping, because Adam and clipping would hide a wrongly scaled gradient.
RECIPE = {
    "preset": "tiny",
    "seed": 1,
    "threads": 1,
    "vocab_size": 500,
    "layers": 1,
    "hidden_size": 30,
    "heads": 3,
    "transformer_ff": 50,
    "dropout": 0.1,
    "attention_dropout": 0.1,
    "optim": "sgd",
    "decay_method": "none",
    "learning_rate": 0.5,
    "max_grad_norm": 0,
    "average_decay": 0,
    "batch_type": "sents",
    "batch_size": 4,
    "batch_size_multiple": 1,
    "train_steps": 4,
    "report_every": 1,
    "valid_samples": 0,
    "valid_metrics": "none",
    "train_src": SAMPLE / "train.en",
    "train_tgt": SAMPLE / "train.de",
}


def train_command(prefix: Path | str, **changes: object) -> list[str]:
    """The arguments of `train`. None leaves an option out.

    A GPU follows the CPU in fp32, and skips the self-check, which would outlast the run.
    """
    on_gpu = {"model_dtype": "fp32", "self_check": "false"} if changes.get("gpuid") else {}
    options = RECIPE | on_gpu | {"save_model": prefix} | changes
    return ["train", *(f"-{name}={value}" for name, value in options.items() if value is not None)]


def short_validation(folder: Path, pairs: int = 6) -> dict[str, Path]:
    """Options for a validation set of a few pairs."""
    for side in ("en", "de"):
        lines = (SAMPLE / f"valid.{side}").read_text().splitlines(keepends=True)
        (folder / f"valid.{side}").write_text("".join(lines[:pairs]))
    return {"valid_src": folder / "valid.en", "valid_tgt": folder / "valid.de"}


def metrics(prefix: Path, kind: str = "train") -> list[dict]:
    records = map(json.loads, Path(f"{prefix}_metrics.jsonl").read_text().splitlines())
    return [record for record in records if record["kind"] == kind]


def losses(prefix: Path, kind: str = "train") -> list[float]:
    return [record["xent"] for record in metrics(prefix, kind)]


def weights(prefix: Path) -> dict[str, np.ndarray]:
    tensors = load_file(f"{prefix}_last.safetensors")
    return {name: values for name, values in tensors.items() if values.dtype == np.float32}


def weight_distance(first: Path, second: Path) -> float:
    """The largest difference between the final weights of two runs."""
    ours, theirs = weights(first), weights(second)
    assert ours and ours.keys() == theirs.keys()
    return max(float(np.abs(ours[name] - theirs[name]).max()) for name in ours)


def traced(path: Path) -> dict[int, dict[str, int]]:
    """ONMT_VGPU_TRACE's counters by physical card."""
    return {card["gpuid"]: card for card in json.loads(path.read_text())["devices"]}
