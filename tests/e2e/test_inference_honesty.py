"""translate, score and embed never pass off a failure, a guess or an invention as a result."""

import shutil
import subprocess
from pathlib import Path
from subprocess import PIPE

import pytest
from conftest import Program

LINES = "The dog sleeps.\nThe man needs a book.\nThe cat sleeps.\nThe dog sleeps.\n"


@pytest.fixture
def run(onmt, sample_model):
    def command(name, *arguments, **keywords):
        return onmt(name, "-model", sample_model, "-threads", 1, *arguments, **keywords)

    return command


@pytest.fixture(scope="module")
def toy_model(once):
    """Learns four pairs by heart, with a vocabulary of whole words as OpenNMT-py would."""
    pairs = {
        "hint for children": "toto je jen rada pro ty , kdo jsou ještě malí",
        "the door at the end of the hall is open all day long": "dveře jsou otevřené",
        "Rain.": "下雨了。",
        "Snow.": "下雪了。",
    }

    def train(folder):
        (folder / "s").write_text("".join(f"{source}\n" for source in pairs) * 50)
        (folder / "t").write_text("".join(f"{target}\n" for target in pairs.values()) * 50)
        onmt = Program("onmt", folder)
        data = ["-train_src", "s", "-train_tgt", "t", "-share_vocab", "-src_vocab", "vocab"]
        onmt("build-vocab", *data)
        recipe = (
            "-preset tiny -layers 1 -hidden_size 32 -heads 2 -transformer_ff 64 -batch_type sents "
            "-batch_size 8 -accum_count 1 -dropout 0 -warmup_steps 50 -seed 1 -threads 1"
        )
        onmt("train", *data, *recipe.split(), "-train_steps", 200, "-save_model", "m")
        onmt("convert", "-model", "m", "-output", "m.pt")

    return once("toy_model", train) / "m.pt"


@pytest.mark.parametrize(
    "command",
    [
        "translate",
        "translate -precision int8 -beam_size 1",
        "translate -random_sampling_topk 5",
        "score -tgt in",
        "embed",
        "embed -tgt in -similarity",
    ],
)
def test_nan_fails_at_its_line_and_keeps_the_lines_before(run, model_with_nan, command, tmp_path):
    (tmp_path / "in").write_text(LINES)
    result = run(*command.split(), "-model", model_with_nan, "-src", "in", status=1)
    assert "in, line 3: the model's scores are not finite" in result.stderr
    assert result.stdout.count("\n") == 2
    assert "nan" not in result.stdout


def test_nan_leaves_no_file_of_vectors(run, model_with_nan, tmp_path):
    run("embed", "-model", model_with_nan, "-output", "out.npy", stdin=LINES, status=1)
    assert list(tmp_path.iterdir()) == []


def test_a_line_without_words_is_copied(run):
    lines = "-\n\u200b\n* * *\n🙂\n"
    result = run("translate", stdin=lines)
    assert result.stdout == lines
    assert "no letter or digit: 4" in result.stderr
    assert run("translate", "-n_best", 2, "-with_score", stdin="-\t-\n").stdout == (
        "- -\t0.000000\n" * 2
    )
    assert run("translate", "-copy_wordless", "false", stdin="-\n").stdout != "-\n"


def test_a_short_source_may_have_a_long_translation(program, toy_model):
    program("onmt_translate")("-model", toy_model, "-threads", 1, stdin="hint for children\n")
    output = program("onmt").folder / "pred.txt"
    assert output.read_text() == "toto je jen rada pro ty , kdo jsou ještě malí\n"


def test_chinese_sentences_are_joined_without_a_space(run, toy_model):
    result = run("translate", "-model", toy_model, "-split_sentences", stdin="Rain. Snow.\n")
    assert result.stdout == "下雨了。下雪了。\n"


def test_a_long_line_is_cut_only_between_graphemes(run):
    conjunct = "क्षि"
    result = run("translate", "-max_input_length", 30, "-max_length", 1, "-attn_debug",
                 stdin=conjunct * 9 + "\n")  # fmt: skip
    # Each table's heading lists the bytes of one piece.
    headings = [line for line in result.stderr.splitlines() if line.lstrip().startswith("▁")]
    sizes = [line.count("<0x") for line in headings if line.count("<0x") > 1]
    assert sum(sizes) == 9 * len(conjunct.encode())
    assert len(sizes) > 1
    assert all(size % len(conjunct.encode()) == 0 for size in sizes)


def test_a_tab_in_a_translation_does_not_add_a_column(run, tmp_path):
    (tmp_path / "in").write_text("The dog sleeps.\n" * 400)
    options = ["-src", "in", "-random_sampling_topk", -1, "-random_sampling_temp", 100, "-seed", 1,
               "-beam_size", 1, "-max_length", 8, "-log_level", "ERROR"]  # fmt: skip
    assert "\t" in run("translate", *options).stdout
    lines = run("translate", *options, "-with_score").stdout.split("\n")[:-1]
    assert {line.count("\t") for line in lines} == {1}


@pytest.mark.parametrize("command", ["translate", "score -tgt in", "embed"])
def test_mostly_unknown_input_is_named_once(run, toy_model, sample, command, tmp_path):
    shutil.copy(sample / "test.de", tmp_path / "in")
    options = [*command.split(), "-src", "in"]
    log = run(*options, "-model", toy_model).stderr
    assert log.count("unknown to the model") == (2 if "score" in command else 1)
    assert "holds for 100 lines" in log
    assert "unknown" not in run(*options).stderr
    (tmp_path / "in").write_text("Собака спит.\n")
    assert "in, line 1: 10 of its " in run(*options).stderr


def other_weights(model: Path) -> bytes:
    """A file of the same size and header."""
    data = model.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return data[:start] + bytes(len(data) - start)


@pytest.mark.parametrize("change", ["cp", "truncate", "mv", "rm", "touch"])
def test_a_model_that_is_overwritten_in_use_stops_the_job(onmt, sample_model, tmp_path, change):
    live = tmp_path / "live.safetensors"
    onmt("convert", "-model", sample_model, "-output", live)
    other = tmp_path / "other"
    other.write_bytes(other_weights(live))
    command = [onmt.path, "translate", "-model", live, "-threads", "1"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as job:
        print("The dog sleeps.", file=job.stdin, flush=True)
        first = job.stdout.readline()
        arguments = {"cp": [other], "mv": [other], "truncate": ["-s", "0"]}.get(change, [])
        subprocess.run([change, *arguments, live], check=True)
        second, log = job.communicate("The dog sleeps.\n")
    if change in ("cp", "truncate"):
        assert (job.returncode, second) == (1, "") and f"{live} was overwritten" in log
    else:
        assert (job.returncode, second) == (0, first)
