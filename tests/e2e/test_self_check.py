"""A GPU with nothing but -gpuid: its default precision, its self-check, and what tune keeps."""

import json
import re

import pytest
import yaml
from small_runs import losses, traced, train_command, weight_distance

CHECKED = {"gpuid": 1, "model_dtype": None, "self_check": "true", "train_steps": 1}
PASSED = "Self-check of GPU 1"


def faults(names):
    return {"ONMT_VGPU_FAULTS": names}


def test_the_readmes_commands_run_in_fp16_on_two_cards(vgpu, shared, tmp_path):
    raw = shared / "data/multi30k/raw"
    for side in ("en", "de"):
        for part, count in (("train", 1500), ("val", 3), ("test2016", 16)):
            lines = (raw / f"{part}.{side}").read_text().splitlines(keepends=True)
            (tmp_path / f"{part}.{side}").write_text("".join(lines[:count]))
    env = {"ONMT_VGPU_DEVICES": 2, "ONMT_VGPU_ARCH": 90, "ONMT_VGPU_TRACE": "trace.json"}
    train = """train -train_src train.en -train_tgt train.de -valid_src val.en -valid_tgt val.de
        -save_model run/ende -gpuid 1,2"""
    translate = "translate -model run/ende -src test2016.en -output test.de -gpuid 1,2"
    # Only the amount of work is cut down, to what an emulator can do.
    little = "-train_steps 2 -tokens_per_update 128 -layers 1 -vocab_size 1000 -valid_samples 0"
    for command in (
        f"{train} {little} -max_train_length 40 -valid_metrics none",
        f"{translate} -max_length 2",
    ):
        log = vgpu(*command.split(), env=env).stderr
        for card in traced(tmp_path / "trace.json").values():
            assert card["gemms"] == card["gemms_half"] > 0
            assert card["gemms_unaligned"] == 0
            assert card["graph_launches"] > 0
        if command.startswith("train"):
            assert "Tensor Cores: 100.0% of fp16 GEMM work" in log
            assert log.count("Self-check of") == 1
    assert (tmp_path / "test.de").read_text().count("\n") == 16


def test_a_run_keeps_its_precision_and_an_opennmt_recipe_its_default(onmt, vgpu):
    plain = {"gpuid": 1, "model_dtype": None}
    vgpu(*train_command("bf16", gpuid=1, model_dtype="bf16", train_steps=1))
    assert "% of bf16 GEMM" in vgpu(*train_command("bf16", **plain, train_steps=2)).stderr
    onmt(*train_command("cpu", train_steps=1))
    assert "% of fp32 GEMM" in vgpu(*train_command("cpu", **plain, train_steps=2)).stderr
    log = vgpu(*train_command("recipe", **plain, preset="none", train_steps=1)).stderr
    assert "% of fp32 GEMM" in log
    assert re.search(r"WARNING\] An OpenNMT-py recipe trains in fp32.*-model_dtype fp16", log)


def test_the_check_runs_once_for_each_kind_of_card_and_changes_nothing(vgpu, tmp_path):
    logs = [
        vgpu(*train_command("m", **CHECKED | {"train_steps": steps}), env={"ONMT_VGPU_ARCH": arch})
        for steps, arch in ((1, 80), (2, 80), (3, 120), (4, 80))
    ]
    assert [ended.stderr.count(PASSED) for ended in logs] == [1, 0, 1, 0]
    compared, operations = re.search(
        r"(\d+) of an update's (\d+) operations", logs[0].stderr
    ).groups()
    assert compared == operations
    assert "a replayed graph gives the same" in logs[0].stderr
    unchecked = CHECKED | {"self_check": "false", "train_steps": 4}
    assert PASSED not in vgpu(*train_command("unchecked", **unchecked)).stderr
    assert losses(tmp_path / "m") == losses(tmp_path / "unchecked")
    assert weight_distance(tmp_path / "m", tmp_path / "unchecked") == 0


@pytest.mark.parametrize(
    "recipe",
    [
        {"model_dtype": "bf16", "optim": "adam", "rdrop_alpha": 1, "max_relative_positions": -1},
        {"model_dtype": "fp32", "max_relative_positions": 4, "pos_ffn_activation_fn": "gated-gelu"},
        {"optim": "adafactor", "lora_layers": "all", "layer_norm": "rms"},
    ],
    ids=["bf16", "fp32", "lora"],
)
def test_a_sound_card_passes_with_every_operation_compared(vgpu, recipe):
    log = vgpu(*train_command("m", **CHECKED | recipe | {"max_train_length": 40})).stderr
    assert re.search(r" (\d+) of an update's \1 operations agree", log), log


