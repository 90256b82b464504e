"""`onmt evaluate` against sacreBLEU."""

import gzip
import json
import random
import runpy

import pytest
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.significance import PairedTest


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="")
    return path


def garbled(lines, seed):
    """Each line with some words dropped, doubled or put in capitals."""
    draw = random.Random(seed)

    def garble(word):
        return draw.choices([word, "", f"{word} {word}", word.upper()], [12, 2, 1, 1])[0]

    return [" ".join(map(garble, line.split(" "))) for line in lines]


def reordered(lines, seed):
    """Each line with a few phrases moved, which TER counts as shifts."""
    draw = random.Random(seed)

    def reorder(words):
        for _ in range(draw.randrange(4)):
            a, b, c = sorted(draw.choices(range(len(words) + 1), k=3))
            words = words[:a] + words[b:c] + words[a:b] + words[c:]
        return " ".join(words)

    return [reorder(line.split(" ")) for line in lines]


def awkward_lines(root):
    awkward = runpy.run_path(str(root / "tools" / "lib" / "awkward_text.py"))
    return awkward["LINES"][:-1] + awkward["shuffled_lines"](150)


def evaluate(onmt, systems, references, *options):
    hyps = [write(onmt.folder / f"hyp{n}", lines) for n, lines in enumerate(systems)]
    refs = [write(onmt.folder / f"ref{n}", lines) for n, lines in enumerate(references)]
    return onmt("evaluate", "-hyp", *hyps, "-ref", *refs, *options)


def settings(signature):
    return str(signature).split("|version:")[0]


def assert_equal_scores(onmt, hypotheses, references, tokenize="13a", lowercase=False):
    options = ["-metrics", "bleu,chrf,chrf++", "-tokenize", tokenize, *["-lowercase"] * lowercase]
    ours = json.loads(evaluate(onmt, [hypotheses], references, *options, "-json").stdout)
    assert ours["lines"] == len(hypotheses)
    peers = {"bleu": BLEU(lowercase, True, tokenize), "chrf": CHRF(lowercase=lowercase)}
    if tokenize == "13a":
        peers["chrf++"] = CHRF(word_order=2, lowercase=lowercase)
    for name, peer in peers.items():
        score = peer.corpus_score(hypotheses, references)
        assert ours[name] == pytest.approx(score.score, abs=1e-4)
        assert settings(ours[f"{name}_signature"]) == settings(peer.get_signature())
        assert name != "bleu" or str(score).endswith(f" {ours['bleu_details']}")


@pytest.mark.parametrize("tokenize", ["13a", "none", "intl", "char", "zh"])
@pytest.mark.parametrize(("references", "lowercase"), [(1, False), (3, True)])
def test_scores_equal_sacrebleus(onmt, root, sample, tokenize, references, lowercase):
    lines = (sample / "test.de").read_text("utf-8").splitlines() + awkward_lines(root)
    versions = [garbled(lines, seed) for seed in range(1 + references)]
    assert_equal_scores(onmt, versions[0], versions[1:], tokenize, lowercase)


@pytest.mark.parametrize(
    ("hypothesis", "reference"),
    [
        ("", "a b"),
        ("a b", ""),
        ("a b", "a b"),
        ("a b c d", "e f g h"),
        ("a x b x c", "a b c d e f"),
    ],
)
def test_short_and_unmatched_lines_score_as_in_sacrebleu(onmt, hypothesis, reference):
    assert_equal_scores(onmt, [hypothesis], [[reference]])


def test_reads_stdin_and_files_from_windows(onmt, sample, tmp_path):
    text = (sample / "test.de").read_text("utf-8")
    reference = tmp_path / "ref.gz"
    reference.write_bytes(gzip.compress(text.strip().replace("\n", "\r\n").encode("utf-16")))
    report = onmt("evaluate", "-ref", reference, stdin=text).stdout
    assert [line.split(" ")[:3] for line in report.splitlines()] == [
        ["BLEU", "=", "100.00"],
        ["chrF2", "=", "100.00"],
    ]


def test_unequal_line_counts_are_refused(onmt, sample):
    result = onmt("evaluate", "-ref", sample / "test.de", stdin="one\ntwo\n", status=2)
    assert "stdin has 2" in result.stderr
    assert "test.de has 100" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ("", TER()),
        ("-ter_tokenize normalized -ter_case_sensitive", TER(normalized=True, case_sensitive=True)),
        ("-ter_tokenize asian", TER(normalized=True, asian_support=True)),
    ],
)
def test_each_lines_ter_equals_sacrebleus(onmt, root, sample, options, peer):
    lines = (sample / "test.de").read_text("utf-8").splitlines()[:40] + awkward_lines(root)[:90]
    hypotheses = reordered(garbled(lines, 0), 0)
    references = [garbled(lines, 1), lines]
    if not options:
        # Long enough to leave the band of the edit table, and to use up the shifts to try.
        long = " ".join(lines[:7])
        hypotheses += ["ein", long, reordered([long], 3)[0], "a b " * 20, "", "a"]
        for reference in references:
            reference += [long, "ein", long, "b b a " * 12, "a", ""]
    options = ["-metrics", "ter", "-sentence_level", "-json", *options.split()]
    ours = json.loads(evaluate(onmt, [hypotheses], references, *options).stdout)
    counts = peer._extract_corpus_statistics(hypotheses, references)
    expected = [peer._aggregate_and_compute([line]).score for line in counts]
    assert ours["ter_sentences"] == pytest.approx(expected, abs=1e-4)
    assert ours["ter"] == pytest.approx(peer._aggregate_and_compute(counts).score, abs=1e-4)
    assert settings(ours["ter_signature"]) == settings(peer.get_signature())


