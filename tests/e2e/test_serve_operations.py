"""The server at work: batching, cancelling, stopping, new models, metrics, GPUs and the soak."""

import json
import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lib.served import read_reply, wait_until
from lib.soak import WEIGHTS, soak
from option_tables import enter_workplace
from serving import CAT, DOG, EN_DE, SOURCES, begin_document, fields, refusal, start, translated

ENDLESS = ["-min_length", 200, "-max_length_ratio", 0]


def is_at_rest(server) -> bool:
    def ticks():
        return sum(map(int, Path(f"/proc/{server.process.pid}/stat").read_text().split()[13:15]))

    before = ticks()
    time.sleep(0.2)
    return ticks() == before


def test_a_document_holds_nobody_up_and_ends_when_its_client_leaves(sample_model):
    with start("-models", sample_model, *EN_DE, *ENDLESS) as server:
        with begin_document(server, 40_000):
            assert translated(server, CAT)
            assert server.metric("onmt_requests_in_progress") == 1
        wait_until(lambda: server.metric('onmt_requests_total{route="/translate",status="499"}'))
        wait_until(lambda: is_at_rest(server), 20)
        assert server.metric("onmt_translated_lines_total") == 1


def test_a_request_that_fails_does_so_alone(model_with_nan):
    with start("-models", model_with_nan, *EN_DE) as server, ThreadPoolExecutor(16) as pool:
        alone = translated(server, DOG)
        replies = list(pool.map(lambda text: server("/translate", fields(text)), [DOG, CAT] * 16))
        assert {reply.json["translatedText"] for reply in replies[::2]} == {alone}
        assert {reply.status for reply in replies[1::2]} == {500}
        status, error = refusal(server("/translator/translate", [{"src": CAT}]))
        assert status == 200 and "not finite" in error
        assert server.metric("onmt_failed_translations_total") == 17
        assert server("/translator/models").json[0]["loaded"] and "lamp" not in server.log


def test_sigterm_finishes_the_requests_in_hand(sample_model):
    with start("-models", sample_model, *EN_DE) as server:
        german = translated(server, DOG)
        with server.send(b"") as idle, begin_document(server, 2000) as document:
            server.process.terminate()
            assert read_reply(document).json["translatedText"] == "\n".join([german] * 2000)
            assert idle.recv(1) == b""
        pytest.raises(ConnectionRefusedError, server.send, b"")
        assert server.process.wait(60) == 0


@pytest.mark.parametrize("timeout", [0, 1000])
def test_the_timeout_or_a_second_signal_gives_up(sample_model, timeout):
    server = start("-models", sample_model, *EN_DE, *ENDLESS, "-shutdown_timeout", timeout)
    with server, begin_document(server, 40_000):
        server.process.terminate()
        wait_until(lambda: "Stopping" in server.log)
        if timeout:
            server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 1 and "1 requests unanswered" in server.log


def test_a_runs_new_best_model_is_picked_up(once, onmt, sample_model, tmp_path):
    enter_workplace(once, tmp_path)
    best = tmp_path / "run/m_best.safetensors"
    short = ["-max_length", 12]
    old, new = (
        onmt("translate", "-model", model, *short, stdin=DOG).stdout.strip()
        for model in (best, sample_model)
    )
    server = start("-models", "run/m", *EN_DE, *short, "-reload_interval", 0.05, cwd=tmp_path)
    done = threading.Event()

    def keep_asking():
        answers = [translated(server, DOG)]
        while not done.wait(0.01):
            answers.append(translated(server, DOG))
        return [*answers, translated(server, DOG)]

    with server, ThreadPoolExecutor(2) as pool:
        assert translated(server, DOG) == old != new
        clients = [pool.submit(keep_asking) for _ in range(2)]
        try:
            os.replace(shutil.copy(f"{sample_model}_best.safetensors", tmp_path / "copy"), best)
            wait_until(lambda: server.metric("onmt_model_loads_total") == 2)
            best.write_bytes(best.read_bytes()[:1000])
            wait_until(lambda: "so the earlier one stays" in server.log)
        finally:
            done.set()
        for answers in (client.result() for client in clients):
            assert answers == [old] * answers.index(new) + [new] * answers.count(new)
        assert server.metric("onmt_model_loads_total") == 2


def test_a_changed_glossary_is_picked_up_and_a_stray_file_is_not(marian_folder, tmp_path):
    folder = shutil.copytree(marian_folder(False), tmp_path / "model")
    terms = tmp_path / "terms.tsv"
    terms.write_text("dog\tKatze\n")
    options = ["-glossary", terms, "-reload_interval", 0.02, "-log_file", folder / "serve.log"]
    with start("-models", folder, *EN_DE, "-max_length", 4, *options) as server:
        (folder / "notes.txt").write_text("mine\n")
        time.sleep(0.3)
        assert server.metric("onmt_model_loads_total") == 1
        terms.write_text("dog\tLampe\n")
        wait_until(lambda: server.metric("onmt_model_loads_total") == 2)


