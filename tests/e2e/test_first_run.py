"""What a newcomer meets first: the quick start, and the usual mistakes."""

import subprocess

import pytest


def test_the_quick_start_translates_sentences_that_it_did_not_train_on(
    root, programs, sample, sample_model, tmp_path
):
    # The run is finished, so that the script's training command only confirms that.
    for file in sample_model.parent.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    printed = subprocess.check_output(
        ["tools/lib/sample-run", programs, tmp_path / "m"], cwd=root, text=True
    )
    sources, references, training = (
        (sample / name).read_text().splitlines() for name in ["test.en", "test.de", "train.en"]
    )
    assert not set(sources) & set(training)
    for source, reference in zip(sources[:5], references, strict=False):
        assert f"{source}\n  -> {reference}\n" in printed
    translations = (tmp_path / "m.test.de").read_text().splitlines()
    assert sum(a == b for a, b in zip(translations, references, strict=True)) >= 98


@pytest.mark.parametrize(
    ("mistake", "status", "words"),
    [
        (["-train_src", "absent.en"], 2, ["absent.en"]),
        (["-valid_tgt", "absent.de"], 2, ["absent.de"]),
        (["-train_tgt", "data/valid.de"], 2, ["train.en", "valid.de", "4000", "100"]),
        (["-trian_steps", "5"], 2, ["-trian_steps", "-train_steps"]),
        (["-gpuid", "1"], 3, ["-gpuid"]),
    ],
)
def test_a_mistake_gets_one_message_before_anything_is_written(
    program, root, tmp_path, mistake, status, words
):
    result = program("onmt-train")(
        *["-config", "data/sample.yaml", "-save_model", tmp_path / "run" / "m", *mistake],
        status=status,
        cwd=root,
        env={"CUDA_VISIBLE_DEVICES": ""},
    )
    errors = [line for line in result.stderr.splitlines() if " ERROR] " in line]
    assert len(errors) == 1
    assert [word for word in words if word not in errors[0].replace(",", "")] == []
    assert not list(tmp_path.iterdir())


def test_the_sample_corpus_is_what_its_script_writes(sample, tmp_path):
    (tmp_path / "generate.py").write_bytes((sample / "generate.py").read_bytes())
    subprocess.check_call(["python3", tmp_path / "generate.py"])
    for name in ["train.en", "train.de", "valid.en", "valid.de", "test.en", "test.de"]:
        assert (tmp_path / name).read_bytes() == (sample / name).read_bytes()
