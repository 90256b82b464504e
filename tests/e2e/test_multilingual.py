"""Models that are trained here on several language pairs."""

import json
import re
from pathlib import Path

import pytest
from conftest import SAMPLE, Program

SHAPE = ["-preset", "tiny", "-layers", 1, "-hidden_size", 32, "-heads", 2, "-transformer_ff", 32]
SHAPE += ["-vocab_size", 400]
BRIEF = ["-train_steps", 1, "-threads", 1]


def corpus(folder: Path, name: str, pairs: int, source: str, target: str, **keys: object) -> dict:
    """Sentences of one to three words, which name their language."""
    words = sorted(set((SAMPLE / "train.en").read_text().lower().split()))[:6]
    lines = {
        language: [" ".join([language[:2] * 2, *words[: index % 3]]) for index in range(pairs)]
        for language in (source, target)
    }
    for side, language in (("src", source), ("tgt", target)):
        path = folder / f"{name}.{side}"
        path.write_text("\n".join(lines[language]) + "\n")
        keys = {f"path_{side}": str(path), f"{side}_lang": language} | keys
    return {name: keys}


def data(*corpora: dict) -> list[str]:
    return ["-data", json.dumps({name: keys for one in corpora for name, keys in one.items()})]


def shares(log: str) -> dict[str, float]:
    return {
        name: float(share)
        for name, share in re.findall(r"Corpus (\w+).* ([\d.]+)% of the mix", log)
    }


def languages_of(onmt, model: object) -> tuple[list[str], list[str]]:
    described = json.loads(onmt("info", "-model", model, "-json").stdout)
    return described["source_languages"], described["target_languages"]


@pytest.fixture(scope="session")
def two_targets(once) -> Path:
    def train(folder: Path) -> None:
        corpora = [
            corpus(folder, "ende", 320, "en", "de"),
            corpus(folder, "enfr", 10, "en", "fr"),
            corpus(folder, "valid_de", 3, "en", "de"),
            corpus(folder, "valid_fr", 6, "en", "fr"),
        ]
        recipe = (
            "-train_steps 150 -valid_steps 50 -warmup_steps 20 -tokens_per_update 96 -dropout 0"
        )
        options = [*data(*corpora), *SHAPE, *recipe.split(), "-threads", 1, "-seed", 1]
        (folder / "log").write_text(
            Program("onmt", folder)("train", *options, "-save_model", "m").stderr
        )

    return once("two_targets", train)


def test_a_model_records_its_languages_and_writes_the_chosen_one(two_targets, onmt):
    model = two_targets / "m"
    assert languages_of(onmt, model) == (["en"], ["de", "fr"])

    def translate(*options: str, line: str = "enen\n", status: int = 0):
        return onmt("translate", "-model", model, *options, stdin=line, status=status)

    assert translate("-tgt_lang", "de").stdout == "dede\n"
    assert translate("-tgt_lang", "fra", "-src_lang", "en").stdout == "frfr\n"
    assert translate("-tgt_lang", "de", line="<2fr> enen\n").stdout == "frfr\n"
    assert "give -tgt_lang" in translate().stderr
    assert "it has de, fr" in translate("-tgt_lang", "es", status=2).stderr
    assert "it has en" in translate("-src_lang", "es", "-tgt_lang", "de", status=2).stderr
    typed = onmt("tokenize", "-model", model, "-ids", stdin="<2fr> enen a\n").stdout
    assert (
        typed
        == onmt("tokenize", "-model", model, "-ids", "-tgt_lang", "fr", stdin="enen a\n").stdout
    )


def test_every_direction_counts_towards_the_best_model(two_targets):
    log = (two_targets / "log").read_text()
    assert shares(log) == {"ende": 66.7, "enfr": 33.3}  # 32 times the pairs, at a temperature of 5
    records = map(json.loads, (two_targets / "m_metrics.jsonl").read_text().splitlines())
    sums: dict[int, float] = {}
    for record in records:
        if record["kind"] == "valid":
            sums[record["step"]] = sums.get(record["step"], 0) + record["xent"]
    best = json.loads(
        Program("onmt", two_targets)("info", "-model", "m_best.safetensors", "-json").stdout
    )
    assert best["step"] == min(sums, key=sums.__getitem__)
    assert "mean" in log


