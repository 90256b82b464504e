"""translate and score as bulk tools: N lines in and N out, pipes, shards, kills and sampling."""

import gzip
import math
import os
import pty
import random
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

SAMPLING = ["-random_sampling_topk", -1, "-random_sampling_temp", 2, "-beam_size", 1, "-seed", 7]


def text_of(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def lines_of(text: str) -> list[str]:
    assert text == "" or text.endswith("\n")
    return text.split("\n")[:-1]


@pytest.fixture
def sources(sample: Path) -> list[str]:
    return lines_of((sample / "test.en").read_text())


@pytest.fixture
def translate(onmt, sample_model):
    def run(*arguments, lines=(), **keywords):
        options = ["-model", sample_model, "-threads", 1, *arguments]
        return onmt("translate", *options, **{"stdin": text_of(lines)} | keywords)

    return run


@pytest.fixture
def start(programs, sample_model, tmp_path):
    """Starts a command in the background, and kills it at the end of the test."""
    processes = []

    def run(command, *arguments, **keywords):
        line = [programs / "onmt", command, "-model", sample_model, *map(str, arguments)]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} | keywords
        processes.append(subprocess.Popen(line, cwd=tmp_path, **streams))
        return processes[-1]

    yield run
    for process in processes:
        with process:
            process.kill()


def test_awkward_lines_keep_their_places(translate, sources):
    plain = lines_of(translate(lines=sources[:2]).stdout)
    awkward = [b"", b" \t", b"a\0b", b"a\rb", "a\u2028b".encode(), b"\xff\xfe?", "🙂".encode()]
    first, last = (line.encode() for line in sources[:2])
    result = translate(stdin=b"\r\n".join([b"\xef\xbb\xbf" + first, *awkward, last]))
    output = lines_of(result.stdout.decode())
    assert [output[0], output[-1]] == plain
    assert [bool(line.strip()) for line in output[1:-1]] == [False] * 2 + [True] * 5
    assert b"line 7" in result.stderr


def test_no_input_gives_no_output(translate):
    assert translate().stdout == ""


def test_n_best_has_as_many_lines_for_a_blank_one(translate, sources):
    output = lines_of(translate("-n_best", 3, "-with_score", lines=["", sources[0]]).stdout)
    assert output[:3] == [""] * 3
    scores = [float(line.split("\t")[1]) for line in output[3:]]
    assert len(set(scores)) == 3
    assert scores == sorted(scores, reverse=True)


def test_paragraphs_are_translated_sentence_by_sentence(translate, sources):
    alone = lines_of(translate(lines=sources[:40]).stdout)
    result = translate("-split_sentences", lines=["  ".join(sources[:3]), "", sources[3]])
    assert lines_of(result.stdout) == [" ".join(alone[:3]), "", alone[3]]
    assert "WARNING" not in result.stderr

    result = translate(lines=[sources[0], " ".join(sources[:40])])
    assert lines_of(result.stdout) == [alone[0], " ".join(alone)]
    assert re.search(r"stdin, line 2: \d+ tokens are more than -max_input_length", result.stderr)


def test_a_long_line_without_spaces_is_split_and_named(translate, sources):
    result = translate("-beam_size", 1, "-max_length", 4, lines=["ö" * 3000, sources[0]])
    assert len(lines_of(result.stdout)) == 2
    assert "line 1: " in result.stderr
    assert "pieces" in result.stderr


def test_cut_and_looping_output_is_named(translate, sources, tmp_path):
    assert "line 1: the translation was cut" in translate("-max_length", 2, lines=sources).stderr
    looping = ["-tgt", "prefix.txt", "-tgt_file_prefix"]
    (tmp_path / "prefix.txt").write_text("\n" + "der " * 12)
    assert "line 2: the translation loops" in translate(*looping, lines=sources[:2]).stderr


