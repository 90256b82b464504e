"""No option is ignored, and `check` says what `train` says. These tests walk the option tables.

A new option that fails here needs an `idle_if` where it is declared, or a place in UNSEEN.
"""

import json
import re
import shutil

import pytest
import yaml
from lib.training_runs import reported_losses, tensor_hashes
from option_tables import CORPUS, SHAPE, TRAINING, UPDATES, enter_workplace, option_tables, snapshot

# Options that do act, but not so that three updates or three lines on one CPU core would show it.
UNSEEN = {
    "speed or memory": """threads loader_threads token_cache_mb valid_batch_size batch_size
        batch_type micro_batch_tokens shard_optimizer""",
    "a limit that is not reached": """early_stopping early_stopping_criteria max_rollbacks max_time
        save_interval max_epochs keep_checkpoint max_length_ratio skip_empty_level ratio
        drop_valid_overlap min_length ban_unk_token replace_unk split_sentences
        copy_wordless single_pass""",
    "other text": "src_unicode_form split_language beam_patience",
    "a model that reads its sides differently": "side",
    "labels for this model": "src_lang tgt_lang",
    "an earlier run": "resume overwrite",
    "other processes": "master_ip master_port timeout fp32_allreduce world_size",
    "one possible value": "encoder_type decoder_type",
}
TRIED_VALUES = {
    "flag": ["true", "false"],
    "int": ["2", "7"],
    "float": ["0.25", "0.9"],
    "text": ["x"],
}
OTHER_COMMANDS = {
    "translate": "-model run/m -src valid.en -threads 1 -max_length 4 -beam_size 3 -with_score",
    "score": "-model run/m -src valid.en -tgt valid.de -threads 1",
    "embed": "-model run/m -src valid.en -threads 1",
    "build-vocab": f"{CORPUS} -src_vocab en -tgt_vocab de -transforms tokendrop",
    "average": "-models run/m -output mean",
    "evaluate": "-hyp valid.en -ref valid.de",
    "convert": "-model run/m -output copy",
    "release-model": "-model run/m -output released.safetensors",
    "report": "-model run/m",
    "tokenize": "-model run/m -src valid.en -ids",
    "shortlist": "-model run/m -src train.en -tgt train.de -output out -threads 1 -common_words 1",
    "info": "-model run/m",
}


@pytest.fixture(autouse=True)
def workplace(once, tmp_path):
    enter_workplace(once, tmp_path)


def complaints(log):
    """Warnings, errors and the notes about idle options."""
    lines = re.findall(r"(?:WARNING|ERROR)\] (.*)|INFO\] (.* has no effect.*)", log)
    return {warning or note for warning, note in lines}


def attempts(command):
    """Yields (option, the values to try)."""
    for name, option in option_tables()[command].items():
        if option["group"] != "General":
            values = option["choices"] or TRIED_VALUES.get(option["type"], ["x"])
            yield name, [value for value in values if value]


def names_it(name, result):
    said = " ".join(complaints(result.stderr))
    return result.returncode in (2, 3) or re.search(rf"-{name}\b", said) is not None


def is_unseen(name):
    return any(name in names.split() for names in UNSEEN.values())


def test_every_option_of_train_acts_or_says_why_not_and_check_agrees(onmt, tmp_path):
    def outcome(*options):
        for folder in ("new", "runs"):
            shutil.rmtree(tmp_path / folder, ignore_errors=True)
        result = onmt("train", *TRAINING, "-save_model", "new/m", *options, status=None)
        last = tmp_path / "new/m_last.safetensors"
        log = re.sub(r"(Recipe|Model|Time|Bottleneck|Use):.*|[\d.]+ *|\d+s", "", result.stderr)
        files = sorted(path.name for path in [*tmp_path.glob("new/*"), *tmp_path.glob("runs")])
        return result, (log, files, last.exists() and tensor_hashes(last))

    plain, plain_outcome = outcome()
    assert plain.returncode == 0 and outcome()[1] == plain_outcome
    ignored, disagreements = [], []
    for name, values in attempts("train"):
        for value in values:
            result, seen = outcome(f"-{name}", value)
            if names_it(name, result) or seen != plain_outcome or is_unseen(name):
                break
        else:
            ignored.append(name)
        # `check` leaves cards alone, and only `train` can judge the numbers that it computes.
        if result.returncode == 3 or complaints(result.stderr) == complaints(plain.stderr):
            continue
        shutil.rmtree(tmp_path / "new", ignore_errors=True)
        check = onmt("check", *TRAINING, "-save_model", "new/m", f"-{name}", value, status=None)
        before_training = complaints(result.stderr.split("Starting training")[0])
        if check.returncode != result.returncode or not before_training <= complaints(check.stderr):
            disagreements.append(f"-{name} {value}: {before_training} {complaints(check.stderr)}")
    assert not ignored and not disagreements, f"{ignored} {disagreements}"


