"""The command line and config files, observed through -save_config."""

import os
import random
import signal
import subprocess

import pytest
import yaml

LINKS = {
    "onmt-train": "train",
    "onmt-translate": "translate",
    "onmt-build-vocab": "build-vocab",
    "onmt_train": "train",
    "onmt_translate": "translate",
    "onmt_build_vocab": "build-vocab",
    "onmt_average_models": "average",
    "onmt_release_model": "release-model",
    "onmt_server": "serve",
}


@pytest.fixture
def parsed(onmt, tmp_path):
    def options(*arguments, config=None, command="train"):
        if config is not None:
            (tmp_path / "in.yaml").write_bytes(config.encode() if type(config) is str else config)
            arguments = (*arguments, "-config", "in.yaml")
        onmt(command, *arguments, "-save_config", "out.yaml")
        return yaml.load((tmp_path / "out.yaml").read_text(), yaml.BaseLoader)

    return options


@pytest.mark.parametrize(("link", "command"), LINKS.items())
def test_a_link_runs_its_command(program, link, command):
    assert program(link)("-help").stdout.startswith(f"Usage: onmt {command} ")


def test_help_and_version(onmt):
    assert "-gpuid 1,2" in onmt("-help").stdout
    assert onmt("help", "train").stdout == onmt("train", "--help").stdout
    assert onmt("--version").stdout == onmt("translate", "-version").stdout
    assert "CUDA" in onmt("-version").stdout
    assert "Usage" in onmt(status=2).stderr
    assert "did you mean translate?" in onmt("translte", status=2).stderr


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "-heads 4 --layers 3 -seed=7 --report_every=5",
            "heads: 4, layers: 3, seed: 7, report_every: 5",
        ),
        ("-heads 4 -heads 2 -dropout 0.1 0.2 -dropout 0.3", "heads: 2, dropout: [0.3]"),
        ("-dropout 0.1,0.2 0.3 -seed -1", "dropout: [0.1, 0.2, 0.3], seed: -1"),
        ("-share_vocab -heads 4", "share_vocab: true, heads: 4"),
        ("-share_vocab False -add_qkvbias=on", "share_vocab: false, add_qkvbias: true"),
        ("-share_vocab false -share_vocab", "share_vocab: true"),
        (
            "-save_model -odd=name -src_prefix= -heads 4",
            "save_model: -odd=name, src_prefix: '', heads: 4",
        ),
        ("-transforms prefix -transforms []", "transforms: []"),
        ("-default_specials [UNK] {} ++", "default_specials: ['[UNK]', '{}', '++']"),
        ("--train-steps 1e3 -max-time 4:00:00", "train_steps: 1000, max_time: '4:00:00'"),
        ("-hidden_size 8 -rnn_size 16", "hidden_size: 16"),
    ],
)
def test_spellings(parsed, line, expected):
    assert parsed(*line.split()) == yaml.load("{" + expected + "}", yaml.BaseLoader)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-lerning_rate 1", "unknown option -lerning_rate; did you mean -learning_rate?"),
        ("--train-stepz 1", "did you mean -train_steps?"),
        ("-train_step 1", "did you mean -train_steps?"),
        ("-with_score", "-with_score is an option of translate"),
        ("-heads", "-heads needs a value"),
        ("-save_model -heads 4", "-save_model needs a value"),
        ("-gpuid -heads 4", "-gpuid needs a value"),
        ("-heads four", "-heads must be a whole number, not 'four'"),
        ("-save_model my model", "'model' belongs to no option"),
        ("-transforms bpe –heads 4", "'–heads' begins with a typographic dash"),
        ("-heads 4 -- 5", "belongs to no option"),
        ("-share_vocab maybe", "-share_vocab must be true or false"),
        ("-copy_attn", "-copy_attn true is not supported"),
        ("-config absent.yaml", "cannot read absent.yaml"),
    ],
)
def test_a_bad_command_line_gets_one_message_and_writes_nothing(onmt, tmp_path, line, message):
    result = onmt("train", "-log_file", "log.txt", *line.split(), status=2)
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not result.stdout and not list(tmp_path.iterdir())


