"""-src_lang and -tgt_lang, `info` and `tokenize`, and text that a model would misread."""

import json

import pytest

LINE = "The child sees a car.\n"
QUICK = (
    "-preset tiny -layers 1 -hidden_size 16 -heads 2 -transformer_ff 16 -train_steps 1 -threads 1"
)

pytestmark = pytest.mark.filterwarnings("ignore:.*sacremoses")


def tokens(onmt, model: object, *options: object, line: str = LINE) -> list[str]:
    return onmt("tokenize", "-model", model, *options, stdin=line).stdout.split()


def warnings(result) -> str:
    return "\n".join(line for line in result.stderr.splitlines() if "WARNING" in line)


def test_a_missing_or_unknown_language_is_refused_with_the_nearest(family_folder, onmt, tmp_path):
    nllb = family_folder("nllb")
    (tmp_path / "out").write_text("kept")
    for options, reason in (
        ([], "-tgt_lang"),
        (["-tgt_lang", "deu_Latm"], "the nearest are deu_Latn"),
        (["-tgt_lang", "zh"], "one of zho_Hans, zho_Hant"),
    ):
        result = onmt("translate", "-model", nllb, "-output", "out", *options, stdin=LINE, status=2)
        assert reason in result.stderr
    assert (tmp_path / "out").read_text() == "kept"
    options = ["-train_from", nllb, "-train_src", "out", "-train_tgt", "out", "-save_model", "m"]
    for command in ("train", "check"):
        result = onmt(command, *options, status=2)
        assert "-tgt_lang" in result.stderr + result.stdout


def test_each_corpus_has_its_own_languages(family_folder, onmt, sample, tmp_path):
    """A validation set's loss before training is what `score` gives with its languages."""
    for side in ("en", "de"):
        lines = (sample / f"test.{side}").read_text("utf-8").splitlines(keepends=True)
        (tmp_path / side).write_text("".join(lines[:5]), "utf-8")
    forward = {"path_src": "en", "path_tgt": "de"}
    backward = {"path_src": "de", "path_tgt": "en", "src_lang": "de", "tgt_lang": "eng_Latn"}
    corpora = {"ende": forward, "deen": backward, "valid": forward, "valid_deen": backward}
    nllb = family_folder("nllb")
    options = ["-data", json.dumps(corpora), "-src_lang", "en", "-tgt_lang", "de", "-threads", 1]
    onmt("train", "-train_from", nllb, *options, "-train_steps", 1, "-save_model", "m")
    records = map(json.loads, (tmp_path / "m_metrics.jsonl").read_text().splitlines())
    losses = {r["set"]: r["xent"] for r in records if r["kind"] == "valid" and r["step"] == 0}
    for name, source, target in (("valid", "en", "de"), ("valid_deen", "de", "en")):
        options = ["-src", source, "-src_lang", source, "-tgt", target, "-tgt_lang", target]
        rows = [
            line.split() for line in onmt("score", "-model", nllb, *options).stdout.splitlines()
        ]
        loss = -sum(float(row[0]) for row in rows) / sum(int(row[1]) for row in rows)
        assert losses[name] == pytest.approx(loss, abs=1e-4)


def test_a_prefix_takes_the_place_of_a_language(family_folder, onmt):
    t5, nllb = family_folder("t5"), family_folder("nllb")
    task = "translate English to French:"
    expected = tokens(onmt, t5, "-tgt_lang", "fr")
    assert tokens(onmt, t5, "-tgt_lang", "de", line=f"{task} {LINE}") == expected
    prefix = ["-transforms", "prefix", "-src_prefix"]
    assert tokens(onmt, t5, "-tgt_lang", "de", *prefix, task) == expected
    assert tokens(onmt, nllb, "-src_lang", "label", *prefix, "fra_Latn") == tokens(
        onmt, nllb, "-src_lang", "fr"
    )


def test_every_piece_of_a_split_line_gets_the_typed_prefix(family_folder, onmt):
    options = ["-model", family_folder("t5"), "-split_sentences", "-max_length", 5]
    line = "The child sees a car. The dog sleeps.\n"
    typed = onmt("translate", *options, stdin="translate English to French: " + line)
    assert typed.stdout == onmt("translate", *options, "-tgt_lang", "fr", stdin=line).stdout


def test_a_missing_or_unknown_tag_is_named_once(family_folder, marian_folder, onmt):
    madlad = family_folder("madlad")
    options = ["translate", "-max_length", 2, "-model"]
    assert warnings(onmt(*options, madlad, stdin=LINE * 3)).count("give -tgt_lang") == 1
    assert "'<2dee>' names none" in warnings(onmt(*options, madlad, stdin="<2dee> " + LINE))
    assert "language" not in warnings(onmt(*options, madlad, stdin="<2de> " + LINE))
    marian = marian_folder(False)
    assert tokens(onmt, marian, "-tgt_lang", "de") == [">>deu<<", *tokens(onmt, marian)]
    assert "'>>due<<' names none" in warnings(onmt(*options, marian, stdin=">>due<< " + LINE))


