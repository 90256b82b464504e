"""What validation reports, which model it calls the best, and the words that close a job."""

import math
import os
import random
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from sacrebleu import corpus_bleu
from small_run import SmallRun

FINE_TUNE = "-preset auto -reset_optim all -train_from base/m -warmup_steps 1 -train_steps 10"


def without(run: SmallRun, option: str) -> SmallRun:
    at = run.arguments.index(option)
    del run.arguments[at : at + 2]
    return run


def test_a_preset_validates_with_bleu_and_chrf_in_one_readable_line(onmt):
    run = without(SmallRun(onmt), "-valid_metrics")
    lines = re.findall(r"Validation at step .*", run.train("-train_steps 10"))
    for line, row in zip(lines, run.metrics("valid"), strict=True):
        assert line.startswith(f"Validation at step {row['step']}: perplexity {row['ppl']:.4g}, ")
        assert f"BLEU {row['bleu']:.2f}, chrF {row['chrf']:.2f}; the best" in line
    assert re.search(r"about \d+s left", lines[0]) and "left" not in lines[1]


def test_bleu_of_chinese_is_measured_in_characters(onmt, tmp_path):
    words = {"cat": "猫咪", "dog": "小狗", "sees": "看见", "wants": "想要", "red": "红色"}
    sentences = [random.Random(seed).sample(sorted(words), 4) for seed in range(60)]
    references = ["".join(words[word] for word in sentence) + "。" for sentence in sentences]
    (tmp_path / "en").write_text("".join(" ".join(sentence) + "\n" for sentence in sentences))
    (tmp_path / "zh").write_text("".join(line + "\n" for line in references))
    options = "-train_src en -train_tgt zh -valid_src en -valid_tgt zh -valid_metrics BLEU"
    run = SmallRun(
        onmt, "run", f"{options} -train_steps 200 -valid_steps 0 -learning_rate 0.02 -dropout 0"
    )
    assert "tok:zh" in run.train()
    greedy = onmt("translate", "-model", "run/m", "-src", "en", "-beam_size", 1, "-threads", 1)
    expected = corpus_bleu(greedy.stdout.splitlines(), [references], tokenize="zh").score
    assert run.metrics("valid")[-1]["bleu"] == pytest.approx(expected, abs=1) and expected > 5
    assert re.search(r"WARNING.*13a.* zh", run.train("-valid_bleu_tokenizer 13a"))


def test_the_best_model_may_be_chosen_over_several_sets(onmt, tmp_path):
    # Training helps on the first set, and harms on the second, whose target is in another language.
    data = {
        "train": {"path_src": "train.en", "path_tgt": "train.de"},
        "valid": {"path_src": "valid.en", "path_tgt": "valid.de"},
        "valid_other": {"path_src": "valid.en", "path_tgt": "other"},
    }
    (tmp_path / "other").write_text("ж ю я щ\n" * 8)
    (tmp_path / "config").write_text(f"data: {data}\n")

    def train(name, option):
        run = SmallRun(onmt, name, f"-config config -train_steps 20 -learning_rate 0.03 {option}")
        for files in ("-train_src", "-train_tgt", "-valid_src", "-valid_tgt"):
            without(run, files)
        return run

    bests = []
    for chosen, sets in (
        ("", ["valid"]),
        ("valid_other", ["valid_other"]),
        ("all", ["valid", "valid_other"]),
    ):
        run = train(f"run_{chosen}", chosen and f"-early_stopping_sets {chosen}")
        log = run.train()
        xents = {(row["step"], row["set"]): row["xent"] for row in run.metrics("valid")}
        mean = {step: sum(xents[step, name] for name in sets) / len(sets) for step, _ in xents}
        bests.append(min(mean, key=mean.get))
        assert f"The best model, of step {bests[-1]}," in log
    assert bests[0] != bests[1]
    assert f"Validation at step 20 (mean): perplexity {math.exp(mean[20]):.4g}" in log
    assert "valid, valid_other" in train("typo", "-early_stopping_sets other").refusal()