@pytest.mark.parametrize("command", OTHER_COMMANDS)
def test_every_option_of_other_commands_acts_or_says_why_not(onmt, tmp_path, command):
    def outcome(*options):
        result = onmt(command, *OTHER_COMMANDS[command].split(), *options, status=None)
        written = {}
        for path in {*tmp_path.iterdir()} - before:
            written[path.name] = path.is_file() and path.read_bytes()
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        return result, (result.stdout, re.sub(r"[\d.]+ *", "", result.stderr), written)

    before = {*tmp_path.iterdir()}
    plain, plain_outcome = outcome()
    assert plain.returncode == 0 and outcome()[1] == plain_outcome
    ignored = []
    for name, values in attempts(command):
        # Those that it shares with translate are walked there.
        if is_unseen(name) or (
            command in ("score", "embed") and name in option_tables()["translate"]
        ):
            continue
        tries = (outcome(f"-{name}", value) for value in values)
        if not any(names_it(name, result) or seen != plain_outcome for result, seen in tries):
            ignored.append(name)
    assert not ignored, str(ignored)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-share_vocab false", "a learned vocabulary is always shared"),
        ("-src_vocab_size 50", "without vocabulary files"),
        ("-src_subword_alpha 0.5", "without BPE codes or -src_subword_nbest"),
        ("-valid_steps 7", "without a validation set"),
        ("-optim sgd -adam_beta1 0.5", "with -optim sgd"),
        ("-enc_layers 3 -layers 1", "beside -layers"),
    ],
)
def test_idle_options_of_a_run_on_raw_text(onmt, options, message):
    line = f"{CORPUS} {SHAPE} {UPDATES} -vocab_size 200 {options}"
    assert re.search(f"has no effect .*{message}", onmt("check", *line.split()).stderr)


def test_the_walk_covers_every_command():
    # These take train's options, or (devices) only those that choose cards, or (manual) a format.
    elsewhere = {"train", "check", "bench", "tune", "devices", "manual"}
    assert set(option_tables()) - elsewhere == set(OTHER_COMMANDS)


@pytest.mark.parametrize("command", ["translate", "convert", "build-vocab"])
def test_a_setting_without_its_transform_is_named_once(onmt, command):
    log = onmt(command, *OTHER_COMMANDS[command].split(), "-tgt_suffix", "<end>").stderr
    assert log.count("-tgt_suffix has no effect unless -transforms lists suffix") == 1


def test_a_models_own_prefix_is_not_dropped_in_silence(onmt):
    onmt("convert", "-model", "run/m", "-output", "m", "-transforms", "prefix", "-src_prefix", "a")
    tokenize = ["tokenize", "-model", "m", "-src", "valid.en"]
    assert "no effect" not in onmt(*tokenize).stderr
    assert "-src_prefix has no effect unless" in onmt(*tokenize, "-transforms", "[]").stderr


def test_options_that_all_act_get_no_remark(onmt):
    assert "no effect" not in onmt("train", *TRAINING).stderr


def test_a_prefix_is_never_lost_in_silence(onmt):
    corpus = "{c: {path_src: train.en, path_tgt: train.de, src_prefix: <2de>}}"
    options = ["check", "-data", corpus, *TRAINING[4:]]
    assert "c: src_prefix has no effect unless the corpus's transforms" in onmt(*options).stderr
    options += ["-transforms", "prefix"]
    assert "<2de>" not in onmt(*options).stderr
    assert "<2de> is not in the model's vocabulary" in onmt(*options, "-train_from", "run/m").stderr


@pytest.mark.parametrize("command", ["train", "translate", "build-vocab", "convert"])
def test_the_command_line_beats_the_config_under_every_name(onmt, tmp_path, command):
    table = option_tables()[command]
    names = [
        n for n in table if table[n]["group"] != "General" and n not in ("gpuid", "hidden_size")
    ]
    # No option takes a mapping like this, so any that got through would be refused.
    config = {name: {"a": []} for n in names for name in [n, *table[n]["aliases"]]}
    config.pop("model", None)
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(config))
    typed = {
        name: ["16"] if name == "max_input_length" else table[name]["default"] for name in names
    }
    line = [word for name in names for word in [f"-{name}", *(typed[name] or ["[]"])]]
    onmt(command, *line, "-config", "c.yaml", "-save_config", "out.yaml")
    saved = yaml.load((tmp_path / "out.yaml").read_text(), yaml.BaseLoader)
    assert {n: v if table[n]["list"] else [v] for n, v in saved.items()} == typed


