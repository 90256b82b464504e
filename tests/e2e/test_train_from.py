"""Going on from a model, and the schedules of training. The real OpenNMT-py is the reference."""

import collections
import json
from pathlib import Path

import pytest
from conftest import Program
from lib.opennmt_peer import OpenNmt, arguments

PAIRS = 24
FIRST_STEPS = 10
SOURCE_TABLE = "encoder.embeddings.make_embedding.emb_luts.0.weight"
TARGET_TABLE = "decoder.embeddings.make_embedding.emb_luts.0.weight"

SHAPE = {"layers": 1, "hidden_size": 12, "heads": 2, "transformer_ff": 20}
NEW_ADAM = {"optim": "adam", "learning_rate": 0.002, "decay_method": "rsqrt", "warmup_steps": 2}
NEW_SGD = {"optim": "sgd", "learning_rate": 0.5, "start_decay_steps": 2, "decay_steps": 2}
CONTINUATIONS = {
    "none": {"reset_optim": "none", **NEW_ADAM},
    "states": {"reset_optim": "states", **NEW_ADAM},
    "keep_states": {"reset_optim": "keep_states", "adam_beta2": 0.98, **NEW_ADAM},
    "all": {"reset_optim": "all", **NEW_ADAM},
    "sgd": {"reset_optim": "all", "max_grad_norm": 0.5, **NEW_SGD},
    "sgd-by-sentence": {"reset_optim": "all", "normalization": "sents", **NEW_SGD},
    "frozen-encoder": {"reset_optim": "states", "freeze_encoder": True},
    "frozen-decoder": {"reset_optim": "states", "freeze_decoder": True},
    "averaged": {"reset_optim": "all", "average_decay": 0.7, **NEW_ADAM},
}


def write_corpus(sample: Path, folder: Path, first_line: int) -> dict:
    """Returns the options that train on all of it in each update."""
    for side in ("en", "de"):
        lines = (sample / f"test.{side}").read_text("utf-8").splitlines()[first_line:][:PAIRS]
        (folder / side).write_text("\n".join(lines) + "\n", "utf-8")
        counts = collections.Counter(" ".join(lines).split()).most_common()
        (folder / f"vocab.{side}").write_text("".join(f"{w}\t{n}\n" for w, n in counts), "utf-8")
    paths = {"path_src": str(folder / "en"), "path_tgt": str(folder / "de")}
    return {
        "data": json.dumps({"corpus": paths}),
        "src_vocab": folder / "vocab.en",
        "tgt_vocab": folder / "vocab.de",
        "batch_type": "sents",
        "batch_size": PAIRS,
        "bucket_size": PAIRS,
        "num_workers": 0,
        "dropout": 0,
        "attention_dropout": 0,
        "normalization": "tokens",
        "label_smoothing": 0.1,
        "seed": 1,
        "save_format": "pytorch",
        "report_every": 1,
    }


def train(onmt: Program, options: dict, name: str = "ours", status: int = 0) -> str:
    words = arguments({**options, "save_model": name, "threads": 1})
    return onmt("train", *words, status=status).stderr


@pytest.fixture
def start(once, sample) -> Path:
    """A .pt with Adam's state, from our own recipe, whose schedule OpenNMT-py lacks."""

    def make(folder: Path) -> None:
        recipe = {"preset": "tiny", "warmup_steps": 12, "train_steps": FIRST_STEPS, **SHAPE}
        recipe |= {"average_decay": 0}  # a .pt has no room for both the weights and their average
        recipe |= {"weight_decay": 0}  # which OpenNMT-py lacks
        # A key bias has no gradient, so Adam would magnify its rounding errors.
        recipe |= {"add_qkvbias=false": True, "share_decoder_embeddings=false": True}
        train(Program("onmt", folder), write_corpus(sample, folder, 0) | recipe, "m")

    return once("train_from", make) / f"m_step_{FIRST_STEPS}.pt"


@pytest.fixture
def options(sample, start, tmp_path) -> dict:
    return write_corpus(sample, tmp_path, 0) | {"train_from": start}


def weights(path: Path) -> dict:
    import torch

    checkpoint = torch.load(path)
    tensors = {name: value for name, value in checkpoint["model"].items() if ".pe." not in name}
    return tensors | {f"generator.{name}": value for name, value in checkpoint["generator"].items()}


def assert_same_updates(before: Path, ours: Path, theirs: Path) -> None:
    """Each tensor moved as theirs did, within 1% of that move; a frozen one not at all."""
    old, left, right = weights(before), weights(ours), weights(theirs)
    assert not right["generator.bias"].equal(old["generator.bias"])
    for name in old:
        assert (left[name] - right[name]).norm() <= 0.01 * (right[name] - old[name]).norm(), name


