"""Our files in the safetensors package, and our exports in the real CTranslate2."""

import json

import pytest
from conftest import Program


def test_the_safetensors_package_reads_and_edits_our_files(onmt, sample, sample_model, tmp_path):
    from safetensors import safe_open
    from safetensors.numpy import load_file, save_file

    onmt("convert", "-model", sample_model, "-output", "small.safetensors")
    onmt("convert", "-model", sample_model, "-output", "half.safetensors", "-q", "float16")
    full, small = (
        load_file(f"{sample_model}_best.safetensors"),
        load_file(tmp_path / "small.safetensors"),
    )
    assert set(small) == {name for name in full if not name.startswith("training/")} != set(full)
    assert all((small[name] == full[name]).all() for name in small)

    def translate(model: object, status: int = 0) -> str:
        return onmt("translate", "-model", model, "-src", sample / "test.en", status=status).stdout

    expected = translate(sample_model)
    assert translate("small.safetensors") == expected == translate("half.safetensors")

    metadata = safe_open(tmp_path / "small.safetensors", "np").metadata()
    assert json.loads(metadata["model"])["tgt_vocab_size"] == [str(len(small["generator.bias"]))]
    small["generator.bias"] = small["generator.bias"] + 1
    save_file(small, tmp_path / "edited", metadata)
    translate("edited", status=2)
    save_file(
        small, tmp_path / "edited", {k: v for k, v in metadata.items() if "checksum" not in k}
    )
    assert translate("edited") == expected


@pytest.mark.parametrize("quantization", ["none", "float16", "int16", "int8", "int8_float16"])
def test_ctranslate2_translates_as_we_do(quantization, onmt, sample, sample_model, tmp_path):
    import ctranslate2
    from sentencepiece import SentencePieceProcessor

    onmt("convert", "-m", sample_model, "-o", "ct2", "-format", "ctranslate2", "-q", quantization)
    source, target = (
        SentencePieceProcessor(str(tmp_path / "ct2" / name))
        for name in ("source.spm", "target.spm")
    )
    lines = (sample / "test.en").read_text(encoding="utf-8").splitlines()
    translator = ctranslate2.Translator(str(tmp_path / "ct2"), intra_threads=1)
    # Where it has no int16 products, it computes those in int8.
    assert translator.compute_type.startswith("int") == quantization.startswith("int")
    results = translator.translate_batch(source.encode(lines, out_type=str), beam_size=1)
    ours = onmt("translate", "-model", sample_model, "-src", sample / "test.en", "-beam_size", 1)
    pairs = zip(ours.stdout.splitlines(), results, strict=True)
    assert sum(line == target.decode(result.hypotheses[0]) for line, result in pairs) >= 99


def test_our_pt_keeps_its_subwords_and_suits_ctranslate2s_converter(
    onmt, sample, sample_model, tmp_path
):
    from ctranslate2.converters import OpenNMTPyConverter

    onmt("convert", "-model", sample_model, "-output", "m.pt")
    search = ["-src", sample / "test.en", "-max_length_ratio", 0]
    ours, copy = (onmt("translate", "-model", m, *search).stdout for m in (sample_model, "m.pt"))
    assert copy == ours
    # Every OpenNMT-py checkpoint needs this, for its argparse.Namespace.
    converter = OpenNMTPyConverter(str(tmp_path / "m.pt"), unsafe_deserialization=True)
    converter.convert(str(tmp_path / "ct2"))
    assert (tmp_path / "ct2" / "model.bin").exists()


def test_a_refused_conversion_writes_nothing(onmt, sample_model, tmp_path):
    for options, reason in (
        (["-format", "huggingface"], "MarianMT"),
        (["-quantization", "int8"], "-precision int8"),
    ):
        result = onmt("convert", "-model", sample_model, "-output", "new/out", *options, status=2)
        assert reason in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.fixture(scope="session")
def default_model(once, sample):
    """Of the default recipe, with its rotary positions, Muon and cool-down."""

    def train(folder):
        files = ["-train_src", sample / "train.en", "-train_tgt", sample / "train.de"]
        sizes = "-layers 1 -hidden_size 32 -transformer_ff 32 -train_steps 250 -threads 1 -seed 1"
        Program("onmt", folder)("train", *files, *sizes.split(), "-save_model", "m")

    return once("default_model", train) / "m"


def test_a_default_model_runs_in_ctranslate2(onmt, sample, default_model, tmp_path):
    import ctranslate2
    from sentencepiece import SentencePieceProcessor

    onmt("convert", "-model", default_model, "-output", "ct2", "-format", "ctranslate2")
    pieces = SentencePieceProcessor(str(tmp_path / "ct2/source.spm"))
    lines = (sample / "test.en").read_text("utf-8").splitlines()
    results = ctranslate2.Translator(str(tmp_path / "ct2"), intra_threads=1).translate_batch(
        pieces.encode(lines, out_type=str), beam_size=1
    )
    ours = onmt("translate", "-model", default_model, "-src", sample / "test.en", "-beam_size", 1)
    theirs = [pieces.decode(result.hypotheses[0]) for result in results]
    assert theirs == ours.stdout.splitlines() and len(set(theirs)) > 50


def test_a_default_models_pt_names_a_recipe_that_opennmt_has(onmt, default_model, tmp_path):
    import torch

    onmt("convert", "-model", default_model, "-output", "m.pt")
    options = torch.load(tmp_path / "m.pt")["opt"]
    assert (options.optim, options.decay_method) == ("adam", "noam")
    peak = options.learning_rate / (options.hidden_size * options.warmup_steps) ** 0.5
    assert peak == pytest.approx(0.008)
