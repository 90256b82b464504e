"""What the tests that walk the option tables share: the tables, and a run of a few milliseconds."""

import functools
import json
import shutil
import subprocess
from pathlib import Path

from conftest import PROGRAMS, SAMPLE, Program

CORPUS = "-train_src train.en -train_tgt train.de"
VALIDATION = "-valid_src valid.en -valid_tgt valid.de"
SHAPE = "-preset tiny -enc_layers 1 -dec_layers 1 -hidden_size 8 -heads 2 -transformer_ff 8"
UPDATES = "-batch_size 6 -train_steps 3 -warmup_steps 2 -cooldown 0 -seed 1 -threads 1"
TRAINING = f"{CORPUS} {VALIDATION} -src_vocab vocab {SHAPE} {UPDATES} -valid_samples 0".split()


@functools.cache
def option_tables() -> dict[str, dict[str, dict]]:
    """By command, then by option."""
    return json.loads(subprocess.check_output([PROGRAMS / "onmt", "manual", "-format", "json"]))


def make_workplace(folder: Path) -> None:
    for part, lines in (("train", 24), ("valid", 3)):
        for language in ("en", "de"):
            text = (SAMPLE / f"{part}.{language}").read_text().splitlines(keepends=True)
            (folder / f"{part}.{language}").write_text("".join(text[:lines]))
    onmt = Program("onmt", folder)
    onmt("build-vocab", *CORPUS.split(), "-share_vocab", "-src_vocab", "vocab")
    onmt("train", *TRAINING, "-save_model", "run/m", "-save_checkpoint_steps", 2)


def enter_workplace(once, folder: Path) -> None:
    """Fills `folder` with {train,valid}.{en,de}, vocab, and the run run/m of three steps."""
    shutil.copytree(once("workplace", make_workplace), folder, dirs_exist_ok=True)


def snapshot(folder: Path) -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}