@pytest.mark.parametrize("search", [["-beam_size", 4], SAMPLING], ids=["beam", "sampling"])
def test_batches_threads_and_shards_change_nothing(translate, sources, search, tmp_path):
    (tmp_path / "in.gz").write_bytes(gzip.compress(text_of(["", *sources]).encode()))
    options = ["-src", "in.gz", *search]
    whole = translate(*options).stdout
    assert len(lines_of(whole)) == len(sources) + 1
    assert translate(*options, "-batch_size", 1).stdout == whole
    assert translate(*options, "-threads", 3, "-batch_size", 7).stdout == whole
    assert "".join(translate(*options, "-shard", f"{k}/3").stdout for k in (1, 2, 3)) == whole


def test_samples_follow_the_seed_and_the_models_probabilities(translate):
    draws = 3000
    source = ["the the"] * draws
    options = [*SAMPLING, "-random_sampling_temp", 1, "-max_length", 1, "-with_score"]
    output = lines_of(translate(*options, "-length_penalty", "none", lines=source).stdout)
    counts = Counter(output).most_common(3)
    assert len(counts) == 3
    for line, count in counts:
        expected = draws * math.exp(float(line.split("\t")[1]))
        assert abs(count - expected) < 4 * math.sqrt(expected)
    reseeded = translate(*options, "-length_penalty", "none", "-seed", 8, lines=source)
    assert lines_of(reseeded.stdout) != output
    limited = translate(*options, "-random_sampling_topk", 2, lines=source)
    assert len({line.split("\t")[0] for line in lines_of(limited.stdout)}) == 2


@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_low_precision_is_close_but_not_equal(translate, sources, precision):
    exact, rough = (
        [line.split("\t") for line in lines_of(translate(*options, lines=sources).stdout)]
        for options in (["-with_score"], ["-with_score", "-precision", precision])
    )
    assert sum(a[0] == b[0] for a, b in zip(exact, rough, strict=True)) >= 97
    assert precision == "bf16" or exact != rough  # bf16 needs a processor that has it


@pytest.mark.parametrize("command", ["translate", "embed"])
def test_a_pipe_gets_each_answer_before_the_next_line(start, sources, command):
    process = start(command, "-threads", 2, bufsize=0)
    answers = []
    for line in [sources[0], "", sources[1], sources[0]]:
        process.stdin.write(f"{line}\n".encode())
        answers.append(process.stdout.readline())
    process.stdin.close()
    assert process.wait() == 0
    assert answers[0] == answers[3] != answers[2]


def test_a_terminal_shows_a_progress_bar(start, sample):
    screen, terminal = pty.openpty()
    process = start("translate", "-src", sample / "test.en", "-output", "out", stderr=terminal)
    assert process.wait() == 0
    assert b"[####################] 100 lines" in os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)


def test_a_killed_job_continues_to_the_same_bytes(translate, start, sources, tmp_path):
    (tmp_path / "in").write_text(text_of(sources * 22))
    options = ["-src", "in", *SAMPLING, "-beam_size", 2, "-n_best", 2, "-with_score", "-threads", 2]
    whole = translate(*options).stdout.encode()
    options += ["-output", "out", "-resume", "auto"]
    output = tmp_path / "out"
    generator = random.Random(1)
    for size in sorted(generator.randrange(len(whole)) for _ in range(4)):
        process = start("translate", *options)
        while process.poll() is None and (not output.exists() or output.stat().st_size < size):
            time.sleep(0.002)
        process.kill()
        process.wait()
        os.truncate(output, size)  # as if the kill had come in the middle of a write
    assert "Continuing" in translate(*options).stderr
    assert output.read_bytes() == whole
    translate(*options)
    assert output.read_bytes() == whole


