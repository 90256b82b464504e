"""How to run each trainer on an OpenNMT-py configuration, and how to read its speed."""

import json
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Config = dict[str, Any]


@dataclass(frozen=True)
class Job:
    program: str  # onmt, or the Python that has the peer
    folder: Path  # holds the workload's files, and is the working directory
    config: Config
    threads: int


@dataclass(frozen=True)
class Trainer:
    name: str
    module: str  # whose presence shows that a peer is installed; empty for onmt
    command: Callable[[Job], list[str]]
    # Its first group is a report's target tokens per second.
    speed: re.Pattern[str] = re.compile(r"\d+/ *(\d+) tok/s")


def write_config(job: Job, config: Config) -> str:
    (job.folder / "job.yaml").write_text(json.dumps(config))
    return "job.yaml"


def onmt_command(job: Job, *options: str) -> list[str]:
    config = write_config(job, job.config)
    return [job.program, "train", "-config", config, "-threads", str(job.threads), *options]


def opennmt_command(job: Job) -> list[str]:
    return [job.program, "-m", "onmt.bin.train", "-config", write_config(job, job.config)]


def eole_command(job: Job) -> list[str]:
    def pick(names: str) -> Config:
        return {name: job.config[name] for name in names.split()}

    config = pick("src_vocab share_vocab data transforms seed report_every")
    config["transforms_configs"] = {"sentencepiece": pick("src_subword_model tgt_subword_model")}
    config["model"] = {
        "architecture": "transformer",
        "encoder": {"layers": job.config["enc_layers"]},
        "decoder": {"layers": job.config["dec_layers"]},
        "embeddings": pick("word_vec_size"),
        **pick("hidden_size heads transformer_ff add_qkvbias add_ffnbias"),
        **pick("share_embeddings share_decoder_embeddings"),
    }
    config["training"] = {
        "model_path": job.config["save_model"],
        "param_init_method": "xavier_uniform",
        "compute_dtype": "fp32",
        "self_attn_backend": "pytorch",
        **pick("dropout attention_dropout label_smoothing optim adam_beta2 decay_method"),
        **pick("learning_rate warmup_steps max_grad_norm normalization batch_type batch_size"),
        **pick("bucket_size num_workers train_steps"),
    }
    return [job.program, "-m", "eole.bin.main", "train", "-config", write_config(job, config)]


SEGMENT = """
import sys, sentencepiece
pieces = sentencepiece.SentencePieceProcessor(sys.argv[1])
for line in sys.stdin:
    print(*pieces.encode(line.strip(), out_type=str))
"""


def marian_command(job: Job) -> list[str]:
    """Marian gets segmented text, and shares each batch among one graph per thread."""
    config = job.config
    files = next(iter(config["data"].values())).values()
    for name in files:
        with (job.folder / name).open() as text, (job.folder / f"{name}.sp").open("w") as out:
            model = str(job.folder / config["src_subword_model"])
            subprocess.run([job.program, "-c", SEGMENT, model], stdin=text, stdout=out, check=True)
    lines = (job.folder / config["src_vocab"]).read_text().splitlines()
    words = ["</s>", "<unk>", *(line.split("\t")[0] for line in lines)]
    (job.folder / "vocab.txt").write_text("\n".join(words) + "\n")
    options = f"""
        --type transformer --model marian.npz --no-reload --overwrite --seed {config["seed"]}
        --train-sets {" ".join(f"{name}.sp" for name in files)} --vocabs vocab.txt vocab.txt
        --enc-depth {config["enc_layers"]} --dec-depth {config["dec_layers"]}
        --dim-emb {config["hidden_size"]} --transformer-heads {config["heads"]}
        --transformer-dim-ffn {config["transformer_ff"]} --transformer-ffn-activation relu
        --transformer-dropout {config["dropout"][0]}
        --transformer-dropout-ffn {config["dropout"][0]}
        --transformer-dropout-attention {config["attention_dropout"][0]} --tied-embeddings-all
        --label-smoothing {config["label_smoothing"]} --clip-norm 0 --max-length 200
        --mini-batch-words {config["batch_size"]} --mini-batch 1000 --maxi-batch 29 --sync-sgd
        --after {config["train_steps"]}u --disp-freq {config["report_every"]}
        --cpu-threads {job.threads} --cost-type ce-mean-words
    """
    train = "import sys, pymarian; pymarian.Trainer(sys.argv[1]).train()"
    return [job.program, "-c", train, " ".join(options.split())]


def transformers_command(job: Job) -> list[str]:
    script = Path(__file__).with_name("transformers_peer.py")
    return [job.program, "-I", str(script), write_config(job, job.config)]


ONMT = Trainer("onmt", "", onmt_command)
ONMT_BF16 = Trainer("onmt, bf16", "", lambda job: onmt_command(job, "-model_dtype", "bf16"))
TRAINERS = [
    ONMT,
    ONMT_BF16,
    Trainer("OpenNMT-py", "onmt", opennmt_command),
    Trainer("Eole", "eole", eole_command),
    Trainer("Marian", "pymarian", marian_command, re.compile(r"([\d.]+) words/s")),
]
ONMT_TRIMMED = Trainer("onmt, trimmed", "", lambda job: onmt_command(job, "-trim_vocab"))
FINE_TUNERS = [
    ONMT,
    ONMT_BF16,
    ONMT_TRIMMED,
    Trainer("transformers", "transformers", transformers_command),
]
