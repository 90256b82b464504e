"""What translate guarantees of tags, protected spans and terms, with any model."""

import random
import re
from pathlib import Path

import pytest
from conftest import SAMPLE, Program, downloaded
from lib import markup_checks as checks

PLACEHOLDERS = ["%s", "%d", "%1$s", "%5.2f", "%(name)s", "{name}", "{0}", "{{name}}", "${name}"]
BARELY_TRAINED = (
    "-preset tiny -layers 1 -hidden_size 16 -heads 2 -transformer_ff 16 -train_steps 1 "
    "-batch_size 64 -save_model m -seed 1 -threads 1"
)
SAMPLING = ["-random_sampling_topk", -1, "-beam_size", 1, "-seed", 3]


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


def random_line(draw, with_tags, depth=0):
    words = ["The", "dog", "sees", "a", "red", "book.", "Is", "it?", "犬", "5", "%", "🙂", "(x)"]
    parts = []
    for _ in range(draw.randint(1, 6 - depth)):
        kind = draw.random()
        if kind < 0.25:
            parts.append(draw.choice(PLACEHOLDERS))
        elif kind < 0.5 and with_tags and depth < 3:
            name = draw.choice(["b", "i", "ph", "li", "code"])
            inside = random_line(draw, True, depth + 1) if draw.random() < 0.9 else ""
            parts.append(f'<{name} id="{draw.randrange(99)}">{inside}</{name}>')
        elif kind < 0.58 and with_tags:
            parts.append(draw.choice(["<br/>", "<x/>", "&amp;", "&lt;", "<!-- c -->"]))
        else:
            parts.append(draw.choice(words))
        parts.append(draw.choice([" ", " ", " ", ", ", "\t"] + [""] * (parts[-1][-1] in ">}")))
    return "".join(parts[:-1])


@pytest.fixture
def untrained(once) -> Path:
    """Its vocabulary has pieces of tags and placeholders, which it writes at random."""

    def train(folder):
        draw = random.Random(1)
        (folder / "text").write_text(text_of(random_line(draw, True) for _ in range(300)), "utf-8")
        corpus = ["-train_src", "text", "-train_tgt", "text", "-vocab_size", 400]
        Program("onmt", folder)("train", *corpus, *BARELY_TRAINED.split())

    return once("untrained_on_markup", train) / "m"


@pytest.fixture
def translate(onmt, sample_model):
    def run(lines, *options, model=sample_model, program=onmt, status=0):
        arguments = ["translate", "-model", model, "-threads", 1, *options]
        result = program(*arguments, stdin=text_of(lines), status=status)
        return result.stdout.split("\n")[:-1], result.stderr

    return run


def check_guarantees(sources, outputs, markup):
    for source, output in zip(sources, outputs, strict=True):
        found, wanted = (checks.PLACEHOLDER.findall(line) for line in (output, source))
        assert sorted(found) == sorted(wanted), f"{source}\n{output}"
        in_turn = [[p for p in side if p in ("%s", "%d", "%5.2f")] for side in (found, wanted)]
        assert in_turn[0] == in_turn[1], f"{source}\n{output}"
        for edge in (r"^\s*", r"\s*$"):
            assert re.search(edge, output)[0] == re.search(edge, source)[0], f"{source}\n{output}"
        if markup:
            assert checks.structure(output) == checks.structure(source), f"{source}\n{output}"


@pytest.mark.parametrize("markup", [False, True])
@pytest.mark.parametrize("search", [["-beam_size", 2], SAMPLING])
def test_a_useless_model_keeps_every_tag_and_placeholder(translate, untrained, search, markup):
    draw = random.Random(len(search))
    lines = [
        " " * draw.randrange(2) + random_line(draw, markup) + " " * draw.randrange(3)
        for _ in range(250)
    ]
    options = ["-input_format", "markup"] if markup else ["-protect"]
    outputs, _ = translate(lines, *options, *search, "-max_length", 12, model=untrained)
    check_guarantees(lines, outputs, markup)
    assert sum(a != b for a, b in zip(lines, outputs, strict=True)) > 100


