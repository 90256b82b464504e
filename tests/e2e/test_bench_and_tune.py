"""`bench` and `tune`. Only counts and choices are checked, never a speed."""

import json
import re

import pytest
import yaml

WIDTH, FEED_FORWARD, WORDS = 32, 64, 400


@pytest.fixture
def options(sample) -> list:
    recipe = f"-preset tiny -layers 1 -hidden_size {WIDTH} -transformer_ff {FEED_FORWARD}"
    recipe += f" -vocab_size {WORDS} -optim adam -threads 1 -seed 1"
    return ["-train_src", sample / "train.en", "-train_tgt", sample / "train.de", *recipe.split()]


def test_bench_counts_the_models_work(onmt, options, tmp_path):
    result = json.loads(onmt("bench", *options, "-budget", "0.2", "-json").stdout)
    assert not list(tmp_path.iterdir())
    flops = {row["name"]: row["flops"] for row in result["operations"]}
    target = result["tgt_tokens_per_update"]
    source = target * result["src_tokens_per_s"] / result["tgt_tokens_per_s"]
    # Each side has six square matrices and the feed-forward pair: a source token meets the keys and
    # values of cross-attention, and a target token its queries and output.
    weights = 6 * WIDTH**2 + 2 * WIDTH * FEED_FORWARD
    for name in ("gemm", "gemm_input_gradient", "gemm_weight_gradient"):
        assert flops[name] == pytest.approx(2 * weights * (source + target), rel=0.05)
    assert flops["output_loss"] == pytest.approx(6 * WIDTH * WORDS * target, rel=0.05)
    assert {"attention", "attention_backward", "add_norm", "embed", "update"} <= set(flops)


@pytest.mark.parametrize(("dtype", "share"), [("fp16", 100), ("fp32", 0)])
def test_bench_tells_whether_tensor_cores_ran(dtype, share, vgpu, options):
    gpu = ["-gpuid", 1, "-model_dtype", dtype, "-tokens_per_update", 64, "-budget", "0.01"]
    table = vgpu("bench", *options, *gpu).stdout
    assert f"Tensor Cores: {share}.0% of GEMM work" in table
    assert re.search(r"^whole update +[\d.]+ +[\d.]+ +\d+%", table, re.MULTILINE)


def test_tune_writes_the_fastest_trial_and_keeps_the_recipe(onmt, options, tmp_path):
    poor = [*options, "-batch_type", "sents", "-batch_size", 1, "-accum_count", 64]
    log = onmt("tune", *poor, "-budget", 3, "-tuned_config", "fast.yaml").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["fast.yaml"]
    config = yaml.safe_load((tmp_path / "fast.yaml").read_text())
    for name, value in re.findall(r"-(\w+) (\w+)", re.search(r"Fastest: (.*);", log)[1]):
        assert str(config[name]) == value
    assert not {"budget", "tuned_config"} & set(config)

    def tokens_in_ten_updates(name, *arguments):
        onmt("train", *arguments, "-train_steps", 10, "-save_model", name)
        return json.loads((tmp_path / f"{name}_metrics.jsonl").read_text())["tgt_tokens"]

    tuned = tokens_in_ten_updates("tuned", "-config", "fast.yaml")
    assert tuned == pytest.approx(tokens_in_ten_updates("poor", *poor), rel=0.1)


def test_tune_reports_a_gpu_that_cannot_be_used(vgpu, options, tmp_path):
    arguments = ["-gpuid", 3, "-tuned_config", "fast.yaml"]
    result = vgpu("tune", *options, *arguments, env={"ONMT_VGPU_DEVICES": 2}, status=3)
    assert "-gpuid" in result.stderr
    assert not list(tmp_path.iterdir())
