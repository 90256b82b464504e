"""Corpus, vocabulary and config files as people save them train the clean files' model."""

import bz2
import csv
import gzip
import io
import json
import lzma
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from safetensors.numpy import load_file

RECIPE = (
    "-preset tiny -seed 1 -threads 1 -layers 1 -hidden_size 16 -heads 2 -transformer_ff 16 "
    "-batch_type sents -batch_size 25 -train_steps 5 -valid_samples 0"
)
FILES = "-train_src src -train_tgt tgt -valid_src src -valid_tgt tgt"


def crlf(text: str) -> str:
    return text.replace("\n", "\r\n")


def zstd(text: str) -> bytes:
    if not shutil.which("zstd"):
        pytest.skip("zstd is not installed")
    return subprocess.run(
        ["zstd", "--long=28"], input=text.encode(), capture_output=True, check=True
    ).stdout


WAYS_TO_SAVE = {
    "crlf": lambda text: crlf(text).encode(),
    "notepad-utf8": lambda text: crlf(text).rstrip().encode("utf-8-sig"),
    "powershell-utf16": lambda text: ("\ufeff" + crlf(text)).encode("utf-16-le"),
    "utf16-big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "blank-line-at-the-end": lambda text: (text + "\n").encode(),
}
WAYS_TO_SAVE_A_CORPUS = WAYS_TO_SAVE | {
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip-in-two-parts": lambda text: b"".join(
        gzip.compress(part.encode()) for part in (text[:999], text[999:])
    ),
    "gzip-of-utf16": lambda text: gzip.compress(crlf(text).encode("utf-16")),
    "zstd": zstd,
    "xz": lambda text: lzma.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "joined-files-with-marks": lambda text: ("\ufeff" + text.replace("\n", "\n\ufeff", 9)).encode(),
    "double-spaced": lambda text: text.replace("\n", "\n \n").encode(),
    "spaces-around-lines": lambda text: text.replace("\n", " \n ").rstrip(" ").encode(),
}


@pytest.fixture
def texts(sample: Path, tmp_path: Path) -> dict[str, str]:
    """The clean files' text by name. They are also in the test's folder."""
    texts = {}
    for name, language in (("src", "en"), ("tgt", "de")):
        lines = (sample / f"train.{language}").read_text("utf-8").splitlines(keepends=True)
        texts[name] = "".join(lines[:60])
    words = sorted(set((texts["src"] + texts["tgt"]).split()))
    texts["vocab"] = "".join(f"{word}\t{len(words) - n}\n" for n, word in enumerate(words))
    texts["config"] = (
        "# Größe 😀\nsrc_vocab: vocab\nshare_vocab: true\nsrc_words_min_frequency: 3\ndata:\n"
        "  corpus_1:\n    path_src: src\n    path_tgt: tgt\n"
    )
    for name, text in texts.items():
        (tmp_path / name).write_bytes(text.encode())
    return texts


@pytest.fixture
def trained(onmt, tmp_path: Path):
    """Trains a new run, and returns its tensors and validation loss."""

    def train(options: str, **arguments) -> tuple:
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        onmt("train", *RECIPE.split(), "-save_model", "run/m", *options.split(), **arguments)
        tensors = load_file(tmp_path / "run/m_last.safetensors")
        rows = map(json.loads, (tmp_path / "run/m_metrics.jsonl").read_text().splitlines())
        losses = [row["xent"] for row in rows if row["kind"] == "valid"]
        return {name: tensor.tobytes() for name, tensor in tensors.items()}, losses

    return train


@pytest.mark.parametrize("way", WAYS_TO_SAVE_A_CORPUS)
def test_corpus(way, texts, trained, tmp_path):
    expected = trained(FILES)
    for name in ("src", "tgt"):
        (tmp_path / name).write_bytes(WAYS_TO_SAVE_A_CORPUS[way](texts[name]))
    assert trained(FILES) == expected
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted([*texts, "run"])


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_config_and_vocabulary(way, texts, trained, tmp_path):
    expected = trained("-config config")
    for name in ("config", "vocab"):
        (tmp_path / name).write_bytes(WAYS_TO_SAVE[way](texts[name]))
    assert trained("-config config") == expected


def test_tsv_pipe_and_several_files(texts, trained, tmp_path):
    expected = trained(FILES)
    lines = {name: texts[name].splitlines() for name in ("src", "tgt")}
    rows = [f"{source}\t{target}\n" for source, target in zip(*lines.values(), strict=True)]
    (tmp_path / "head.tsv").write_bytes("".join(rows[:20]).encode())
    valid = "-valid_src src -valid_tgt tgt"
    assert trained(f"-train_tsv head.tsv /dev/stdin {valid}", stdin="".join(rows[20:])) == expected
    assert trained(f"-train_src tgt -train_tgt src {valid}") != expected


def test_control_characters_are_text(texts, onmt, tmp_path):
    damaged = texts["src"]
    for character in "\0\r\x0b\x0c\x1a\x1c\x85\u2028\u2029":
        damaged = damaged.replace(" ", character, 1)
    (tmp_path / "src").write_bytes(damaged.encode())
    options = [*RECIPE.split(), *FILES.split(), "-save_model", "run/m"]
    report = onmt("check", *options).stdout
    assert "NUL (src line 1)" in report and "lone CR" in report and "U+2028" in report
    assert "dropped" not in onmt("train", *options).stderr