@pytest.fixture
def base(onmt) -> SmallRun:
    run = SmallRun(onmt, "base")
    run.train("-train_steps 30 -learning_rate 0.02")
    return run


def test_a_fine_tune_must_beat_the_model_that_it_began_with(onmt, base):
    harmful = SmallRun(onmt, "harmful", f"{FINE_TUNE} -learning_rate 0.3")
    log = harmful.train()
    assert "inf -->" not in log and "The best model, of step 0," in log
    assert re.search(r"WARNING.*No validation beat the model that the run began with", log)
    files = ["-src", "valid.en", "-tgt", "valid.de", "-threads", 1]
    scores = [onmt("score", "-model", run.prefix, *files).stdout for run in (base, harmful)]
    assert scores[0] == scores[1]
    assert "No validation beat" not in harmful.train("-resume never -learning_rate 0.003")


def test_an_opennmt_recipe_is_told_too_but_keeps_its_lines(onmt, base):
    options = f"{FINE_TUNE} -preset none -optim adam -learning_rate 0.3 -early_stopping 0"
    log = SmallRun(onmt, "run", options).train()
    assert "No validation beat" in log and log.count("Validation perplexity") == 2


def test_a_start_from_the_runs_own_file_survives_a_kill(base):
    options = "-train_from base/m_step_30.safetensors -resume never -reset_optim all"
    with base.started(f"{options} -train_steps 0 -valid_steps 0") as job:
        job.wait_for("Step ")
    assert "Loading checkpoint from base/m_old_1/m_step_30" in base.train(
        f"{options} -train_steps 1"
    )


@pytest.mark.parametrize(
    ("limit", "options"),
    [
        ("early_stopping", "-early_stopping 1 -learning_rate 0 -average_decay 0"),
        ("max_epochs", "-max_epochs 1"),
        ("train_steps", "-train_steps 5"),
    ],
)
def test_a_finished_run_names_the_limit_that_ended_it(limit, options, onmt):
    run = SmallRun(onmt, "run", options)
    run.train()
    assert run.metrics("valid")[-1]["ended_by"] == limit
    assert f"raise -{limit}, which ended it" in run.train()
    step = run.steps()[-1]
    run.train(f"-{limit} {6 if limit == 'train_steps' else 2}")
    assert run.steps()[-1] > step


def test_a_deleted_best_model_is_not_named(onmt):
    run = SmallRun(onmt, "run", "-train_steps 11 -learning_rate 0 -average_decay 0")
    assert "of step 5, is run/m_best" in run.train()
    run.file("best").unlink()
    log = run.train()
    assert "m_best" not in log and "of step 5, has been deleted" in log


def test_a_finished_run_in_a_read_only_folder_is_finished(onmt):
    with tempfile.TemporaryDirectory() as name:
        onmt.folder = Path(name)
        run = SmallRun(onmt, "run", "-train_steps 2")
        run.train()
        shutil.rmtree(run.folder / "m_cache", ignore_errors=True)
        program = shutil.copy(onmt.path, name)
        for folder in (onmt.folder, run.folder):
            folder.chmod(0o555)

        def train(*options):
            user = 65534 if os.geteuid() == 0 else None  # root may write anywhere
            command = [program, *run.arguments, *options]
            return subprocess.run(command, cwd=name, user=user, capture_output=True, check=False)

        finished, longer = train(), train("-train_steps", "3")
    assert finished.returncode == 0 and b"already finished" in finished.stderr
    assert longer.returncode == 2 and b"can be written to" in longer.stderr


def test_a_samples_control_characters_stay_out_of_the_log(onmt, tmp_path):
    run = SmallRun(onmt)
    (tmp_path / "valid.en").write_text("a\x1b[2Jb\r[2026-01-01 00:00:00,000 ERROR] not real\n")
    (tmp_path / "valid.de").write_text("ein Hund\n")
    log = run.train("-train_steps 1 -valid_samples 1")
    assert "a\\x1b[2Jb\\x0d[2026" in log and "\x1b" not in log and "\r" not in log
