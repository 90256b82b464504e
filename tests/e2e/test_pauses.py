"""Signals, -max_time, Slurm's end time and -save_interval."""

import os
import re
import shutil
import signal
import time

import pytest
from lib.training_runs import PAUSED
from small_run import ENDLESS, SmallRun


def check_paused_exactly(run: SmallRun, log: str, reason: str) -> None:
    """The job saved where it says, and the next one ends as an unbroken run does."""
    step = int(re.search(rf"Paused at step (\d+) for {reason}", log)[1])
    assert run.steps() == [step]
    unbroken = SmallRun(run.program, "unbroken")
    for each in (run, unbroken):
        each.train(f"{ENDLESS} -train_steps {step + 6}")
    run.assert_equals(unbroken)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1", "SIGINT", "SIGUSR2", "SIGXCPU"])
def test_a_signal_saves_and_pauses(name, onmt):
    run = SmallRun(onmt)
    with run.started() as job:
        job.wait_for("Step ")
        job.process.send_signal(signal.Signals[name])  # Slurm and mpirun may each send one
        assert job.stop(signal.Signals[name]) == PAUSED
    check_paused_exactly(run, job.log, name)


def test_a_closed_terminal_pauses_except_under_nohup(onmt):
    with SmallRun(onmt).started(wrapper="env --default-signal=HUP") as job:
        job.wait_for("Step ")
        assert job.stop(signal.SIGHUP) == PAUSED
    with SmallRun(onmt).started(f"{ENDLESS} -save_checkpoint_steps 200", "nohup") as job:
        job.wait_for("Step ")
        job.process.send_signal(signal.SIGHUP)
        job.wait_for("Saving checkpoint")
        assert job.stop(signal.SIGTERM) == PAUSED
    assert "for SIGTERM" in job.log