def test_the_command_line_wins_over_the_config(parsed):
    config = "heads: 2\nlayers: 3\ndropout: [0.1, 0.2]\nshare_vocab: 'True'\ncopy_attn: true\n"
    line = "-heads 4 -dropout 0.5 -share_vocab false -copy_attn false"
    assert parsed(*line.split(), config=config) == {
        "heads": "4",
        "layers": "3",
        "dropout": ["0.5"],
        "share_vocab": "false",
    }


def test_one_config_serves_several_commands(parsed):
    config = "heads: 2\nbeam_size: 3\ncopy_attn: false\ndata: {c: {path_src: a, path_tgt: b}}\n"
    assert parsed(config=config).keys() == {"heads", "data"}
    assert parsed(config=config, command="translate") == {"beam_size": "3"}


def test_yaml_values_are_read_as_python_reads_them(parsed):
    config = """
        train_steps: 100_000
        learning_rate: "2e-4"
        dropout: 0.1
        seed:
        heads: ~
        layers: 1
        layers: 2
        data:
          first: &first {path_src: "a: 1", path_tgt: b, weight: 2, transforms: [prefix]}
          second: {path_src: c, <<: *first}
    """
    options = parsed(config=config)
    assert yaml.safe_load(options.pop("data")) == yaml.safe_load(config)["data"]
    assert options == {
        "train_steps": "100000",
        "learning_rate": "0.0002",
        "dropout": ["0.1"],
        "layers": "2",
    }


CONFIG = "# Größe\nsave_model: größe😀\n\nheads: 2 # two\n"
SAVED_CONFIGS = {
    "Notepad": CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": CONFIG.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": ("\ufeff" + CONFIG).encode("utf-16-be"),
    "old Mac": CONFIG.replace("\n", "\r").encode(),
    "DOS end mark": CONFIG.encode() + b"\x1a",
    "no final newline": CONFIG.rstrip().encode(),
    "two files joined": CONFIG.replace("heads", "\ufeffheads").encode("utf-8-sig"),
    "tabs on a blank line": CONFIG.replace("\n\n", "\t\n\t\n").encode(),
    "Latin-1 in a comment": CONFIG.encode().replace("Größe".encode(), "Größe".encode("latin-1")),
    "document marks": f"%YAML 1.1\n---\n{CONFIG}...\n".encode(),
    "JSON": '{\n\t"save_model": "größe😀",\n\t"heads": 2\n}\n'.encode(),
}


@pytest.mark.parametrize("way", SAVED_CONFIGS)
def test_a_config_as_people_save_it(parsed, way):
    assert parsed(config=SAVED_CONFIGS[way]) == {"save_model": "größe😀", "heads": "2"}


def test_a_repeated_corpus_name_gets_a_warning(onmt, tmp_path):
    (tmp_path / "c.yaml").write_text("data:\n  news: {path_src: a}\n  news: {path_src: b}\n")
    log = onmt("train", "-config", "c.yaml", "-save_config", "out.yaml").stderr
    assert "WARNING] c.yaml:3: 'news' is given again" in log


def test_a_saved_config_reads_back_the_same(parsed, tmp_path):
    chance = random.Random(1)
    pieces = ["null", "~", " ", "#", ": ", "'", '"', "[", "}", "*", "&", "\\", "\n", "é", ",", "1"]
    for _ in range(25):
        text = "".join(chance.choices(pieces, k=chance.randrange(4)))
        assert parsed("-src_prefix", text) == {"src_prefix": text}
        assert parsed(config=(tmp_path / "out.yaml").read_text()) == {"src_prefix": text}