def test_the_virtual_gpu_keeps_them_too(translate, untrained, vgpu, tmp_path):
    draw = random.Random(5)
    lines = [f"The dog sees {p} here." for p in PLACEHOLDERS] + [
        random_line(draw, True) for _ in range(6)
    ]
    (tmp_path / "terms").write_text("dog\tKöter\n", "utf-8")
    options = ["-input_format", "markup", "-glossary", "terms", "-beam_size", 2, "-max_length", 5]
    outputs, _ = translate(lines, *options, "-gpuid", 1, model=untrained, program=vgpu)
    check_guarantees(lines, outputs, True)
    assert all("Köter" in line for line in outputs[: len(PLACEHOLDERS)])


def test_the_gpu_places_tags_as_the_cpu_does(translate, vgpu):
    lines = ["The man needs a <b>green</b> flower.", "Does the woman bring the bag?"]
    options = ["-input_format", "markup", "-beam_size", 2, "-precision", "fp32"]
    assert translate(lines, *options, "-gpuid", 1, program=vgpu)[0] == translate(lines, *options)[0]


def test_tags_follow_their_words_and_change_no_word(translate):
    """The sample's German puts the verb before the subject after "Manchmal"."""
    sources = (SAMPLE / "test.en").read_text().splitlines()
    sources = [line for line in sources if line.startswith("Sometimes") and " needs " in line]
    tagged = [line.replace("needs", "<b>needs</b>") for line in sources]
    outputs, _ = translate(tagged, "-input_format", "markup")
    assert [re.sub("</?b>", "", line) for line in outputs] == translate(sources)[0]
    assert sum("<b>braucht</b>" in line for line in outputs) >= 0.8 * len(sources) > 0


def test_what_needs_no_translation_is_copied(translate):
    lines = [
        "",
        " \t",
        "%s: %d",
        "<b>{name}</b> 1.5",
        "https://example.org/a",
        "<br>",
        "a@example.org",
    ]
    lines += [
        '<p translate="no">The dog</p>',
        "<code>the dog</code>",
        "https://example.org/?dog=1&amp;man=2",
        "<script>a<b</script>",
    ]
    assert translate(lines, "-input_format", "markup")[0] == lines


def test_alternatives_and_patterns(translate):
    options = ["-input_format", "markup", "-protect_pattern", r"#\w+#", "-n_best", 3]
    outputs, _ = translate(["The <i>man</i> needs #URL1#."], *options)
    assert [(line.count("<i>"), line.count("#URL1#")) for line in outputs] == [(1, 1)] * 3
    assert "-protect_pattern '(a'" in translate([], "-protect_pattern", "(a", status=2)[1]
    assert "-report_align" in translate([], "-protect", "-report_align", status=2)[1]


def test_plain_text_names_what_changed(translate):
    _, log = translate(
        ["The man needs a flower.", "The man needs %1$s.", "The man needs 731 books."]
    )
    assert "line 1" not in log
    assert re.search(r"line 2: .*'%1\$s'.*-protect", log) and re.search(
        "line 3: .*number '731'", log
    )


