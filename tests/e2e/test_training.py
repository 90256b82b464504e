"""What a run computes and reports, checked against other commands and against other runs."""

import json
import re

import numpy as np
import pytest
from safetensors.numpy import load_file


@pytest.fixture
def train(onmt, sample):
    """train(name, options) runs a model none of whose sizes is a multiple of 8; returns the log."""

    def run(name: str, options: str, pairs: str = "train") -> str:
        recipe = "-preset tiny -layers 1 -hidden_size 30 -heads 3 -transformer_ff 44 -seed 3"
        recipe += " -vocab_size 400 -warmup_steps 10 -tokens_per_update 600 -threads 1"
        files = ["-train_src", sample / f"{pairs}.en", "-train_tgt", sample / f"{pairs}.de"]
        files += ["-valid_src", sample / "valid.en", "-valid_tgt", sample / "valid.de"]
        return onmt("train", *files, *recipe.split(), "-save_model", name, *options.split()).stderr

    return run


def records(folder, name: str, kind: str) -> list[dict]:
    rows = map(json.loads, (folder / f"{name}_metrics.jsonl").read_text().splitlines())
    return [row for row in rows if row["kind"] == kind]


def scored_xent(onmt, sample, model: str) -> float:
    files = ["-src", sample / "valid.en", "-tgt", sample / "valid.de"]
    rows = [line.split("\t") for line in onmt("score", "-model", model, *files).stdout.splitlines()]
    return -sum(float(row[0]) for row in rows) / sum(int(row[1]) for row in rows)


def test_validation_equals_what_the_saved_model_scores(train, onmt, sample, tmp_path):
    log = train("m", "-train_steps 150 -dropout 0 -learning_rate 0.03 -valid_metrics BLEU chrF")
    valid = records(tmp_path, "m", "valid")[-1]
    assert valid["xent"] == pytest.approx(scored_xent(onmt, sample, "m"), abs=1e-3)
    greedy = onmt("translate", "-model", "m", "-src", sample / "valid.en", "-beam_size", 1).stdout
    sacrebleu = pytest.importorskip("sacrebleu")
    references = [(sample / "valid.de").read_text().splitlines()]
    assert valid["chrf"] > 10
    assert valid["chrf"] == pytest.approx(
        sacrebleu.corpus_chrf(greedy.splitlines(), references).score, abs=0.5
    )
    assert valid["bleu"] == pytest.approx(
        sacrebleu.corpus_bleu(greedy.splitlines(), references).score, abs=0.5
    )

    reports = records(tmp_path, "m", "train")
    logged = re.findall(r"INFO\] Step +(\d+)/ +150; acc: [\d.]+; ppl: +([\d.]+); xent: ", log)
    assert [int(step) for step, _ in logged] == [row["step"] for row in reports] == [50, 100, 150]
    for (_, perplexity), row in zip(logged, reports, strict=True):
        assert float(perplexity) == pytest.approx(np.exp(row["xent"]), abs=0.06)
        shares = [
            row[name] for name in ("data_wait", "compute", "exchange", "validation", "saving")
        ]
        assert sum(shares) == pytest.approx(1)
        assert 0.9 * 600 * 50 < row["tgt_tokens"] <= 600 * 50


@pytest.mark.parametrize("change", ["-micro_batch_tokens 64", "-threads 2", "-threads 3"])
def test_how_an_update_is_cut_up_changes_only_rounding(change, train, tmp_path):
    sgd = "-optim sgd -decay_method none -learning_rate 0.5 -dropout 0.2 -attention_dropout 0.1"
    train("whole", f"{sgd} -train_steps 12 -report_every 1")
    train("cut", f"{sgd} -train_steps 12 -report_every 1 {change}")
    losses = [
        [row["xent"] for row in records(tmp_path, name, "train")] for name in ("whole", "cut")
    ]
    assert losses[0][-1] < losses[0][0] - 0.3
    assert losses[1] == pytest.approx(losses[0], abs=1e-3)
    whole, cut = (load_file(tmp_path / f"{name}_last.safetensors") for name in ("whole", "cut"))
    for name, tensor in whole.items():
        if tensor.dtype == np.float32:
            np.testing.assert_allclose(cut[name], tensor, atol=1e-3, err_msg=name)


