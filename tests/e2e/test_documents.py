"""translate gives XLIFF, PO, subtitles and pages back with only their translations filled in."""

import gzip
import re
import shutil
import subprocess

import pytest
from lxml import etree

MAN, MANN = "The man needs a green flower.", "Der Mann braucht eine grüne Blume."
BAG, TASCHE = "Does the woman bring the bag?", "Bringt die Frau die Tasche?"
STATE = 'state="needs-review-translation"'
SEG_1, SEG_2 = '<mrk mtype="seg" mid="1"', '<mrk mtype="seg" mid="2"'


@pytest.fixture
def translate(onmt, sample_model, tmp_path):
    def run(name, content, *options, status=0):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = ["-model", sample_model, "-threads", 1, "-src", name, *options]
        result = onmt("translate", *arguments, status=status)
        return result.stderr if status else result.stdout

    return run


def before_and_after(marked):
    """«a|b» is a in the file and b in its translation."""
    return (re.sub(r"«(.*?)\|(.*?)»", side, marked, flags=re.DOTALL) for side in (r"\1", r"\2"))


XLIFF_1 = f"""\ufeff<?xml version='1.0'?>
<xliff version="1.2"><file source-language="en" target-language="de"><body>
  <trans-unit id='1'>
    <source> {MAN} </source>«|
    <target {STATE}> {MANN} </target>»
    <note>{MAN}</note>
  </trans-unit>
  <trans-unit id="2"><source>{MAN}</source><target>Schon da</target></trans-unit>
  <group translate="no"><trans-unit id="3"><source>{MAN}</source></trans-unit></group>
  <trans-unit id="4"><source>{BAG}</source><target«/| {STATE}>{TASCHE}</target»></trans-unit>
  <trans-unit id="5"><source><g id="a">{BAG}</g></source>
    <target «state="new">old|{STATE}><g id="a">{TASCHE}</g>»</target></trans-unit>
  <trans-unit id="6"><source>{MAN} {BAG}</source>
    <seg-source>{SEG_1}>{MAN}</mrk> {SEG_2}>{BAG}</mrk></seg-source>«|
    <target {STATE}>{SEG_1}>{MANN}</mrk> {SEG_2}>{TASCHE}</mrk></target>»
  </trans-unit>
  <trans-unit id="7"><source>a b</source>
    <seg-source>{SEG_1}>{MAN}</mrk>{SEG_2}>{BAG}</mrk></seg-source>
    <target«| {STATE}»>{SEG_1}>Da</mrk>{SEG_2}«/|>{TASCHE}</mrk»></target>
  </trans-unit>
  <trans-unit id="8"><source><ph id="1">%s</ph> &amp; 5</source>«|\
<target {STATE}><ph id="1">%s</ph> &amp; 5</target>»</trans-unit>
</body></file></xliff>
"""
XLIFF_2 = f"""<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" srcLang="en"«| trgLang="de"»>
<x:file id="f"><x:unit id="1">
<x:segment state="«initial|translated»">\
<x:source>{MAN}</x:source>«|<x:target>{MANN}</x:target>»</x:segment>
<x:segment state="«initial|translated»">\
<x:source>{BAG}</x:source><x:target>«{BAG}|{TASCHE}»</x:target></x:segment>
<x:ignorable><x:source> </x:source></x:ignorable>
<x:segment><x:source><x:sm id="m" translate="no"/>{BAG}<x:em startRef="m"/></x:source>«|<x:target>\
<x:sm id="m" translate="no"/>{BAG}<x:em startRef="m"/></x:target>»</x:segment>
</x:unit></x:file></x:xliff>"""
CATALOGUE = f"""# A comment
msgid ""
msgstr ""
"Language: «|de»\\n"
"Content-Type: text/plain; charset=«CHARSET|UTF-8»\\n"

#: a.c:1
msgctxt "c"
msgid "{MAN}"
msgstr "«|{MANN}»"

msgid "  {MAN}\\n\\t{BAG}\\n"
msgstr ""«|
"  {MANN}\\n"
"\\t{TASCHE}\\n"»

#, fuzzy
msgid "{BAG}"
msgstr "Schon "
"da"

msgid "translator-credits"
msgstr ""

msgid "_File"
msgstr "Da"

msgid "{MAN.replace("green", "_green")}"
msgstr "«|{MANN.replace("grüne", "_grüne")}»"

#~ msgid "old"
#~ msgstr ""
"""
SUBTITLES = f"""\ufeff1
00:00:01,000 --> 00:00:02,000
{{\\an8}}<i>«The man needs a
green flower.|Der Mann braucht
eine grüne Blume.»</i>

2
00:00:03,000 --> 00:00:04,000 X1:10
- «{BAG}|{TASCHE}»
- «{MAN}|{MANN}»
3
00:00:05,000 --> 00:00:06,000
♪""".replace("\n", "\r\n")
WEB_SUBTITLES = f"WEBVTT\n\nNOTE {MAN}\n\nid\n00:01.000 --> 00:02.000\n<v Ann>«{MAN}|{MANN}»\n"
PAGE = f"""<!DOCTYPE html>
<html lang="«en|de»"><head><meta charset="«iso-8859-1|UTF-8»"><title>«{MAN}|{MANN}»</title>
<style>p > a {{ color: red }}</style></head>
<body><ul><li>«{MAN}|{MANN}»<li class=notranslate>{BAG}</li></ul>
<p><img alt="«{BAG}|{TASCHE}»" src="{BAG}"> <a title='«{MAN}|{MANN}»'>«{BAG}|{TASCHE}»</a></p>
<iframe src="{{% url "a" %}}" title="«{MAN}|{MANN}»"></iframe>
<a href="x"><p title="«{MAN}|{MANN}»">
  «{BAG}|{TASCHE}»<br>«{MAN}|{MANN}»&nbsp;
</p></a></body></html>
"""
RESOURCES = f"""<resources>
  <string name="a">«{MAN}|{MANN}»</string><string name="b">«{BAG}|{TASCHE}»</string>
  <string name="c" translatable="false">{MAN}</string>
  <bool name="d">true</bool><string name="e">@string/man</string>
  <string-array name="f"><item>«"{MAN}"|{MANN}»\\n«{BAG}|{TASCHE}»</item></string-array>
</resources>
"""
TOOLS_LOCKS = f"""<xliff xmlns:sdl="s" xmlns:mq="m"><file><body>
<trans-unit><source>a</source><seg-source>{SEG_1}>{MAN}</mrk>{SEG_2}>{BAG}</mrk></seg-source>
<target«| {STATE}»>{SEG_1}/>{SEG_2}«/|>{TASCHE}</mrk»></target>
<sdl:seg-defs><sdl:seg id="1" locked="true"/><sdl:seg id="2"/></sdl:seg-defs></trans-unit>
<trans-unit mq:locked="locked"><source>{MAN}</source><target/></trans-unit>
</body></file></xliff>"""
DOCUMENTS = {
    "locks.sdlxliff": TOOLS_LOCKS,
    "xliff.xml": XLIFF_1,
    "a.xlf": XLIFF_1,
    "b.XLIFF": XLIFF_2,
    "a.pot": CATALOGUE,
    "b.po": CATALOGUE.replace("\n", "\r\n"),
    "a.srt": SUBTITLES,
    "a.vtt": WEB_SUBTITLES,
    "a.html": PAGE,
    "a.xml": RESOURCES,
    "lines.html": f"<b>«{MAN}|{MANN}»</b>\n\n«{BAG.replace(' ', '&nbsp;')}|{TASCHE}»\n",
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_only_the_translations_are_filled_in(translate, name):
    before, after = before_and_after(DOCUMENTS[name])
    assert translate(name, before, "-tgt_lang", "de") == after
    if name.endswith(("xlf", "po")):
        assert translate(name, after, "-tgt_lang", "de") == after


def test_other_encodings_and_compression(translate):
    before, after = before_and_after(SUBTITLES)
    assert translate("a.srt", before.encode("utf-16-le")) == after
    assert translate("a.srt.gz", gzip.compress(before.encode())) == after
    assert translate("a.txt", before, "-input_format", "srt") == after
    catalogue = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=ISO-8859-1\\n"\n\n'
    catalogue += 'msgid "a"\nmsgstr "ä"\n'
    assert translate("a.po", catalogue.encode("latin-1")) == catalogue.replace(
        "ISO-8859-1", "UTF-8"
    )


def test_inline_codes_come_out_once_and_in_a_valid_order(translate):
    source = (
        'The <bpt id="1">&lt;b></bpt>man <bx id="2"/>needs<ept id="1">&lt;/b></ept> a<ex id="2"/> '
        '<g id="3">green <x id="4"/></g> <mrk mtype="protected">the dog</mrk> &lt;i>flower&lt;/i>.'
    )
    units = f'<trans-unit id="1"><source>{source}</source></trans-unit>' * 30
    sampling = [
        "-random_sampling_topk",
        -1,
        "-random_sampling_temp",
        3,
        "-beam_size",
        1,
        "-seed",
        1,
    ]
    filled = translate("a.xlf", f"<xliff><file><body>{units}</body></file></xliff>", *sampling)
    targets = etree.fromstring(filled).findall(".//target")
    assert len(targets) == 30
    for target in targets:
        names = [node.tag for node in target.iterdescendants()]
        assert sorted(names) == ["bpt", "bx", "ept", "ex", "g", "mrk", "x"]
        assert names.index("bpt") < names.index("ept") and names.index("bx") < names.index("ex")
        assert target.find("g/x") is not None and target.findtext("mrk") == "the dog"
        assert re.findall("</?i>", "".join(target.itertext())) == ["<i>", "</i>"]


TEMPLATE = """#, c-format
msgid "The man needs %d% d books, 100%% of %s.\\n"
msgstr ""

#, c-format
msgid "One book"
msgid_plural "The man needs %lu books"
msgstr[0] ""
msgstr[1] ""

#, python-brace-format
msgid "{who} needs a \\"book\\""
msgid_plural "{who} needs {count} books"
msgstr[0] ""
msgstr[1] ""
"""


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")
@pytest.mark.parametrize(("language", "forms"), [("de", 2), ("ja", 1), ("ru", 3), ("ar", 6)])
def test_a_template_passes_gettexts_checks(translate, tmp_path, language, forms):
    filled = translate("a.pot", TEMPLATE, "-tgt_lang", language)
    assert filled.count("msgstr[") == 2 * forms
    command = ["msgfmt", "-c", "--statistics", "-o", tmp_path / "mo", "-"]
    check = subprocess.run(
        command, input=filled, capture_output=True, encoding="utf-8", check=False
    )
    assert check.returncode == 0 and "3 translated messages." in check.stderr, check.stderr
    # Russian's first form is also that of 21.
    assert ("%lu" in re.search(r"msgstr\[0\].*", filled)[0]) == (language != "de")


def test_memoqs_placeholder_is_a_word(translate, tmp_path):
    code = '<ph id="1">&lt;mq:rxt displaytext="{0}" val="{0}" /&gt;</ph>'
    unit = f"<xliff><trans-unit><source>The man needs {code}.</source></trans-unit></xliff>"
    assert translate("a.mqxliff", unit, "-verbose", "-log_file", "log").count(code) == 2
    assert "'<0x31>', '<0x37>'" in (tmp_path / "log").read_text()  # the stand-in "17"


def test_a_document_that_is_read_as_text_is_named(onmt, sample_model):
    arguments = ["translate", "-model", sample_model, "-max_length", 2]
    assert "line 1: it starts a document" in onmt(*arguments, stdin="<?xml?>\n").stderr


def test_a_document_chooses_the_glossarys_languages(translate, tmp_path):
    (tmp_path / "terms.csv").write_text("fr,de,en\nfleur,Rose,flower\n")
    before, _ = before_and_after(XLIFF_1)
    assert "Rose" in translate("a.xlf", before, "-glossary", "terms.csv")


def test_a_document_chooses_the_language_and_messages_name_its_lines(onmt, family_folder, tmp_path):
    (tmp_path / "a.po").write_text(
        'msgid ""\nmsgstr "Language: de_AT\\n"\n\nmsgid "A dog"\nmsgstr ""\n'
    )
    log = onmt(
        "translate", "-model", family_folder("t5"), "-src", "a.po", "-max_length", 2, "-verbose"
    ).stderr
    assert "a.po, line 4: the translation was cut" in log


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.xlf", "<xliff>\n<file>\n</xliff>", [], "line 3"),
        ("a.po", 'msgid "a"\nmsgstr "b\n', [], "line 2"),
        ("a.srt", MAN, ["-input_format", "srt"], "no line is like 00:00:01,000"),
        ("a.srt", b"1\n00:00:01,000 --> 00:00:02,000\n\xe4\n", [], "line 3 is not UTF-8"),
        ("a.vtt", "WEBVTT\r\r00:01.000 --> 00:02.000\ra\r", [], "carriage returns"),
        ("a.json", "{}", [], "does not read .json files"),
        ("a.yml", "en:\n  a: A dog.\n", [], "does not read .yml files"),
        ("a.xml", "<?xml version='1.0'?><!-- c --><tmx/>", [], "starts with <tmx>"),
        ("a.po", CATALOGUE, ["-n_best", 2], "-n_best is for lines of text"),
        ("a.po", CATALOGUE, ["-shard", "1/2"], "-shard is for lines of text"),
    ],
)
def test_a_refusal_leaves_the_output_alone(translate, tmp_path, name, content, options, message):
    (tmp_path / "out").write_text("precious")
    assert message in translate(name, content, "-output", "out", *options, status=2)
    assert (tmp_path / "out").read_text() == "precious"


