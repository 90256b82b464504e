"""Sentence Transformers folders against that package: real ones, and ones with every module.

ONMT_LARGE_TESTS=1 adds the multilingual model, a download of 480 MB.
"""

import json
import os
import shutil
from pathlib import Path

import pytest
from conftest import Program, downloaded

LINES = ["Two horses can see the red flower.", "", "Ein Mädchen sieht ☃", "word " * 40]
AWKWARD_LINES = [
    "Où est le café? Ça coûte 3,50 €.",
    "",
    "你好，世界！ 東京は晴れです。 안녕하세요",
    "🙂 A family 👨‍👩‍👧 at the café 🇩🇪",
    " \t ",
    "Re\u0301sume\u0301 ﬁnal: ΟΔΟΣ, İstanbul, STRAẞE, Привет, مرحبا",
    "x" * 300,
    " ".join(f"Sentence {number} makes this line too long." for number in range(90)),
]
ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MODEL_FILES = ("*.json", "vocab.txt", "*.model", "model.safetensors")


def assert_same_vectors(
    program: Program, model: object, folder: Path, lines: list[str], *options: object
) -> None:
    """Ours from `model`, and theirs from `folder`."""
    import numpy
    from sentence_transformers import SentenceTransformer

    (program.folder / "src").write_text("\n".join(lines) + "\n", "utf-8")
    program("embed", "-model", model, "-src", "src", "-output", "vectors.npy", *options)
    expected = SentenceTransformer(str(folder), device="cpu").encode(lines)
    gap = numpy.abs(numpy.load(program.folder / "vectors.npy") - expected).max()
    print(f"largest difference on {len(lines)} lines: {gap:.1e}")
    assert gap <= 1e-4


@pytest.mark.parametrize("name", [ENGLISH_MODEL, MULTILINGUAL_MODEL])
def test_a_published_model_gives_the_packages_vectors(name, onmt, sample):
    if name == MULTILINGUAL_MODEL and not os.environ.get("ONMT_LARGE_TESTS"):
        pytest.skip("a large download; set ONMT_LARGE_TESTS=1")
    folder = downloaded(name, *MODEL_FILES)
    lines = AWKWARD_LINES + (sample / "test.de").read_text("utf-8").splitlines()[:20]
    assert_same_vectors(onmt, folder, folder, lines, "-threads", 1)


def test_a_published_model_on_the_virtual_gpu(vgpu):
    folder = downloaded(ENGLISH_MODEL, *MODEL_FILES)
    assert_same_vectors(vgpu, folder, folder, AWKWARD_LINES[:3], "-gpuid", 1, "-precision", "fp32")


def build_folder(folder: Path, sample: Path, family: str) -> None:
    """Random weights. BERT gets CLS pooling, a dense layer and normalisation; XLM-R, a mean."""
    import sentencepiece
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer, models

    base = folder / "base"
    base.mkdir()
    if family == "bert":
        words = sorted(set((sample / "train.en").read_text("utf-8").lower().split()))
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "##s", *words]
        (base / "vocab.txt").write_text("\n".join(tokens) + "\n", "utf-8")
        tokenizer = transformers.BertTokenizerFast(base / "vocab.txt")
    else:
        sentencepiece.SentencePieceTrainer.train(
            input=sample / "train.de", model_prefix=base / "pieces", vocab_size=90, minloglevel=2
        )
        tokenizer = transformers.XLMRobertaTokenizerFast(str(base / "pieces.model"))
    tokenizer.save_pretrained(base)
    torch.manual_seed(1)
    sizes = {"hidden_size": 36, "num_attention_heads": 3, "intermediate_size": 50}
    sizes |= {"num_hidden_layers": 2, "max_position_embeddings": 32, "initializer_range": 0.3}
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer) + 3, **sizes)
    encoder = transformers.AutoModel.from_config(config)
    with torch.no_grad():
        for parameter in encoder.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    encoder.save_pretrained(base)

    modules = [models.Transformer(str(base), max_seq_length=20)]
    if family == "bert":
        modules += [models.Pooling(36, "cls"), models.Dense(36, 10), models.Normalize()]
    else:
        modules += [models.Pooling(36, "mean")]
    SentenceTransformer(modules=modules).save(
        str(folder / "model"), create_model_card=False, safe_serialization=family != "bert"
    )