@pytest.mark.parametrize(
    ("fault", "finding", "switch"),
    [
        ("wrong_gemm", r"the GEMM \d+ x \d+ x \d+ .* known answer", "-gemm_epilogues false"),
        ("wrong_kernel=mma_attention_backward", "'d_q' of attention_backward", "-model_dtype fp32"),
        ("wrong_kernel=cross_entropy", "of output_loss", "-model_dtype fp32"),
        ("wrong_kernel=apply_update", "'master' of update", "another card"),
        ("wrong_replay", "replayed from a CUDA graph", "-cuda_graphs false"),
    ],
)
def test_a_wrong_card_stops_the_run_before_it_saves(vgpu, tmp_path, fault, finding, switch):
    log = vgpu(*train_command("m", **CHECKED), env=faults(fault), status=3).stderr
    assert re.search(f"failed its self-check: .*{finding}.* Try .*{switch}", log), log
    assert not list(tmp_path.iterdir())


def test_devices_checks_decoding_too(vgpu):
    assert "decoding agrees" in vgpu("devices", "-gpuid", 1, env={"ONMT_VGPU_ARCH": 100}).stdout
    ended = vgpu("devices", "-gpuid", 1, env=faults("wrong_kernel=cached_attention"), status=3)
    assert "failed its self-check: decoding" in ended.stderr


def test_tune_keeps_the_fastest_gemms_and_the_run_resumes_exactly(vgpu, tmp_path):
    options = train_command("m", gpuid=1, model_dtype=None, train_steps=None)[1:]
    vgpu("tune", *options, "-budget", "0.01", "-tuned_config", "fast.yaml")
    choices = yaml.safe_load((tmp_path / "fast.yaml").read_text())["gemm_choices"]
    # By the stand-in's table: tile 18 for an input's gradient, and tile 20 for a weight's.
    ways = {(re.search("-(NN|NT|TN)-", word)[1], word.split(".")[1]) for word in choices}
    assert ways == {("NN", "18"), ("TN", "20")}
    assert all(":fused" in word for word in choices if "biasgrad" in word)

    tuned = ["train", "-config", "fast.yaml", "-save_model"]
    vgpu(*tuned, "whole", "-train_steps", 4)
    assert PASSED in vgpu(*tuned, "parts", "-train_steps", 2, "-self_check").stderr
    # The checkpoint alone carries the choices on.
    vgpu(*train_command("parts", gpuid=1, model_dtype=None))
    vgpu(*tuned, "untuned", "-train_steps", 4, "-gemm_choices", "none")
    assert weight_distance(tmp_path / "whole", tmp_path / "parts") == 0
    assert 0 < weight_distance(tmp_path / "whole", tmp_path / "untuned") < 0.01
    moved = vgpu(*tuned, "parts", "-train_steps", 5, env={"ONMT_VGPU_ARCH": 90})
    assert "-gemm_choices has no effect on GPU 1" in moved.stderr


def test_bench_scales_the_loss_as_training_does(vgpu):
    options = train_command(None, gpuid=1, model_dtype=None, train_steps=None)[1:]
    result = json.loads(vgpu("bench", *options, "-budget", "0.01", "-json").stdout)
    assert (result["dtype"], result["skipped_updates"]) == ("fp16", 0)
    assert result["loss_scale"] >= 1024
    assert 0 < result["xent"] < result["first_xent"]


def test_a_share_of_the_memory_holds_where_nvml_hides_the_total(vgpu):
    command = train_command("m", gpuid=1, gpu_memory=0.01)
    log = vgpu(*command, env=faults("hidden_memory"), status=3).stderr
    assert "-gpu_memory allows 409 MiB" in log


def test_the_start_of_nccl_does_not_count_against_the_timeout(vgpu):
    env = faults("slow_nccl_start") | {"ONMT_VGPU_DEVICES": 2}
    report = vgpu("devices", "-gpuid", "1,2", "-timeout", 1, "-self_check=false", env=env).stdout
    assert "passed: all-reduce" in report
