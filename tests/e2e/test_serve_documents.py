"""HTML, protected spans, glossaries and files through the server, against `onmt translate`."""

import gzip
import socket

import pytest
import requests
from lib.served import HOST
from serving import CAT, DOG, EN_DE, fields, refusal, start, translated

PAGE = (
    '<p class="a&amp;b">The <b>dog</b> sees\na book.</p>\n'
    f"<ul><li>{CAT}<br>{DOG} <code>x &lt; é</code></li></ul>"
)
XLIFF = (
    '<xliff version="1.2"><file source-language="en" target-language="{}"><body>'
    '<trans-unit id="1"><source>The <g id="1">dog</g> sees {}.</source></trans-unit>'
    "</body></file></xliff>"
)
FILES = {
    "notes.txt": f"\ufeff{DOG}\r\n\r\n  {CAT}".encode("utf-16-le"),
    "page.html": f'<meta charset="iso-8859-1">{PAGE}'.encode("latin-1"),
    "strings.xlf": XLIFF.format("de", "a book").encode(),
    "app.po": b'#, c-format\nmsgid "The dog sees %s."\nmsgstr ""\n',
    "film.srt": f"1\n00:00:01,000 --> 00:00:02,000\n<i>{DOG}</i>\n".encode(),
}


@pytest.fixture(scope="module")
def server(sample_model):
    with start(
        "-models", sample_model, *EN_DE, "-max_text_length", 1000, "-max_body_mb", 0.01
    ) as running:
        yield running


@pytest.fixture
def by_command(onmt, sample_model, tmp_path):
    def translate(name, content, *options):
        (tmp_path / name).write_bytes(content)
        command = ["translate", "-model", sample_model, *EN_DE, "-split_sentences", "-src", name]
        return onmt(*command, *options, stdin=b"").stdout

    return translate


def upload(server, name, content, **others):
    data = {"source": "en", "target": "de", **others}
    return requests.post(server.url + "translate_file", data, files={"file": (name, content)})


def test_html_keeps_its_tags(server, by_command):
    expected = by_command("page.html", PAGE.encode()).decode()
    assert "<b>Hund</b>" in expected and "<code>x &lt; é</code>" in expected
    assert translated(server, [PAGE, "", "<br>"], format="html") == [expected, "", "<br>"]
    assert translated(server, f'<meta charset="iso-8859-1">{PAGE}', format="html").endswith(
        expected
    )
    others = server("/translate", fields(PAGE, format="html", alternatives=2)).json["alternatives"]
    assert others and all(other.startswith('<p class="a&amp;b">') for other in others)


def test_spans_are_protected_when_asked(server, by_command):
    text = " The dog sees {name} at https://example.org/a. "
    expected = by_command("a.txt", text.encode(), "-protect").decode().rstrip("\n")
    assert "{name}" in expected and "https://example.org/a" in expected
    assert (
        translated(server, text, protect=True)
        == translated(server, text, format="html")
        == expected
    )
    assert "{name}" not in translated(server, text)


def test_a_requests_glossary_replaces_the_servers(sample_model, by_command, tmp_path):
    (tmp_path / "terms.tsv").write_text("dog\tArzt\n")
    options = ["-glossary", tmp_path / "terms.tsv", "-protect_pattern", r"#\d+"]
    with start("-models", sample_model, *EN_DE, *options) as server:
        expected = by_command("a.txt", DOG.encode(), *options).decode().strip()
        assert "Arzt" in expected and translated(server, DOG) == expected
        assert server("/translator/translate", [{"src": DOG}]).json[0][0]["tgt"] == expected
        assert "#417" in translated(server, "The dog sees #417.")
        for terms in ({"book": "Bild"}, "\ufeffbook\tBild\r\n\r\n"):
            german = translated(server, DOG, glossary=terms)
            assert "Bild" in german and "Arzt" not in german
        for terms in (str(tmp_path / "terms.tsv"), ["dog"], {"dog": 1}, {"dog": " "}):
            assert server("/translate", fields(DOG, glossary=terms)).status == 400


@pytest.mark.parametrize("name", FILES)
def test_files_equal_the_commands(server, by_command, name):
    assert name[name.index(".") :] in server("/frontend/settings").json["supportedFilesFormat"]
    url = upload(server, f"../é {name}", FILES[name]).json()["translatedFileUrl"]
    assert url.startswith(server.url + "download_file/")
    download = requests.get(url)
    saved_as = "%C3%A9%20" + name.replace(".", "_de.")
    assert download.headers["Content-Disposition"] == f"attachment; filename*=UTF-8''{saved_as}"
    if name.endswith(".txt"):
        german = translated(server, f"{DOG}\r\n\r\n  {CAT}")
        assert download.content.decode("utf-8-sig") == german
    else:
        assert download.content == by_command(name, FILES[name]) != FILES[name]


def test_bad_files_are_refused_with_the_cause(server):
    for name, content, cause in [
        ("a.docx", b"PK", "file format not supported"),
        ("a.po.gz", gzip.compress(FILES["app.po"]), "file format not supported"),
        ("a.po", gzip.compress(b"#" * 5_000_000), "compressed"),
        ("a.xlf", b"<xliff>\n<file>", "a.xlf: line 2"),
        ("a.txt", b"caf\xe9", "line 1 is not UTF-8"),
        ("a.txt", b"a" * 1001, "request (1001) exceeds text limit (1000)"),
    ]:
        reply = upload(server, name, content)
        assert reply.status_code == 400 and cause in reply.json()["error"], reply.text
    assert refusal(server("/translate_file", fields(DOG, file="a.txt")))[1].endswith(
        "missing file parameter"
    )
    for name in ("0" * 32 + ".a.txt", ".", "../../etc/hostname"):
        assert server(f"/download_file/{name}").status == 404
    reply = upload(server, "a.xlf", XLIFF.format("fr", "a book"), warnings="true").json()
    assert "a.xlf declares the language fr, where the request has de" in reply["warnings"]


def test_a_file_cannot_name_another_or_open_a_connection(server, tmp_path):
    (tmp_path / "secret").write_text("314159")
    with socket.create_server((HOST, 0)) as listener:
        url = f"http://{HOST}:{listener.getsockname()[1]}/x"
        entities = f'<!ENTITY a SYSTEM "{url}"><!ENTITY b SYSTEM "file://{tmp_path}/secret">'
        content = f'<!DOCTYPE xliff SYSTEM "{url}" [{entities}]>' + XLIFF.format("de", "&a; &b;")
        for name in ("a.xlf", "a.html"):
            reply = upload(server, name, content)
            text = requests.get(reply.json()["translatedFileUrl"]).text if reply.ok else reply.text
            assert reply.status_code in (200, 400) and "314159" not in text
        listener.setblocking(False)
        pytest.raises(BlockingIOError, listener.accept)


def test_a_file_is_never_dropped_before_it_is_fetched(server):
    urls = []
    while (reply := upload(server, "a.txt", b"\n" * 9000)).ok:
        urls.append(reply.json()["translatedFileUrl"])
    assert reply.status_code == 429 and 10 < len(urls) < 20
    assert all(requests.get(url).content == b"\n" * 9000 for url in urls)
    assert upload(server, "a.txt", b"\n" * 9000).ok