def test_resume_refuses_another_job_and_says_what_differs(
    translate, sample_model, sources, tmp_path
):
    (tmp_path / "in").write_text(text_of(sources[:20]))
    options = ["-src", "in", "-beam_size", 2, "-output", "out", "-resume", "auto"]
    translate(*options)
    whole = (tmp_path / "out").read_text()
    partial = whole[: len(whole) // 2]
    (tmp_path / "out").write_text(partial)
    (tmp_path / "edited").write_text(text_of([*sources[:2], "A cat.", *sources[3:20]]))
    (tmp_path / "shorter").write_text(text_of(sources[:3]))
    for change, reason in [
        (["-src", "edited"], "edited, line 3 was different"),
        (["-src", "shorter"], "the input has only 3"),
        (["-shard", "2/2"], "its -shard was"),
        (["-n_best", 2], "its -n_best was '1', not '2'"),
        (["-model", sample_model, sample_model], "its -model had other weights"),
    ]:
        assert reason in translate(*options, *change, status=2).stderr
        assert (tmp_path / "out").read_text() == partial
    assert "WARNING" not in translate(*options, "-threads", 2, "-verbose").stderr
    assert (tmp_path / "out").read_text() == whole


def test_a_changed_phrase_table_makes_another_job(translate, sources, tmp_path):
    options = ["-output", "out", "-resume", "auto", "-replace_unk", "-phrase_table", "phrases"]
    (tmp_path / "phrases").write_text("dog|||Hund\n")
    translate(*options, lines=sources[:1])
    translate(*options, lines=sources[:2])
    (tmp_path / "phrases").write_text("dog|||Rüde\n")
    assert "its -phrase_table was" in translate(*options, lines=sources[:3], status=2).stderr


def test_output_without_a_record_is_checked_by_its_last_lines(translate, sources, tmp_path):
    translate("-output", "out", "-resume", "auto", lines=sources[40:45])
    translate("-output", "out", lines=sources[:10])
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    options = ["-output", "out", "-resume", "auto"]
    for lines in (sources[20:30], sources[20:40]):
        assert "comes from another job" in translate(*options, lines=lines, status=2).stderr
    assert "no record" in translate(*options, lines=sources[:20]).stderr
    assert (tmp_path / "out").read_text() == translate(lines=sources[:20]).stdout
    assert "no record" not in translate(*options, lines=sources[:30]).stderr


def test_a_second_job_cannot_write_the_same_output(translate, start, sources, tmp_path):
    first = start("translate", "-threads", 1, "-output", "out", bufsize=0)
    first.stdin.write(text_of(sources[:1]).encode())
    output = tmp_path / "out"
    while first.poll() is None and not (output.exists() and output.stat().st_size > 0):
        time.sleep(0.01)
    assert "another job is writing" in translate("-output", "out", lines=sources, status=2).stderr
    first.stdin.close()
    assert first.wait() == 0
    assert output.read_text() == translate(lines=sources[:1]).stdout


def test_a_shard_whose_input_shrinks_fails(start, tmp_path):
    (tmp_path / "in").write_text(("dog" + " " * 200 + "\n") * 40_000)
    options = ["-src", "in", "-shard", "1/1", "-beam_size", 1, "-max_length", 1, "-with_score"]
    process = start("translate", *options, "-threads", 1, "-log_level", "ERROR",
                    stderr=subprocess.PIPE)  # fmt: skip
    process.stdout.readline()  # the full pipe now holds the job back
    os.truncate(tmp_path / "in", 0)
    assert b"changed while it was read" in process.communicate()[1]
    assert process.returncode == 1


def test_input_that_is_refused_leaves_the_output_alone(translate, tmp_path):
    (tmp_path / "utf16").write_bytes("A dog runs.\n".encode("utf-16-le") * 9)
    (tmp_path / "endless").write_text("dog " * 300_000)
    (tmp_path / "kept").write_text("precious")
    for source, message in [("utf16", "UTF-16"), ("endless", "line 1")]:
        for output in ("kept", "new"):
            assert message in translate("-src", source, "-output", output, status=2).stderr
    assert (tmp_path / "kept").read_text() == "precious"
    assert not (tmp_path / "new").exists()


def test_memory_does_not_grow_with_the_input(start, tmp_path):
    def peak_kb(lines: int) -> int:
        process = start("translate", "-threads", 1, "-beam_size", 1, "-max_length", 1,
                        "-log_level", "ERROR", "-output", "out")  # fmt: skip
        process.stdin.write((b"dog" + b" " * 500 + b"\n") * lines)
        process.stdin.flush()
        status = Path(f"/proc/{process.pid}/status").read_text()
        process.stdin.close()
        assert process.wait() == 0
        assert (tmp_path / "out").read_text().count("\n") == lines
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    assert peak_kb(40_000) < peak_kb(4_000) + 2_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-src absent -output kept", "absent"),
        ("-src kept -output kept", "also an input"),
        ("-src in -output out.de.gz", "not compressed"),
        ("-src in -output m_last.safetensors", "named like a model"),
        ("-src in -tgt kept -output kept.2", "must be parallel"),
        ("-src in -output kept -shard 0/2", "K from 1 to N"),
        ("-src in -output kept -shard 3", "K from 1 to N"),
        ("-output kept -shard 1/2", "must name a file"),
        ("-src in -output kept -n_best 6", "-beam_size"),
        ("-src in -output kept -replace_unk -phrase_table in", "line 1"),
        ("-src in -output kept -resume auto", "another job"),
        ("-src in -resume auto", "-output"),
        ("-src in -output kept -tgt_file_prefix", "-tgt"),
        ("-src in -output kept -report_align -alignment_layer 2", "0 to 1"),
        ("-src in -output kept -avg_raw_probs", "avg_raw_probs"),
    ],
)
def test_bad_requests_are_refused_and_lose_nothing(translate, options, message, tmp_path):
    (tmp_path / "in").write_text("A dog.\n")
    (tmp_path / "kept").write_text("earlier\nwork\n")
    assert message in translate(*options.split(), status=2).stderr
    assert (tmp_path / "kept").read_text() == "earlier\nwork\n"
    assert not (tmp_path / "kept.2").exists()


