"""`onmt check` finds what `train` would meet, and writes nothing."""

import json

import pytest
from small_run import SmallRun


@pytest.fixture
def run(onmt) -> SmallRun:
    return SmallRun(onmt, "run", "-train_steps 4")


def check(run: SmallRun, options: str = "", status: int = 0) -> dict:
    files = {path: path.stat().st_mtime_ns for path in run.program.folder.rglob("*")}
    result = run.program("check", *run.arguments[1:], "-json", *options.split(), status=status)
    assert {path: path.stat().st_mtime_ns for path in run.program.folder.rglob("*")} == files
    return json.loads(result.stdout)


def findings(corpus: dict, kind: str) -> dict[str, tuple[int, str]]:
    return {entry["what"]: (entry["count"], entry["first"]) for entry in corpus[kind]}


def test_planted_faults_are_counted_and_located(run, tmp_path):
    rows = [f"a {n}\tb {n}" for n in range(20)]
    rows += ["a 3\tb 3", "a 3\tb 3", "\tb", "a " * 30 + "\tb", "a\0\tb"]
    (tmp_path / "train").write_text("\n".join(rows))
    (tmp_path / "valid").write_text("a 7\tb b\na a\tb b b\n")
    (tmp_path / "vocab").write_text("a\t1\nb\t1\n")
    files = "-train_tsv train -valid_tsv valid -src_vocab vocab -save_model run/m"
    run.arguments = f"train {files} -threads 1 -layers 1 -max_train_length 20 -max_epochs 1".split()

    training, validation = check(run)["data"]["corpora"]
    assert findings(training, "damage") == {"NUL": (1, "train line 25")}
    assert findings(training, "repeats") == {"repeats an earlier pair": (2, "train line 21")}
    assert findings(training, "drops") == {
        "empty source": (1, "train line 23"),
        "source longer than -max_train_length": (1, "train line 24"),
    }
    assert training["target"]["unknown_rate"] == pytest.approx(22 / 45)
    assert findings(validation, "repeats") == {
        "source occurs in training": (1, "valid line 1 = train line 8")
    }

    text = run.program("check", *run.arguments[1:]).stdout
    assert "-drop_valid_overlap" in text and "check that the vocabulary" in text

    log = run.train("-drop_valid_overlap")
    assert "1 in a validation set (as in train line 8)" in log
    assert run.metrics()[-1]["sentences"] == len(rows) - 3


@pytest.mark.parametrize(
    "fault", ["-train_tgt valid.de", "-train_src absent", "-max_train_length 3", "-heads 3"]
)
def test_it_gives_trains_refusal(fault, run):
    report = check(run, fault, status=2)
    assert not report["ok"] and report["errors"][0][:25] in run.refusal(fault)


def test_it_finds_a_run_that_another_job_is_writing(run):
    with run.started() as job:
        job.wait_for("Step ")
        result = run.program("check", *run.arguments[1:], status=2)
    assert "another job is writing this run" in result.stderr


def test_the_disk_estimate_and_an_existing_run(run):
    estimate = check(run, "-hidden_size 64")["checkpoint_bytes"]
    run.train("-hidden_size 64")
    assert estimate == pytest.approx(run.file("last").stat().st_size, rel=0.1)
    assert check(run, "-hidden_size 64")["resumes_after_step"] == 4
    assert "-hidden_size" in check(run, status=2)["errors"][0]