def as_tar(text: str) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("train.de")
        member.size = len(text.encode())
        archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def as_table(rows, **dialect) -> str:
    table = io.StringIO()
    csv.writer(table, "excel-tab", **dialect).writerows(rows)
    return table.getvalue()


def both(save):
    return lambda rows: [save([row[side] for row in rows]) for side in (0, 1)]


# From rows of two sentences to one table or two aligned files, and the warning that they earn.
MISLEADING_FILES = {
    "quoted": (lambda rows: [as_table(rows, quoting=csv.QUOTE_ALL)], "quotation marks"),
    "quoted-if-needed": (lambda rows: [as_table([*rows, ('a "b"', "c")])], "line 61 is the first"),
    "header": (lambda rows: [as_table([("source_text", "target_text"), *rows])], "header"),
    "languages": (lambda rows: [as_table([("en-US", "Deutsch"), *rows])], "header"),
    "copies": (lambda rows: [as_table([(row[0], row[0]) for row in rows])], "same as its source"),
    "json": (both(lambda lines: json.dumps(lines, indent=1)), "looks like JSON"),
    "json-lines": (both(lambda lines: "\n".join(json.dumps({"t": t}) for t in lines)), "JSON"),
    "xml": (both(lambda lines: "\n".join(['<?xml version="1.0"?>', *lines])), "looks like XML"),
    "numbered": (both(lambda lines: as_table(enumerate(lines))), "hold a tab"),
    "cr-line-ends": (both(lambda lines: "\r".join(lines[:9])), "carriage returns"),
    "joined-mid-line": (both(lambda lines: "\n".join(lines) + "\ufeffmore"), "line 60 has a byte"),
    "clean": (lambda rows: [as_table(rows) + '"Yes"\tEr sagt "ja"\n'], None),
}


@pytest.mark.parametrize("kind", MISLEADING_FILES)
def test_a_file_that_would_be_misread_is_named(kind, texts, onmt, tmp_path):
    save, message = MISLEADING_FILES[kind]
    files = save(list(zip(texts["src"].splitlines(), texts["tgt"].splitlines(), strict=True)))
    for name, text in zip(("src", "tgt"), files, strict=False):
        (tmp_path / name).write_bytes(text.encode())
    corpus = "-train_tsv src" if len(files) == 1 else "-train_src src -train_tgt tgt"
    for command in ("check", "train"):
        log = onmt(command, *RECIPE.split(), *corpus.split(), "-save_model", "run/m").stderr
        warnings = [line for line in log.splitlines() if "WARNING" in line and " src" in line]
        assert any(message in line for line in warnings) if message else not warnings


def test_a_thousand_corpora_train(texts, onmt, tmp_path):
    entries = "".join(f"  c{n}: {{path_src: src, path_tgt: tgt}}\n" for n in range(1000))
    (tmp_path / "many.yaml").write_text("data:\n" + entries)
    command = ["prlimit", "--nofile=1024", onmt.path, "train", *RECIPE.split()]
    command += ["-config", "many.yaml", "-bucket_size", "1000", "-save_model", "run/m"]
    subprocess.run(command, cwd=tmp_path, check=True)


DAMAGE = {
    "tar": (as_tar, "tar archive"),
    "latin-1": (lambda text: text.encode().replace(b"\n", b"\n\xe9", 1), "line 2"),
    "line-missing": (lambda text: text.split("\n", 1)[1].encode(), "has 59"),
    "cr-line-ends": (lambda text: text.replace("\n", "\r").encode(), "carriage returns"),
    "cut-gzip": (lambda text: gzip.compress(text.encode())[:-20], "tgt"),
    "utf16-without-mark": (lambda text: text.encode("utf-16-le"), "UTF-16"),
    "huge-line": (lambda text: b"x" * (2 << 20) + text.encode(), "line 1"),
    "mostly-blank": (lambda text: b"a\n" * 20 + b"\n" * 40, "40 of 60"),
    "mostly-too-long": (lambda text: (b"a " * 1100 + b"\n") * 60, "-max_train_length"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_refused_before_anything_is_written(kind, texts, onmt, tmp_path):
    damage, message = DAMAGE[kind]
    (tmp_path / "tgt").write_bytes(damage(texts["tgt"]))
    options = [*RECIPE.split(), "-train_src", "src", "-train_tgt", "tgt", "-save_model", "run/m"]
    error = onmt("train", *options, status=2).stderr.splitlines()[-1]
    assert "tgt" in error and message in error
    assert not (tmp_path / "run").exists()


EXCESSIVE_CONFIGS = {
    "limit of": "# a corpus given by mistake\n" * 50_000,
    "nested too deeply": "data: " + "[" * 5000 + "]" * 5000,
    "too many values": "a0: &a0 [x, x, x, x, x, x, x, x]\n"
    + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 8}]\n" for n in range(12)),
}


@pytest.mark.parametrize("message", EXCESSIVE_CONFIGS)
def test_a_config_beyond_the_limits_is_refused(message, onmt, tmp_path):
    (tmp_path / "config").write_text(EXCESSIVE_CONFIGS[message])
    assert message in onmt("train", "-config", "config", status=2).stderr