@pytest.mark.parametrize("command", ["translate", "score -tgt in", "embed"])
def test_the_output_never_replaces_the_model(onmt, sample_model, command, tmp_path):
    model = Path(f"{sample_model}_last.safetensors").read_bytes()
    (tmp_path / "model").write_bytes(model)
    (tmp_path / "in").write_text("A dog.\n")
    options = ["-model", "model", "-src", "in", "-output", "./model"]
    assert "would replace the model" in onmt(*command.split(), *options, status=2).stderr
    assert (tmp_path / "model").read_bytes() == model


@pytest.mark.parametrize("option", ["-beta", "-random_sampling_temp", "-ignore_when_blocking"])
def test_an_option_that_needs_another_is_not_ignored_in_silence(translate, option):
    assert f"{option} has no effect without" in translate(option, 0.5).stderr


def test_a_full_disk_is_a_failure(translate, sources):
    assert "No space left" in translate("-output", "/dev/full", lines=sources, status=1).stderr


def test_score_gives_every_pair_a_line_and_agrees_with_the_search(
    onmt, translate, sample_model, sources, tmp_path
):
    found = translate("-with_score", "-length_penalty", "none", lines=sources[:20]).stdout
    targets, expected = zip(*(line.split("\t") for line in lines_of(found)), strict=True)
    (tmp_path / "src").write_text(text_of([*sources[:20], "", "A dog.", "", "dog " * 2000]))
    (tmp_path / "tgt").write_text(text_of([*targets, "Ein Hund.", "", "", "Hund " * 2000]))

    def score(*options):
        result = onmt("score", "-model", sample_model, "-src", "src", "-tgt", "tgt", *options)
        assert "src, line 24: only the first 1024" in result.stderr
        return [tuple(map(float, line.split("\t"))) for line in lines_of(result.stdout)]

    sums = score()
    assert [total for total, _ in sums[:20]] == pytest.approx(list(map(float, expected)), abs=1e-3)
    assert [tokens for _, tokens in sums[21:]] == [1, 1, 1025]
    assert [mean for mean, _ in score("-normalize")] == pytest.approx(
        [total / tokens for total, tokens in sums], abs=1e-5
    )
    twins = score("-model", sample_model, sample_model)
    assert [total for total, _ in twins] == pytest.approx([total for total, _ in sums], rel=1e-3)
