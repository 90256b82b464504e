"""No output destroys an input, a run's file or a file of another kind, whatever its option."""

import gzip
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from option_tables import CORPUS, TRAINING, enter_workplace, option_tables, snapshot

PATH_LIKE_NAME = re.compile(
    r"(^|_)(path|file|dir|folder|model|models|output|config|vocab|src|tgt|tsv|from|table|adapter)$"
)
PATH_LIKE_HELP = re.compile(r"\b(files?|folders?|paths?|director(y|ies))\b", re.IGNORECASE)
TRANSLATE = "translate -model run/m -threads 1 -max_length 3 -beam_size 1"


@pytest.fixture(autouse=True)
def workplace(once, tmp_path):
    enter_workplace(once, tmp_path)


@pytest.fixture
def refusal(onmt, tmp_path):
    """The message of a command that is refused and changes nothing."""

    def refused(*arguments):
        before = snapshot(tmp_path)
        message = onmt(*arguments, status=2).stderr.splitlines()[-1]
        assert snapshot(tmp_path) == before, arguments
        return message

    return refused


def lacks_a_role(name, option):
    is_free_text = option["type"] == "text" and not option["choices"]
    sounds_like_a_path = PATH_LIKE_NAME.search(name) or PATH_LIKE_HELP.search(option["help"])
    return bool(is_free_text and sounds_like_a_path and option["file"] is None)


def test_every_option_that_sounds_like_a_path_declares_its_role():
    """Add .reads(), .writes(), .files() or .names_no_file() where the option is declared."""
    tables = option_tables()
    assert {
        n for t in tables.values() for n, option in t.items() if lacks_a_role(n, option)
    } == set()
    for name in ["train_src", "save_model", "log_file", "tensorboard_log_dir"]:
        assert lacks_a_role(name, tables["train"][name] | {"file": None})


def with_role(table, access):
    """Yields (option, kind of file). Prefixes and folders have tests of their own."""
    for name, option in table.items():
        role = (option["file"] or "").split()
        if role[:1] == [access] and role[1] not in ("run", "folder"):
            yield name, role[1]


def test_no_output_may_be_an_input(refusal, tmp_path):
    (tmp_path / "both").write_text("{}\n")
    (tmp_path / "link").symlink_to("both")
    pairs = {
        (writer, reader): command
        for command, table in option_tables().items()
        for writer in with_role(table, "writes")
        for reader in with_role(table, "reads")
    }
    assert len(pairs) > 50
    for ((writer, _), (reader, _)), command in pairs.items():
        message = refusal(command, f"-{reader}", "both", f"-{writer}", "./link")
        assert re.search(f"-{writer} ./link (is also an input|would replace the model)", message)


def test_no_output_may_replace_another_kind_or_a_runs_file(onmt, refusal, tmp_path):
    shutil.copy(tmp_path / "run/m_last.safetensors", tmp_path / "weights")
    (tmp_path / "c.yaml").write_text("# mine\nheads: 2\n")
    onmt("report", "-model", "run/m", "-output", "page", "-log_file", "messages")
    victims = {"text": "train.de", "model": "weights", "config": "c.yaml", "page": "page"}
    victims |= {"log": "messages", "run": "run/m_metrics.jsonl", "step": "run/m_step_2.safetensors"}
    writers = {w: c for c, table in option_tables().items() for w in with_role(table, "writes")}
    assert len(writers) > 6
    for (name, kind), command in writers.items():
        for victim in (path for other, path in victims.items() if other != kind):
            message = refusal(command, f"-{name}", victim)
            assert re.search(f"-{name} {victim} (already holds|would replace a file of a)", message)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train -data {c:{path_src:\ttrain.en}} -log_file train.en", "also an input (-data)"),
        ("train -save_model new/m -log_file new/m_metrics.jsonl", "that the run -save_model"),
        ("train -tensorboard -tensorboard_log_dir vocab", "a folder is needed"),
        (f"{TRANSLATE} -output new -log_file new", "are the same file"),
        (f"{TRANSLATE} -output run", "is a folder"),
        (f"{TRANSLATE} -output vocab/new", "vocab is not a folder"),
        ("average -models run/m -output run/m_step_9.safetensors", "a file of a run"),
        (f"build-vocab {CORPUS} -src_vocab v -tgt_vocab ./v", "add -share_vocab"),
        (f"build-vocab {CORPUS} -share_vocab -src_vocab valid.de -overwrite", "holds text"),
    ],
)
def test_other_outputs_that_are_refused(refusal, command, message):
    assert message in refusal(*command.replace("{c:{", "{c:\t{").split(" "))


