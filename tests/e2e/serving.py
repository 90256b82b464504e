"""What the tests of the server share. Every client is given the loopback address of its server."""

from conftest import PROGRAMS, SAMPLE
from lib.served import Server, request_bytes, wait_until

SOURCES = (SAMPLE / "test.en").read_text().splitlines()
EN_DE = ["-src_lang", "en", "-tgt_lang", "de"]
DOG, CAT = "The dog sees a book.", "The cat needs a lamp."


def start(*options, program="onmt", cwd=None, env=None) -> Server:
    command = [PROGRAMS / program] + ([] if program == "onmt_server" else ["serve"])
    return Server([*command, "-port", 0, "-threads", 1, *options], cwd, env)


def fields(q, **others) -> dict:
    return {"q": q, "source": "en", "target": "de", **others}


def translated(server: Server, q, **others):
    reply = server("/translate", fields(q, **others))
    assert reply.status == 200, reply.body
    return reply.json["translatedText"]


def refusal(reply) -> tuple[int, str]:
    return reply.status, reply.json["error"]


def begin_document(server: Server, sentences: int):
    """Returns its connection, once the server is at work on it."""
    before = server.metric("onmt_requests_in_progress")
    connection = server.send(request_bytes("/translate", fields("\n".join([DOG] * sentences))))
    wait_until(lambda: server.metric("onmt_requests_in_progress") > before)
    return connection
