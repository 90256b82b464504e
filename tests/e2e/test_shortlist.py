"""`onmt shortlist`, and translating with its table."""

import collections
import re

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file


@pytest.fixture
def translate(onmt, shortlisted_model, sample):
    def run(*arguments, **keywords):
        options = ["-model", shortlisted_model, "-src", sample / "test.en", "-threads", 1]
        return onmt("translate", *options, *arguments, **keywords)

    return run


def columns(text: str) -> tuple[list[str], list[float]]:
    rows = [line.split("\t") for line in text.splitlines()]
    return [row[0] for row in rows], [float(row[1]) for row in rows]


def table_of(path) -> tuple[list[str], set[int], list[list[int]]]:
    """The tokens, the common words and each token's row, read as formats.md describes them."""
    tensors = load_file(path)
    words, arrays = tensors["shortlist/table"].view("<i4").tolist(), []
    while words:
        arrays.append(words[1 : 1 + words[0]])
        words = words[1 + words[0] :]
    _, _, common, listed, offsets = arrays
    lines = tensors["text/src_tokens"].tobytes().decode().split("\n")[:-1]
    rows = [listed[a:b] for a, b in zip(offsets, offsets[1:], strict=False)]
    return [line.split(":", 1)[1] for line in lines], set(common), rows


def test_the_table_has_the_likeliest_words_of_ibm_model_1(onmt, sample_model, sample, tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    proto = load_file(f"{sample_model}_last.safetensors")["text/src_subword_model"].tobytes()
    encode = sentencepiece.SentencePieceProcessor(model_proto=proto).encode
    sides = []
    for language in ("en", "de"):
        lines = (sample / f"train.{language}").read_text().splitlines()[:200]
        (tmp_path / language).write_text("\n".join(lines))
        sides.append(encode(lines))
    onmt("shortlist", "-model", sample_model, "-src", "en", "-tgt", "de", "-common_words", 3,
         "-translations", 1, "-output", "m.safetensors")  # fmt: skip
    tokens, common, rows = table_of(tmp_path / "m.safetensors")

    odds = np.ones((len(tokens), len(tokens)))
    for _ in range(5):
        counts = np.zeros_like(odds)
        for source, target in zip(*sides, strict=True):
            cells = np.ix_(source, target)
            np.add.at(counts, cells, odds[cells] / odds[cells].sum(axis=0))
        odds = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-30)
    frequent = collections.Counter(word for target in sides[1] for word in target)
    assert common == {word for word, _ in frequent.most_common(3)}
    odds[:, list(common)] = 0
    seen = {word for source in sides[0] for word in source}
    assert {word for word, row in enumerate(rows) if row} == seen
    for word in seen:
        assert odds[word, rows[word][0]] == pytest.approx(odds[word].max(), rel=0.01)
        assert rows[word][-1] == word


def test_translations_hardly_change_and_the_option_turns_it_off(translate, sample_model):
    plain = translate("-model", sample_model, "-with_score").stdout
    assert translate("-shortlist", "false", "-with_score").stdout == plain
    listed = translate("-with_score")
    assert "Using the model's shortlist" in listed.stderr
    same = [
        (score, plain_score)
        for line, score, plain_line, plain_score in zip(
            *columns(listed.stdout), *columns(plain), strict=True
        )
        if line == plain_line
    ]
    assert len(same) >= 95
    assert all(score > plain_score for score, plain_score in same)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_lines_translation_does_not_depend_on_its_batch(translate, precision):
    options = ["-precision", precision, "-with_score", "-n_best", 2]
    whole = translate(*options).stdout
    assert translate(*options, "-batch_size", 1).stdout == whole
    assert translate(*options, "-batch_size", 7, "-threads", 2).stdout == whole


