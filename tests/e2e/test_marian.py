"""MarianMT folders against transformers: imported, fine-tuned and written back."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import Program

LENGTH = 24

pytestmark = pytest.mark.filterwarnings("ignore:.*sacremoses")


@pytest.fixture(params=["shared", "separate"])
def marian(request, marian_folder) -> Path:
    return marian_folder(request.param == "separate")


@pytest.fixture
def pairs(sample: Path, tmp_path: Path) -> tuple[list[str], list[str]]:
    sources, targets = (
        (sample / f"test.{side}").read_text(encoding="utf-8").splitlines()[:20]
        for side in ("en", "de")
    )
    sources[0] = ">>deu<< " + sources[0]
    sources[1] += " ☃ naïve"
    for name, side in (("src", sources), ("tgt", targets)):
        (tmp_path / name).write_text("\n".join(side) + "\n", encoding="utf-8")
    return sources, targets


def transformers_outputs(folder: Path, sources: list[str], targets: list[str]) -> tuple[list, list]:
    """Greedy translations, and each target's log-probability."""
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, clean_up_tokenization_spaces=False)
    model, loading = AutoModelForSeq2SeqLM.from_pretrained(folder, output_loading_info=True)
    assert not loading["missing_keys"] and not loading["unexpected_keys"]
    batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    labels = batch.pop("labels")
    with torch.no_grad():
        logits = model(**batch, labels=labels).logits
        limits = {"min_new_tokens": 1, "max_new_tokens": LENGTH, "forced_eos_token_id": None}
        ids = model.generate(**batch, num_beams=1, **limits)
    scores = logits.log_softmax(-1).gather(-1, labels[..., None])[..., 0]
    scores = (scores * (labels != model.config.pad_token_id)).sum(-1)
    return tokenizer.batch_decode(ids, skip_special_tokens=True), scores.tolist()


def assert_same_logits(onmt: Program, ours: object, theirs: Path, source: str) -> None:
    """Of the first token, up to a constant: a beam as wide as the vocabulary lists them all."""
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    model = AutoModelForSeq2SeqLM.from_pretrained(theirs)
    batch = AutoTokenizer.from_pretrained(theirs)(source, return_tensors="pt")
    with torch.no_grad():
        logits = model(
            **batch, decoder_input_ids=torch.tensor([[model.config.pad_token_id]])
        ).logits
    expected = sorted(logits.flatten().log_softmax(0)[1:-1].tolist())  # all but </s> and <pad>
    search = ["-beam_size", len(expected), "-n_best", len(expected), "-max_length", 1]
    search += ["-length_penalty", "none", "-with_score"]
    lines = onmt("translate", "-model", ours, *search, stdin=source + "\n").stdout.splitlines()
    assert sorted(float(line.split("\t")[1]) for line in lines) == pytest.approx(expected, abs=1e-3)


def assert_agreement(onmt: Program, ours: object, theirs: Path, pairs: tuple) -> float:
    """Returns the loss per target token."""
    greedy, scores = transformers_outputs(theirs, *pairs)
    assert len(set(greedy)) > 3
    output = onmt(
        "translate", "-model", ours, "-src", "src", "-beam_size", 1, "-max_length", LENGTH
    )
    # Where a model yields no text at all, we copy the source.
    assert output.stdout.splitlines() == [a or b for a, b in zip(greedy, pairs[0], strict=True)]
    output = onmt("score", "-model", ours, "-src", "src", "-tgt", "tgt")
    sums, counts = zip(*(line.split() for line in output.stdout.splitlines()), strict=True)
    assert list(map(float, sums)) == pytest.approx(scores, abs=1e-3)
    assert_same_logits(onmt, ours, theirs, pairs[0][0])
    return -sum(scores) / sum(map(int, counts))


def test_import_fine_tune_and_export(onmt, marian, pairs, sample, tmp_path):
    before = assert_agreement(onmt, marian, marian, pairs)
    corpora = {
        "domain": {"path_src": str(sample / "train.en"), "path_tgt": str(sample / "train.de")},
        "valid_copying": {"path_src": "src", "path_tgt": "src"},
        "valid": {"path_src": "src", "path_tgt": "tgt"},
    }
    options = ["-data", json.dumps(corpora), "-save_model", "tuned", "-threads", 1]
    onmt("train", "-train_from", marian, *options, "-train_steps", 10, "-seed", 1)
    onmt("convert", "-model", "tuned", "-output", "back", "-format", "huggingface")
    after = assert_agreement(onmt, "tuned", tmp_path / "back", pairs)

    records = list(map(json.loads, (tmp_path / "tuned_metrics.jsonl").read_text().splitlines()))
    assert records[0]["learning_rate"] > records[-1]["learning_rate"]  # the warm-up fits the run
    losses = {(r["set"], r["step"]): r["xent"] for r in records if r["kind"] == "valid"}
    assert list(losses)[:2] == [("valid", 0), ("valid_copying", 0)]
    assert losses["valid", 0] == pytest.approx(before, abs=1e-4)
    assert losses["valid", 10] == pytest.approx(after, abs=1e-4)
    assert after < before - 0.3 and losses["valid_copying", 10] > after
    assert json.loads((tmp_path / "back" / "generation_config.json").read_text())["num_beams"] == 4


def test_exports_of_an_imported_model(onmt, marian, pairs, tmp_path):
    import ctranslate2
    from transformers import AutoTokenizer

    onmt("convert", "-model", marian, "-output", "back", "-format", "huggingface")
    greedy, scores = transformers_outputs(marian, *pairs)
    assert transformers_outputs(tmp_path / "back", *pairs) == (greedy, scores)

    onmt("convert", "-model", marian, "-output", "ct2", "-format", "ctranslate2")
    tokenizer = AutoTokenizer.from_pretrained(marian)
    results = ctranslate2.Translator(str(tmp_path / "ct2"), intra_threads=1).translate_batch(
        [tokenizer.tokenize(line) for line in pairs[0]], beam_size=1, max_decoding_length=LENGTH
    )
    outputs = [[token for token in result.hypotheses[0] if token != "<unk>"] for result in results]
    assert [tokenizer.convert_tokens_to_string(tokens) for tokens in outputs] == greedy
    assert "-post_norm" in onmt("convert", "-model", marian, "-output", "m.pt", status=2).stderr


def test_an_incomplete_or_foreign_folder_is_refused_by_name(onmt, marian, tmp_path):
    def refusal(name: str, contents: str | None = None) -> str:
        folder = tmp_path / "folder"
        shutil.copytree(marian, folder, dirs_exist_ok=True)
        (folder / name).unlink()
        if contents is not None:
            (folder / name).write_text(contents)
        return onmt("translate", "-model", folder, status=2).stderr

    (weights,) = (path.name for path in marian.glob("*model.*"))
    for name in ("config.json", "source.spm", "target.spm", "vocab.json", weights):
        assert name in refusal(name)
    config = json.loads((marian / "config.json").read_text())
    for change, reason in (
        ({"model_type": "pegasus", "architectures": ["PegasusModel"]}, "'pegasus'"),
        ({"activation_function": "mish"}, "mish"),
        ({"decoder_layers": 3}, "model.decoder.layers.2."),
        ({"encoder_ffn_dim": 51}, "encoder_ffn_dim"),
    ):
        assert reason in refusal("config.json", json.dumps(config | change))