def test_samples_do_not_replace_the_samples_that_they_are_made_from(onmt, refusal):
    options = ["-save_data", "here", "-share_vocab", "-src_vocab", "vocab", "-overwrite"]
    onmt("build-vocab", *CORPUS.split(), *options, "-dump_samples")
    options += ["-train_src", "sample/train.sample.src", "-train_tgt", "sample/train.sample.tgt"]
    onmt("build-vocab", *options)
    assert "is also an input" in refusal("build-vocab", *options, "-dump_samples")


def test_a_portuguese_corpus_is_no_model(refusal, tmp_path):
    (tmp_path / "train.pt").write_text("Um cão corre.\n")
    assert "already holds text" in refusal("convert", "-model", "run/m", "-output", "train.pt")


def test_a_models_folder_is_replaced_only_by_the_same_format(onmt, refusal, tmp_path):
    convert = ["convert", "-model", "run/m", "-output", "ct2", "-format"]
    for _ in range(2):
        onmt(*convert, "ctranslate2")
    assert "no model in the format huggingface" in refusal(*convert, "huggingface")
    assert "a file of the model" in refusal(*TRANSLATE.split(), "-output", "ct2/config.json")
    (tmp_path / "ct2/tokenizer.json").write_text("{}")
    assert "holds a tokenizer.json" in refusal(*convert, "huggingface")


@pytest.mark.parametrize(
    "parts",
    [
        "adapter_config.json adapter_model.safetensors",
        "config.json model.safetensors.index.json model-00001-of-00002.safetensors",
    ],
)
def test_no_output_may_be_a_part_of_an_adapter_or_a_sharded_model(refusal, tmp_path, parts):
    (tmp_path / "hub").mkdir()
    for name in parts.split():
        # As in Hugging Face's cache.
        source = "run/m_last.safetensors" if name.endswith("safetensors") else "valid.de"
        (tmp_path / "hub" / name).symlink_to(shutil.copy(tmp_path / source, tmp_path / f"{name}_"))
    for name in parts.split():
        command = "convert -model run/m" if name.endswith("safetensors") else TRANSLATE
        words = [*command.split(), "-output", f"hub/{name}"]
        assert "would replace a file of the model hub" in refusal(*words)
        assert "would replace the model hub" in refusal(*words, "-adapter", "hub")
    assert "the model hub" in refusal("convert", "-model", "hub", "-output", "hub/model.bin")


def test_no_command_prints_into_its_input(onmt, tmp_path):
    before = snapshot(tmp_path)
    for command, table in option_tables().items():
        for name in [name for name, kind in with_role(table, "reads") if kind == "text"][:1]:
            with (tmp_path / "valid.en").open("a") as results:
                line = [onmt.path, command, f"-{name}", "valid.en"]
                job = subprocess.run(
                    line, stdout=results, stderr=subprocess.PIPE, cwd=tmp_path, check=False
                )
            assert job.returncode == 2 and b"is also an input" in job.stderr, command
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "command",
    [
        f"clean {CORPUS} -output",
        "report -model run/m -output",
        "train -heads 2 -save_config",
        f"build-vocab {CORPUS} -share_vocab -overwrite -src_vocab",
    ],
)
def test_a_whole_output_may_be_in_memory_a_link_or_a_descriptor(onmt, tmp_path, command):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        out = Path(folder) / "out"
        onmt(*command.split(), out)
        first = out.read_text()
        onmt(*command.split(), out)
        assert out.read_text() == first
        out.chmod(0o600)
        (tmp_path / "link").symlink_to(out)
        onmt(*command.split(), "link")
        assert (tmp_path / "link").is_symlink() and out.stat().st_mode & 0o777 == 0o600
    with (tmp_path / "printed").open("w") as results:
        line = [onmt.path, *command.split(), "/dev/fd/1"]
        subprocess.run(line, stdout=results, cwd=tmp_path, check=True)
    assert (tmp_path / "printed").read_text() == first