def test_rdrop_without_dropout_is_plain_training(train, tmp_path):
    def losses(name: str, options: str) -> list[float]:
        train(name, f"-train_steps 20 -report_every 1 {options}")
        return [row["xent"] for row in records(tmp_path, name, "train")]

    plain = losses("plain", "-dropout 0")
    assert losses("twins", "-dropout 0 -rdrop_alpha 5") == pytest.approx(plain, abs=1e-3)
    strong = losses("strong", "-dropout 0.3 -rdrop_alpha 50")
    weak = losses("weak", "-dropout 0.3 -rdrop_alpha 0.001")
    late = losses("late", "-dropout 0.3 -rdrop_alpha 50 -rdrop_start_step 10")
    never = losses("never", "-dropout 0.3")
    assert late[:10] == never[:10]
    assert late[10] != never[10]
    assert strong[0] == pytest.approx(weak[0])
    assert strong[-1] > weak[-1] + 0.01


def test_the_saved_weights_are_the_moving_average(train, tmp_path):
    train("plain", "-train_steps 4 -save_checkpoint_steps 1 -average_decay 0")
    train("averaged", "-train_steps 4 -average_decay 0.7")
    name = "generator.bias"
    steps = [load_file(tmp_path / f"plain_step_{step}.safetensors")[name] for step in range(1, 5)]
    expected = steps[0]
    for share, weights in zip([9 / 12, 0.7, 0.7], steps[1:], strict=True):
        expected = (1 - share) * expected + share * weights
    assert not np.allclose(expected, steps[-1], atol=1e-5)
    saved = load_file(tmp_path / "averaged_last.safetensors")[name]
    np.testing.assert_allclose(saved, expected, atol=1e-6)


def test_a_tiny_model_carries_its_search_options(train, onmt, sample, tmp_path):
    for language in ("en", "de"):
        (tmp_path / language).write_bytes((sample / f"train.{language}").read_bytes() * 8)
    train("m", "-train_steps 100 -dropout 0 -learning_rate 0.03 -train_src en -train_tgt de")

    def lines(options: str) -> list[str]:
        arguments = ["-model", "m", "-src", sample / "valid.en", "-threads", 1, *options.split()]
        return onmt("translate", *arguments).stdout.splitlines()

    assert lines("") == lines("-beam_patience 0 -alpha 1.25 -n_best 5")[::5]
    assert lines("") != lines("-beam_patience 0 -alpha 1")


def test_an_overfitting_run_stops_and_keeps_its_best(train, onmt, sample, tmp_path):
    options = "-dropout 0 -label_smoothing 0 -learning_rate 0.02 -valid_steps 20 -early_stopping 2"
    log = train("m", f"{options} -save_checkpoint_steps 20 -keep_checkpoint 1", pairs="test")
    validations = records(tmp_path, "m", "valid")
    best = min(validations, key=lambda row: row["xent"])
    assert validations[-1]["step"] == best["step"] + 40
    assert f"Best model found at step {best['step']}\n" in log
    assert scored_xent(onmt, sample, "m") == pytest.approx(best["xent"], abs=1e-3)
    assert scored_xent(onmt, sample, "m_last.safetensors") > best["xent"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "-enc_layers 4 -dec_layers 4 -hidden_size 128 -heads 4 -transformer_ff 256"),
        ("-preset base", "-enc_layers 6 -dec_layers 6 -hidden_size 512 -heads 8"),
        ("-preset big -layers 2", "-enc_layers 2 -dec_layers 2 -hidden_size 1024 -heads 16"),
        ("-batch_size 2000", "-batch_size 2000 -batch_type tokens -accum_count 1"),
        ("-encoder_type transformer -heads 4", "-optim sgd -learning_rate 1 -decay_method none"),
    ],
)
def test_presets_and_what_overrides_them(options, expected, onmt, sample):
    files = ["-train_src", sample / "valid.en", "-train_tgt", sample / "valid.de"]
    assert expected in onmt("check", *files, *options.split()).stdout
