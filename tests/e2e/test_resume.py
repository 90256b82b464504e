"""The same command starts a run, continues it, or finds it finished; another one is explained."""

import gzip
import os
import re
import resource
import shutil
import signal
import subprocess

import pytest
from small_run import SmallRun

WHOLE = "-train_steps 30 -save_checkpoint_steps 10"
HALF = "-train_steps 20"


@pytest.fixture
def run(onmt) -> SmallRun:
    """Stopped at step 20 of 30."""
    run = SmallRun(onmt, "run", WHOLE)
    run.train(HALF)
    return run


@pytest.fixture
def unbroken(onmt) -> SmallRun:
    run = SmallRun(onmt, "unbroken", WHOLE)
    run.train()
    return run


def test_a_run_continues_and_is_then_left_alone(run, unbroken):
    assert "Resuming the run run/m after step 20" in run.train()
    run.assert_equals(unbroken)
    before = run.contents()
    assert "already finished at step 30" in run.train()
    assert run.contents() == before


def test_logging_threads_and_the_corpus_files_may_change(run, unbroken, tmp_path):
    text = (tmp_path / "train.en").read_bytes().replace(b"\n", b"\r\n")
    (tmp_path / "moved.gz").write_bytes(gzip.compress(text))
    log = run.train(
        "-train_src moved.gz -report_every 1 -loader_threads 3 -token_cache_mb 0 -tensorboard "
        "-save_checkpoint_steps 7 -save_interval 1h -max_time 1d -valid_samples 1"
    )
    assert [line for line in log.splitlines() if "WARNING" in line and "steps" not in line] == []
    run.assert_same_tensors(unbroken)


def test_a_drawn_seed_is_kept(onmt):
    run = SmallRun(onmt, "run", f"{WHOLE} -seed -1")
    seed = re.search(r"-seed (\d+)", run.train(HALF))[1]
    run.train()
    unbroken = SmallRun(onmt, "unbroken", f"{WHOLE} -seed {seed}")
    unbroken.train()
    run.assert_equals(unbroken)


def test_an_opennmt_recipe_with_noise_and_schedules_continues_exactly(onmt, tmp_path):
    run, unbroken = SmallRun(onmt), SmallRun(onmt, "unbroken")
    data = {
        "a": {"path_src": "train.en", "path_tgt": "train.de", "weight": 3},
        "b": {"path_src": "valid.en", "path_tgt": "valid.de", "transforms": ["tokendrop"]},
        "valid": {"path_src": "valid.en", "path_tgt": "valid.de"},
    }
    (tmp_path / "config").write_text(
        f"data: {data}\nsrc_vocab: vocab.en\ntgt_vocab: vocab.de\ntransforms: [switchout]\n"
        "encoder_type: transformer\nlayers: 1\nhidden_size: 16\nheads: 2\ntransformer_ff: 16\n"
        "optim: adam\nlearning_rate: 1\ndecay_method: noam\nseed: 2\nthreads: 1\n"
        "batch_type: tokens\nbatch_size: 100\naccum_count: [1, 3]\naccum_steps: [0, 6]\n"
        "dropout: [0.1, 0.3]\ndropout_steps: [0, 9]\nbucket_size: 50\n"
        "valid_steps: 4\nreport_every: 4\ntrain_steps: 12\n"
    )
    onmt("build-vocab", "-config", "config")
    for each in (run, unbroken):
        each.arguments = ["train", "-config", "config", "-save_model", each.prefix]
    for steps in (4, 8, 12):
        run.train(f"-train_steps {steps}")
    unbroken.train()
    run.assert_equals(unbroken)


def test_patience_is_kept(onmt):
    # With no rate, every validation after the first is a stalled one.
    run = SmallRun(onmt, "run", f"{WHOLE} -learning_rate 0 -average_decay 0 -early_stopping 3")
    run.train("-train_steps 12")
    assert "Early Stop!" in run.train()
    assert run.steps()[-1] == 20
    assert "already finished at step 20" in run.train()


def test_what_cannot_change_is_refused_with_both_values(run):
    for option, old, new in [
        ("hidden_size", "16", "32"),
        ("heads", "2", "4"),
        ("seed", "3", "4"),
        ("preset", "tiny", "base"),
        ("vocab_size", "400", "500"),
        ("batch_size_multiple", "1", "8"),
    ]:
        message = run.refusal(f"-{option} {new}")
        assert re.search(rf"-{option} \w+ {old} in .*run/m.* {new}\b.*-resume never", message)


def test_other_text_or_another_vocabulary_is_refused(run, tmp_path):
    assert "other text" in run.refusal("-train_src train.de -train_tgt train.en")
    (tmp_path / "vocab").write_text("a\t2\nb\t1\n")
    assert "-src_vocab" in run.refusal("-src_vocab vocab")
    source = tmp_path / "train.en"
    source.write_bytes(source.read_bytes().replace(b"e", b"a", 1))
    assert "other text" in run.refusal()


