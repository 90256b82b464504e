"""Sends a server a seeded mixture of good and bad requests, and checks every answer."""

import asyncio
import contextlib
import html
import json
import os
import random
import re
import shutil
import socket
import struct
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from lib.served import HOST, Server, request_bytes, wait_until

LANGUAGES = {"source": "en", "target": "de"}
BODY_LIMIT = 256 << 10
TEXT_LIMIT = 100_000
OPTIONS = (
    f"-port 0 -src_lang en -tgt_lang de -max_body_mb {BODY_LIMIT / 2**20} "
    f"-max_text_length {TEXT_LIMIT} -reload_interval 0.1 -beam_size 3 -split_sentences false"
)
SAMPLES = 20


def translate(text: object, **fields: object) -> bytes:
    return request_bytes("/translate", {"q": text, **LANGUAGES, **fields})


MALFORMED = [
    (b"\x16\x03\x01\x02\x00\x01\x00\r\n\r\n", 400),
    (b"GET /health HTTP/9\r\n\r\n", 400),
    (request_bytes("/translate", b"", {"Content-Length": "-1"}), 400),
    (request_bytes("/translate", b'{"q": "', {"Content-Type": "application/json"}), 400),
    (request_bytes("/translate", b"[" * 5000, {"Content-Type": "application/json"}), 400),
    (request_bytes("/translate", b"q=%FF&source=en&target=de"), 400),
    (request_bytes("/translate", b"--b", {"Content-Type": "multipart/form-data; boundary=b"}), 400),
    (translate({"a": 1}), 400),
    (translate("a", target="xx"), 400),
    (request_bytes("/translator/translate", [{"id": 0}]), 400),
    (request_bytes("/nothing"), 404),
    (request_bytes("/translate"), 405),
]
CHUNKED = {"Content-Length": None, "Transfer-Encoding": "chunked"}
OVERSIZED = [
    (request_bytes("/translate", b"", {"Content-Length": 1 << 40}), 413),
    (translate("a" * BODY_LIMIT), 413),
    (request_bytes("/translate", (b"1000\r\n" + b"a" * 4096 + b"\r\n") * 65, CHUNKED), 413),
    (translate("a" * (TEXT_LIMIT + 1)), 400),
    (request_bytes("/translate?q=" + "a" * 70_000, b""), 431),
]


@dataclass
class SoakReport:
    kinds: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    resident_mb: list[float] = field(default_factory=list)  # after equal numbers of requests
    loads: int = 0

    @property
    def growth(self) -> float:
        """The peak of the last quarter over that of the second, by when the pools have filled."""
        quarter = len(self.resident_mb) // 4
        return max(self.resident_mb[-quarter:]) / max(self.resident_mb[quarter : 2 * quarter])


