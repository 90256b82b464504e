"""TMX, XLIFF, PO, CSV, TSV and JSON Lines as corpora."""

import csv
import gzip
import io
import json
import random
import re
import subprocess

import pytest
from lib.training_runs import tensor_hashes
from lxml import etree
from option_tables import SHAPE, UPDATES, enter_workplace
from translate.storage import po, tmx, xliff

LANGUAGES = ["-src_lang", "en", "-tgt_lang", "de"]


def pairs_in(onmt, path, *options):
    output = onmt("clean", "-train_file", path, "-filters", "none", *options).stdout
    return [tuple(line.split("\t")) for line in output.split("\n")[:-1]]


def as_tmx(pairs):
    store = tmx.tmxfile()
    for source, target in pairs:
        store.addtranslation(source, "en-US", target, "de")
    return bytes(store)


def filled(store, pairs):
    for number, (source, target) in enumerate(pairs):
        unit = store.addsourceunit(source)
        unit.target = target
        if isinstance(store, po.pofile):
            unit.setcontext(str(number))
    return bytes(store)


def as_xliff_2(pairs):
    space = "{urn:oasis:names:tc:xliff:document:2.0}"
    root = etree.Element(f"{space}xliff", version="2.0", srcLang="de", trgLang="en")
    file = etree.SubElement(root, f"{space}file")
    for pair in pairs:
        segment = etree.SubElement(etree.SubElement(file, f"{space}unit"), f"{space}segment")
        for name, text in zip(("source", "target"), reversed(pair), strict=True):
            etree.SubElement(segment, space + name).text = text
    return etree.tostring(root, encoding="utf-16")


def as_table(pairs, header, encoding="utf-8", **dialect):
    text = io.StringIO()
    rows = [(number, target, source) for number, (source, target) in enumerate(pairs)]
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue().encode(encoding)


def as_json(record):
    return lambda pairs: "".join(json.dumps(record(*pair)) + "\n" for pair in pairs).encode()


