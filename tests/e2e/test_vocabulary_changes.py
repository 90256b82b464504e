"""A new language, added tokens and a trimmed vocabulary, against transformers and CTranslate2."""

import json
import random
from pathlib import Path

import pytest
from family_folders import DIRECTIONS, Direction
from small_runs import weight_distance

LENGTH = 8
TABLE = "encoder.embeddings.make_embedding.emb_luts.0.weight"
# A made-up language: German in Cherokee's letters.
CIPHER = {
    ord(letter): 0x13A0 + index for index, letter in enumerate("abcdefghijklmnopqrstuvwxyzäöüß")
}
STILL = ["-learning_rate", 0, "-train_steps", 1, "-threads", 1, "-seed", 1]
NEW_LANGUAGE = {
    "nllb": Direction(source="eng_Latn", target="chr_Cher"),
    "m2m": Direction(source="en", target="chr"),
    "mbart": Direction(source="en_XX", target="chr_XX"),
    "t5": Direction(prefix="translate English to Cherokee: "),
    "madlad": Direction(prefix="<2chr> "),
    "marian": Direction(prefix=">>chr<< "),
}

pytestmark = pytest.mark.filterwarnings("ignore:.*sacremoses")


@pytest.fixture
def text(sample: Path, tmp_path: Path) -> dict[str, list[str]]:
    """The lines of the files en, de and chr."""
    lines = {
        side: (sample / f"train.{side}").read_text("utf-8").splitlines()[:60]
        for side in ("en", "de")
    }
    lines["chr"] = [line.lower().translate(CIPHER) for line in lines["de"]]
    for name, content in lines.items():
        (tmp_path / name).write_text("\n".join(content) + "\n", "utf-8")
    return lines


@pytest.fixture
def folder_of(family_folder, marian_folder):
    return lambda family: marian_folder(False) if family == "marian" else family_folder(family)


def cut(onmt, model: object, lines: list[str], *options: object) -> list[list[str]]:
    output = onmt("tokenize", "-model", model, *options, stdin="\n".join(lines) + "\n").stdout
    return [line.split() for line in output.splitlines()]


def rows_by_token(path: Path) -> dict:
    from safetensors.numpy import load_file

    tensors = load_file(path)
    packed = tensors["text/src_tokens"].tobytes().decode().split("\n")[:-1]
    return dict(zip((item.split(":", 1)[1] for item in packed), tensors[TABLE], strict=True))


def assert_exports_agree(
    onmt, model: object, direction: Direction, sources, targets, *options
) -> None:
    """In tokens, scores and greedy output; and the folder reads back as the same model."""
    onmt("convert", "-model", model, "-output", "hf", "-format", "huggingface")
    onmt("convert", "-model", model, "-output", "ct2", "-format", "ctranslate2")
    peer = direction.peer(onmt.folder / "hf")
    for name, lines in (("src", sources), ("tgt", targets)):
        (onmt.folder / name).write_text("\n".join(lines) + "\n", "utf-8")
    expected = {
        "src": peer.source_ids(sources),
        "tgt": [ids[:-1] for ids in peer.target_ids(targets)],
    }
    for ours in (model, "hf"):
        for side, lines in (("src", sources), ("tgt", targets)):
            ids = cut(onmt, ours, lines, "-side", side, "-ids", *options)
            assert [list(map(int, line)) for line in ids] == expected[side]
    common = ["-model", model, "-src", "src", "-threads", 1, *options]
    scores = [
        float(line.split()[0]) for line in onmt("score", *common, "-tgt", "tgt").stdout.splitlines()
    ]
    assert scores == pytest.approx(peer.scores(sources, targets), abs=2e-3)
    greedy = peer.greedy(sources, LENGTH)
    output = onmt("translate", *common, "-beam_size", 1, "-max_length", LENGTH).stdout.splitlines()
    compared = [(a, b) for a, b in zip(output, greedy, strict=True) if b.strip()]
    assert compared and all(a.replace(" ", "") == b.replace(" ", "") for a, b in compared)
    assert peer.ctranslate2_greedy(onmt.folder / "ct2", sources, LENGTH) == greedy


