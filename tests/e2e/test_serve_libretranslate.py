"""LibreTranslate's routes, with its real clients, against `onmt translate`."""

import json
import random
from urllib.parse import urlencode

import pytest
import requests
from serving import CAT, DOG, EN_DE, SOURCES, fields, refusal, start, translated


@pytest.fixture(scope="module")
def server(sample_model):
    with start("-models", sample_model, *EN_DE, "-max_text_length", 200_000) as running:
        yield running


@pytest.fixture
def by_command(onmt, sample_model):
    def translate(lines, *options, model=sample_model):
        command = ["translate", "-model", model, "-threads", 1, *options]
        return onmt(*command, stdin="\n".join(lines)).stdout.splitlines()

    return translate


def test_the_real_clients_work(server, by_command):
    from deep_translator import LibreTranslator
    from libretranslatepy import LibreTranslateAPI

    lines = [*SOURCES[:3], "A queen & a doctor + 100% = é?"]
    client = LibreTranslateAPI(server.url)
    assert [client.translate(line, "en", "de") for line in lines] == by_command(lines)
    assert client.languages() == [
        {"code": "de", "name": "German", "targets": []},
        {"code": "en", "name": "English", "targets": ["de"]},
    ]
    for source in ("en", "auto"):
        deep = LibreTranslator(source, "de", api_key="any", custom_url=server.url)
        assert deep.translate_batch(lines) == by_command(lines)


def test_fields_come_in_any_encoding(server):
    given = fields(f"{DOG}\r\n--é; {CAT}", alternatives=1)
    url = server.url + "translate"
    expected = requests.post(url, json=given).json()
    parts = {name: (None, str(value)) for name, value in given.items()}
    assert requests.post(url, data=given).json() == expected
    assert requests.post(url, params=given).json() == expected
    assert requests.post(url, files=parts).json() == expected
    chunks = (bytes([byte]) for byte in b"\xef\xbb\xbf" + json.dumps(given).encode())
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    assert requests.post(url, data=chunks, headers=headers).json() == expected
    assert server("//translate", given).json == expected


def test_a_mistaken_body_loses_no_text_and_is_told_why(server):
    twice = urlencode(fields([DOG, CAT]), doseq=True).encode()
    assert "has q twice" in refusal(server("/translate", twice))[1]
    untyped = json.dumps(fields(DOG)).encode()
    assert "must be application/json" in refusal(server("/translate", untyped))[1]
    files = [("file", (name, DOG)) for name in ("a.txt", "b.txt")]
    reply = requests.post(server.url + "translate_file", fields(None), files=files)
    assert reply.status_code == 400 and "several files" in reply.text
    lines = {"file": ("a.txt", "a\n" * 500_001)}
    reply = requests.post(server.url + "translate_file", fields(None), files=lines)
    assert reply.status_code == 400 and "limit of lines and tags" in reply.text


def test_a_byte_order_mark_is_not_translated(server):
    german = translated(server, DOG)
    for kind in ("text", "html"):
        assert translated(server, "\ufeff" + DOG, format=kind) == german
    assert server("/translator/translate", [{"src": "\ufeff" + DOG}]).json[0][0]["tgt"] == german


def test_lists_and_documents_keep_their_order(server, by_command):
    expected = by_command(SOURCES)
    assert translated(server, [*SOURCES, "", " "]) == [*expected, "", " "]
    assert translated(server, "\n".join(SOURCES * 2)).split("\n") == expected * 2
    assert translated(server, " ".join(SOURCES[:20])) == " ".join(expected[:20])


def test_white_space_and_wordless_lines_stay(server, by_command):
    german = dict(zip([DOG, CAT], by_command([DOG, CAT]), strict=True))
    draw = random.Random(1).choice
    for _ in range(20):
        parts = []
        for _ in range(4):
            parts += [draw(["", " ", "\t", "\u00a0"]), draw([DOG, CAT, "", "***"])]
            parts += [draw(["", "  "]), draw(["\n", "\r\n", "\n\n"])]
        assert translated(server, "".join(parts)) == "".join(german.get(p, p) for p in parts)


@pytest.mark.parametrize("count", [2, 10])
def test_alternatives_are_the_next_best(server, by_command, count):
    best, *others = by_command([DOG], "-n_best", count + 1, "-beam_size", max(5, count + 1))
    others = [text for text in dict.fromkeys(others) if text != best]
    reply = server("/translate", fields(DOG, alternatives=count)).json
    assert others and reply == {"translatedText": best, "alternatives": others}
    reply = server("/translate", fields([DOG, ""], alternatives=count, source="auto")).json
    assert reply["alternatives"] == [others, []]
    assert reply["detectedLanguage"] == [{"confidence": 0, "language": "en"}] * 2