@pytest.fixture
def built(once, sample):
    return lambda family: once(family, lambda f: build_folder(f, sample, family)) / "model"


@pytest.mark.parametrize("family", ["bert", "xlm-roberta"])
def test_vectors_agree_from_the_folder_and_from_our_copy(family, built, onmt):
    folder = built(family)
    onmt("convert", "-model", folder, "-output", "copy.safetensors")
    for model in (folder, "copy.safetensors"):
        assert_same_vectors(onmt, model, folder, LINES)


def test_what_is_missing_or_unsupported_is_named(built, onmt, tmp_path):
    folder = tmp_path / "folder"
    modules = json.loads((built("bert") / "modules.json").read_text())
    for name, contents, reason in (
        ("modules.json", None, "modules.json"),
        ("1_Pooling/config.json", None, "1_Pooling/config.json"),
        ("2_Dense/pytorch_model.bin", None, "2_Dense"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "pooling_mode_max_tokens"),
        ("modules.json", [*modules, {"type": "models.LSTM"}], "LSTM"),
        ("config.json", {"model_type": "mpnet"}, "mpnet"),
    ):
        shutil.copytree(built("bert"), folder, dirs_exist_ok=True)
        (folder / name).unlink()
        if contents is not None:
            (folder / name).write_text(json.dumps(contents))
        assert reason in onmt("convert", "-model", folder, "-output", "x", status=2).stderr


def test_the_settings_of_sentence_transformers_6(built, onmt, tmp_path):
    """The installed package is older, so its modules are put together here as version 6 does."""
    import numpy
    import torch
    from family_folders import edit_json
    from sentence_transformers import SentenceTransformer

    folder = shutil.copytree(built("bert"), tmp_path / "folder")
    model = SentenceTransformer(str(folder), device="cpu")
    model.max_seq_length = 7
    residual = torch.randn(10, 36)
    with torch.no_grad():
        pooled = model[1](model[0](model.tokenize(LINES)))["sentence_embedding"]
        summed = torch.tanh(model[2].linear(pooled)) + pooled @ residual.T
        expected = torch.nn.functional.normalize(summed)[:, :6].numpy()

    weights = model[2].state_dict() | {"residual.weight": residual}
    torch.save(weights, folder / "2_Dense" / "pytorch_model.bin")
    edit_json(folder / "2_Dense" / "config.json", use_residual=True)
    edit_json(folder / "config_sentence_transformers.json", truncate_dim=6, a_future_setting=1)
    edit_json(folder / "sentence_bert_config.json", processing_kwargs={"text": {"max_length": 7}})
    # do_lower_case is saved as a stage in front of the tokeniser's own normaliser.
    cased = json.loads((folder / "tokenizer.json").read_text())["normalizer"] | {"lowercase": False}
    stages = {"type": "Sequence", "normalizers": [{"type": "Lowercase"}, cased]}
    edit_json(folder / "tokenizer.json", normalizer=stages)
    edit_json(folder / "tokenizer_config.json", do_lower_case=False, strip_accents=True)

    (tmp_path / "src").write_text("\n".join(LINES) + "\n", "utf-8")
    said = onmt("convert", "-model", folder, "-output", "copy.safetensors").stderr
    assert said.count("is ignored") == 1 and "a_future_setting" in said
    onmt("embed", "-model", "copy.safetensors", "-src", "src", "-output", "vectors.npy")
    assert numpy.load(tmp_path / "vectors.npy") == pytest.approx(expected, abs=1e-4)