@pytest.mark.parametrize("family", NEW_LANGUAGE)
def test_a_new_language_is_added_and_exports(family, folder_of, onmt, text, tmp_path):
    folder = folder_of(family)
    languages = ["-src_lang", "en", "-tgt_lang", "chr"]
    options = ["-train_from", folder, "-train_src", "en", "-train_tgt", "chr", *languages, *STILL]
    assert "give -update_vocab" in onmt("train", *options, "-save_model", "m", status=2).stderr
    log = onmt(
        "train", *options, "-save_model", "m", "-update_vocab", "-add_tokens", "<name>"
    ).stderr
    assert "WARNING" not in log

    # The old tokeniser and the old rows stay, and every new row is its own.
    # The small T5 could not spell its own prefix.
    german = (
        ["-transforms", "prefix", "-src_prefix", "a"] if family == "t5" else ["-tgt_lang", "de"]
    )
    german += ["-src_lang", "en"]
    known = [*german, *([] if family in ("m2m", "mbart") else ["-ids"])]
    for side, lines in (("src", text["en"]), ("tgt", text["de"])):
        assert cut(onmt, "m", lines, "-side", side, *known) == cut(
            onmt, folder, lines, "-side", side, *known
        )
    onmt("convert", "-model", folder, "-output", "old.safetensors")
    old, new = (
        rows_by_token(tmp_path / "old.safetensors"),
        rows_by_token(tmp_path / "m_last.safetensors"),
    )
    assert all((new[token] == row).all() for token, row in old.items() if "<unused" not in token)
    added = [token for token in new if token not in old]
    assert len({new[token].tobytes() for token in added}) == len(added) > 30

    ids = cut(onmt, "m", text["chr"], "-side", "tgt", "-ids")
    assert sum(map(len, ids)) < 0.6 * sum(map(len, text["chr"]))
    decoded = cut(onmt, "m", [" ".join(line) for line in ids], "-decode", "-ids")
    assert [" ".join(words) for words in decoded] == text["chr"]

    sources = [*text["en"][:5], "A <name> sees a car.", text["chr"][0]]
    assert "<name>" in cut(onmt, "m", sources)[5]
    assert_exports_agree(onmt, "m", NEW_LANGUAGE[family], sources, text["chr"][:7], *languages)


@pytest.mark.parametrize("family", ["nllb", "m2m", "mbart", "t5", "marian"])
def test_a_trimmed_model_cuts_its_text_as_before_and_exports(
    family, folder_of, onmt, text, tmp_path
):
    folder = folder_of(family)
    direction = DIRECTIONS.get(family, Direction(prefix=">>deu<< "))
    kept = {"src": text["en"][:4], "tgt": text["de"][:4]}
    (tmp_path / "kept").write_text("\n".join(kept["src"] + kept["tgt"]) + "\n", "utf-8")
    log = onmt("convert", "-model", folder, "-trim_text", "kept", "-output", "m.safetensors").stderr
    assert "-trim_text names one file" in log
    onmt("convert", "-model", folder, "-output", "old.safetensors")
    old, new = (
        rows_by_token(tmp_path / "old.safetensors"),
        rows_by_token(tmp_path / "m.safetensors"),
    )
    assert len(new) < len(old) - 30
    assert all((old[token] == row).all() for token, row in new.items())
    for side, lines in kept.items():
        options = ["-side", side, *direction.options]
        assert cut(onmt, "m.safetensors", lines, *options) == cut(onmt, folder, lines, *options)

    # Other words are spelled in the pieces that are left.
    options = ["-side", "tgt", *direction.options]
    whole, trimmed = (cut(onmt, model, text["de"], *options) for model in (folder, "m.safetensors"))
    assert whole != trimmed and list(map("".join, whole)) == list(map("".join, trimmed))
    assert {token for line in trimmed for token in line} <= set(new)
    assert_exports_agree(
        onmt, "m.safetensors", direction, text["en"][2:8], text["de"][2:8], *direction.options
    )


def test_trimming_to_files_of_one_language_is_warned_of(sample_model, onmt, sample):
    def warns(*names):
        text = ["-trim_text", *(sample / name for name in names)]
        log = onmt("convert", "-model", sample_model, *text, "-output", "m.safetensors").stderr
        return "seem to be in one language" in log

    assert warns("train.en", "test.en") and warns("test.de", "train.de")
    assert not warns("test.en", "test.de") and not warns("train.en", "test.en", "test.de")


def test_any_text_that_a_bpe_model_is_trimmed_to_is_cut_as_before(
    sample_model, onmt, text, tmp_path
):
    chance = random.Random(1)
    words = " ".join(text["en"] + text["de"]).split()
    for _ in range(5):
        lines = [
            "".join(chance.choices([*words, *" " * 300], k=9)).strip() or "a" for _ in range(4)
        ]
        (tmp_path / "kept").write_text("\n".join(lines) + "\n", "utf-8")
        onmt("convert", "-model", sample_model, "-trim_text", "kept", "-output", "m.safetensors")
        assert cut(onmt, "m.safetensors", lines) == cut(onmt, sample_model, lines)