def test_warnings_come_only_when_asked_for(server):
    text = f"{DOG}\n这是一个很长的句子"
    assert list(server("/translate", fields(text)).json) == ["translatedText"]
    warnings = server("/translate", fields(text, warnings=True)).json["warnings"]
    assert warnings and all(warning.startswith("line 2: ") for warning in warnings)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"q": ""}, "Invalid request: missing q parameter"),
        ({"q": []}, "Invalid request: missing q parameter"),
        ({"source": None}, "Invalid request: missing source parameter"),
        ({"target": ""}, "Invalid request: missing target parameter"),
        ({"q": [DOG, 1]}, "Invalid request: q must be a string or a list of strings"),
        ({"q": {"a": DOG}}, "Invalid request: q must be a string or a list of strings"),
        ({"source": 1}, "Invalid request: source must be a string"),
        ({"source": "xx"}, "xx is not supported"),
        ({"target": "fr"}, "fr is not supported"),
        ({"source": "xx", "target": "xx"}, "xx is not supported"),
        (
            {"source": "de", "target": "en"},
            "en is not available as a target language from de",
        ),
        (
            {"q": ["a"] * 10_000, "alternatives": 10},
            "Invalid request: 11 translations of each of 10000 lines exceed the limit of 100000",
        ),
        ({"format": "pdf"}, "pdf format is not supported"),
        ({"alternatives": "two"}, "Invalid request: alternatives parameter is not a number"),
        ({"alternatives": 11}, "Invalid request: alternatives parameter must be <= 10"),
        (
            {"q": ["é" * 200_000, "a"]},
            "Invalid request: request (200001) exceeds text limit (200000)",
        ),
        (
            {"q": "\n" * 100_000},
            "Invalid request: request (100001) exceeds the limit of lines (100000)",
        ),
    ],
)
def test_errors_have_that_servers_words(server, change, error):
    reply = server("/translate", fields(DOG) | change)
    assert (reply.status, reply.json) == (400, {"error": error})


def test_what_is_not_offered_is_refused(server):
    assert server("/detect", {"q": DOG}).status == 400
    assert server("/suggest", fields(DOG, s="Ein Hund")).status == 403
    latin1 = urlencode(fields("café"), encoding="latin-1").encode()
    assert refusal(server("/translate", latin1)) == (400, "Invalid request: q is not valid UTF-8")
    assert server("/translate", b"<q/>", {"Content-Type": "text/xml"}).status == 415
    settings = server("/frontend/settings").json
    assert (settings["charLimit"], settings["suggestions"]) == (200_000, False)
    assert settings["language"]["target"] == {"code": "de", "name": "German"}


def test_the_languages_choose_among_several_models(sample_model, family_folder, by_command):
    nllb = family_folder("nllb")
    short = ["-max_length", 6]
    labels = ["-src_lang", "pt-BR", "eng_Latn", "tlh", "-tgt_lang", "zh-Hant", "deu_Latn", "tlh"]
    with start("-models", sample_model, nllb, sample_model, *labels, *short) as server:
        listed = {language["code"]: language for language in server("/languages").json}
        assert listed["pt-BR"]["targets"] == ["zh-Hant"]
        assert {"de", "fr"} <= set(listed["en"]["targets"])
        for source, target in (("pt-BR", "zh-Hant"), ("pb", "zt"), ("pt-BR", "zh-TW")):
            assert [translated(server, DOG, source=source, target=target)] == by_command(
                [DOG], *short
            )
        outputs = set()
        for source, target in (("en", "de"), ("en", "fr"), ("fra_Latn", "deu_Latn")):
            expected = by_command(
                [DOG], *short, "-src_lang", source, "-tgt_lang", target, model=nllb
            )
            assert [translated(server, DOG, source=source, target=target)] == expected
            outputs.update(expected)
        assert len(outputs) > 1
        assert translated(server, DOG, target="en") == DOG
        assert "does not detect" in refusal(server("/translate", fields(DOG, source="auto")))[1]
        assert "not available" in refusal(server("/translate", fields(DOG, source="tlh")))[1]
        assert [translated(server, DOG, source="tlh", target="tlh")] == by_command([DOG], *short)
