"""Training on virtual cards, held to the CPU and to itself."""

import re

import pytest
from small_runs import (
    losses,
    metrics,
    short_validation,
    traced,
    train_command,
    weight_distance,
)

FOUR_CARDS = {"ONMT_VGPU_DEVICES": 4}
HALF = {"gpuid": 1, "model_dtype": "fp16"}


@pytest.mark.parametrize("arch", [75, 90])
def test_fp16_follows_the_cpu_at_odd_sizes(onmt, vgpu, tmp_path, arch):
    recipe = {"batch_size": 8, "batch_size_multiple": 8, "train_steps": 12, "report_every": 2}
    recipe |= short_validation(tmp_path)
    onmt(*train_command("cpu", **recipe))
    onmt(*train_command("start", **recipe | {"learning_rate": 1e-9, "train_steps": 1}))
    env = {"ONMT_VGPU_ARCH": arch, "ONMT_VGPU_TRACE": "trace.json"}
    log = vgpu(*train_command("gpu", **recipe, **HALF), env=env).stderr

    cpu, gpu = tmp_path / "cpu", tmp_path / "gpu"
    assert losses(cpu)[-1] < losses(cpu)[0] - 1
    assert losses(gpu) == pytest.approx(losses(cpu), abs=0.005)
    assert losses(gpu, "valid") == pytest.approx(losses(cpu, "valid"), abs=0.005)
    assert weight_distance(cpu, gpu) < 0.02 * weight_distance(cpu, tmp_path / "start")
    card = traced(tmp_path / "trace.json")[1]
    assert card["gemms"] == card["gemms_half"] > 0
    assert card["gemms_unaligned"] == 0
    assert "width 30 -> 32, head size 10 -> 16, feed-forward 50 -> 56" in log
    assert "Tensor Cores: 100.0% of fp16 GEMM work" in log
    assert re.search(r"TFLOP/s, \d+% of its peak; padding: [\d.]+% of rows", log)

    translate = ["translate", "-model", gpu, "-src", "valid.en", "-max_length", 6, "-beam_size", 1]
    on_cpu = onmt(*translate, "-threads", 1).stdout
    assert on_cpu.count("\n") == 6
    assert vgpu(*translate, "-gpuid", 1, "-precision", "fp32", env=env).stdout == on_cpu


def test_unlisted_cards_stay_untouched(vgpu, tmp_path):
    env = FOUR_CARDS | {"ONMT_VGPU_TRACE": "trace.json"}
    options = {"gpuid": "2,4", "model_dtype": "fp16", "train_steps": 2, "valid_samples": 2}
    options |= {"save_checkpoint_steps": 1, "max_train_length": 24} | short_validation(tmp_path)
    # Enough lines that both cards get some.
    (tmp_path / "input").write_text("The cat.\n" * 24)
    translate = ["translate", "-model", "m", "-src", "input", "-gpuid", "2,4", "-max_length", 2]
    for command in (train_command("m", **options), [*translate, "-beam_size", 1]):
        log = vgpu(*command, env=env).stderr
        cards = traced(tmp_path / "trace.json")
        assert [cards[gpuid]["contexts"] for gpuid in cards] == [0, 1, 0, 1]
        assert [cards[gpuid]["peak_bytes"] > 0 for gpuid in cards] == [False, True, False, True]
        assert re.findall(r"GPU (\d): Virtual A100.* GPU-\S+(\d)\n", log) == [
            ("2",) * 2,
            ("4",) * 2,
        ]
        if command[0] == "train":
            assert cards[2]["gemms"] > 0 and cards[4]["gemms"] > 0


def test_cards_and_accumulation_are_interchangeable(vgpu, tmp_path):
    recipe = {"batch_size": 1, "train_steps": 6} | short_validation(tmp_path)
    for cards, accumulation in (("1", 4), ("1,2", 2), ("all", 1)):
        command = train_command(accumulation, gpuid=cards, accum_count=accumulation, **recipe)
        vgpu(*command, env=FOUR_CARDS)
    one_card = tmp_path / "4"
    assert losses(one_card)[-1] < losses(one_card)[0] - 0.5
    for run in (tmp_path / "2", tmp_path / "1"):
        assert losses(run) == pytest.approx(losses(one_card), abs=1e-4)
        assert losses(run, "valid") == pytest.approx(losses(one_card, "valid"), abs=1e-4)
        assert weight_distance(run, one_card) < 1e-4