def test_a_run_that_adds_and_trims_resumes_exactly(family_folder, onmt, text, tmp_path):
    options = [
        "train",
        "-train_from",
        family_folder("nllb"),
        "-train_src",
        "en",
        "-train_tgt",
        "chr",
    ]
    options += ["-src_lang", "en", "-tgt_lang", "chr", "-update_vocab", "-trim_vocab", "-seed", 1]
    options += ["-lora_layers", "all", "-threads", 1, "-decay_method", "none"]
    assert "is trimmed" in onmt(*options, "-save_model", "whole", "-train_steps", 2).stderr
    for steps in (1, 2):
        onmt(*options, "-save_model", "parts", "-train_steps", steps)
    assert weight_distance(tmp_path / "whole", tmp_path / "parts") == 0
    assert (
        "cannot change"
        in onmt(*options, "-save_model", "parts", "-add_tokens", "<x>", status=2).stderr
    )
    # LoRA trains the tables too, or the new rows would stay as they began.
    first, last = (rows_by_token(tmp_path / f"parts_step_{step}.safetensors") for step in (1, 2))
    assert (first["chr_Cher"] != last["chr_Cher"]).any()


def test_first_values_come_from_related_tokens(family_folder, onmt, text, tmp_path):
    import numpy

    options = ["-train_from", family_folder("nllb"), "-train_src", "en", "-train_tgt", "de", *STILL]
    options += ["-src_lang", "en", "-tgt_lang", "gsw", "-update_vocab", "-add_tokens", "zqz"]
    assert "-new_lang_like xx" in onmt("train", *options, "-new_lang_like", "xx", status=2).stderr
    onmt("train", *options, "-new_lang_like", "de", "-save_model", "m")
    rows = rows_by_token(tmp_path / "m_last.safetensors")
    others = [token for token in rows if token != "gsw_Latn"]
    assert (
        min(others, key=lambda token: numpy.linalg.norm(rows[token] - rows["gsw_Latn"]))
        == "deu_Latn"
    )
    options[-1] = "zkz"
    onmt("train", *options, "-save_model", "n")
    rows = rows_by_token(tmp_path / "n_last.safetensors")
    assert rows["zkz"] == pytest.approx((2 * rows["z"] + rows["k"]) / 3, abs=1e-6)


def test_known_letters_are_joined_only_on_request(family_folder, onmt, text, tmp_path):
    backwards = [line[::-1] for line in text["de"]]
    (tmp_path / "ed").write_text("\n".join(backwards) + "\n", "utf-8")
    t5 = family_folder("t5")
    options = ["-train_from", t5, "-train_src", "en", "-train_tgt", "ed", "-update_vocab", *STILL]
    options += ["-tgt_lang", "de"]
    onmt("train", *options, "-save_model", "same")
    onmt("train", *options, "-save_model", "m", "-new_pieces_from", "all", "-new_pieces", 60)
    before, same, after = (
        cut(onmt, model, backwards, "-side", "tgt") for model in (t5, "same", "m")
    )
    assert before == same and sum(map(len, after)) < 0.8 * sum(map(len, before))
    assert_exports_agree(
        onmt, "m", DIRECTIONS["t5"], text["en"][:6], backwards[:6], "-tgt_lang", "de"
    )


def test_our_own_model_gains_a_script_a_prefix_and_a_token(sample_model, onmt, text, tmp_path):
    options = ["-train_from", sample_model, "-train_src", "en", "-train_tgt", "chr", *STILL]
    options += ["-transforms", "prefix", "-src_prefix", "<new>", "-add_tokens", "{{x}}"]
    assert "WARNING" not in onmt("train", *options, "-update_vocab", "-save_model", "m").stderr
    assert cut(onmt, "m", ["a{{x}}b"])[0] == ["<new>", "▁a", "{{x}}", "b"]
    ids = cut(onmt, "m", text["en"], "-ids")
    assert [line[1:] for line in ids] == cut(onmt, sample_model, text["en"], "-ids")
    assert (
        int(ids[0][0])
        >= json.loads(onmt("info", "-model", sample_model, "-json").stdout)["shape"][
            "src_vocab_size"
        ]
    )
    assert not any(
        "<0x" in token for line in cut(onmt, "m", text["chr"], "-side", "tgt") for token in line
    )

    import sentencepiece

    onmt("convert", "-model", "m", "-output", "ct2", "-format", "ctranslate2")
    exported = sentencepiece.SentencePieceProcessor(str(tmp_path / "ct2/target.spm"))
    assert exported.encode(text["chr"], out_type=str) == cut(onmt, "m", text["chr"], "-side", "tgt")