class Client:
    """Each kind of request is a method, which raises if the server does not do as it should."""

    def __init__(self, port: int, expected: dict[str, str], seed: int) -> None:
        self.port = port
        self.expected = expected
        self.sources = list(expected)
        self.random = random.Random(seed)
        self.streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, data: bytes) -> None:
        self.streams = self.streams or await asyncio.open_connection(HOST, self.port)
        self.streams[1].write(data)
        await self.streams[1].drain()

    def close(self, reset: bool = False) -> None:
        if self.streams:
            if reset:
                connection = self.streams[1].get_extra_info("socket")
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.streams[1].transport.abort()
        self.streams = None

    async def ask(self, data: bytes, status: int = 200) -> Any:
        await self.send(data)
        assert self.streams
        head = await self.streams[0].readuntil(b"\r\n\r\n")
        length = re.search(rb"Content-Length: (\d+)", head)
        body = await self.streams[0].readexactly(int(length[1]) if length else 0)
        if b"Connection: close" in head or self.random.random() < 0.1:
            self.close()
        assert int(head.split()[1]) == status, f"{data[:60]!r} got {head[:30]!r} {body!r}"
        return json.loads(body)

    async def good(self) -> None:
        texts = self.random.choices(self.sources, k=self.random.choice([1, 1, 1, 1, 1, 4]))
        form = urlencode({"q": "\n".join(texts), **LANGUAGES}).encode()
        way = self.random.randrange(4)
        if way == 0:
            answers = (await self.ask(translate(texts)))["translatedText"]
        elif way == 1:
            reply = await self.ask(request_bytes("/translate", form))
            answers = reply["translatedText"].split("\n")
        elif way == 2:
            page = "".join(f"<p>{html.escape(text)}</p>" for text in texts)
            reply = await self.ask(translate(page, format="html", protect=False))
            answers = list(map(html.unescape, re.findall("<p>(.*?)</p>", reply["translatedText"])))
        else:
            items = [{"src": text} for text in texts]
            reply = await self.ask(request_bytes("/translator/translate", items))
            answers = [item["tgt"] for item in reply[0]]
        assert answers == [self.expected[text] for text in texts], f"{texts} gave {answers}"

    async def malformed(self) -> None:
        assert (await self.ask(*self.random.choice(MALFORMED)))["error"]

    async def oversized(self) -> None:
        assert (await self.ask(*self.random.choice(OVERSIZED)))["error"]

    async def slow(self) -> None:
        text = self.random.choice(self.sources)
        data = translate(text)
        for start in range(0, len(data) - 1, 40):
            await self.send(data[:-1][start : start + 40])
            await asyncio.sleep(0.01)
        assert (await self.ask(data[-1:]))["translatedText"] == self.expected[text]

    async def stalled(self) -> None:
        data = translate(self.sources[0])
        await self.ask(data[: self.random.randrange(20, len(data))], 408)

    async def abandoned(self) -> None:
        data = translate(self.random.choices(self.sources, k=self.random.choice([1, 20, 1000])))
        await self.send(data[: self.random.choice([len(data), len(data), len(data) // 2])])
        await asyncio.sleep(self.random.choice([0, 0.001, 0.01]))
        self.close(reset=self.random.random() < 0.5)


WEIGHTS = {"good": 78, "malformed": 10, "oversized": 3, "slow": 3, "stalled": 1, "abandoned": 5}


async def _send_all(
    server: Server, model: Path, expected: dict[str, str], requests: int, clients: int
) -> SoakReport:
    report = SoakReport()
    kinds = enumerate(random.Random(0).choices(list(WEIGHTS), list(WEIGHTS.values()), k=requests))

    def sample() -> None:
        report.resident_mb.append(server.metric("process_resident_memory_bytes") / 2**20)
        if len(report.resident_mb) % 2 == 0:
            os.replace(shutil.copy(model, f"{model}.new"), model)
        elif len(report.resident_mb) % 3 == 0:
            server("/translator/unload_model/0")

    async def run(client: Client) -> None:
        for number, kind in kinds:
            report.kinds[kind] += 1
            try:
                await asyncio.wait_for(getattr(client, kind)(), 120)
            except (AssertionError, OSError, EOFError, KeyError, asyncio.TimeoutError) as fault:
                report.problems.append(f"request {number}, {kind}: {fault!r}")
                client.close()
            if (number + 1) % (requests // SAMPLES) == 0:
                client.close()
                await asyncio.to_thread(sample)
        client.close()

    await asyncio.gather(*(run(Client(server.port, expected, seed)) for seed in range(clients)))
    return report


def soak(
    onmt: Path, checkpoint: Path, sources: list[str], requests: int, clients: int = 32
) -> SoakReport:
    """The model is also replaced by a copy of itself, and unloaded, several times on the way."""
    command = [str(onmt.with_name("onmt")), "translate", "-model", str(checkpoint)]
    command += ["-beam_size", "3", "-log_level", "ERROR"]
    output = subprocess.check_output(command, input="\n".join(sources), encoding="utf-8")
    expected = dict(zip(sources, output.splitlines(), strict=True))
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        model = Path(shutil.copy(checkpoint, folder))
        limits = [*OPTIONS.split(), "-idle_timeout", 3, "-threads", 2]
        server = stack.enter_context(Server([onmt, "serve", "-models", model, *limits]))
        report = asyncio.run(_send_all(server, model, expected, requests, clients))
        wait_until(lambda: server.metric("onmt_requests_in_progress") == 0)
        wait_until(lambda: server.metric("onmt_connections") == 1)
        report.loads = int(server.metric("onmt_model_loads_total"))
        if server.stop() != 0 or re.search("WARNING|ERROR", server.log):
            report.problems.append(server.log)
    return report