def test_buckets_leave_only_once_backward_has_filled_them(vgpu, tmp_path):
    # Over 4 Mi weights make two buckets. In reverse order a sum runs as early as it is allowed to.
    (tmp_path / "text").write_text("a b c\nd e\n")
    recipe = {"train_src": "text", "train_tgt": "text", "batch_size": 1, "train_steps": 1}
    recipe |= {"hidden_size": 512, "heads": 4, "transformer_ff": 512, "vocab_size": 300}
    env = FOUR_CARDS | {"ONMT_VGPU_ORDER": "reverse", "ONMT_VGPU_TRACE": "trace.json"}
    vgpu(*train_command("two", gpuid="1,2", **recipe), env=env)
    assert traced(tmp_path / "trace.json")[1]["graph_launches"] == 2
    vgpu(*train_command("one", accum_count=2, **recipe))
    assert weight_distance(tmp_path / "one", tmp_path / "two") < 1e-5


def test_one_recipe_continues_on_any_allocation(vgpu, tmp_path):
    recipe = {"batch_size": None, "batch_type": None, "tokens_per_update": 120}
    vgpu(*train_command("whole", gpuid=1, **recipe))
    vgpu(*train_command("moved", gpuid="1,2,3", **recipe, train_steps=2), env=FOUR_CARDS)
    log = vgpu(*train_command("moved", gpuid=1, micro_batch_tokens=40, **recipe)).stderr
    assert "Resuming" in log
    assert losses(tmp_path / "moved") == pytest.approx(losses(tmp_path / "whole"), abs=1e-4)
    assert weight_distance(tmp_path / "moved", tmp_path / "whole") < 1e-4


def test_replicas_skip_an_overflow_together(vgpu, tmp_path):
    # Only the replica with the long target overflows: all its gradients meet in one source token.
    (tmp_path / "source").write_text("a\nc\n")
    (tmp_path / "target").write_text("b " * 100 + "\nd\n")
    recipe = {"model_dtype": "fp16", "normalization": "sents", "learning_rate": 0.001}
    recipe |= {"train_src": "source", "train_tgt": "target", "batch_size": 1, "train_steps": 8}
    vgpu(*train_command("one", gpuid=1, accum_count=2, **recipe))
    vgpu(*train_command("two", gpuid="1,2", **recipe), env=FOUR_CARDS)
    one, two = tmp_path / "one", tmp_path / "two"
    skipped = [[record["skipped_updates"] for record in metrics(run)] for run in (one, two)]
    assert skipped[0] == skipped[1]
    assert 0 < skipped[0][-1] < 7
    # Between cards the gradients travel as bf16.
    assert losses(two) == pytest.approx(losses(one), abs=0.005)
    assert weight_distance(one, two) < 0.005


@pytest.mark.parametrize("cards", ["1", "1,2"])
def test_a_warm_step_is_a_replay_and_one_wait(vgpu, tmp_path, cards):
    for side in ("en", "de"):
        (tmp_path / side).write_text("a b c\n" * 64)
    recipe = {"train_src": "en", "train_tgt": "de", "gpuid": cards, "model_dtype": "fp16"}
    recipe |= {"optim": "adam", "learning_rate": 0.001, "max_grad_norm": 1, "report_every": 100}
    counts = []
    for steps in (3, 7):
        env = FOUR_CARDS | {"ONMT_VGPU_TRACE": "trace.json"}
        vgpu(*train_command(steps, **recipe, batch_size=2, train_steps=steps), env=env)
        counts.append(traced(tmp_path / "trace.json")[1])
    per_step = {name: (counts[1][name] - counts[0][name]) / 4 for name in counts[0]}
    assert per_step["gemms"] > 20
    assert per_step["graph_launches"] >= 1
    assert per_step["kernel_launches"] <= 10
    assert per_step["host_syncs"] <= 1
    assert per_step["peak_bytes"] == 0


def test_replay_equals_eager_execution_bit_for_bit(vgpu, tmp_path):
    recipe = HALF | {"optim": "adam", "learning_rate": 0.01, "batch_size": 2, "train_steps": 8}
    runs = {
        "replayed": ({}, {}),
        "eager": ({"cuda_graphs": "false"}, {}),
        "failed": ({}, {"ONMT_VGPU_FAULTS": "no_capture"}),
    }
    for name, (options, env) in runs.items():
        command = train_command(name, **recipe, **options)
        log = vgpu(*command, env=env | {"ONMT_VGPU_TRACE": "trace.json"}).stderr
        assert log.count("Running without CUDA graphs") == (name == "failed")
        assert (traced(tmp_path / "trace.json")[1]["graph_launches"] > 0) == (name == "replayed")
        assert losses(tmp_path / name) == losses(tmp_path / "replayed")
        assert weight_distance(tmp_path / name, tmp_path / "replayed") == 0