TBX = """<martif type="TBX" xml:lang="en"><text><body><termEntry>
<langSet xml:lang="de">
<tig><term>Gewächs</term>
<termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></tig>
<tig><term>Blüte</term></tig></langSet>
<langSet xml:lang="en"><ntig><termGrp><term>flower</term></termGrp></ntig></langSet>
</termEntry></body></text></martif>"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("terms.txt", "flower\tBlüte\r\nman\tMann\r\n"),
        ("terms.csv", 'English;German;Note\nFlower;Blüte;"a; b"\n'),
        ("omegat.txt", "# A comment\nflower\tBlüte\ta note\nman\tMann\n"),
        ("excel.csv", "Term,Translation,Notes\nflower,Blüte,\n"),
        ("terms.tbx", TBX),
    ],
)
def test_a_term_replaces_the_models_word(translate, tmp_path, name, content):
    (tmp_path / name).write_text(content, "utf-8", newline="")
    lines = ["The man needs a green flower.", "Does the woman bring the bag?"]
    plain, _ = translate(lines)
    outputs, log = translate(lines, "-glossary", name)
    assert "Blume" in plain[0] and "WARNING" not in log
    assert outputs == [plain[0].replace("Blume", "Blüte"), plain[1]]


def test_a_term_that_is_not_used_is_named(translate, tmp_path):
    (tmp_path / "terms").write_text("404\tNicht gefunden\n")
    outputs, log = translate(["The man needs a flower.", "404"], "-glossary", "terms")
    assert outputs[1] == "404" and "line 2: the translation lacks 'Nicht gefunden'" in log


def test_a_resumed_job_needs_the_same_glossary(translate, tmp_path):
    (tmp_path / "in").write_text("The man needs a flower.\n")
    options = ["-src", "in", "-output", "out", "-resume", "auto", "-glossary", "terms"]
    for term, status in (("Blüte", 0), ("Rose", 2)):
        (tmp_path / "terms").write_text(f"flower\t{term}\n", "utf-8")
        log = translate([], *options, status=status)[1]
    assert "glossary" in log


def test_a_taught_model_reads_its_own_tokens(onmt, translate, tmp_path):
    corpus = ["-train_src", SAMPLE / "valid.en", "-train_tgt", SAMPLE / "valid.de"]
    lessons = ["-teach_copying", 0.1, "-teach_terms", 0.1]
    onmt("train", *corpus, *lessons, *BARELY_TRAINED.split(), "-vocab_size", 400)
    (tmp_path / "terms").write_text("flower\tRose\n")
    lines = ["<b>%s</b> needs a <i>flower</i>, {a}."] * 40
    options = ["-input_format", "markup", "-glossary", "terms", "-verbose", *SAMPLING]
    outputs, log = translate(lines, *options, model="m")
    hints = re.findall("｟(.*?)｠", re.search("SENT 1: .*", log)[0])
    assert hints == ["ph_1_std", "src_term_start", "tgt_term_start", "tgt_term_end", "ph_2_std"]
    check_guarantees(lines, outputs, True)
    assert all("Rose" in line and "｟" not in line for line in outputs)


def test_t5_small(translate, tmp_path):
    """Its vocabulary has neither < nor {."""
    model = downloaded("google-t5/t5-small", "*.json", "*.model", "model.safetensors")
    (tmp_path / "terms").write_text("file\tAkte\n")
    lines = [
        "You must <b>open</b> the <i>red door</i>.",
        "Hello {name}, you have %d new messages.",
        "The file is large.",
    ]
    options = ["-input_format", "markup", "-glossary", "terms", "-tgt_lang", "de", "-beam_size", 1]
    assert translate(lines, *options, model=model)[0] == [
        "Sie müssen die <i>rote Tür</i> <b>öffnen</b>.",
        "Hallo {name}, Sie haben %d neue Nachrichten.",
        "Die Akte ist groß.",
    ]
    outputs, log = translate(["Open the file."], *options[4:], model=model)
    assert outputs[0].startswith("ffnen") and "line 1: the model wrote a character" in log


def test_a_lessons_token_is_never_made_up(onmt, sample):
    """Sampling from an untrained model would draw every token that is not banned."""
    files = ["-train_src", sample / "test.en", "-train_tgt", sample / "test.de", "-save_model", "m"]
    onmt("train", *files, "-layers", 1, "-hidden_size", 16, "-vocab_size", 400, "-train_steps", 1)
    search = ["-model", "m", "-random_sampling_topk", -1, "-beam_size", 1]
    search += ["-seed", 1, "-min_length", 20]
    assert "｟" not in onmt("translate", *search, stdin="The dog sleeps.\n" * 200).stdout
    output = onmt("translate", *search, stdin="The ｟ph_1_std｠ sleeps.\n" * 200).stdout
    assert set(re.findall("｟.*?｠", output)) == {"｟ph_1_std｠"}


def test_lessons_leave_a_small_vocabulary_its_bytes(onmt, sample):
    files = ["-train_src", sample / "train.en", "-train_tgt", sample / "train.de"]
    plain = ["-teach_capitals", 0]  # which adds letters
    log = onmt("check", *files, "-save_model", "m", "-vocab_size", 315, *plain).stderr
    assert "byte pieces" not in log
