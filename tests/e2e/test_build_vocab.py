"""`onmt build-vocab` against OpenNMT-py's."""

import importlib.util
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

# One interpreter for all configs, since importing OpenNMT-py takes seconds.
PEER = """
import sys
from onmt.bin.build_vocab import main
for config in sys.argv[1:]:
    sys.argv = ["onmt_build_vocab", "-config", config]
    main()
"""


def corpus(sample: Path, part: str, **keys: object) -> dict:
    return {"path_src": str(sample / f"{part}.en"), "path_tgt": str(sample / f"{part}.de"), **keys}


def configs(sample: Path) -> dict[str, dict]:
    tagged = corpus(sample, "test", transforms=["prefix"], src_prefix="<de>", tgt_prefix="<t>")
    both = {"a": corpus(sample, "train", weight=5), "b": tagged, "valid": corpus(sample, "valid")}
    return {
        "separate": {"data": both, "n_sample": 300, "dump_samples": True},
        "shared": {
            "data": {"a": corpus(sample, "valid")},
            "n_sample": -1,
            "share_vocab": True,
            "transforms": ["filtertoolong"],
            "src_seq_length": 9,
        },
    }


def test_files_equal_opennmt_pys(sample, onmt, tmp_path):
    if importlib.util.find_spec("onmt") is None:
        pytest.skip("OpenNMT-py is not installed")
    paths = {"ours": [], "peer": []}
    for who in paths:
        for name, config in configs(sample).items():
            folder = tmp_path / who / name
            files = {key: str(folder / key) for key in ("src_vocab", "tgt_vocab", "save_data")}
            paths[who].append(tmp_path / f"{who}-{name}.yaml")
            paths[who][-1].write_text(json.dumps(config | files))
    for path in paths["ours"]:
        onmt("build-vocab", "-config", path)
    subprocess.run([sys.executable, "-c", PEER, *paths["peer"]], check=True, cwd=tmp_path)

    def contents(folder: Path) -> dict:
        files = (path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder): path.read_text("utf-8") for path in files}

    assert len(contents(tmp_path / "ours")) >= 7
    assert contents(tmp_path / "ours") == contents(tmp_path / "peer")


def test_a_file_is_replaced_only_on_request(sample, onmt, tmp_path):
    (tmp_path / "vocab").write_text("mine")
    files = ["-train_src", sample / "valid.en", "-train_tgt", sample / "valid.de"]
    command = ["build-vocab", *files, "-src_vocab", "vocab"]
    assert "-tgt_vocab" in onmt(*command, status=2).stderr
    assert "-overwrite" in onmt(*command, "-share_vocab", status=2).stderr
    assert (tmp_path / "vocab").read_text() == "mine"
    onmt(*command, "-share_vocab", "-overwrite")
    assert "\t" in (tmp_path / "vocab").read_text("utf-8")


@pytest.mark.parametrize("kind", ["bpe", "sentencepiece"])
def test_a_learned_model_is_one_that_pyonmttok_applies_alike(kind, sample, onmt, tmp_path):
    pyonmttok = pytest.importorskip("pyonmttok")
    settings = {"mode": "aggressive", "joiner_annotate": True}
    command = ["build-vocab", "-train_src", sample / "valid.en", "-train_tgt", sample / "valid.de"]
    command += ["-src_onmttok_kwargs", settings, "-tgt_onmttok_kwargs", settings]
    command += ["-transforms", "onmt_tokenize", "-share_vocab"]
    command += ["-src_vocab", "vocab", "-save_data", "out/x"]
    command += ["-learn_subwords", "-learn_subwords_size", 60 if kind == "bpe" else 360]
    assert "-src_subword_type" in onmt(*command, status=2).stderr
    onmt(*command, "-src_subword_type", kind, "-tgt_subword_type", kind)

    model = {"bpe_model_path" if kind == "bpe" else "sp_model_path": f"{tmp_path}/out/{kind}.model"}
    tokenizer = pyonmttok.Tokenizer(**settings, **model)
    text = "".join((sample / f"valid.{language}").read_text("utf-8") for language in ("en", "de"))
    expected = Counter(token for line in text.splitlines() for token in tokenizer(line))
    rows = (line.split("\t") for line in (tmp_path / "vocab").read_text("utf-8").splitlines())
    assert {token: int(count) for token, count in rows} == expected
    assert len(text.split()) * 1.3 < expected.total() < len(text) * 0.7
