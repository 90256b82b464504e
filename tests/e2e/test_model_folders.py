"""A folder's own settings and tokens are honoured or named, and so are files that disagree."""

import json
import shutil
from pathlib import Path

import pytest
from family_folders import DIRECTIONS, edit_json

LINE = "The child sees a car.\n"

pytestmark = pytest.mark.filterwarnings("ignore:.*sacremoses")


@pytest.fixture
def copy_of(family_folder, marian_folder, tmp_path):
    def copy(family: str) -> Path:
        shutil.rmtree(tmp_path / "folder", ignore_errors=True)
        original = marian_folder(False) if family == "marian" else family_folder(family)
        return shutil.copytree(original, tmp_path / "folder")

    return copy


def add_token(folder: Path, token: str, **resizing) -> None:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens([token])
    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    model.resize_token_embeddings(len(tokenizer), **resizing)
    for path in folder.glob("*model*"):
        if path.suffix != ".model":
            path.unlink()
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)


@pytest.mark.parametrize("family", ["marian", "nllb", "mbart", "t5"])
def test_an_added_token_and_a_padded_table_survive_an_export(family, copy_of, onmt, tmp_path):
    from transformers import AutoTokenizer

    folder = copy_of(family)
    add_token(folder, "Widgetron", pad_to_multiple_of=64)
    line = "The child sees Widgetron today."
    options = ["-src_lang", "en"] if family in ("nllb", "mbart") else []
    languages = {"src_lang": DIRECTIONS[family].source} if options else {}
    tokenizer = AutoTokenizer.from_pretrained(folder, **languages)
    expected = tokenizer(line).input_ids
    assert tokenizer.convert_tokens_to_ids("Widgetron") in expected

    onmt("convert", "-model", folder, "-output", "back", "-format", "huggingface")
    back = AutoTokenizer.from_pretrained(tmp_path / "back", **languages)
    assert back(line).input_ids == expected
    for model in (folder, "back"):
        result = onmt("tokenize", "-model", model, "-ids", *options, stdin=line + "\n")
        assert list(map(int, result.stdout.split())) == expected
        assert "disagree" not in result.stderr
        decoded = onmt("tokenize", "-model", model, "-ids", "-decode", stdin=result.stdout)
        assert decoded.stdout == line + "\n"


def test_a_marian_folder_that_calls_itself_bart_loads(copy_of, onmt):
    folder = copy_of("marian")
    expected = onmt("translate", "-model", folder, stdin=LINE).stdout
    edit_json(folder / "config.json", model_type="bart")
    assert onmt("translate", "-model", folder, stdin=LINE).stdout == expected


def test_generation_settings_are_honoured_and_exported_or_named(copy_of, onmt, tmp_path):
    folder = copy_of("marian")
    options = ["-block_ngram_repeat", 2, "-max_length", 9, "-min_length", 4]
    expected = onmt("translate", "-model", folder, *options, stdin=LINE).stdout
    assert expected != onmt("translate", "-model", folder, stdin=LINE).stdout
    settings = {"no_repeat_ngram_size": 2, "max_new_tokens": 9, "min_new_tokens": 4}
    settings |= {"repetition_penalty": 1.2, "num_beam_groups": 1, "a_future_setting": 3}
    edit_json(folder / "generation_config.json", **settings)
    result = onmt("translate", "-model", folder, stdin=LINE)
    assert result.stdout == expected
    ignored = [line for line in result.stderr.splitlines() if "is ignored" in line]
    assert len(ignored) == 2
    assert "a_future_setting = 3" in ignored[0] and "repetition_penalty = 1.2" in ignored[1]

    onmt("convert", "-model", folder, "-output", "back", "-format", "huggingface")
    exported = json.loads((tmp_path / "back" / "generation_config.json").read_text())
    assert [exported[key] for key in ("no_repeat_ngram_size", "max_length", "min_length")] == [
        2,
        10,
        5,
    ]


def test_a_ctranslate2_export_says_who_adds_the_end_token(copy_of, onmt, tmp_path):
    for family, appends, advice in (
        ("marian", True, "</s> to each"),
        ("nllb", False, "target_prefix"),
    ):
        options = ["-model", copy_of(family), "-output", family, "-format", "ctranslate2"]
        assert advice in onmt("convert", *options, "-quantization", "int8").stderr
        assert (
            json.loads((tmp_path / family / "config.json").read_text())["add_source_eos"] == appends
        )


def test_files_that_disagree_are_named(copy_of, onmt):
    def log(family: str, name: str, status: int, **changes) -> str:
        folder = copy_of(family)
        edit_json(folder / name, **changes)
        return onmt("info", "-model", folder, status=status).stderr

    for status, reason, name, changes in (
        (2, "have only", "added_tokens.json", {"Widgetron": 5000}),
        (
            2,
            "wi.weight has shape [50, 36], but config.json implies [51, 36]",
            "config.json",
            {"d_ff": 51},
        ),
        (2, "lack encoder.block.2.", "config.json", {"num_layers": 3}),
        (2, "lack lm_head.weight", "config.json", {"tie_word_embeddings": False}),
        (2, "d_model in config.json should be a whole number", "config.json", {"d_model": "36"}),
        (0, "such as encoder.block.1.", "config.json", {"num_layers": 1}),
        (0, "vocab_size is 7", "config.json", {"vocab_size": 7}),
        (0, "eos_token_id is 2", "generation_config.json", {"eos_token_id": 2}),
        (0, "gives the id 9 to 'Widgetron'", "added_tokens.json", {"Widgetron": 9}),
    ):
        assert reason in log("t5", name, status, **changes)
    assert "mBART-25" in log("mbart", "tokenizer_config.json", 2, tokenizer_class="MBartTokenizer")
    assert "forced_bos_token_id 9" in log(
        "nllb", "generation_config.json", 0, forced_bos_token_id=9
    )

    folder = copy_of("madlad")
    shard = min(folder.glob("model-*.safetensors"))
    shard.unlink()
    assert shard.name in onmt("info", "-model", folder, status=2).stderr


def test_t5_as_transformers_5_describes_it(copy_of, onmt, tmp_path):
    """It calls every output table tied, and says apart whether the decoder's result is scaled."""

    def score(model: object) -> float:
        return float(onmt("score", "-model", model, "-src", "x", "-tgt", "x").stdout.split()[0])

    (tmp_path / "x").write_text(LINE)
    folder = copy_of("madlad")
    expected = score(folder)
    edit_json(folder / "config.json", tie_word_embeddings=True, scale_decoder_outputs=False)
    assert score(folder) == expected

    edit_json(folder / "config.json", scale_decoder_outputs=True)
    assert score(folder) != pytest.approx(expected, abs=1)
    onmt("convert", "-model", folder, "-output", "back", "-format", "huggingface")
    peer = DIRECTIONS["mt5"].peer(tmp_path / "back")
    assert peer.scores([LINE.strip()], [LINE.strip()]) == pytest.approx([score(folder)], abs=1e-3)


def test_nllb_with_its_language_after_the_end_token(copy_of, onmt):
    folder = copy_of("nllb")
    edit_json(folder / "tokenizer_config.json", legacy_behaviour=True)
    onmt("convert", "-model", folder, "-output", "back", "-format", "huggingface")
    expected = DIRECTIONS["nllb"].peer(folder).source_ids([LINE.strip()])[0]
    assert expected[-2] == 2
    for model in (folder, "back"):
        output = onmt("tokenize", "-model", model, "-ids", stdin=LINE).stdout
        assert list(map(int, output.split())) == expected
