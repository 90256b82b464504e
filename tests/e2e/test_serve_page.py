"""The server's page in headless Chromium, which can reach nothing but loopback."""

import base64
import contextlib
import http.server
import json
import os
import shutil
import subprocess
import threading

import pytest
from lib.served import HOST, wait_until
from serving import DOG, EN_DE, fields, start

MARKUP = '<img src="x" onerror="document.title=1"> <b>The dog</b> sees <script>a book</script>.'


class Tab:
    """Speaks the DevTools protocol over the pipes that Chromium expects as descriptors 3 and 4."""

    def __init__(self, process):
        self.process, self.session, self.unread, self.events = process, {}, b"", []
        target = self("Target.createTarget", url="about:blank")
        self.session = self("Target.attachToTarget", flatten=True, **target)
        self("Network.enable")
        self("Emulation.setFocusEmulationEnabled", enabled=True)

    def __call__(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while True:
            while b"\0" not in self.unread:
                assert (data := os.read(self.process.stdout.fileno(), 1 << 20)), "Chromium ended"
                self.unread += data
            text, self.unread = self.unread.split(b"\0", 1)
            if "id" in (reply := json.loads(text)):
                return reply["result"]
            self.events.append(reply)

    def value(self, script):
        result = self("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        return result["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll('{selector}')].map(e => e.textContent)")

    def type(self, element, text):
        self.value(f"document.getElementById('{element}').select()")
        self.value(f"document.getElementById('{element}').focus()")
        self("Input.insertText", text=text)
        self.settle()

    def settle(self):
        wait_until(lambda: self.texts("output[aria-busy=false]"))


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe"]
    flags += [f"--user-data-dir={tmp_path_factory.mktemp('chromium')}", "--window-size=1000,640"]
    flags += ["--disable-background-networking", "--no-proxy-server"]
    flags += [f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}"]
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()


def test_typing_gives_translations_and_markup_stays_text(tab, sample_model, tmp_path):
    (tmp_path / "keys").write_text("sesame")
    languages = ["-src_lang", "en", "de", "-tgt_lang", "de", "en", "-api_keys", tmp_path / "keys"]
    with start("-models", sample_model, sample_model, *languages) as server:
        tab.events.clear()
        tab("Page.navigate", url=server.url)
        tab.settle()
        assert tab.texts("#source option") == ["English", "German"]
        assert tab.texts("#target option") == ["German"]
        tab.type("text", DOG)
        assert tab.texts("#error:not([hidden])") == ["Invalid API key"]
        tab.type("key", "sesame")

        for text in (DOG, f"{MARKUP}\n</></>"):
            tab.type("text", text)
            expected = server("/translate", fields(text, alternatives=3, api_key="sesame")).json
            assert tab.texts("output") == [expected["translatedText"]]
            assert tab.texts("#alternatives li") == expected["alternatives"] != []
        assert expected["translatedText"].endswith("</></>")

        tab.value("document.getElementById('html').click()")
        tab.settle()
        (shown,) = tab.texts("output")
        assert (
            shown.startswith('<img src="x" onerror="document.title=1">')
            and "<b>Der Hund</b>" in shown
        )
        assert tab.texts("main img, main b, main script, output *, li *") == []
        assert tab.texts("title") == ["Translate"]
        picture = tab("Page.captureScreenshot")["data"]
        (tmp_path / "page.png").write_bytes(base64.b64decode(picture))

        tab.value("document.getElementById('swap').click()")
        tab.settle()
        assert tab.texts("option:checked") == ["German", "English"]
        assert tab.value("document.getElementById('text').value") == shown
        sent = [e for e in tab.events if e["method"] == "Network.requestWillBeSent"]
        urls = {event["params"]["request"]["url"] for event in sent} - {"data:,"}
        assert urls == {server.url + p for p in ("", "languages", "frontend/settings", "translate")}


@contextlib.contextmanager
def other_site():
    class Empty(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<!DOCTYPE html><title>Other</title>")

    with http.server.ThreadingHTTPServer((HOST, 0), Empty) as site:
        threading.Thread(target=site.serve_forever, args=[0.05]).start()
        try:
            yield f"http://{HOST}:{site.server_port}"
        finally:
            site.shutdown()


@pytest.mark.parametrize("allowed", [False, True])
def test_another_sites_page_needs_permission(tab, sample_model, allowed):
    with other_site() as site:
        origins = ["-allow_origins", site] if allowed else []
        with start("-models", sample_model, *EN_DE, *origins) as server:
            tab("Page.navigate", url=site)
            wait_until(lambda: tab.texts("title") == ["Other"])
            body = json.dumps(fields(DOG))
            post = {"method": "POST", "body": body, "headers": {"Content-Type": "application/json"}}
            script = f"fetch('{server.url}translate', {json.dumps(post)})"
            assert tab.value(script + ".then(r => r.ok, () => false)") == allowed
            form = f"new URLSearchParams({body})"
            tab.value(
                f"fetch('{server.url}translate', {{method: 'POST', mode: 'no-cors', body: {form}}})"
            )
            tab.value(f"fetch('{server.url}translator/unload_model/0', {{mode: 'no-cors'}})")
            assert server.metric("onmt_translated_lines_total") == (2 if allowed else 0)
            assert server.metric(
                'onmt_requests_total{route="/translator/unload_model/{id}",status="403"}'
            )