@pytest.mark.parametrize("extension", ["po", "srt", "vtt", "xlf", "xml", "html", "json", "yaml"])
def test_plain_sentences_are_lines_whatever_their_file_is_called(translate, extension):
    lines, options = f"{MAN}\n{BAG}\n", ["-n_best", 2, "-with_score", "-shard", "1/1"]
    assert translate(f"a.{extension}", lines, *options) == translate("a.en", lines, *options)


def test_a_full_disk_leaves_the_earlier_translation(onmt, translate, sample_model, tmp_path):
    translate("a.html", f"<p>{MAN}</p><!--{' ' * 5000}-->", "-output", "a.de.html")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    command = [onmt.path, "translate", "-model", sample_model, "-src", "a.html", "-output"]
    for output in ("a.de.html", "new.html"):
        limited = ["prlimit", "--fsize=2048", *command, output]
        job = subprocess.run(limited, capture_output=True, cwd=tmp_path, check=False)
        assert job.returncode == 1 and f"cannot write {output}".encode() in job.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_other_programs_files(translate, shared):
    """Each unit that may be translated gains a target, and nothing else changes."""
    for path in (shared / "data/translation-memories").glob("*.xlf"):
        trees = [
            etree.fromstring(text)
            for text in (
                path.read_bytes(),
                translate(path.name, path.read_bytes(), "-tgt_lang", "de").encode(),
            )
        ]
        for source in trees[1].iter("{*}source"):
            unit = source.getparent()
            if not unit.xpath("ancestor-or-self::*[@translate='no']") and not unit.tag.endswith(
                "ignorable"
            ):
                assert "".join(unit.find("{*}target").itertext()).strip(), path.name
        for tree in trees:
            etree.strip_elements(tree, "{*}target")
            tree.attrib.pop("trgLang", None)
        assert len({b"".join(etree.tostring(tree).split()) for tree in trees}) == 1, path.name
