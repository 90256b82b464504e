"""The server's keys, its refusal of other sites' pages, its limits, and its reading of HTTP."""

import contextlib
import random

import pytest
from lib.served import HOST, read_reply, request_bytes, wait_until
from lib.soak import MALFORMED, OPTIONS, OVERSIZED
from serving import DOG, EN_DE, begin_document, fields, refusal, start, translated

FRIEND, STRANGER = "https://friend.example", "https://stranger.example"
BROWSER = {"User-Agent": "Mozilla/5.0", "Accept-Language": "en"}
UNLOAD = "/translator/unload_model/0"


@pytest.fixture(scope="module")
def server(sample_model):
    origins = ["-allow_origins", "HTTPS://Friend.example:443/"]
    with start("-models", sample_model, *OPTIONS.split(), *origins, "-debug") as running:
        yield running


def test_keys(sample_model, tmp_path):
    from deep_translator import LibreTranslator
    from deep_translator.exceptions import AuthorizationException
    from libretranslatepy import LibreTranslateAPI

    keys = tmp_path / "keys"
    keys.write_bytes(b"\xef\xbb\xbffirst-key\r\n\r\n# the other team\r\n second-key ")
    with start("-models", sample_model, *EN_DE, "-api_keys", keys, "-debug") as server:
        german = LibreTranslateAPI(server.url, "first-key").translate(DOG, "en", "de")
        deep = LibreTranslator("en", "de", "second-key", custom_url=server.url)
        assert deep.translate(DOG) == german
        deep.api_key = "third-key"
        pytest.raises(AuthorizationException, deep.translate, DOG)
        for wrong in ("", "first", "first-keyfirst-key", "# the other team"):
            assert refusal(server("/translate", fields(DOG, api_key=wrong))) == (
                403,
                "Invalid API key",
            )

        open_paths = set()
        for path, operations in server("/openapi.json").json["paths"].items():
            ((method, operation),) = operations.items()
            request = (path.format(id=0, name="a"), {} if method == "post" else None)
            locked = b"Invalid API key" in server(*request).body
            assert locked == ("security" in operation), path
            assert (
                b"Invalid API key"
                not in server(*request, {"Authorization": "Bearer first-key"}).body
            )
            open_paths |= set() if locked else {path}
        assert open_paths == {
            *("/", "/health", "/translator/health", "/ready", "/openapi.json", "/languages"),
            *("/frontend/settings", "/detect", "/suggest", "/download_file/{name}"),
        }
        assert "-key" not in server.log


def test_only_allowed_sites_pages_may_use_it(server):
    own = f"{HOST}:{server.port}"
    for headers, status, shared in [
        ({"Origin": FRIEND}, 200, FRIEND),
        ({"Origin": f"http://{own}", "Host": own}, 200, None),
        ({"Origin": "http://localhost:1", "Host": "localhost:1"}, 200, None),
        ({"Host": "friend.example"}, 200, None),
        ({"Origin": STRANGER}, 403, None),
        ({"Origin": FRIEND + ".stranger.example"}, 403, None),
        ({"Origin": f"http://{HOST}:1", "Host": own}, 403, None),
        ({"Origin": "null"}, 403, None),
        ({"Origin": "null", "Host": None}, 403, None),
        ({"Origin": "http://stranger.example", "Host": "stranger.example"}, 403, None),
        ({"Host": "stranger.example"}, 403, None),
        ({"Sec-Fetch-Site": "cross-site"}, 403, None),
    ]:
        reply = server("/translate", fields(DOG), headers)
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, shared), (
            headers
        )
    preflight = server("/translate", None, {"Origin": FRIEND}, "OPTIONS")
    assert (preflight.status, preflight.headers["Access-Control-Allow-Methods"]) == (204, "POST")
    assert server("/translate", None, {"Origin": STRANGER}, "OPTIONS").status == 403
    assert server("/", None, BROWSER | {"Sec-Fetch-Site": "cross-site"}).status == 200
    assert server(UNLOAD, None, BROWSER).status == 403
    assert server("/translator/models").json[0]["loaded"]


def test_on_a_network_it_warns_and_programs_may_call_it_by_any_name(sample_model):
    with start("-models", sample_model, *EN_DE, "-host", "0.0.0.0") as server:
        assert "may use this server; see -api_keys" in server.log
        assert server("/translate", fields(DOG), {"Host": "mt.example"}).status == 200
        assert server("/translator/models", None, BROWSER | {"Host": "mt.example"}).status == 403