WRITERS = {
    "a.tmx": as_tmx,
    "a.TMX.gz": lambda pairs: gzip.compress(as_tmx(pairs)),
    "a.xlf": lambda pairs: filled(xliff.xlifffile(), pairs),
    "reversed.xliff": as_xliff_2,
    "a.po": lambda pairs: filled(po.pofile(), pairs),
    "a.csv": lambda pairs: as_table(pairs, ["id", "de-DE", "en"]),
    "excel.csv": lambda pairs: as_table(
        pairs, ["", "Deutsch", "Englisch"], "utf-8-sig", delimiter=";"
    ),
    "a.tsv": lambda pairs: as_table(
        pairs, ["n", "Target", "source_text"], "utf-16", delimiter="\t"
    ),
    "a.jsonl": as_json(lambda en, de: {"id": 1, "translation": {"de": de, "en": en, "fr": None}}),
    "flat.json": as_json(lambda en, de: {"source": "web", "text_de": de, "eng_Latn": en}),
    "sides.jsonl": as_json(lambda en, de: {"tgt": de, "src": en, "src_lang": "en"}),
    "lists.jsonl": as_json(
        lambda en, de: {"translation": {"language": ["de", "en"], "translation": [de, en]}}
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_any_text_comes_back_from_another_programs_file(onmt, tmp_path, name):
    pieces = [*"ab é語😀,;|\"'\\<>&#%{}\n\t", "&amp;", "]]>", '""', "msgid ", "\\n", "\u2028"]
    chance = random.Random(name)
    pairs = [
        tuple(f"{side}{''.join(chance.choices(pieces, k=chance.randrange(40)))}." for side in "xy")
        for _ in range(200)
    ]
    (tmp_path / name).write_bytes(WRITERS[name](pairs))
    expected = [tuple(re.sub("[\n\t\u2028]", " ", text) for text in pair) for pair in pairs]
    assert pairs_in(onmt, name, *LANGUAGES) == expected


def test_each_format_trains_the_model_of_the_plain_text(onmt, tmp_path, sample):
    sides = [
        (sample / f"train.{language}").read_text().splitlines()[:40] for language in ("en", "de")
    ]
    pairs = list(zip(*sides, strict=True))
    (tmp_path / "plain").write_text("".join(f"{source}\t{target}\n" for source, target in pairs))
    for name in ("a.TMX.gz", "a.po", "a.csv", "a.jsonl"):
        (tmp_path / name).write_bytes(WRITERS[name](pairs))

    def model(name, *corpus):
        recipe = f"{SHAPE} {UPDATES} -vocab_size 400 -valid_samples 0 -save_model {name}"
        onmt("train", *recipe.split(), *corpus)
        hashes = tensor_hashes(tmp_path / f"{name}_last.safetensors")
        return {name: value for name, value in hashes.items() if name != "text/settings"}

    plain = model("a", "-train_tsv", "plain", "-valid_tsv", "plain")
    files = ["-train_file", "a.TMX.gz", "-valid_file", "a.po"]
    assert model("b", *files, *LANGUAGES) == plain
    data = "{c: {path: a.jsonl, src_lang: en, tgt_lang: de},"
    data += " valid: {path: a.csv, tsv_columns: [3, 2]}}"
    assert model("c", "-data", data) == plain
    # The copy in the cache belongs to one choice of languages.
    reverse = ["-src_lang", "de", "-tgt_lang", "en", "-save_model", "b"]
    assert "other text" in onmt("train", *files, *reverse, status=2).stderr


def memory(*units, source="en-US"):
    def variants(unit):
        return "".join(
            f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items()
        )

    body = "".join(f"<tu>{variants(unit)}</tu>\n" for unit in units)
    return f'<tmx>\n<header srclang="{source}"/><body>\n{body}</body></tmx>'


def units(*bodies, languages='source-language="en" target-language="de"'):
    body = "".join(f"<trans-unit{body}</trans-unit>" for body in bodies)
    return f"<xliff><file {languages}><body>{body}</body></file></xliff>"


MANY = memory({"en-US": "color", "en-GB": "colour", "zh-TW": "顏色", "zh-CN": "颜色"})
CATALOGUE = """msgid ""\nmsgstr "Language: pl\\n"\n
#, fuzzy\nmsgid "a"\nmsgstr "b"\n\nmsgid "c"\nmsgstr ""\n\n#~ msgid "d"\n#~ msgstr "e"\n
msgid "file"\nmsgid_plural "files"\nmsgstr[0] "plik"\nmsgstr[1] "pliki"\nmsgstr[2] "plików"\n"""
# A file, the options, and its pairs or a part of the refusal.
CASES = [
    ("tmx", MANY, "-src_lang en_gb -tgt_lang zho_Hant", "colour\t顏色\n"),
    ("tmx", MANY, "-tgt_lang zh-CN", "color\t颜色\n"),
    ("tmx", MANY, "-src_lang en -tgt_lang en-GB", "color\tcolour\n"),
    ("tmx", MANY, "-src_lang en -tgt_lang zh-TW", "-src_lang en could mean en-US or en-GB"),
    ("tmx", MANY, "", "holds en-GB, en-US, zh-CN, zh-TW: choose the target with -tgt_lang"),
    ("tmx", MANY, "-tgt_lang fr", "zh-TW: it has no pair for -tgt_lang fr"),
    ("tmx", memory({"de": "b", "EN-us": "a"}, {"en-US": "c"}), "", "a\tb\n"),
    ("tmx", memory({"de": "b", "en-US": "a"}), "-tgt_lang en", "b\ta\n"),
    ("tmx", memory({"de": "b", "en": "a"}, source="*all*"), "", "holds de, en: choose two"),
    ("tmx", memory({"en": "a", "de": "b"}, {"en": "c", "fr": "d"}), "", "en (2), de (1), fr (1)"),
    (
        "tmx",
        memory(
            {
                "en": "<bpt>&lt;b></bpt>a<ept/> <hi>b</hi><ph>&lt;br/></ph>c",
                "de": "d<ph><sub>x</sub></ph>",
            }
        ),
        "",
        "a b c\td\n",
    ),
    ("tmx", memory({"en": "a", "de": "b & c"}), "", "line 3 is not well-formed"),
    ("tmx", memory({"en": "a" * (2 << 20), "de": "b"}), "", "line 3 has a text over the limit"),
    ("tmx", units(), "", "is not TMX"),
    ("tmx", memory(), "", "has 0 pairs"),
    ("jsonl", '{"source": "a", "target": "b", "original_target": "c"}', "", "a\tb\n"),
    ("jsonl", '{"messages": [{"content": "a"}]}', "", "has no column, key or language"),
    ("csv", "Target term,Source term\nb,a\n", "", "a\tb\n"),
    (
        "sdlxliff",
        units(
            '><source>a</source><target><mrk mtype="x-sdl-deleted">b</mrk>'
            '<mrk mtype="x-sdl-added">c</mrk><mrk mq:tctype="del">d</mrk></target>'
        ),
        "",
        "a\tc\n",
    ),
    (
        "xlf",
        units(
            "><source>a<x/></source><target><g>b</g></target>",
            ' translate="no"><source>c</source><target>c</target>',
            '><source>d</source><target state="needs-translation">d</target>',
            "><source>e</source><alt-trans><target>f</target></alt-trans>",
        ),
        "",
        "a\tb\n",
    ),
    ("xlf", units("><source>a</source><target>b</target>"), "-tgt_lang fr", "holds de, en: it"),
    ("xlf", units("><source>a</source>"), "", "0 pairs from en to de; left out: 1 without"),
    ("po", CATALOGUE, "", "file\tplik\nfiles\tpliki\nfiles\tplików\n"),
    ("po", CATALOGUE, "-src_lang pl", "plik\tfile\npliki\tfiles\nplików\tfiles\n"),
    ("po", CATALOGUE, "-src_lang en -tgt_lang de", "holds pl (3): it has no pair"),
    ("csv", "Our memory\n\nen,de,,\na,b,,\nen,de\nc\n", "", "a\tb\n"),
    ("csv", "a b,c d\nIt,Es\n", "-src_lang en -tgt_lang de", "a b\tc d\nIt\tEs\n"),
    ("csv", "n,question,answer\n1,a,b\n", "-src_lang question -tgt_lang answer", "a\tb\n"),
    ("csv", "1,a,b\n", "-tsv_columns 3 2", "b\ta\n"),
    ("csv", "en,de,fr\na,b,c\n", "", "holds de, en, fr: choose two"),
    ("csv", "en,fr\na,b\n", "-src_lang en -tgt_lang de", "holds en, fr: it has no pair"),
    ("csv", "en,de\na,b\nYes, sir,Ja\n", "", "line 3 has 3 columns, not 2"),
    ("csv", 'en, de\na, "b, c"\nd, e\n', "", "a\tb, c\nd\te\n"),
    ("csv", "n,question,answer\n1,a,b\n", "", "line 1 has 3 columns (n, question, answer)"),
    ("csv", "one\ntwo; three\nfour\n", "", "line 1 has one column"),
    ("jsonl", '{"translation": {"de": "b", "en": "a"}}', "-src_lang en", "a\tb\n"),
    ("jsonl", '{"translation": {"de": "b", "en": "a"}}', "", "holds de, en: choose two"),
    ("jsonl", '{"src": "a", "tgt": 42}\n{"src": "b"\n', "", "line 2 cannot be read"),
    ("json", '[\n{"src": "a", "tgt": "b"}]', "", "jq -c"),
    ("txt", "a\tb\n", "", "-file_format"),
    ("txt", "a\tb\n", "-file_format tsv", "a\tb\n"),
]


@pytest.mark.parametrize("number", range(len(CASES)))
def test_the_pairs_are_the_right_ones_or_the_refusal_says_why(onmt, tmp_path, number):
    extension, text, options, expected = CASES[number]
    (tmp_path / f"f.{extension}").write_text(text)
    command = ["clean", "-train_file", f"f.{extension}", "-filters", "none", *options.split()]
    if "\t" in expected:
        assert onmt(*command).stdout == expected
    else:
        result = onmt(*command, status=2)
        assert expected in result.stderr and not result.stdout


def test_a_dropped_pair_is_named_by_the_line_of_its_unit(onmt):
    text = memory({"en": "one\ntwo", "de": "eins zwei"}, {"en": "OK", "de": "OK"})
    result = onmt("clean", "-train_file", "/dev/stdin", "-file_format", "tmx", stdin=text)
    assert "copy of the source (as in /dev/stdin line 5)" in result.stderr


def text_without_codes(element):
    """translate-toolkit gives the markup in inline codes as text, which the standards do not."""
    for code in element.xpath(
        ".//*[contains(' bpt ept it ph ut ', concat(' ', local-name(), ' '))]"
    ):
        code.clear(keep_tail=True)
    return "".join(element.itertext(etree.Element))


def toolkit_pairs(path):
    """By the two languages. translate-toolkit reads XLIFF 2 only in its newer versions."""
    from translate.storage import factory, xliff2

    if path.suffix == ".tmx":
        found = {}
        for unit in tmx.tmxfile.parsefile(str(path)).units:
            texts = {}
            for node in unit.getlanguageNodes():
                code = next(value for key, value in node.items() if key.endswith("lang"))
                texts.setdefault(code.lower(), text_without_codes(node.find("{*}seg")))
            for source in texts:
                for target in texts.keys() - {source}:
                    found.setdefault((source, target), []).append((texts[source], texts[target]))
        return found
    is_second = b"xliff:document:2" in path.read_bytes()
    store = xliff2.Xliff2File.parsefile(str(path)) if is_second else factory.getobject(str(path))
    pairs = []
    for unit in store.units:
        if path.suffix == ".xlf":
            for node in unit.xmlelement.iter("{*}source", "{*}target"):
                text_without_codes(node)
        if unit.istranslatable() and unit.target and not (path.suffix == ".po" and unit.isfuzzy()):
            sources = getattr(unit.source, "strings", [unit.source])
            targets = getattr(unit.target, "strings", [unit.target])
            pairs += [(sources[min(n, len(sources) - 1)], text) for n, text in enumerate(targets)]
    return {(): pairs}


def test_real_files_give_the_pairs_of_translate_toolkit(onmt, shared):
    def spaced(pairs):
        tidy = [tuple(" ".join(str(text).split()) for text in pair) for pair in pairs]
        return [pair for pair in tidy if all(pair)]

    paths = sorted((shared / "data/translation-memories").glob("*.[tpx][mol]*"))
    assert len(paths) == 19
    for path in paths:
        directions = sorted(toolkit_pairs(path).items())
        assert directions, path
        for languages, expected in directions[:4]:
            options = [
                f"-{s}_lang={code}" for s, code in zip(("src", "tgt"), languages, strict=False)
            ]
            if not spaced(expected):
                assert "has 0 pairs" in onmt("clean", "-train_file", path, status=2).stderr
                continue
            assert spaced(pairs_in(onmt, path, *options)) == spaced(expected), (path, languages)


def test_a_catalogue_that_gettext_rewrote_gives_the_same_pairs(onmt, tmp_path):
    pairs = [('A "long" line\\ ' * 9, "Größe\tund Maß " * 9), ("x", "y")]
    (tmp_path / "a.po").write_bytes(WRITERS["a.po"](pairs))
    command = "msgcat --to-code=ISO-8859-1 --width=30 --indent a.po -o b.po"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    assert pairs_in(onmt, "b.po") == [
        (source, target.replace("\t", " ")) for source, target in pairs
    ]


def test_the_commands_that_read_pairs_take_a_memory(onmt, once, tmp_path):
    enter_workplace(once, tmp_path)
    sides = [(tmp_path / f"train.{language}").read_text().splitlines() for language in ("en", "de")]
    (tmp_path / "a.tmx").write_bytes(as_tmx(zip(*sides, strict=True)))
    plain, packed = ["-src", "train.en", "-tgt", "train.de"], ["-pair_file", "a.tmx"]
    model = ["-model", "run/m", "-threads", 1]
    for command in (["score", "-shard", "2/3"], ["embed", "-similarity"]):
        assert onmt(*command, *model, *packed).stdout == onmt(*command, *model, *plain).stdout != ""
    for name, text in (("a", plain), ("b", packed)):
        onmt("shortlist", *model, *text, "-output", f"{name}.safetensors")
    assert tensor_hashes(tmp_path / "a.safetensors") == tensor_hashes(tmp_path / "b.safetensors")
    onmt("build-vocab", "-train_file", "a.tmx", "-share_vocab", "-src_vocab", "again")
    assert (tmp_path / "again").read_text() == (tmp_path / "vocab").read_text()
    (tmp_path / "a.tmx").write_bytes(as_tmx([("a", "b"), ("a dog " * 9, "b")]))
    assert "a.tmx, pair 2" in onmt("score", *model, *packed, "-max_input_length", 8).stderr
    assert "one or the other" in onmt("score", *model, *packed, *plain, status=2).stderr