@pytest.mark.parametrize(
    ("config", "line", "expected"),
    [
        ("layers: 2", "-enc_layers 6", "enc_layers: 6, dec_layers: 2"),
        ("enc_layers: 2", "-layers 6", "layers: 6"),
        ("word_vec_size: 8, rnn_size: 8", "-hidden_size 16", "hidden_size: 16"),
        ("hidden_size: 8", "-word_vec_size 16", "word_vec_size: 16"),
        ("fp16: true", "-model_dtype bf16", "model_dtype: bf16"),
        ("model_dtype: fp32", "-fp16", "fp16: true"),
        ("model_dtype: bf16", "-fp16 false", "model_dtype: bf16, fp16: false"),
        ("multiquery: true", "-num_kv 2", "num_kv: 2"),
        ("world_size: 2, gpu_ranks: [0, 1]", "-gpuid all", "gpuid: [all]"),
        ("gpuid: 2", "-gpu_ranks 0", "gpu_ranks: [0]"),
        ("batch_size: 9", "-max_batch_size 8", "batch_size: 8, batch_type: sents"),
        ("hidden_size: 8, rnn_size: 16", "", "hidden_size: 8"),
        ("rnn_size: 16, hidden_size: 8", "", "hidden_size: 8"),
        ("rnn_size: 16, hidden_size: -1", "", "hidden_size: 16"),
        ("batch_type: tokens, max_batch_size: 8", "", "batch_size: 8, batch_type: tokens"),
    ],
)
def test_which_spelling_wins(onmt, tmp_path, config, line, expected):
    (tmp_path / "c.yaml").write_text("{" + config + "}")
    onmt("train", "-config", "c.yaml", *line.split(), "-save_config", "out.yaml")
    assert yaml.safe_load((tmp_path / "out.yaml").read_text()) == yaml.safe_load(
        "{" + expected + "}"
    )


@pytest.mark.parametrize(
    "options",
    [
        "-save_model vocab/m",
        "-save_model " + "m" * 240,
        "-save_model taken",
        "-tensorboard -tensorboard_log_dir vocab/events",
        "-log_file train.de",
        "-attention_backend cudnn",
        "-n_sample 5",
        "-keep_checkpoint 2000000000 -train_steps 2000000000 -save_checkpoint_steps 1",
    ],
)
def test_check_and_train_refuse_alike_before_anything_is_written(onmt, tmp_path, options):
    (tmp_path / "taken_best.safetensors").mkdir()
    before = snapshot(tmp_path)
    report = json.loads(onmt("check", *TRAINING, *options.split(), "-json", status=2).stdout)
    log = onmt("train", *TRAINING, *options.split(), status=2).stderr
    assert not report["ok"] and report["errors"][0].split(" free")[0][:40] in log.splitlines()[-1]
    assert {p: b for p, b in snapshot(tmp_path).items() if "_cache" not in str(p)} == {
        p: b for p, b in before.items() if "_cache" not in str(p)
    }


def test_a_continued_run_remembers_its_limit_of_epochs(onmt):
    command = ["train", *TRAINING, "-save_model", "new/m"]
    onmt(*command, "-max_epochs", 2)
    assert "Training finished at step 8" in onmt(*command, "-train_steps", 50).stderr


@pytest.mark.parametrize("origin", ["run/m_step_2.safetensors", "run/m"])
def test_a_restart_from_the_runs_own_file_survives_an_early_kill(onmt, tmp_path, origin):
    command = ["train", *TRAINING, "-save_model", "run/m", "-resume", "never"]
    command += ["-train_from", origin, "-reset_optim", "all"]
    onmt(*command)
    expected = tensor_hashes(tmp_path / "run/m_last.safetensors")
    # What a kill before the first save leaves.
    for checkpoint in tmp_path.glob("run/m_*.safetensors"):
        checkpoint.unlink()
    onmt(*command)
    assert tensor_hashes(tmp_path / "run/m_last.safetensors") == expected


def test_a_pair_longer_than_a_micro_batch_is_trained_on_and_validated(onmt, tmp_path):
    for part in ("train", "valid"):
        for language, line in (("en", "a dog " * 40), ("de", "Ein Hund")):
            with (tmp_path / f"{part}.{language}").open("a") as corpus:
                print(line, file=corpus)

    def losses(name, micro_batch):
        options = ["-save_model", name, "-train_steps", 5, "-micro_batch_tokens", micro_batch]
        onmt("check", *TRAINING, *options)
        onmt("train", *TRAINING, *options)
        return [loss for _, _, loss in reported_losses(tmp_path / name)]

    assert losses("small", 32) == pytest.approx(losses("large", 1024), rel=1e-4)