def test_info_describes_a_run_and_a_folder(sample_model, family_folder, onmt):
    ours = json.loads(onmt("info", "-model", sample_model, "-json").stdout)
    last = json.loads(onmt("info", "-model", f"{sample_model}_last.safetensors", "-json").stdout)
    records = (sample_model.parent / "m_metrics.jsonl").read_text().splitlines()
    assert last["step"] == json.loads(records[-1])["step"]
    assert ours["source_languages"] == [] and ours["tokenizer"]["kind"] == "sentencepiece"
    t5 = json.loads(onmt("info", "-model", family_folder("t5"), "-json").stdout)
    assert (t5["source_languages"], t5["target_languages"]) == (["en"], ["de", "fr"])
    assert (t5["step"], t5["search"]["beam_size"], t5["shape"]["head_size"]) == (None, 3, 10)
    assert "target_languages: de fr\n" in onmt("info", "-model", family_folder("t5")).stdout


def test_tokenize_and_decode_restore_the_text(sample_model, onmt, sample):
    text = (sample / "test.de").read_text("utf-8") + "\nZwei ☃\n"
    for ids in ([], ["-ids"]):
        cut = onmt("tokenize", "-model", sample_model, "-side", "tgt", *ids, stdin=text).stdout
        assert cut != text
        assert onmt("tokenize", "-model", sample_model, "-decode", *ids, stdin=cut).stdout == text
    result = onmt("tokenize", "-model", sample_model, "-decode", "-ids", stdin="4\n5 x\n", status=2)
    assert "line 2: 'x' is not an id" in result.stderr


def test_labels_change_no_token_and_are_remembered(onmt, sample):
    options = ["-train_src", sample / "train.en", "-train_tgt", sample / "train.de", *QUICK.split()]
    onmt(
        "train",
        *options,
        "-vocab_size",
        400,
        "-src_lang",
        "en",
        "-tgt_lang",
        "de",
        "-save_model",
        "m",
    )
    assert json.loads(onmt("info", "-model", "m", "-json").stdout)["target_languages"] == ["de"]
    other = onmt("tokenize", "-model", "m", "-tgt_lang", "fr", stdin=LINE)
    same = onmt("tokenize", "-model", "m", "-tgt_lang", "deu", stdin=LINE)
    assert other.stdout == same.stdout
    assert "only a label" in warnings(other) and not warnings(same)


def test_a_model_with_a_prefix_per_corpus_misses_one(onmt, sample):
    def corpus(language: str) -> dict:
        paths = {
            "path_src": str(sample / "train.en"),
            "path_tgt": str(sample / f"train.{language}"),
        }
        return paths | {"transforms": ["prefix"], "src_prefix": f"<2{language}>"}

    corpora = json.dumps({language: corpus(language) for language in ("en", "de")})
    onmt("train", "-data", corpora, *QUICK.split(), "-vocab_size", 400, "-save_model", "m")

    def said(*options: str) -> str:
        return warnings(onmt("translate", "-model", "m", "-max_length", 2, *options, stdin=LINE))

    assert "one of <2en>, <2de>" in said()
    assert "'<2da>' of -src_prefix" in said("-src_prefix", "<2da>")
    assert "prefix" not in said("-src_prefix", "<2de>")


def test_reserved_and_unknown_words_are_named_with_their_line(onmt, tmp_path):
    (tmp_path / "src").write_text("▁a ▁b\n" * 3000)
    (tmp_path / "tgt").write_text("▁c ▁d\n" * 1234 + "▁c </s> ▁d\n" + "▁d\n" * 1765)
    data = ["-train_src", "src", "-train_tgt", "tgt", "-share_vocab", "-src_vocab", "vocab"]
    onmt("build-vocab", *data, "-n_sample", -1)
    checked = onmt("check", *data, *QUICK.split())
    trained = onmt("train", *data, *QUICK.split(), "-save_model", "m")
    for said in (checked.stdout + checked.stderr, trained.stderr):
        assert "1235" in next(line for line in said.splitlines() if "'</s>' is a reserved" in line)

    log = warnings(
        onmt("translate", "-model", "m", "-max_length", 2, stdin="▁a ▁b\na b c\nd e f\n")
    )
    assert log.count("tokens are unknown") == 1 and "line 2: 3 of its 3 tokens" in log
    assert "reserved" in warnings(onmt("score", "-model", "m", "-src", "src", "-tgt", "tgt"))
