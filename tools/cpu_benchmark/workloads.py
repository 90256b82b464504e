"""The models that are trained, and the files that they need."""

import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from lib.measured_process import ONMT

from .trainers import FINE_TUNERS, TRAINERS, Config, Trainer

T5 = "google-t5/t5-small"
SUBWORDS = 8000


@dataclass(frozen=True)
class Workload:
    name: str
    config: Config  # onmt's options, which OpenNMT-py also reads
    trainers: list[Trainer]  # onmt comes first
    # For the count of operations.
    layers: int
    width: int
    feed_forward: int
    words: int


def prepare_corpus(source: Path, folder: Path) -> None:
    """Copies the corpus, and learns spm.model and vocab.shared unless it comes with them."""
    for name in ("train.en", "train.de", "spm.model", "vocab.shared"):
        if (source / name).is_file():
            shutil.copyfile(source / name, folder / name)
        elif name.startswith("train"):
            sys.exit(f"{source} has no {name}. Name a folder with train.en and train.de.")
    if (folder / "spm.model").exists() and (folder / "vocab.shared").exists():
        return
    import sentencepiece

    sides = [(folder / name).read_text(encoding="utf-8") for name in ("train.en", "train.de")]
    lines = "".join(sides).split("\n")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_prefix=folder / "spm",
        model_type="bpe",
        vocab_size=SUBWORDS,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "spm.model"))
    counts = Counter(piece for line in pieces.encode(lines, out_type=str) for piece in line)
    words = "".join(f"{piece}\t{count}\n" for piece, count in counts.most_common())
    (folder / "vocab.shared").write_text(words, encoding="utf-8")


def from_scratch(name: str, folder: Path) -> Workload:
    layers, width, feed_forward, heads, dropout, report_every = {
        "tiny": (4, 128, 256, 4, 0.3, 10),
        "base": (6, 512, 2048, 8, 0.1, 2),
    }[name]
    on = """share_vocab position_encoding add_qkvbias add_ffnbias share_embeddings
        share_decoder_embeddings param_init_glorot"""
    config: Config = dict.fromkeys(on.split(), True) | {
        "data": {"corpus_1": {"path_src": "train.en", "path_tgt": "train.de"}},
        "src_vocab": "vocab.shared",
        "transforms": ["sentencepiece"],
        "src_subword_model": "spm.model",
        "tgt_subword_model": "spm.model",
        "save_model": f"run/{name}",
        "seed": 1,
        "encoder_type": "transformer",
        "decoder_type": "transformer",
        "self_attn_type": "scaled-dot",
        "enc_layers": layers,
        "dec_layers": layers,
        "heads": heads,
        "hidden_size": width,
        "word_vec_size": width,
        "transformer_ff": feed_forward,
        "dropout": [dropout],
        "attention_dropout": [0.0],
        "label_smoothing": 0.1,
        "optim": "adam",
        "adam_beta2": 0.98,
        "decay_method": "noam",
        "learning_rate": 2.5,
        "warmup_steps": 2000,
        "max_grad_norm": 0,
        "param_init": 0,
        "normalization": "tokens",
        "batch_type": "tokens",
        "batch_size": 4096,
        "bucket_size": 29000,
        "num_workers": 0,
        "report_every": report_every,
    }
    words = (folder / "vocab.shared").read_bytes().count(b"\n")
    return Workload(name, config, TRAINERS, layers, width, feed_forward, words)


def t5_folder() -> str:
    from huggingface_hub import snapshot_download

    return str(snapshot_download(T5, allow_patterns=["*.json", "*.model", "model.safetensors"]))


def fine_tuning() -> Workload:
    config = {
        "train_from": t5_folder(),
        "train_src": "train.en",
        "train_tgt": "train.de",
        "src_lang": "en",
        "tgt_lang": "de",
        "save_model": "run/t5",
        "seed": 1,
        "tokens_per_update": 2048,
        "micro_batch_tokens": 1024,
        "dropout": [0.1],
        "attention_dropout": [0.1],
        "activation_dropout": [0.1],
        "keep_checkpoint": 0,
        "report_every": 2,
    }
    return Workload("t5-small", config, FINE_TUNERS, 6, 512, 2048, 32128)


def train_tiny_model(folder: Path, threads: int) -> str:
    """Far enough to end its sentences where they should end."""
    options = f"""-preset tiny -train_src train.en -train_tgt train.de -save_model translator/tiny
        -train_steps 1000 -seed 1 -threads {threads} -log_level WARNING"""
    subprocess.run([ONMT, "train", *options.split()], cwd=folder, check=True)
    return str(folder / "translator/tiny")
