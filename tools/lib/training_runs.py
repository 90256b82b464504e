"""What the tools that interrupt training have in common: a quick run, and comparing two runs."""

import hashlib
import json
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAUSED = 75


def quick_run_options(folder: Path) -> list[str]:
    """A very small model on 300 sample pairs, with all the state that a resume must restore.

    Windows and epochs end every few steps. The corpus is written into `folder`.
    """
    options = []
    for part, lines in (("train", 300), ("valid", 8)):
        for side, language in (("src", "en"), ("tgt", "de")):
            text = (ROOT / "data" / f"{part}.{language}").read_bytes().splitlines(keepends=True)
            path = folder / f"{part}.{language}"
            path.write_bytes(b"".join(text[:lines]))
            options += [f"-{part}_{side}", str(path)]
    recipe = """
        -preset tiny -seed 3 -threads 1 -vocab_size 400 -layers 1 -hidden_size 16 -heads 2
        -transformer_ff 32 -dropout 0.1 -attention_dropout 0.1 -average_decay 0.05 -warmup_steps 20
        -batch_type sents -batch_size 8 -accum_count 2 -bucket_size 70 -early_stopping 1000
        -valid_samples 0 -valid_metrics none -keep_checkpoint 3"""
    return options + recipe.split()


def tensor_hashes(path: Path) -> dict[str, str]:
    """Of each tensor in a safetensors file: weights, moments and averages."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    return {
        name: hashlib.sha256(data[start:][slice(*entry["data_offsets"])]).hexdigest()
        for name, entry in header.items()
    }


def reported_losses(prefix: Path) -> list[tuple[str, int, float]]:
    lines = Path(f"{prefix}_metrics.jsonl").read_text().splitlines()
    return [(row["kind"], row["step"], row["xent"]) for row in map(json.loads, lines)]


def tensor_differences(prefix: Path, expected_prefix: Path, ending: str = "last") -> list[str]:
    got, expected = (
        tensor_hashes(Path(f"{run}_{ending}.safetensors")) for run in (prefix, expected_prefix)
    )
    names = sorted(name for name in got | expected if got.get(name) != expected.get(name))
    return [f"{len(names)} tensors of _{ending} differ, such as {names[0]}"] if names else []
