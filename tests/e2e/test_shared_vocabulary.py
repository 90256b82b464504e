"""-vocab_from: new models with an earlier model's tokens."""

import json
import re

import pytest

QUICK = ["-layers", "1", "-hidden_size", "16", "-train_steps", "2", "-threads", "1", "-seed", "1"]


@pytest.fixture
def train(onmt, sample):
    def run(name, *options, part="test", sides=("en", "de"), status=0):
        source, target = (sample / f"{part}.{side}" for side in sides)
        files = ["-train_src", source, "-train_tgt", target, "-save_model", name]
        return onmt("train", *files, *QUICK, *options, status=status).stderr

    return run


def test_a_model_of_other_text_and_direction_gets_the_same_ids(onmt, train, sample):
    train("reverse", "-add_tokens", "<bt>", part="valid", sides=("de", "en"))
    train("forward", "-vocab_from", "reverse")
    train("own")
    text = "<bt> " + (sample / "train.en").read_text("utf-8")

    def ids(model):
        return onmt("tokenize", "-model", model, "-ids", stdin=text).stdout

    assert ids("forward") == ids("reverse") != ids("own")
    onmt("translate", "-model", "forward", "reverse", stdin="A dog.\n")
    onmt("translate", "-model", "own", "reverse", stdin="A dog.\n", status=2)


def test_the_run_continues_without_the_model_that_it_borrowed_from(train, tmp_path):
    train("old/m")
    train("new", "-vocab_from", "old/m")
    (tmp_path / "old").rename(tmp_path / "gone")
    assert "finished at step 4" in train("new", "-vocab_from", "old/m", "-train_steps", 4)


def test_the_sides_take_the_new_runs_languages(onmt, train):
    train("reverse", "-src_lang", "de", "-tgt_lang", "en", sides=("de", "en"))
    train("forward", "-vocab_from", "reverse", "-src_lang", "en", "-tgt_lang", "de")
    log = onmt("translate", "-model", "forward", "-tgt_lang", "en", stdin="A dog.\n").stderr
    assert "the model was trained for de" in log


def test_the_origins_prefix_stays_behind(onmt, train):
    train("old", "-transforms", "prefix", "-src_prefix", "<x>")
    train("new", "-vocab_from", "old")
    old, new = (onmt("tokenize", "-model", m, stdin="A dog.\n").stdout for m in ("old", "new"))
    assert old == f"<x> {new}"


def test_a_tag_that_the_vocabulary_lacks_is_named_with_its_cure(onmt, train, sample):
    train("old")
    corpus = {"path_src": str(sample / "test.en"), "path_tgt": str(sample / "test.de")}
    data = {"tagged": corpus | {"transforms": ["prefix"], "src_prefix": "<bt>"}}
    options = ["-data", json.dumps(data), "-vocab_from", "old", "-save_model", "new", *QUICK]
    assert re.search("WARNING.*<bt>.*-add_tokens", onmt("train", *options).stderr)


def test_other_sources_of_a_vocabulary_are_refused(train, sample_model, marian_folder):
    for rival in (["-train_from", sample_model], ["-add_tokens", "<x>"]):
        assert rival[0] in train("m", "-vocab_from", sample_model, *rival, status=2)
    assert "-train_from" in train("m", "-vocab_from", marian_folder(False), status=2)
    assert "-vocab_size has no effect" in train(
        "m", "-vocab_from", sample_model, "-vocab_size", 700
    )
