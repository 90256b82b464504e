"""-cooldown, -train_time, and the count of a run's work."""

import re

import pytest
from lib.training_runs import PAUSED
from small_run import SmallRun

COOLING = "-decay_method constant -learning_rate 0.01 -warmup_steps 4 -cooldown 0.5 -report_every 1"


def rates(run: SmallRun) -> dict[int, float]:
    """By the update that used each."""
    return {row["step"] + 1: row["learning_rate"] for row in run.metrics()}


def test_the_rate_cools_to_zero_and_the_run_can_be_extended(onmt):
    run, interrupted = SmallRun(onmt, "run", COOLING), SmallRun(onmt, "interrupted", COOLING)
    run.train("-train_steps 18")
    expected = [0.005, 0.0075] + [0.01] * 6 + [0.001 * left for left in range(9, -1, -1)]
    assert list(rates(run).values()) == pytest.approx(expected)
    assert "warms up again" in run.train("-train_steps 60")
    assert [rates(run)[step] for step in (20, 21, 22, 30)] == pytest.approx(
        [6e-3, 8.5e-3, 0.01, 0.01]
    )
    assert rates(run)[61] == 0

    for steps in (18, 60):
        for _ in range(2):
            interrupted.train(f"-train_steps {steps} -max_time 0.001s", status=PAUSED)
        assert "warms up again" not in interrupted.train(f"-train_steps {steps}")
    interrupted.assert_equals(run)


def test_a_run_extended_before_its_cooldown_equals_a_longer_one(onmt):
    run, longer = SmallRun(onmt, "run", COOLING), SmallRun(onmt, "longer", COOLING)
    run.train("-train_steps 10 -max_time 0.001s", status=PAUSED)
    for each in (run, longer):
        each.train("-train_steps 20")
    run.assert_equals(longer)


def test_a_cooldown_needs_an_end(onmt):
    assert "-cooldown needs" in SmallRun(onmt).refusal("-cooldown 0.2 -train_steps 0")


def test_a_presets_cooldown_that_cannot_finish_is_named(onmt):
    run = SmallRun(onmt)
    run.train("-train_steps 2")
    assert "rate stays at its peak" in run.train("-train_steps 0 -max_epochs 1")
    stalled = SmallRun(onmt, "stalled", "-learning_rate 0 -train_steps 999 -early_stopping 1")
    assert "before its -cooldown" in stalled.train()


def test_train_from_a_cooled_model_warms_up_again(onmt):
    SmallRun(onmt, "first", COOLING).train("-train_steps 18")
    run = SmallRun(onmt, "second", COOLING)
    run.train("-train_from first/m_step_18.safetensors -train_steps 60")
    assert [rates(run)[step] for step in (20, 21, 22)] == pytest.approx([6e-3, 8.5e-3, 0.01])


def test_a_kept_optimiser_gets_no_cooldown_from_a_preset(onmt, root):
    old = root / "tests/e2e/format_1"
    files = ["-train_src", old / "train.en", "-train_tgt", old / "train.de", "-save_model", "m"]
    start = ["-train_from", old / "m_step_3.safetensors", "-preset", "tiny", "-train_steps", 4]
    log = onmt("train", *files, *start).stderr
    assert "Recipe: -optim adam" in log and "-cooldown" not in log


def test_train_time_becomes_a_plan_that_resumes_exactly(onmt, tmp_path):
    (tmp_path / "config").write_text("train_steps: 1\n")
    options = f"{COOLING} -valid_steps 50"
    run = SmallRun(onmt, "run", f"{options} -config config -train_time 1s")
    # However slow the machine is, the first job makes one update and no more.
    first = run.train("-max_time 0.001s", status=None)
    steps = int(re.search(r"the plan is -train_steps (\d+)", first)[1])
    log = run.train()
    assert "the plan is" not in log and "WARNING" not in log and f"finished at step {steps}" in log
    planned = SmallRun(onmt, "planned", f"{options} -train_steps {steps}")
    planned.train()
    run.assert_equals(planned)
    assert steps == 1 or "raise -train_time" in run.train()

    assert f"finished at step {steps + 2}" in run.train(f"-train_steps {steps + 2}")
    log = run.train("-train_time 15s -max_time 0.001s", status=PAUSED)
    assert int(re.search(r"the plan is -train_steps (\d+)", log)[1]) > steps + 2


def test_work_is_that_of_the_models_gemms_over_all_jobs(onmt):
    options = "-optim adam -report_every 1 -train_steps 6 -valid_steps 2 -valid_metrics BLEU"
    run, unbroken = SmallRun(onmt, "run", options), SmallRun(onmt, "unbroken", options)
    run.train("-train_steps 3")
    log = run.train()
    unbroken.train("-valid_steps 0")
    assert [row["flop"] for row in run.metrics()] == [row["flop"] for row in unbroken.metrics()]

    # A weight costs 6 FLOP per token that meets it. Rows are padded, which adds a little.
    width, inner, words = 16, 32, 400
    source = sum(
        row["src_tokens_per_s"] / row["tgt_tokens_per_s"] * row["tgt_tokens"]
        for row in run.metrics()
    )
    target = sum(row["tgt_tokens"] for row in run.metrics())
    per_layer = 6 * width**2 + 2 * width * inner
    expected = 6 * (source * per_layer + target * (per_layer + width * words))
    flop = run.metrics()[-1]["flop"]
    assert expected <= flop < 1.1 * expected
    assert f"Work: {flop / 1e9:.3g} GFLOP" in log
