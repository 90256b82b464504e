"""Bad updates are skipped, a run of them rolls back, and only finite weights are saved."""

import re

import numpy as np
import pytest
from safetensors.numpy import load_file
from small_run import SmallRun

PLAIN_SGD = "-optim sgd -decay_method none -max_grad_norm 0 -learning_rate 0.1 -report_every 1"


def check_all_finite(run: SmallRun) -> None:
    for path in run.folder.glob("*.safetensors*"):
        assert all(np.isfinite(tensor).all() for tensor in load_file(path).values()), path


@pytest.mark.parametrize("rate", ["1e30", "1e38"])
@pytest.mark.parametrize("saves", [0, 1])
def test_a_hopeless_run_ends_with_advice(rate, saves, onmt):
    run = SmallRun(onmt, "run", f"{PLAIN_SGD} -train_steps 40 -save_checkpoint_steps {saves}")
    log = run.train(f"-learning_rate {rate} -max_rollbacks 2", status=1)
    assert re.findall(r"rollback (\d) of 2", log) == ["1", "2"]
    assert "Lower -learning_rate" in log.splitlines()[-1]
    check_all_finite(run)


def test_following_the_advice_saves_the_run(onmt):
    options = f"{PLAIN_SGD} -train_steps 20 -save_checkpoint_steps 1"
    run, unbroken = SmallRun(onmt, "run", options), SmallRun(onmt, "unbroken", options)
    run.train("-train_steps 10")
    # Step 11 leaves finite weights from which no gradient is finite.
    log = run.train("-learning_rate 1e30", status=1)
    assert "Skipped 1 update" in log and "Rolling back to step 10" in log
    assert run.steps()[-1] == 10 and (run.folder / "m_step_11.safetensors.diverged").exists()
    check_all_finite(run)
    run.train()
    unbroken.train()
    run.assert_equals(unbroken)


def test_the_advice_works_when_the_first_checkpoint_is_a_dead_end(onmt):
    run = SmallRun(onmt, "run", f"{PLAIN_SGD} -train_steps 12 -save_checkpoint_steps 1")
    assert "-resume never" in run.train("-learning_rate 1e30", status=1).splitlines()[-1]
    run.train("-resume never")


def without_validation(run: SmallRun) -> SmallRun:
    for option in ("-valid_src", "-valid_tgt"):
        at = run.arguments.index(option)
        del run.arguments[at : at + 2]
    run.arguments += ["-early_stopping", "0"]
    return run


@pytest.mark.parametrize("program", ["onmt", "vgpu"])
def test_a_last_update_that_is_not_finite_does_not_pass_for_success(program, request):
    device = "-gpuid 1 -model_dtype fp16 -self_check false" if program == "vgpu" else ""
    options = f"{PLAIN_SGD} {device} -batch_size 1 -accum_count 1 -train_steps 2 -max_rollbacks 1"
    run = without_validation(SmallRun(request.getfixturevalue(program), "run", options))
    # The first update leaves finite weights from which no loss is finite.
    log = run.train("-learning_rate 1e30", status=1)
    assert "Skipped 1 update" in log and "rollback 1 of 1" in log and "finished at" not in log
    assert "Lower -learning_rate" in log.splitlines()[-1] and run.steps() == []
    assert "Training finished at step 2" in run.train()


def test_a_gradient_that_overflows_fp16_in_the_last_update_is_no_failure(vgpu):
    options = "-gpuid 1 -model_dtype fp16 -self_check false -batch_size 1 -accum_count 1"
    run = without_validation(SmallRun(vgpu, "run", f"{options} -train_steps 1 -loss_scale 1e9"))
    assert "Rolling back" not in run.train()
    assert run.metrics()[-1]["skipped_updates"] == 1 and run.steps() == [1]


def test_a_loss_that_explodes_but_stays_finite_is_a_failure(onmt):
    run = SmallRun(onmt, "run", "-warmup_steps 10 -train_steps 20 -weight_decay 0")
    for _ in range(2):
        log = run.train("-learning_rate 6", status=1)
        assert "the loss had exploded" in log.splitlines()[-1] and "finished at" not in log
    assert run.metrics("valid")[-1]["ended_by"] == "divergence"
    assert "WARNING" not in run.train("-resume never")


def test_an_exploded_run_does_not_use_up_its_allocation(onmt):
    run = SmallRun(onmt, "run", "-warmup_steps 10 -weight_decay 0 -valid_steps 0")
    run.train("-train_steps 20 -learning_rate 6", status=1)
    frozen = "-learning_rate 0 -batch_size 1 -accum_count 1 -report_every 100"
    log = run.train(f"{frozen} -train_steps 2000", status=1)
    assert re.search(r"WARNING.* By step 100 the loss has risen", log) and run.steps()[-1] == 1100


def test_rollbacks_lower_the_rate_until_training_goes_on(onmt):
    # Decay multiplies the weights by 1 - rate * 40: by -7, then -3, then -1, in which they stay.
    run = SmallRun(onmt, "run", f"{PLAIN_SGD} -learning_rate 0.2 -weight_decay 40 -max_grad_norm 1")
    log = run.train("-train_steps 120 -save_checkpoint_steps 0 -valid_steps 0")
    assert "rollback 2 of" in log and "rollback 3 of" not in log
    assert [row["step"] for row in run.metrics()] == list(range(1, 121))
    assert run.metrics()[-1]["learning_rate"] == pytest.approx(0.05)
    assert "learning rate times 0.25" in run.train("-train_steps 121")
    check_all_finite(run)


def test_fp16_overflows_are_skipped_and_counted_without_a_rollback(vgpu):
    options = "-gpuid 1 -model_dtype fp16 -batch_size 1 -batch_size_multiple 1 -accum_count 1"
    run = SmallRun(vgpu, "run", f"{options} -param_init 2 -train_steps 10 -valid_steps 0")
    log = run.train()
    last = run.metrics()[-1]
    assert 0 < last["skipped_updates"] < 10 and "Rolling back" not in log
    assert last["loss_scale"] == 65536 / 2 ** last["skipped_updates"]
    check_all_finite(run)