def test_the_temperature_sets_what_is_drawn(onmt, tmp_path):
    """The small corpus has two more target tokens in each pair, so the totals show its share."""
    large, small = (
        corpus(tmp_path, "large", 400, "en", "de"),
        corpus(tmp_path, "small", 25, "fr", "de"),
    )
    for name, line, pairs in (("large", "a\n", 400), ("small", "a a a\n", 25)):
        (tmp_path / f"{name}.tgt").write_text(line * pairs)
    options = [*data(large, small), *SHAPE, "-batch_size", 100, "-max_epochs", 1, "-threads", 1]
    log = onmt(
        "train", *options, "-mix_temperature", 2, "-report_every", 1000, "-save_model", "m"
    ).stderr
    assert shares(log) == {"large": 80, "small": 20}
    [record] = map(json.loads, (tmp_path / "m_metrics.jsonl").read_text().splitlines())
    assert (record["sentences"], record["tgt_tokens"]) == (500, 2 * 400 + 4 * 100)
    # With one target language there is nothing to choose, and so no tag.
    assert languages_of(onmt, "m") == (["en", "fr"], ["de"])
    for side in ("src", "tgt"):
        chosen = ["-src_lang", "fr", "-tgt_lang", "de", "-side", side]
        assert onmt("tokenize", "-model", "m", *chosen, stdin="a\n").stdout == "▁a\n"


def test_corpora_of_one_pair_share_its_part_and_weights_multiply(onmt, tmp_path):
    halves = [corpus(tmp_path, "a", 300, "en", "de"), corpus(tmp_path, "b", 100, "eng", "deu")]
    other = corpus(tmp_path, "c", 25, "en", "fr")

    def planned(*options: object) -> dict[str, float]:
        return shares(onmt("check", *data(*halves, other), *SHAPE, *options).stdout)

    assert planned("-mix_temperature", 2) == {"a": 60, "b": 20, "c": 20}
    other["c"]["weight"] = 2
    assert planned() == {"a": 25, "b": 25, "c": 50}
    assert planned("-mix_temperature", 2) == {"a": 50, "b": 16.7, "c": 33.3}


def test_an_opennmt_recipe_or_a_prefix_gets_no_tag(onmt, tmp_path):
    corpora = [corpus(tmp_path, "a", 30, "en", "de"), corpus(tmp_path, "b", 10, "en", "fr")]
    recipe = [*SHAPE[2:], "-encoder_type", "transformer", *BRIEF]
    assert shares(onmt("train", *data(*corpora), *recipe, "-save_model", "m").stderr) == {
        "a": 50,
        "b": 50,
    }
    for one, name in zip(corpora, "ab", strict=True):
        one[name] |= {"transforms": ["prefix"], "src_prefix": f"<{name}>"}
    onmt("train", *data(*corpora), *SHAPE, *BRIEF, "-save_model", "n")
    for model in "mn":
        assert "<2" not in onmt("tokenize", "-model", model, "-tgt_lang", "fr", stdin="a\n").stdout


def test_a_corpus_without_its_target_language_is_refused(onmt, tmp_path):
    corpora = [corpus(tmp_path, name, 10, "en", name) for name in ("de", "fr", "es")]
    del corpora[2]["es"]["tgt_lang"]
    assert "corpus 'es' has no tgt_lang" in onmt("train", *data(*corpora), *SHAPE, status=2).stderr


def test_a_language_joins_a_multilingual_model_or_makes_one(
    two_targets, sample_model, onmt, tmp_path
):
    options = [
        *data(corpus(tmp_path, "a", 9, "en", "de"), corpus(tmp_path, "b", 9, "it", "es")),
        *BRIEF,
    ]
    refusal = onmt("train", *options, "-train_from", two_targets / "m", status=2).stderr
    assert "corpus 'b'" in refusal and "-update_vocab" in refusal
    onmt("train", *options, "-train_from", two_targets / "m", "-update_vocab", "-save_model", "m")
    assert languages_of(onmt, "m") == (["en", "it"], ["de", "fr", "es"])

    assert "-update_vocab adds them" in onmt("check", *options, "-train_from", sample_model).stderr
    onmt("train", *options, "-train_from", sample_model, "-update_vocab", "-save_model", "n")
    assert languages_of(onmt, "n") == (["en", "it"], ["de", "es"])
    for model in "mn":
        [tag, *_] = onmt(
            "tokenize", "-model", model, "-tgt_lang", "es", "-ids", stdin="a\n"
        ).stdout.split()
        assert int(tag) > 3