@pytest.mark.parametrize("text", ["“a”", "‘a’", "a\u00a0", "$HOME/${x}$$"])
def test_a_saved_value_that_a_typed_config_could_not_hold(parsed, tmp_path, text):
    saved = parsed("-src_prefix", text, "-save_model", text)
    assert saved["src_prefix"] == text
    assert parsed(config=(tmp_path / "out.yaml").read_text()) == saved


def test_a_huge_config_is_refused_at_once(onmt, tmp_path):
    with (tmp_path / "c.yaml").open("wb") as sparse:
        sparse.truncate(8 << 30)
    for config in ["c.yaml", "/dev/zero"]:
        assert "than the limit" in onmt("train", "-config", config, status=2, timeout=60).stderr


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12)
)
BAD_CONFIGS = {
    "typo": ("seed: 1\nhaeds: 2\n", "c.yaml:2: unknown option -haeds; did you mean -heads?"),
    "value": ("\n\nheads: 2.5\n", "c.yaml:3: -heads must be a whole number"),
    "list": ("heads: [1, 2]\n", "c.yaml:1: -heads takes one value"),
    "indentation": ("heads:\n  layers: 2\n", "c.yaml:1: -heads takes plain values"),
    "syntax": ("seed: 1\nheads: 'a' b: [\n", "c.yaml:2: "),
    "typo without a value": ("haeds:\n", "c.yaml:1: unknown option -haeds"),
    "no space": ("seed: 1\nheads:4\n", "c.yaml:2: 'heads:4' needs a colon and a space"),
    "no space above": ("heads:4\nseed: 1\n", "a space follows each colon"),
    "open quote": ('save_model: "a\nheads: 2\n\n', "a quote above is never closed"),
    "tabs": ("data:\n\tc:\n\t\tpath_src: a\n", "indent with spaces, not tabs"),
    "web page": ("data:\n\u00a0\u00a0c: 1\n", "c.yaml:2: there is a no-break"),
    "word processor": ("save_model: “a”\n", "c.yaml:1: “a” has typographic quotes"),
    "Latin-1": ("seed: 1\nsave_model: gr\udcf6\n", "c.yaml:2: this is not UTF-8"),
    "binary": ("seed: 1\n\0\0heads: 2\n", "c.yaml:2: there is a control character"),
    "lua": ("heads = 2\n", "lines of the form 'option: value'"),
    "two documents": ("heads: 2\n---\nheads: 4\n", "more follows the end of the options"),
    "stray comma": ("{heads: 2}\n,\n", "more follows the end of the options"),
    "nested config": ("config: c.yaml\n", "cannot name another"),
    "cycle": ("data: &a [*a]\n", "refers to what contains it"),
    "aliases": (ALIAS_BOMB, "expands to too many values"),
    "depth": ("data: " + "[" * 100_000, "nested too deeply"),
    "size": ("# padding\n" * 200_000, "larger than the limit"),
}


@pytest.mark.parametrize("case", BAD_CONFIGS)
def test_a_bad_config_is_refused_with_its_line(onmt, tmp_path, case):
    config, message = BAD_CONFIGS[case]
    (tmp_path / "c.yaml").write_text(config, errors="surrogateescape")
    assert message in onmt("train", "-config", "c.yaml", status=2).stderr


def test_the_log_file_gets_notes_and_the_fatal_error(onmt, tmp_path):
    line = ["translate", "-model", "absent", "-profile", "-log_file", "log.txt"]
    log = onmt(*line, status=2).stderr
    assert "-profile has no effect" in log and "absent" in log
    assert (tmp_path / "log.txt").read_text() == log
    assert onmt(*line, "-log_level", "NONE", status=2).stderr.count("\n") == 1


def test_a_full_disk_is_an_error_and_a_closed_pipe_is_quiet(programs):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [programs / "onmt", "-version"], stdout=full, stderr=subprocess.PIPE
        )
    assert result.returncode == 1 and b"No space left" in result.stderr

    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([programs / "onmt", "manual"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")
