"""Every option that OpenNMT has had is honoured, noted as without effect, or refused by name."""

import csv
import re

import pytest

COMMANDS = {
    "train": ["train"],
    "translate": ["translate"],
    "build_vocab": ["build-vocab"],
    "preprocess": ["train"],
    "average_models": ["average"],
    "release_model": ["release-model"],
    "all": ["train", "translate", "build-vocab"],
}


def known_options(shared):
    """Yields (our command, option, its row in the list of upstream's options)."""
    with (shared / "facts" / "opennmt-options.tsv").open() as rows:
        for row in csv.DictReader(rows, delimiter="\t", quoting=csv.QUOTE_NONE):
            programs = re.findall(r"[\w-]+", re.sub(r"(^|; )[^:;]*:", " ", row["commands"]))
            spellings = re.sub(r" \(single-dash form: -(.*)\)", r", \1", row["option"])
            names = re.sub(r" \(.*\)", "", spellings).replace("*", "mode").split(", ")
            for program in programs:
                for command in [program] if program == "corpus-key" else COMMANDS[program]:
                    yield from ((command, name, row) for name in names)


def declared_options(onmt, command):
    synopses = re.findall(
        r"^  (-[\w-]+(?:, -[\w-]+)*)", onmt(command, "-help").stdout, re.MULTILINE
    )
    return {name[1:] for synopsis in synopses for name in synopsis.split(", ")}


def treatment(onmt, tmp_path, command, name):
    """What becomes of a name that the command's help does not list."""
    for value in ["1", "7"]:
        result = onmt(command, f"-{name}", value, "-save_config", "out.yaml", status=None)
        if result.returncode == 2 and f"-{name} {value} is not supported: " in result.stderr:
            return "refused"
        if result.returncode == 0 and f"-{name} has no effect: " in result.stderr:
            return "noted"
        saved = tmp_path / "out.yaml"
        if result.stdout or (result.returncode == 0 and saved.read_text().strip() != "{}"):
            return "honoured"
    return "unknown"


@pytest.mark.parametrize(
    "command", ["train", "translate", "build-vocab", "average", "release-model"]
)
def test_no_option_is_unknown(onmt, shared, tmp_path, command):
    declared = declared_options(onmt, command)
    rows = {name: row for owner, name, row in known_options(shared) if owner == command}
    assert len(rows) >= 6
    found = {name: treatment(onmt, tmp_path, command, name) for name in rows.keys() - declared}
    assert sorted(name for name in found if found[name] == "unknown") == []
    refused = {name for name in found if found[name] == "refused" and rows[name]["class"] == "core"}
    assert refused <= {"self_attn_type"}


@pytest.mark.parametrize("command", ["train", "translate"])
def test_only_average_attention_is_refused(onmt, command):
    for kind, status in [("scaled-dot", 0), ("scaled-dot-flash", 0), ("average", 2)]:
        onmt(command, "-self_attn_type", kind, "-save_config", "out.yaml", status=status)


@pytest.mark.parametrize(
    ("command", "older", "newer"),
    [
        ("train", "-rnn_size 8 -save_every 5", "-hidden_size 8 -save_checkpoint_steps 5"),
        ("train", "-max_batch_size 8", "-batch_size 8 -batch_type sents"),
        ("translate", "-fp16 -max_sent_length 9", "-precision fp16 -max_length 9"),
        ("translate", "-length_norm 0.6", "-alpha 0.6 -length_penalty wu"),
    ],
)
def test_older_spellings(onmt, tmp_path, command, older, newer):
    onmt(command, *older.split(), "-save_config", "older.yaml")
    onmt(command, *newer.split(), "-save_config", "newer.yaml")
    assert (tmp_path / "older.yaml").read_text() == (tmp_path / "newer.yaml").read_text()


def test_a_typo_would_be_found(onmt, tmp_path):
    assert treatment(onmt, tmp_path, "train", "copy_atn") == "unknown"


@pytest.mark.parametrize("command", ["train", "translate", "build-vocab"])
def test_the_defaults_of_opennmt_py_are_accepted(onmt, tmp_path, command):
    """Asks the real program, because configs written by its -save_config spell defaults out."""
    import configargparse
    import yaml
    from onmt import opts

    parser = configargparse.ArgumentParser()
    if command == "build-vocab":
        opts.data_prepare_opts(parser, build_vocab_only=True)
    else:
        getattr(opts, f"{command}_opts")(parser)
    defaults = {
        max(action.option_strings, key=lambda name: name.startswith("--")).lstrip(
            "-"
        ): action.default
        for action in parser._actions
        if action.default not in (None, configargparse.SUPPRESS)
    }
    assert len(defaults) > 50
    for name in ["encoder_type", "decoder_type"]:
        if name in defaults:
            defaults[name] = "transformer"
    (tmp_path / "defaults.yaml").write_text(yaml.safe_dump(defaults))
    onmt(command, "-config", "defaults.yaml", "-save_config", "out.yaml")


def test_every_key_of_a_corpus_is_honoured_or_refused(onmt, shared, sample):
    corpus = f"path_src: {sample}/valid.en, path_tgt: {sample}/valid.de"
    for command, name, row in known_options(shared):
        if command == "corpus-key" and name not in corpus:
            data = f"{{c: {{{corpus}, {name}: {'[]' if name == 'transforms' else 1}}}}}"
            line = ["-src_vocab", "v", "-share_vocab", "-overwrite", "-data", data]
            result = onmt("build-vocab", *line, status=None)
            if result.returncode != 0:
                assert row["class"] != "core" and result.returncode == 2
                assert name in result.stderr and "unknown" not in result.stderr