def test_a_model_of_words_gains_words_and_cannot_be_trimmed(onmt, text, tmp_path):
    (tmp_path / "vocab").write_text("a\nb\n")
    shape = ["-preset", "tiny", "-layers", 1, "-hidden_size", 8, "-heads", 1, "-transformer_ff", 8]
    data = ["-train_src", "en", "-train_tgt", "de", *STILL]
    onmt("train", *data, *shape, "-src_vocab", "vocab", "-save_model", "words")
    onmt("train", *data, "-train_from", "words", "-update_vocab", "-save_model", "m")
    assert set(" ".join(text["en"] + text["de"]).split()) < set(
        rows_by_token(tmp_path / "m_last.safetensors")
    )
    assert (
        "SentencePiece" in onmt("train", *data, "-train_from", "m", "-trim_vocab", status=2).stderr
    )


def test_bad_requests_are_refused_by_name(family_folder, onmt, text, tmp_path):
    (tmp_path / "empty").write_text("\n")
    nllb = family_folder("nllb")
    data = ["train", "-train_src", "en", "-train_tgt", "chr", "-src_lang", "en", "-save_model", "m"]
    tune = [*data, "-train_from", nllb, "-update_vocab", "-tgt_lang"]
    convert = ["convert", "-model", nllb, "-output", "m.safetensors"]
    for command, reason in (
        ([*data, "-trim_vocab"], "need -train_from"),
        ([*tune, "chr", "-add_tokens", "two words"], "-add_tokens 'two words'"),
        ([*tune, "my language"], "cannot name a language"),
        ([*tune, "qqq"], "as in chr_Cher"),
        ([*tune, "zh"], "is ambiguous"),
        ([*convert, "-trim_vocab"], "needs -trim_text"),
        ([*convert, "-trim_text", "empty"], "empty is empty"),
        ([*convert, "-trim_text", nllb / "sentencepiece.bpe.model"], "sentencepiece.bpe.model"),
    ):
        assert reason in onmt(*command, status=2).stderr
    assert not list(tmp_path.glob("m*"))


@pytest.mark.parametrize("family", ["nllb", "t5"])
def test_an_export_takes_another_language_and_is_trimmed(
    family, family_folder, onmt, text, tmp_path
):
    runes = [
        line.translate({0x13A0 + index: 0x16A0 + index for index in range(30)})
        for line in text["chr"]
    ]
    (tmp_path / "non").write_text("\n".join(runes) + "\n", "utf-8")
    options = ["train", "-train_src", "en", "-src_lang", "en", "-update_vocab", *STILL]
    first = [
        "-train_tgt",
        "chr",
        "-tgt_lang",
        "chr",
        "-add_tokens",
        "<name>",
        "-save_model",
        "first",
    ]
    onmt(*options, "-train_from", family_folder(family), *first)
    onmt("convert", "-model", "first", "-output", "folder", "-format", "huggingface")
    second = ["-train_tgt", "non", "-tgt_lang", "non", "-trim_text", "chr", "-save_model", "m"]
    assert "WARNING" not in onmt(*options, "-train_from", "folder", *second).stderr
    assert cut(onmt, "m", text["chr"], "-side", "tgt", "-tgt_lang", "chr") == cut(
        onmt, "first", text["chr"], "-side", "tgt"
    )
    direction = {
        "nllb": Direction(source="eng_Latn", target="non_Runr"),
        "t5": Direction(prefix="translate English to Old-Norse: "),
    }[family]
    sources = [*text["en"][:4], "A <name> sees a car.", text["chr"][0]]
    assert_exports_agree(
        onmt, "m", direction, sources, runes[:6], "-src_lang", "en", "-tgt_lang", "non"
    )


def test_whole_tokens_join_a_new_model_and_a_taught_one(sample_model, onmt, text):
    data = ["train", "-train_src", "en", "-train_tgt", "de", *STILL]
    shape = [
        "-layers",
        1,
        "-hidden_size",
        8,
        "-heads",
        1,
        "-vocab_size",
        400,
        "-add_tokens",
        "%1$s",
    ]
    onmt(*data, *shape, "-save_model", "m")
    onmt(*data, *shape, "-save_model", "m", "-train_steps", 2)
    assert "%1$s" in cut(onmt, "m", ["a%1$sb"])[0]
    taught = ["-train_from", sample_model, "-teach_copying", 0.5, "-save_model", "n"]
    assert "WARNING" not in onmt(*data, *taught, "-update_vocab").stderr
    assert "｟ph_12_std｠" in cut(onmt, "n", ["a ｟ph_12_std｠"])[0]
