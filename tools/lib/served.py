"""Starts a translation server on loopback, ours or OpenNMT-py's, and sends it requests."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"


def wait_until(condition: Callable[[], Any], seconds: float = 120) -> Any:
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"not within {seconds} s")
        time.sleep(0.02)
    return value


def request_bytes(
    path: str, body: object = None, headers: Mapping[str, object] | None = None, method: str = ""
) -> bytes:
    """A POST if there is a body, which is sent as JSON unless it is bytes. None drops a header."""
    fields: dict[str, object] = {"Host": HOST}
    data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
    if body is not None:
        kind = "x-www-form-urlencoded" if isinstance(body, bytes) else "json"
        fields |= {"Content-Type": f"application/{kind}", "Content-Length": len(data)}
    fields.update(headers or {})
    lines = [f"{method or ('GET' if body is None else 'POST')} {path} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in fields.items() if value is not None]
    return "\r\n".join([*lines, "", ""]).encode() + data


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


def read_reply(connection: socket.socket) -> Reply:
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return Reply(response.status, response.headers, response.read())


class Server:
    """A running server, for a `with` block. Unless it is given its port, its log must tell it."""

    def __init__(
        self,
        command: Sequence[object],
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        port: int = 0,
    ) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=cwd,
                env={**os.environ, **(env or {})},
                stdout=log,
                stderr=log,
            )
        self.port = port
        try:
            wait_until(self._is_listening)
        except BaseException:
            self.__exit__()
            raise
        self.url = f"http://{HOST}:{self.port}/"

    def _is_listening(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"the server ended:\n{self.log}")
        if found := re.search(r"Listening on http://\S+:(\d+)\n", self.log):
            self.port = int(found[1])
        with socket.socket() as probe:
            return self.port > 0 and probe.connect_ex((HOST, self.port)) == 0

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        return self.process.wait(120)

    def send(self, data: bytes) -> socket.socket:
        connection = socket.create_connection((HOST, self.port), timeout=120)
        connection.sendall(data)
        return connection

    def __call__(self, *request: Any, **options: Any) -> Reply:
        """Takes what request_bytes takes."""
        with self.send(request_bytes(*request, **options)) as connection:
            return read_reply(connection)

    def metric(self, name: str) -> float:
        """The sum of the series that begin so."""
        lines = self("/metrics").body.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def start_opennmt_py(config: Path, threads: int) -> Server:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "onmt.bin.server", "--ip", HOST, "--port", port, "-m", config]
    return Server(command, config.parent, {"OMP_NUM_THREADS": str(threads)}, port)