def test_bad_requests_get_their_status_and_no_text_is_logged(server):
    for data, status in MALFORMED + OVERSIZED:
        with server.send(data) as connection:
            assert refusal(read_reply(connection))[0] == status, data[:80]
    secret = "Zanzibar"
    server(f"/translate?q={secret}&source={secret}&target=de", b"")
    server(f"/download_file/{secret}", None, {"Origin": secret})
    server(f"/{secret}", method=secret)
    server("/translator/translate", [{"src": secret, "id": secret}])
    server("/translator/clone_model/0", {"opt": {"beam_size": secret}})
    translated(server, f"{secret} 这是 " * 300)
    assert "Route /translate: 200" in server.log
    assert secret not in server.log + server("/metrics").body.decode()


def test_damaged_requests_never_stop_it(server):
    draw = random.Random(1)
    form = b'--b\r\nContent-Disposition: form-data; name="q"\r\n\r\nA dog\r\n--b--'
    originals = [
        request_bytes("/translate", fields([DOG], alternatives=1)),
        request_bytes("/translate?source=en&target=de", b"q=A%20dog"),
        request_bytes("/translate", form, {"Content-Type": "multipart/form-data; boundary=b"}),
        request_bytes("/translator/translate", [{"id": 0, "src": DOG, "ref": None}]),
    ]
    answered = 0
    for _ in range(300):
        data = bytearray(draw.choice(originals))
        for _ in range(draw.randint(1, 3)):
            data[draw.randrange(len(data))] = draw.choice(b'\0\xff\r\n %"-0:;[{}a')
        with server.send(data + b"\r\n" * 600) as connection:
            answered += read_reply(connection).status < 500
    assert answered == 300 and "ERROR" not in server.log


def test_pipelining_expect_and_head(server):
    first = request_bytes("/translate", fields(DOG))
    last = request_bytes("/health", headers={"Connection": "close"}, method="HEAD")
    with server.send(first + b"\r\n" + request_bytes("/nothing") + last) as connection:
        replies = connection.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    assert [reply[:3] for reply in replies] == [b"200", b"404", b"200"]
    assert replies[2].endswith(b"\r\n\r\n")
    head, mark, body = request_bytes(
        "/translate", fields(DOG), {"Expect": "100-continue"}
    ).partition(b"\r\n\r\n")
    with server.send(head + mark) as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert read_reply(connection).status == 200


def test_stalled_clients_are_dropped(sample_model):
    with start("-models", sample_model, "-idle_timeout", "0.2s") as server:
        whole = request_bytes("/translate", fields(DOG))
        with (
            server.send(b"") as idle,
            server.send(whole[:30]) as head,
            server.send(whole[:-1]) as body,
        ):
            assert read_reply(head).status == read_reply(body).status == 408
            assert idle.recv(1) == b""


def test_a_full_server_refuses_and_idle_clients_lock_nobody_out(sample_model):
    slow = ["-min_length", 200, "-max_length_ratio", 0]
    limits = ["-max_queue", 2, "-max_connections", 5]
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(start("-models", sample_model, *EN_DE, *slow, *limits))
        stack.enter_context(begin_document(server, 40_000))
        reply = server("/translate", fields([DOG] * 5000))
        assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
        assert reply.json["error"].startswith("Slowdown: ")
        idle = [stack.enter_context(server.send(b"")) for _ in range(10)]
        assert translated(server, DOG) and idle[0].recv(1) == b""
        with begin_document(server, 1300):
            assert server("/translate", fields(DOG)).status == 429
            assert (server("/health").status, server("/ready").status) == (200, 503)
        wait_until(lambda: server("/ready").status == 200)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-api_keys empty", "holds no key"),
        ("-api_keys UNSET", "names no file"),
        ("-idle_timeout 0", "must be between 0.1"),
        ("-reload_interval often", "must be a time"),
        ("-allow_origins example.org", "give a scheme and a host"),
        ("-url_root translator", "give a plain path"),
        ("-src_lang en de", "give one, or one for each"),
        ("-model_config conf.json", "give either -models"),
        ("-verbose", "verbose"),
        ("-port PORT", "-port 0 picks one"),
    ],
)
def test_wrong_options_are_refused(onmt, server, sample_model, tmp_path, options, message):
    (tmp_path / "empty").write_text("# none yet\n")
    words = options.replace("PORT", str(server.port)).replace("UNSET", "").split(" ")
    result = onmt("serve", "-models", sample_model, "-port", 0, *words, status=2, timeout=60)
    assert message in result.stderr


def test_idle_options_are_named_once(sample_model):
    idle = ["-alignment_heads", 2, "-shortlist", "false", "-tgt_suffix", "<end>"]
    with start("-models", sample_model, *idle) as server:
        assert [server.log.count(f"{name} has no effect") for name in idle[::2]] == [1, 1, 1]
