"""Threads and instructions change only rounding, and a run repeats bit for bit with the same."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from small_run import SmallRun

# Updates large enough for a micro-batch per thread. With plain SGD a lost gradient would show.
RECIPE = (
    "-batch_type tokens -batch_size 1024 -micro_batch_tokens 256 -train_steps 8 -dropout 0.2 "
    "-accum_count 1 -bucket_size 300 -optim sgd -decay_method none -learning_rate 0.5"
)


def trained(onmt, name: str, options: str) -> SmallRun:
    run = SmallRun(onmt, name, f"{RECIPE} {options}")
    run.train()
    return run


# Three threads each take their own sentences; there are too few for sixteen, which share them all.
@pytest.mark.parametrize("threads", [3, 16])
def test_threads_train_the_same_model(onmt, threads):
    one, many = trained(onmt, "one", "-threads 1"), trained(onmt, "many", f"-threads {threads}")
    expected, actual = load_file(one.file("step_8")), load_file(many.file("step_8"))
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, atol=2e-3, err_msg=name)
    for ours, theirs in zip(many.metrics(), one.metrics(), strict=True):
        assert ours["xent"] == pytest.approx(theirs["xent"], rel=1e-3)


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_a_run_on_several_threads_continues_exactly(onmt, dtype):
    options = f"-threads 3 -model_dtype {dtype}"
    broken = SmallRun(onmt, "broken", f"{RECIPE} {options}")
    broken.train("-train_steps 4")
    broken.train()
    broken.assert_same_tensors(trained(onmt, "whole", options))


def test_the_instructions_can_be_limited_and_are_logged(onmt, monkeypatch):
    best = trained(onmt, "best", "-threads 2")
    monkeypatch.setenv("ONMT_INSTRUCTIONS", "baseline")
    limited = SmallRun(onmt, "limited", f"{RECIPE} -threads 2")
    assert "CPU (2 threads, 128-bit vectors)" in limited.train()
    for ours, theirs in zip(limited.metrics(), best.metrics(), strict=True):
        assert ours["xent"] == pytest.approx(theirs["xent"], rel=1e-3)

    monkeypatch.setenv("ONMT_INSTRUCTIONS", "avx3")
    log = SmallRun(onmt, "refused", RECIPE).train(status=2)
    assert "ONMT_INSTRUCTIONS is 'avx3'" in log