def test_sentence_scores_equal_sacrebleus(onmt, sample):
    lines = [*(sample / "test.de").read_text("utf-8").splitlines()[:30], "ja", "ja gut", ""]
    systems = [garbled(lines, 1), lines]
    result = evaluate(onmt, systems, [lines], "-metrics", "bleu", "chrf++", "-sentence_level")
    peers = [BLEU(effective_order=True), CHRF(word_order=2)]
    for row, reference, *outputs in zip(result.stdout.splitlines(), lines, *systems, strict=True):
        expected = [p.sentence_score(line, [reference]).score for line in outputs for p in peers]
        assert list(map(float, row.split("\t"))) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", [12345, 7])
def test_intervals_and_paired_tests_equal_sacrebleus(onmt, sample, monkeypatch, seed):
    lines = (sample / "test.de").read_text("utf-8").splitlines()[:51]
    systems = [garbled(lines, 1), garbled(lines, 2), garbled(garbled(lines, 3), 4)]
    peers = {"bleu": BLEU(), "chrf": CHRF(), "chrf++": CHRF(word_order=2), "ter": TER()}
    monkeypatch.setenv("SACREBLEU_SEED", str(seed))
    named = [(str(n), system) for n, system in enumerate(systems)]
    signatures, theirs = PairedTest(named, peers, [lines], "bs", n_samples=200)()
    options = ["-metrics", *peers, "-resamples", 200, *["-seed", seed] * (seed != 12345)]
    ours = json.loads(evaluate(onmt, systems, [lines], *options, "-json").stdout)
    for key, name in zip(peers, signatures, strict=True):
        assert settings(ours[f"{key}_signature"]) == settings(signatures[name])
        for system, result in zip(ours["systems"], theirs[name], strict=True):
            found = [system.get(key + suffix) for suffix in ("", "_mean", "_ci", "_p_value")]
            expected = [result.score, result.mean, result.ci, result.p_value]
            assert found == pytest.approx(expected, abs=1e-4)
    table = evaluate(onmt, systems, [lines], *options).stdout.splitlines()
    last = theirs["TER"][2]
    assert table[3].endswith(f"{last.score:.2f} ± {last.ci:.2f} (p = {last.p_value:.4f})")
    alone = evaluate(onmt, systems[2:], [lines], *options, "-confidence").stdout
    assert f"TER = {last.score:.2f} ± {last.ci:.2f} nrefs:1|bs:200|" in alone


def test_blank_lines_at_the_end_are_ignored_unless_they_could_hide_a_missing_line(onmt, tmp_path):
    result = evaluate(onmt, [["a b c d"]], [["a b c d", "", " "]], "-json")
    assert json.loads(result.stdout)["bleu"] == 100
    assert "blank lines at the end are ignored" in result.stderr
    write(tmp_path / "short", ["a", ""])
    onmt("evaluate", "-ref", "short", stdin="a\nb\n\n", status=2)


@pytest.mark.parametrize(
    ("systems", "reference", "options", "warning"),
    [
        (["老师买了汽车。"], "老师买了红色的汽车。", "", "the tokeniser that fits is zh"),
        (["老师买了汽车。"], "老师买了红色的汽车。", "-tokenize zh", None),
        (["老师买了汽车。"], "老师买了红色的汽车。", "-metrics chrf", None),
        (["老师买了汽车。"], "老师买了红色的汽车。", "-metrics ter", "-ter_tokenize asian"),
        (["車です。"], "赤い車です。", "-tokenize zh", "the tokeniser that fits is char"),
        (["cafe\u0301"], "café", "", "hyp0 line 1 is not in Unicode's form NFC"),
        (["a\rb\rc"], "a b c", "", "carriage returns"),
        (["\ufeff\ufeffa b"], "a b", "", "line 1 starts with a byte-order mark"),
        (["a b", "a b"], "a b", "", "p-values mean nothing"),
    ],
)
def test_a_score_that_would_mislead_is_named(onmt, systems, reference, options, warning):
    log = evaluate(onmt, [[line] for line in systems], [[reference]], *options.split()).stderr
    assert warning in log if warning else log == ""