def test_mapped_weights_that_are_overwritten_fail_their_requests(onmt, sample_model, tmp_path):
    live = tmp_path / "live.safetensors"
    onmt("convert", "-model", sample_model, "-output", live)
    with start("-models", live, *EN_DE, "-map_weights", "-reload_interval", 0) as server:
        assert translated(server, DOG)
        with live.open("r+b") as file:
            file.seek(live.stat().st_size // 2)
            file.write(bytes(live.stat().st_size // 4))
        assert server("/translate", fields(DOG)).status == 500 and "overwritten" in server.log
        assert server("/health").status == 200


@pytest.mark.parametrize("mapped", [False, True])
def test_the_file_stays_mapped_only_if_asked(shortlisted_model, mapped):
    with start("-models", shortlisted_model, *EN_DE, "-map_weights", mapped) as server:
        assert translated(server, DOG)
        maps = Path(f"/proc/{server.process.pid}/maps").read_text()
        assert (str(shortlisted_model) in maps) == mapped


def test_the_description_and_the_metrics_are_valid_and_true(sample_model):
    import jsonschema
    import openapi_spec_validator
    from prometheus_client.parser import text_string_to_metric_families

    bodies = {
        "/translate": fields([DOG], alternatives=1, source="auto", warnings=True),
        "/translator/translate": [{"src": DOG}],
        "/translator/clone_model/{id}": {"opt": {"beam_size": 1}},
    }
    with start("-models", sample_model, *EN_DE) as server:
        description = server("/openapi.json").json
        openapi_spec_validator.validate(description)

        def check(value, part):
            schema = part["content"]["application/json"]["schema"]
            jsonschema.validate(value, schema | {"components": description["components"]})

        statuses = {}
        for path, operations in description["paths"].items():
            ((method, operation),) = operations.items()
            if path in bodies:
                check(bodies[path], operation["requestBody"])
            reply = server(path.format(id=0, name="a"), bodies.get(path), method=method.upper())
            statuses[path] = str(reply.status)
            described = operation["responses"]["200" if reply.status == 200 else "default"]
            assert reply.headers.get_content_type() in described["content"]
            if "application/json" in described["content"]:
                check(reply.json, described)
        assert {statuses[path] for path in bodies} == {"200"}

        families = text_string_to_metric_families(server("/metrics").body.decode())
        samples = [sample for family in families for sample in family.samples]
    counted = [s.labels for s in samples if s.name == "onmt_requests_total"]
    assert {labels["route"]: labels["status"] for labels in counted} == statuses
    buckets = [
        s.value for s in samples if s.labels.get("route") == "/translate" and "le" in s.labels
    ]
    assert buckets == sorted(buckets) and buckets[-2:] == [1, 1]
    assert [s.value for s in samples if s.name == "onmt_translated_bytes_total"] == [
        2 * len(DOG),
        0,
    ]


def test_models_share_a_card_and_its_memory_limit(vgpu, onmt, sample_model, tmp_path):
    env = {"ONMT_VGPU_DEVICES": "3", "ONMT_VGPU_TRACE": str(tmp_path / "trace.json")}
    models = [{"model": "m", "opt": {"gpu": gpu, "beam_size": 1}} for gpu in [-1] + [2] * 20]
    config = tmp_path / "conf.json"
    config.write_text(json.dumps({"models_root": str(sample_model.parent), "models": models}))
    german = onmt("translate", "-model", sample_model, "-beam_size", 1, stdin=DOG).stdout.strip()

    def answer(server, model):
        reply = server("/translator/translate", [{"id": model, "src": DOG}]).json
        return reply["error"] if "error" in reply else reply[0][0]["tgt"]

    with start("-m", config, "-gpu_memory", "640M", program="onmt-vgpu", env=env) as server:
        refused = next(model for model in range(21) if answer(server, model) != german)
        assert refused > 1 and "-gpu_memory allows" in server.log
        assert server("/translator/to_cpu/1").json["status"] == "ok"
        assert server(f"/translator/to_gpu/{refused}").json["status"] == "ok"
        assert answer(server, refused) == german
        assert server.stop() == 0
    cards = json.loads((tmp_path / "trace.json").read_text())["devices"]
    assert [card["gemms_half"] > 0 for card in cards] == [False, False, True]
    assert [card["contexts"] for card in cards[:2]] == [0, 0]


@pytest.mark.parametrize(("program", "requests"), [("onmt", 2000), ("onmt-tsan", 400)])
def test_a_short_soak(programs, sample_model, program, requests):
    checkpoint = Path(f"{sample_model}_best.safetensors")
    report = soak(programs / program, checkpoint, SOURCES[:50], requests, clients=16)
    assert report.problems == []
    assert set(report.kinds) == set(WEIGHTS) and report.loads > 1
    # So early the pools are still filling, and only a leak of whole models or bodies shows.
    assert program == "onmt-tsan" or report.growth < 1.6