def test_int8_is_close_but_not_equal(translate):
    exact, rough = (
        columns(translate("-with_score", "-precision", p).stdout) for p in ("fp32", "int8")
    )
    same = [i for i, line in enumerate(exact[0]) if line == rough[0][i]]
    assert len(same) >= 97
    assert exact[1] != rough[1]
    assert [rough[1][i] for i in same] == pytest.approx([exact[1][i] for i in same], abs=0.02)


def test_only_listed_words_come_out_unless_the_corpus_lacked_a_token(
    translate, shortlisted_model, tmp_path
):
    tokens, common, rows = table_of(shortlisted_model)
    (tmp_path / "in").write_text("The man needs a flower.\n" * 40 + "The man needs ж.\n" * 40)
    log = translate("-src", "in", "-random_sampling_topk", -1, "-random_sampling_temp", 50,
                    "-beam_size", 1, "-seed", 1, "-verbose").stderr  # fmt: skip
    source = re.findall(r"'(.*?)'", re.search(r"SENT 1: (.*)", log)[1])
    allowed = common.union(*(rows[tokens.index(token)] for token in source))
    drawn = [set(line.split(" ")) for line in re.findall(r"PRED \d+: (.*)", log)]
    assert set().union(*drawn[:40]) == {tokens[word] for word in allowed} - {"</s>"}
    assert len(set().union(*drawn[40:])) > 3 * len(allowed)


def test_a_prefix_may_have_any_words(translate, tmp_path):
    (tmp_path / "in").write_text("The man needs a flower.\n")
    (tmp_path / "prefix").write_text("Ärzte Königin\n")
    result = translate("-src", "in", "-tgt", "prefix", "-tgt_file_prefix")
    assert result.stdout.startswith("Ärzte Königin")


def test_it_travels_with_the_model_or_is_named(onmt, translate, shortlisted_model, sample_model):
    onmt("convert", "-model", shortlisted_model, "-output", "half.safetensors", "-q", "float16")
    assert "Using the model's shortlist" in translate("-model", "half.safetensors").stderr
    assert "shortlist" in onmt("convert", "-model", shortlisted_model, "-output", "m.pt").stderr
    assert "-shortlist has no effect" in translate("-model", sample_model, "-shortlist").stderr
    other_task = translate("-transforms", "sentencepiece", "prefix", "-src_prefix", "▁dog")
    assert "shortlist is not used" in other_task.stderr


def test_info_says_whether_a_model_has_one(onmt, shortlisted_model, sample_model):
    assert "\nshortlist: true\n" in onmt("info", "-model", shortlisted_model).stdout
    assert "\nshortlist: false\n" in onmt("info", "-model", sample_model).stdout


def test_a_damaged_table_is_refused(translate, shortlisted_model, tmp_path):
    tensors = load_file(shortlisted_model)
    metadata = safe_open(shortlisted_model, "np").metadata()
    metadata = {key: text for key, text in metadata.items() if not key.startswith("checksum")}
    sound = tensors["shortlist/table"].view("<i4")
    for place in (0, 2, 5, len(sound) // 2, len(sound) - 1):
        words = sound.copy()
        words[place] = 1 << 30
        damaged = tensors | {"shortlist/table": words.view("u1")}
        save_file(damaged, tmp_path / "m.safetensors", metadata)
        assert "does not fit" in translate("-model", "m.safetensors", status=2).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-src two", "needs -src and -tgt"),
        ("-src two -tgt one", "one ends after line 1"),
        ("-src blank -tgt one", "no pair"),
        ("-src russian -tgt one", "unknown to the model"),
        ("-src one -tgt one -output m.pt", "cannot hold"),
    ],
)
def test_bad_requests_are_refused(onmt, sample_model, options, message, tmp_path):
    texts = {"one": "A dog.\n", "two": "A dog.\nA cat.\n", "blank": "\n", "russian": "Собака\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    arguments = ["-model", sample_model, "-output", "m.safetensors", *options.split()]
    assert message in onmt("shortlist", *arguments, status=2).stderr
    assert not list(tmp_path.glob("m.*"))