def test_a_signal_while_the_corpus_is_read_ends_the_job_at_once(onmt, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    run = SmallRun(onmt)
    with run.started("-train_src pipe") as job, (tmp_path / "pipe").open("w"):
        assert job.stop(signal.SIGTERM) == PAUSED
    run.train("-train_steps 1")


def test_a_stalled_corpus_does_not_outlast_the_time_limit(onmt, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    run = SmallRun(onmt)
    with run.started("-train_src pipe -max_time 1s") as job, (tmp_path / "pipe").open("w"):
        job.wait_for("still waiting for its corpus")
        assert job.process.wait() == PAUSED


def test_a_pause_that_saves_nothing_is_a_failure(onmt):
    with SmallRun(onmt).started(f"{ENDLESS} -keep_checkpoint 0") as job:
        job.wait_for("Step ")
        assert job.stop(signal.SIGTERM) == 1
    assert "-keep_checkpoint 0 saved nothing" in job.log and "Paused" not in job.log


@pytest.mark.parametrize("steps", [5, 50])
def test_a_long_validation_gives_way_to_a_pause_and_is_done_by_the_next_job(steps, onmt, tmp_path):
    options = f"-train_steps {steps} -report_every 5 -valid_metrics BLEU -valid_batch_size 8"
    run, unbroken = SmallRun(onmt, "run", options), SmallRun(onmt, "unbroken", options)
    for side in ("en", "de"):
        (tmp_path / f"long.{side}").write_bytes((tmp_path / f"valid.{side}").read_bytes() * 2000)
    with run.started("-valid_src long.en -valid_tgt long.de") as job:
        job.wait_for("Step  5")
        assert job.stop(signal.SIGTERM) == PAUSED
    assert "Paused at step 5 for SIGTERM" in job.log and run.steps() == [5]
    assert run.metrics("valid") == [] and "ended_by" not in run.metrics()[-1]
    for each in (run, unbroken):
        each.train("-train_steps 5")
    run.assert_equals(unbroken)


def test_a_job_whose_folder_is_removed_leaves_its_successor_alone(onmt):
    run = SmallRun(onmt)
    with run.started() as job:
        job.wait_for("Step ")
        job.process.send_signal(signal.SIGSTOP)
        os.waitpid(job.process.pid, os.WUNTRACED)
        shutil.rmtree(run.folder)
        run.train("-seed 2 -train_steps 2")
        before = run.contents()
        job.process.send_signal(signal.SIGTERM)
        assert job.stop(signal.SIGCONT) == 1
    assert "was deleted or moved" in job.log and run.contents() == before


def test_a_pause_after_resume_never_says_to_leave_it_out(onmt):
    log = SmallRun(onmt).train(f"{ENDLESS} -resume never -max_time 0.1s", status=PAUSED)
    assert "without -resume never" in log


def test_max_time(onmt):
    run = SmallRun(onmt)
    log = run.train(f"{ENDLESS} -max_time 0.8s", status=PAUSED)
    check_paused_exactly(run, log, "-max_time 0.8s")


def test_every_job_makes_progress_however_short_its_time(onmt):
    options = "-train_steps 6 -valid_steps 2"
    run, unbroken = SmallRun(onmt, "run", options), SmallRun(onmt, "unbroken", options)
    for status in [PAUSED] * 5 + [0]:
        run.train("-max_time 0.001s", status=status)
    unbroken.train()
    run.assert_equals(unbroken)


def test_slurms_end_time_from_the_environment(onmt):
    run = SmallRun(onmt)
    log = run.train(ENDLESS, env={"SLURM_JOB_END_TIME": int(time.time()) + 1}, status=PAUSED)
    check_paused_exactly(run, log, "the end of the Slurm job")


def test_another_jobs_end_time_is_ignored(onmt):
    log = SmallRun(onmt).train("-train_steps 3", env={"SLURM_JOB_END_TIME": 1700000000})
    assert "ignored" in log


@pytest.mark.parametrize(
    ("answer", "status"), [('date "+$SLURM_TIME_FORMAT"', PAUSED), ("echo NONE", 0), ("exit 1", 0)]
)
def test_slurms_end_time_from_squeue(answer, status, onmt, tmp_path):
    (tmp_path / "squeue").write_text(f"#!/bin/sh\n{answer}\n")
    (tmp_path / "squeue").chmod(0o755)
    env = {"SLURM_JOB_ID": 7, "SLURM_JOB_END_TIME": "", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    SmallRun(onmt).train("-train_steps 3", env=env, status=status)


def test_slurm_is_asked_again_before_a_pause(onmt, tmp_path):
    (tmp_path / "squeue").write_text('#!/bin/sh\n[ "$3" = 7_2 ] && date -d "1 hour" +%s\n')
    (tmp_path / "squeue").chmod(0o755)
    env = {"SLURM_JOB_ID": 7, "SLURM_ARRAY_JOB_ID": 7, "SLURM_ARRAY_TASK_ID": 2}
    env |= {"SLURM_JOB_END_TIME": int(time.time()), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert SmallRun(onmt).train("-train_steps 3", env=env).count("job now ends in") == 1


def test_save_interval_covers_a_kill_without_warning(onmt):
    run = SmallRun(onmt)
    with run.started(f"{ENDLESS} -save_interval 0.05s") as job:
        job.wait_for("Saving checkpoint")
        job.wait_for("Saving checkpoint")  # it starts only once the first has ended
    step = run.steps()[-1]
    assert f"after step {step}" in run.train(f"{ENDLESS} -train_steps {step + 1}")


def test_training_outlives_the_reader_of_its_log(onmt):
    run = SmallRun(onmt)
    with run.started("-train_steps 30") as job:
        job.process.stderr.close()
        assert job.process.wait() == 0
    assert run.steps()[-1] == 30


@pytest.mark.parametrize("option", ["-max_time 4hours", "-save_interval soon"])
def test_a_malformed_time_is_refused(option, onmt):
    assert option.split()[0] in SmallRun(onmt).refusal(option)
