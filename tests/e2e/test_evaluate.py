"""`onmt evaluate` against sacreBLEU."""

import gzip
import json
import random
import runpy

import pytest
from sacrebleu.metrics import BLEU, CHRF


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="")
    return path


def garbled(lines, seed):
    """Each line with some words dropped, doubled or put in capitals."""
    draw = random.Random(seed)

    def garble(word):
        return draw.choices([word, "", f"{word} {word}", word.upper()], [12, 2, 1, 1])[0]

    return [" ".join(map(garble, line.split(" "))) for line in lines]


def assert_equal_scores(onmt, hypotheses, references, tokenize="13a", lowercase=False):
    paths = [write(onmt.folder / f"ref{n}", lines) for n, lines in enumerate(references)]
    options = ["-hyp", write(onmt.folder / "hyp", hypotheses), "-ref", *paths, "-json"]
    options += ["-tokenize", tokenize, *["-lowercase"] * lowercase]
    ours = json.loads(onmt("evaluate", *options).stdout)
    assert ours["lines"] == len(hypotheses)
    peers = {"bleu": BLEU(lowercase, True, tokenize), "chrf": CHRF(lowercase=lowercase)}
    for name, peer in peers.items():
        score = peer.corpus_score(hypotheses, references)
        assert ours[name] == pytest.approx(score.score, abs=1e-4)
        settings = str(peer.get_signature()).split("|version:")[0]
        assert ours[f"{name}_signature"].startswith(f"{settings}|version:")
        assert name == "chrf" or str(score).endswith(f" {ours['bleu_details']}")


@pytest.mark.parametrize("tokenize", ["13a", "none", "intl", "char", "zh"])
@pytest.mark.parametrize(("references", "lowercase"), [(1, False), (3, True)])
def test_scores_equal_sacrebleus(onmt, root, sample, tokenize, references, lowercase):
    awkward = runpy.run_path(str(root / "tools" / "lib" / "awkward_text.py"))
    lines = (sample / "test.de").read_text("utf-8").splitlines()
    lines += awkward["LINES"][:-1] + awkward["shuffled_lines"](150)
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
