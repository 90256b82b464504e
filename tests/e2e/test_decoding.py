"""Every decoding option, against the real OpenNMT-py wherever that has no defect."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

import pytest

LINES = 8
PLAIN = "-model model.pt -max_length_ratio 0 -max_length 30"
CASES = {
    "greedy": "-beam_size 1",
    "n_best": "-beam_size 4 -n_best 3",
    "no_length_penalty": "-length_penalty none -alpha 0",
    "wu_length_penalty": "-length_penalty wu -alpha 0.6",
    "summary_coverage": "-coverage_penalty summary -beta 0.3 -n_best 2",
    "stepwise_wu_coverage": "-coverage_penalty wu -beta 0.2 -stepwise_penalty",
    "ratio": "-ratio 1.5",
    "length_limits": "-min_length 12 -max_length 14 -beam_size 3",
    "length_ratio": "-max_length_ratio 0.5 -beam_size 2",
    "blocking": "-block_ngram_repeat 2 -ignore_when_blocking ▁mit -min_length 16 -beam_size 3",
    "ban_unk": "-model unk.pt -ban_unk_token -beam_size 2",
    "replace_unk": "-model unk.pt -replace_unk -phrase_table phrases.txt -beam_size 2",
    "prefix": "-tgt prefixes.txt -tgt_file_prefix -beam_size 3",
    "top_k_of_one": "-random_sampling_topk 1 -random_sampling_temp 0.5 -beam_size 1",
    "narrow_top_p": "-random_sampling_topp 0.001 -random_sampling_temp 0.7 -beam_size 1",
    "ensemble": "-model model.pt unk.pt -beam_size 3",
    "alignment": "-report_align -beam_size 2",
}


@pytest.fixture(scope="module")
def folder(once: Callable[..., Path], shared: Path) -> Path:
    """The reference model, a variant that likes <unk>, and input cut into subwords."""
    torch = pytest.importorskip("torch")
    sentencepiece = pytest.importorskip("sentencepiece")
    reference = shared / "data" / "opennmt-py-reference"

    def make(folder: Path) -> None:
        checkpoint = torch.load(reference / "model.pt", weights_only=False)
        checkpoint["opt"].alignment_layer = -2
        checkpoint["opt"].alignment_heads = 2
        torch.save(checkpoint, folder / "model.pt")
        vocabulary = checkpoint["vocab"]["tgt"]
        bias = checkpoint["generator"]["bias"]
        bias += torch.randn(len(bias), generator=torch.Generator().manual_seed(1)) / 2
        bias[vocabulary.index("<unk>")] += 11
        torch.save(checkpoint, folder / "unk.pt")

        subwords = sentencepiece.SentencePieceProcessor(str(reference / "spm.model"))
        sources, targets = (
            subwords.encode((reference / name).read_text().splitlines()[:LINES], out_type=str)
            for name in ("src.txt", "tgt.txt")
        )
        (folder / "src.txt").write_text("".join(" ".join(line) + "\n" for line in sources))
        (folder / "tgt.txt").write_text("".join(" ".join(line) + "\n" for line in targets))
        (folder / "prefixes.txt").write_text("".join(" ".join(line[:3]) + "\n" for line in targets))
        phrases = sorted({token for line in sources for token in line})[::2]
        (folder / "phrases.txt").write_text("".join(f"{token}|||({token})\n" for token in phrases))

    return once("decoding", make)


def run_opennmt_py(arguments: list[str]) -> tuple[list[str], list[float]]:
    """One sentence at a time, since its length limits and penalties depend on the batch."""
    command = pytest.importorskip("onmt.bin.translate")
    options = command._get_parser().parse_args([*arguments, "-batch_size", "1"])
    command.ArgumentParser.validate_translate_opts(options)
    command.ArgumentParser._get_all_transform_translate(options)
    scores, _ = command.InferenceEnginePY(options).infer_file()
    lines = Path(options.output).read_text().splitlines()
    return lines, [float(score) for ranked in scores for score in ranked]


@pytest.mark.parametrize("case", CASES)
def test_option_gives_opennmt_pys_lines_and_scores(onmt, folder, case, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    arguments = shlex.split(f"-src src.txt {PLAIN} {CASES[case]}")
    lines, scores = run_opennmt_py([*arguments, "-output", str(tmp_path / "theirs.txt")])
    output = onmt("translate", *arguments, "-with_score", "-threads", 1, cwd=folder).stdout
    ours = [line.split("\t") for line in output.splitlines()]
    assert len(lines) >= LINES
    assert [text for text, _ in ours] == lines
    assert [float(score) for _, score in ours] == pytest.approx(scores, abs=0.002)


def test_the_variant_model_needs_the_options_for_unknown_tokens(onmt, folder):
    arguments = shlex.split(f"-src src.txt {PLAIN} -model unk.pt -beam_size 2")
    assert "<unk>" in onmt("translate", *arguments, cwd=folder).stdout
    replaced = onmt("translate", *arguments, *CASES["replace_unk"].split(), cwd=folder).stdout
    assert "<unk>" not in replaced
    assert "(" in replaced


def test_verbose_log_equals_opennmt_pys(onmt, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    arguments = shlex.split(f"-src src.txt -tgt tgt.txt {PLAIN} -verbose -n_best 2 -beam_size 2")
    log = tmp_path / "theirs.log"
    run_opennmt_py([*arguments, "-output", str(tmp_path / "theirs.txt"), "-log_file", str(log)])
    ours = onmt("translate", *arguments, cwd=folder).stderr

    def entries(text: str) -> tuple[list[str], list[float]]:
        """Sorted, and without sentence numbers: OpenNMT-py logs in order of length."""
        kept = "\n".join(re.findall(r"(?:SENT \d|PRED |GOLD |BEST HYP|\[-\d).*", text))
        words = re.sub(r"^\w+ \d+:|-?\d+\.\d+", "", kept, flags=re.MULTILINE)
        return sorted(words.splitlines()), sorted(map(float, re.findall(r"-\d+\.\d{4}", kept)))

    (our_words, our_scores), (words, scores) = entries(ours), entries(log.read_text())
    assert len(words) == 8 * LINES + 2
    assert our_words == words
    assert our_scores == pytest.approx(scores, abs=0.002)


@pytest.mark.parametrize(("beam", "expected"), [(1, "greedy.txt"), (5, "beam5.txt")])
def test_reference_translations_at_any_batch_size(onmt, shared, beam, expected):
    reference = shared / "data" / "opennmt-py-reference"
    arguments = shlex.split(
        f"-src src.txt {PLAIN} -max_length 100 -beam_size {beam} -transforms sentencepiece "
        "-src_subword_model spm.model -tgt_subword_model spm.model"
    )
    theirs = (reference / expected).read_text().splitlines()
    for batching in ("-threads 2", "-batch_size 1", "-batch_size 90 -batch_type tokens"):
        output = onmt("translate", *arguments, "-threads", 1, *batching.split(), cwd=reference)
        assert sum(a != b for a, b in zip(output.stdout.splitlines(), theirs, strict=True)) <= 1