def test_train_from_its_own_last_checkpoint_goes_on_with_new_text(run):
    options = "-train_from run/m_last.safetensors -train_src valid.en -train_tgt valid.de"
    assert "new text is read afresh" in run.train(options)
    assert "after step 30" in run.train(f"{options} -train_steps 32")


def test_a_changed_recipe_is_reported_and_used(run):
    log = run.train("-batch_size 4 -learning_rate 0")
    assert "-batch_size was 8 in the run run/m, and is now 4" in log
    before, after = (run.metrics()[index] for index in (0, -2))
    assert before["sentences"] > 4 * 2 * 4 >= after["sentences"]
    assert before["learning_rate"] > 0 == after["learning_rate"]


def test_other_validation_text_starts_the_best_model_afresh(run):
    log = run.train("-valid_src valid.de -valid_tgt valid.en")
    assert "validation text has changed" in log
    assert re.search(r"best model, of step (25|30)", log)


def test_devices_and_precision_may_change(onmt, vgpu):
    options = "-train_steps 2 -batch_size 2 -accum_count 1 -valid_steps 0 -report_every 1"
    on_cpu, on_cards = SmallRun(onmt, "run", options), SmallRun(vgpu, "run", options)
    on_cpu.train()
    log = on_cards.train(
        "-train_steps 3 -gpuid 1,2 -model_dtype fp16", env={"ONMT_VGPU_DEVICES": 2}
    )
    assert "had 1 device(s) and now has 2" in log
    on_cpu.train("-train_steps 4")
    assert [row["step"] for row in on_cpu.metrics()] == [1, 2, 3, 4]
    assert [row["job"] for row in on_cpu.metrics()] == [1, 1, 2, 3]


def test_resume_never_moves_the_run_aside(run):
    before = run.contents()
    assert "run/m_old_1" in run.train("-resume never -hidden_size 8 -train_steps 4")
    assert {path.name: path.read_bytes() for path in (run.folder / "m_old_1").iterdir()} == before
    assert run.steps() == [4]
    assert [row["step"] for row in run.metrics()] == [4]


def test_resume_never_with_bad_input_moves_nothing(run):
    assert "absent" in run.refusal("-resume never -train_src absent")


def test_train_from_continues_only_the_run_that_it_began(run, onmt):
    tuned = SmallRun(onmt, "tuned", "-train_from run/m_step_10.safetensors -reset_optim all")
    tuned.train("-train_steps 3")
    assert "after step 3" in tuned.train("-train_steps 6")
    assert "neither" in tuned.refusal("-train_steps 9 -train_from run/m_step_20.safetensors")


@pytest.mark.parametrize("second", ["", "-resume never"])
def test_two_jobs_cannot_write_one_run(onmt, second):
    run = SmallRun(onmt)
    with run.started() as job:
        job.wait_for("Step ")
        job.process.send_signal(signal.SIGSTOP)
        os.waitpid(job.process.pid, os.WUNTRACED)
        assert "another job" in run.refusal(second)
    run.train("-train_steps 1")


DAMAGE = {
    "cut": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
    "zeroed": lambda data: bytes(len(data)),
    "one-bit-of-a-tensor": lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:],
    "one-digit-of-the-state": lambda data: re.sub(rb'(cursor\\":\\"v1 )\d', rb"\g<1>7", data),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_newest_checkpoint_falls_back(kind, run, unbroken):
    newest = run.file("step_20")
    newest.write_bytes(DAMAGE[kind](newest.read_bytes()))
    log = run.train()
    assert re.search(r"WARNING.*m_step_20", log) and "after step 10" in log
    run.assert_equals(unbroken)


def test_a_run_with_no_intact_checkpoint_is_not_overwritten(run):
    for path in run.folder.glob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:999])
    assert "-resume never" in run.refusal()


def test_a_run_can_be_moved_with_only_its_last_checkpoint(run, unbroken, onmt):
    moved = SmallRun(onmt, "moved", WHOLE)
    moved.folder.mkdir()
    shutil.copy(run.file("last"), moved.file("last"))
    moved.train()
    moved.assert_same_tensors(unbroken)


def test_a_torn_metrics_file_is_mended(run, unbroken):
    with (run.folder / "m_metrics.jsonl").open("a") as file:
        file.write('{"kind":"train","step":24,"xent":1}\n{"kind":"val')
    run.train()
    run.assert_equals(unbroken)


def test_a_full_disk_keeps_the_old_checkpoints(run, unbroken):
    before = {name: data for name, data in run.contents().items() if "metrics" not in name}
    room = run.file("last").stat().st_size // 2
    result = subprocess.run(
        [run.program.path, *run.arguments, "-keep_checkpoint", "1"],
        cwd=run.program.folder,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1
    assert re.search(r"cannot write run/m_.*intact", result.stderr.splitlines()[-1])
    assert {name: data for name, data in run.contents().items() if "metrics" not in name} == before
    run.train()
    run.assert_equals(unbroken)