def reports(path: Path, key: str) -> list:
    return [json.loads(line)[key] for line in path.read_text().splitlines()]


@pytest.mark.parametrize("case", CONTINUATIONS)
def test_updates_equal_opennmts(case, onmt, options, start, tmp_path):
    options |= CONTINUATIONS[case]
    last = options["train_steps"] = 5 + (0 if options["reset_optim"] == "all" else FIRST_STEPS)
    log = train(onmt, options)
    assert ("-learning_rate stays" in log) == (case in ("none", "states"))
    OpenNmt().train(options | {"save_model": tmp_path / "theirs"})
    assert_same_updates(
        start, tmp_path / f"ours_step_{last}.pt", tmp_path / f"theirs_step_{last}.pt"
    )


def test_our_schedule_goes_on_in_opennmt(onmt, options, start, tmp_path):
    options |= {"train_steps": 15}
    OpenNmt().train(options | {"save_model": tmp_path / "theirs"})
    train(onmt, options | {"train_from": start.with_suffix(".safetensors"), "preset": "none"})
    assert_same_updates(start, tmp_path / "ours_step_15.pt", tmp_path / "theirs_step_15.pt")


def test_frozen_embeddings_stay(onmt, options, start, tmp_path):
    options |= {"freeze_word_vecs_enc": True, "freeze_word_vecs_dec": True, "train_steps": 12}
    train(onmt, options)
    before, after = weights(start), weights(tmp_path / "ours_step_12.pt")
    assert {name for name in before if before[name].equal(after[name])} == {
        SOURCE_TABLE,
        TARGET_TABLE,
    }


def test_a_new_vocabulary_keeps_the_rows_of_known_tokens(onmt, sample, start, tmp_path):
    import torch

    options = write_corpus(sample, tmp_path, PAIRS) | {"train_from": start, "update_vocab": True}
    assert "-reset_optim" in train(onmt, options, status=2)
    options |= {"reset_optim": "all", "learning_rate": 0, "train_steps": 1}
    train(onmt, options)
    OpenNmt().train(options | {"save_model": tmp_path / "theirs"})
    paths = [tmp_path / "ours_step_1.pt", tmp_path / "theirs_step_1.pt"]
    old, ours, theirs = (torch.load(path)["vocab"] for path in (start, *paths))
    assert ours == theirs
    left, right = map(weights, paths)
    for name, side in {SOURCE_TABLE: "src", TARGET_TABLE: "tgt", "generator.weight": "tgt"}.items():
        known = torch.tensor([token in old[side] for token in ours[side]])
        assert left[name][known].equal(right[name][known])
        assert len(left[name][~known].unique(dim=0)) == (~known).sum() > 1
    assert left["generator.bias"][known].equal(right["generator.bias"][known])


def test_an_optimiser_that_we_lack_can_be_left_behind(onmt, options, start, tmp_path):
    import torch

    checkpoint = torch.load(start)
    checkpoint["opt"].optim = "adagrad"
    torch.save(checkpoint, tmp_path / "adagrad.pt")
    options |= {"train_from": tmp_path / "adagrad.pt", "train_steps": 11}
    assert "-reset_optim all" in train(onmt, options, status=2)
    train(onmt, options | {"reset_optim": "all", **NEW_ADAM})


def test_accumulated_batches_act_as_one(onmt, options, start, tmp_path):
    options |= {"train_steps": 14}
    train(onmt, options, "whole")
    train(onmt, options | {"batch_size": PAIRS // 3, "accum_count": 3})
    assert_same_updates(start, tmp_path / "ours_step_14.pt", tmp_path / "whole_step_14.pt")

    train(onmt, options | {"batch_size": 4, "accum_count": "1,3", "accum_steps": "0,12"}, "steps")
    assert reports(tmp_path / "steps_metrics.jsonl", "sentences") == [4, 4, 12, 12]


@pytest.mark.parametrize("kind", ["dropout", "attention_dropout"])
def test_a_dropout_rate_applies_after_its_step(kind, onmt, options, tmp_path):
    """At a rate of 0 the weights stay, so only dropout can change the loss."""
    options |= {"reset_optim": "all", "learning_rate": 0, "dropout_steps": "0,2,4", kind: "0,0.5,0"}
    train(onmt, options | {"train_steps": 3})
    train(onmt, options | {"train_steps": 6})  # continues in the middle of a stage
    losses = reports(tmp_path / "ours_metrics.jsonl", "xent")
    unchanged = [loss == pytest.approx(losses[0], abs=1e-5) for loss in losses]
    assert unchanged == [True, True, False, False, True, True]
