"""Several corpora, and a corpus that is slow to arrive."""

import json
import os
import re
import time

import pytest
from small_run import SmallRun


@pytest.fixture
def mixed(onmt, tmp_path):
    """Trains on a corpus of 2-word targets and one of 6-word targets; returns the last record."""
    for name, pairs, words in (("short", 30, 2), ("long", 500, 6)):
        (tmp_path / f"{name}.tsv").write_text(f"a b\t{' '.join('c' * words)}\n" * pairs)
    (tmp_path / "vocab").write_text("a\t1\nb\t1\nc\t1\n")

    def train(short: dict, long: dict, options: str = "") -> dict:
        data = {"short": {"path_tsv": "short.tsv"} | short, "long": {"path_tsv": "long.tsv"} | long}
        (tmp_path / "config").write_text(json.dumps({"data": data}))
        recipe = (
            "-config config -src_vocab vocab -preset tiny -layers 1 -hidden_size 8 -heads 1 "
            "-transformer_ff 8 -threads 1 -seed 1 -batch_size 20 -report_every 1000 "
            "-max_epochs 1 -save_model run/m -resume never"
        )
        onmt("train", *recipe.split(), *options.split())
        return json.loads((tmp_path / "run/m_metrics.jsonl").read_text().splitlines()[-1])

    return train


def test_weights_set_the_shares(mixed):
    record = mixed({"weight": 3}, {"weight": 1})
    assert (record["sentences"], record["tgt_tokens"]) == (2000, 1500 * 3 + 500 * 7)
    record = mixed({"weight": 3}, {"weight": 1}, "-single_pass")
    assert (record["sentences"], record["tgt_tokens"]) == (530, 30 * 3 + 500 * 7)


def test_each_corpus_has_its_own_transforms(mixed):
    own = {"transforms": ["suffix"], "tgt_suffix": "x y"}
    record = mixed(own, {}, "-transforms prefix -tgt_prefix z")
    assert record["tgt_tokens"] == 500 * (3 + 2) + 500 * (7 + 1)


def test_a_slow_pipe_is_named_in_the_summary(onmt, tmp_path):
    run = SmallRun(onmt)
    os.mkfifo(tmp_path / "pipe")
    with run.started("-train_src pipe -train_steps 1 -keep_checkpoint 0") as job:
        with (tmp_path / "pipe").open("wb") as pipe:
            time.sleep(3)
            pipe.write((tmp_path / "train.en").read_bytes())
        job.wait_for("Bottleneck")
    assert re.search(r"Bottleneck: waiting for data.*pipe", job.log)