def test_a_resumed_run_on_two_cards_is_exact(vgpu, tmp_path):
    recipe = {"gpuid": "1,2", "model_dtype": "bf16", "optim": "adam", "learning_rate": 0.01}
    for name, steps in (("whole", 4), ("parts", 2), ("parts", 4)):
        vgpu(*train_command(name, **recipe, batch_size=2, train_steps=steps), env=FOUR_CARDS)
    assert weight_distance(tmp_path / "whole", tmp_path / "parts") == 0


def test_the_unfused_path_stands_in_for_epilogues(vgpu, tmp_path):
    vgpu(*train_command("fused", gpuid=1, train_steps=2))
    vgpu(*train_command("plain", gpuid=1, train_steps=2), env={"ONMT_VGPU_FAULTS": "no_epilogues"})
    assert weight_distance(tmp_path / "fused", tmp_path / "plain") < 1e-5


@pytest.mark.parametrize(
    ("dtype", "faults", "report"),
    [
        ("fp32", "", "0.0% of fp32 GEMM work, because fp32 does not use them; give -model_dtype"),
        ("fp16", "no_tensor_cores", "0.0% of fp16 GEMM work. The first without them: "),
    ],
)
def test_the_log_says_why_tensor_cores_are_idle(vgpu, dtype, faults, report):
    command = train_command("m", gpuid=1, model_dtype=dtype, train_steps=1)
    assert f"Tensor Cores: {report}" in vgpu(*command, env={"ONMT_VGPU_FAULTS": faults}).stderr


def test_auto_falls_back_when_long_sentences_find_no_cudnn(vgpu, tmp_path):
    (tmp_path / "long").write_text(("a " * 260 + "\n") * 2)
    recipe = HALF | {"train_src": "long", "train_tgt": "long", "batch_size": 1, "train_steps": 2}
    recipe |= {"attention_dropout": 0, "hidden_size": 8, "heads": 1, "transformer_ff": 8}
    env = {"ONMT_VGPU_ARCH": 90, "ONMT_VGPU_TRACE": "trace.json"}
    log = vgpu(*train_command("auto", **recipe, attention_backend="auto"), env=env).stderr
    assert log.count("our kernels run where cuDNN cannot: this program was built without") == 1
    assert traced(tmp_path / "trace.json")[1]["graph_launches"] > 0
    log = vgpu(*train_command("native", **recipe), env=env).stderr
    assert "cuDNN" not in log
    assert weight_distance(tmp_path / "auto", tmp_path / "native") == 0


@pytest.mark.parametrize(
    ("arch", "dtype", "reason"),
    [
        (75, "fp16", "needs sm_80"),
        (90, "fp32", "needs fp16 or bf16"),
        (90, "fp16", "without cuDNN"),
    ],
)
def test_explicit_cudnn_is_refused_where_it_cannot_run(vgpu, tmp_path, arch, dtype, reason):
    cudnn = {"attention_backend": "cudnn", "attention_dropout": 0}
    command = train_command("m", gpuid=1, model_dtype=dtype, **cudnn)
    assert reason in vgpu(*command, status=2, env={"ONMT_VGPU_ARCH": arch}).stderr
    assert not list(tmp_path.iterdir())


def test_gpu_memory_splits_batches_to_stay_within_its_limit(vgpu, tmp_path):
    wide = {"gpuid": 1, "transformer_ff": 4096, "hidden_size": 8, "heads": 1, "train_steps": 1}
    wide |= {"batch_size": 48, "max_train_length": 64}
    refusal = vgpu(*train_command("m", **wide, gpu_memory="600M"), status=3).stderr
    needed = 600 + int(re.search(r"Raise -gpu_memory by (\d+)M", refusal)[1])

    env = {"ONMT_VGPU_TRACE": "trace.json"}
    vgpu(*train_command("tight", **wide, gpu_memory=f"{needed}M"), env=env)
    tight = traced(tmp_path / "trace.json")[1]
    vgpu(*train_command("free", **wide), env=env)
    free = traced(tmp_path / "trace.json")[1]
    assert tight["peak_bytes"] < free["peak_bytes"]
    assert tight["peak_bytes"] + (576 << 20) <= needed << 20
    assert tight["gemms"] > free["gemms"]
    assert weight_distance(tmp_path / "tight", tmp_path / "free") < 1e-4


def test_a_stuck_card_is_named_within_the_deadline(vgpu):
    command = train_command("m", gpuid="1,2", timeout=3, batch_size=1)
    env = {"ONMT_VGPU_DEVICES": 2, "ONMT_VGPU_FAULTS": "stuck_card"}
    log = vgpu(*command, status=1, env=env, timeout=120).stderr
    assert re.search(r"no progress for 3 s \(-timeout\): rank 1 \(GPU-\S+2 on \S+\) is stuck", log)