def test_a_model_is_not_renamed_over_a_descriptors_name(onmt, tmp_path):
    with (tmp_path / "printed").open("w") as results:
        line = [onmt.path, "convert", "-model", "run/m", "-output", "/dev/fd/1"]
        job = subprocess.run(
            line, stdout=results, stderr=subprocess.PIPE, cwd=tmp_path, check=False
        )
    assert job.returncode == 2 and b"not a regular file" in job.stderr


def test_an_earlier_translation_may_hold_a_nul_or_be_a_page(onmt, refusal, tmp_path):
    page = "<html><p>The dog.</p></html>\n"
    (tmp_path / "nul.en").write_text("The dog.\n\0\n")
    (tmp_path / "page.html.gz").write_bytes(gzip.compress(page.encode()))
    for options in (
        "-src nul.en -output nul.de -resume auto",
        "-src page.html.gz -output a",
        "-input_format html -output b",
        "-protect -output c.html",
    ):
        for _ in range(2):
            onmt(*TRANSLATE.split(), *options.split(), stdin=page)
    assert "\0" in (tmp_path / "nul.de").read_text()
    assert "holds a web page" in refusal(*TRANSLATE.split(), "-src", "nul.en", "-output", "c.html")
    shutil.copy(tmp_path / "page.html.gz", tmp_path / "packed")
    assert "holds binary data" in refusal(*TRANSLATE.split(), "-output", "packed")


@pytest.mark.parametrize(
    "command",
    [
        f"{TRANSLATE} -src valid.en -output out -log_file messages",
        f"{TRANSLATE} -src /dev/null -output /dev/null -log_file /dev/null",
        "embed -model run/m -src valid.en -threads 1 -output out",
        "embed -model run/m -src valid.en -threads 1 -output out.npy",
        "convert -model run/m -output out_best.safetensors",
        "convert -model run/m_step_2.safetensors -output run/m_step_2.pt",
        "average -models run/m_step_2.safetensors run/m_step_3.safetensors -output run/mean",
        "report -model run/m -output out",
        f"build-vocab {CORPUS} -share_vocab -src_vocab vocab -overwrite",
        "train -heads 2 -save_config out",
    ],
)
def test_a_command_can_be_run_again(onmt, command):
    for _ in range(2):
        onmt(*command.split())


def test_a_configs_paths_may_use_the_home_folder_and_variables(onmt, tmp_path):
    places = {"HOME": tmp_path / "home", "DISK": tmp_path}
    config = (
        "save_model: ~/m\ndata: {c: {path_src: $DISK/train.en, path_tgt: '${DISK}/train.de'}}\n"
    )
    (tmp_path / "c.yaml").write_text(config)
    command = ["train", "-config", "c.yaml", *TRAINING[4:]]
    assert "DISK is not set" in onmt(*command, status=2, env={"DISK": ""}).stderr
    onmt(*command, env=places)
    assert (tmp_path / "home/m_last.safetensors").exists() and not (tmp_path / "~").exists()

    (tmp_path / "home").rename(tmp_path / "~")
    log = onmt(*command, env=places).stderr
    assert "is taken literally" in log and "already finished" in log
