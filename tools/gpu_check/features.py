"""The steps that hold the less common paths to the CPU: other recipes, searches, and the server."""

from __future__ import annotations

import array
import json
import random
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lib.served import Server

from gpu_check.correctness import SAMPLE_TEXT, expect_close, expect_tuned_path, losses_of, short_run
from gpu_check.layout import SAMPLE
from gpu_check.session import Session, pip_library_path, words

SCORE_TOLERANCE = 0.02
# A small epsilon would let Adam magnify the rounding of gradients that are nearly zero.
ADAM = "-optim adam -learning_rate 0.003 -adam_eps 1e-4"
TAGS = "-input_format markup -src tagged.txt"


def t5_shapes(config: dict[str, int]) -> dict[str, list[int]]:
    width, inner, wide = config["d_model"], config["num_heads"] * config["d_kv"], config["d_ff"]
    shapes = {"shared": [config["vocab_size"], width]}
    for stack, attentions in (("encoder", ["Self"]), ("decoder", ["Self", "EncDec"])):
        layer = f"{stack}.block.0.layer"
        for index, kind in enumerate(attentions):
            shapes |= {f"{layer}.{index}.{kind}Attention.{part}": [inner, width] for part in "qkv"}
            shapes[f"{layer}.{index}.{kind}Attention.o"] = [width, inner]
        dense = f"{layer}.{len(attentions)}.DenseReluDense"
        shapes |= {f"{dense}.wi_0": [wide, width], f"{dense}.wi_1": [wide, width]}
        shapes[f"{dense}.wo"] = [width, wide]
        shapes |= {f"{layer}.{index}.layer_norm": [width] for index in range(len(attentions) + 1)}
        shapes[f"{layer}.0.SelfAttention.relative_attention_bias"] = [32, config["num_heads"]]
        shapes[f"{stack}.final_layer_norm"] = [width]
    return shapes


def random_t5(session: Session) -> Path:
    """A Hugging Face folder with a tiny, untrained T5, and the subword model of the CPU's run."""
    folder = session.folder / "t5"
    if folder.exists():
        return folder
    short_run(session, "cpu")
    session.onmt("convert -model cpu -format ctranslate2 -output pieces")
    folder.mkdir()
    (session.folder / "pieces/source.spm").rename(folder / "spiece.model")
    tokens = {"pad_token": "<blank>", "eos_token": "</s>", "unk_token": "<unk>", "extra_ids": 0}
    (folder / "tokenizer_config.json").write_text(json.dumps(tokens))
    config = {"vocab_size": 512, "d_model": 32, "num_heads": 2, "d_kv": 16, "d_ff": 48}
    rest = {"model_type": "t5", "num_layers": 1, "feed_forward_proj": "gated-gelu"}
    ids = {"pad_token_id": 1, "decoder_start_token_id": 1, "eos_token_id": 3}
    (folder / "config.json").write_text(json.dumps({**config, **rest, **ids}))

    draw = random.Random(1)
    header, values = {}, array.array("f")
    for name, shape in t5_shapes(config).items():
        start = 4 * len(values)
        if len(shape) == 1:
            values.extend([1] * shape[0])
        else:
            spread = 1 if name == "shared" else 0.5 / shape[1] ** 0.5
            values.extend(draw.gauss(0, spread) for _ in range(shape[0] * shape[1]))
        offsets = [start, 4 * len(values)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    contents = struct.pack("<Q", len(text)) + text + values.tobytes()
    (folder / "model.safetensors").write_bytes(contents)
    return folder


def fine_tune_t5(session: Session, name: str, device: str) -> list[float]:
    recipe = f"""-seed 1 -optim adafactor -decay_method none -learning_rate 0.003 -report_every 1
        -batch_type sents -batch_size 8 -batch_size_multiple 8 -threads 1 -save_model {name}
        -train_steps {session.short_steps} {device} -train_from"""
    ended = session.onmt("train", *SAMPLE_TEXT, recipe, random_t5(session))
    if device:
        has_bf16 = "bf16" in session.card["tensor_cores"]
        expect_tuned_path(session, ended, half="bf16" if has_bf16 else None)
    return losses_of(session.folder / name)


def recipes(session: Session) -> None:
    card = f"-gpuid {session.card['gpuid']}"
    on_card, on_cpu = fine_tune_t5(session, "t5-gpu", card), fine_tune_t5(session, "t5-cpu", "")
    expect_close(session, on_card, on_cpu, "T5 with Adafactor follows the CPU's loss")
    for name, options in (
        ("LoRA with R-Drop", f"{ADAM} -lora_layers all -lora_dropout 0.1 -rdrop_alpha 1"),
        ("Muon", f"{ADAM} -optim muon"),
    ):
        run = name.split()[0]
        on_card = short_run(session, f"{run}-gpu", f"{options} {card}")
        on_cpu = short_run(session, f"{run}-cpu", options)
        expect_close(session, on_card, on_cpu, f"{name} follows the CPU's loss")
    if len(session.cards) < 2:
        session.say("There is one card, so the optimiser is not sharded.")
        return
    pair = f"-gpuid {session.cards[0]['gpuid']},{session.cards[1]['gpuid']}"
    expect_close(
        session,
        short_run(session, "sharded", f"{ADAM} {pair} -shard_optimizer true"),
        short_run(session, "unsharded", f"{ADAM} -accum_count 2"),
        "a sharded optimiser on two cards follows the CPU's loss",
    )


def sample_lines(session: Session) -> list[str]:
    lines = (SAMPLE / "test.en").read_text(encoding="utf-8").splitlines()
    return lines[: 4 if session.options.rehearse else 50]


def with_tag(line: str) -> str:
    first, second, rest = f"{line} ".split(" ", 2)
    return f"{first} <b>{second}</b> {rest}"


def searches(session: Session) -> None:
    """In fp32 the words must be the CPU's too. A few lines may differ, after a near tie."""
    card = f"-gpuid {session.card['gpuid']} -precision fp32"
    lines = sample_lines(session)
    for name, text in (("plain.txt", lines), ("tagged.txt", map(with_tag, lines))):
        (session.folder / name).write_text("\n".join(text) + "\n", encoding="utf-8")
    random_t5(session)
    text_options = ("-src", SAMPLE / "train.en", "-tgt", SAMPLE / "train.de")
    session.onmt("shortlist -model cpu -common_words 20 -output listed.safetensors", *text_options)

    def translations(options: str) -> list[tuple[str, float]]:
        length = 5 if session.options.rehearse else 20
        search = (
            f"-src plain.txt -with_score -beam_size 3 -min_length {length} -max_length {length}"
        )
        output = session.onmt("translate", search, options).out.splitlines()
        return [(line.rsplit("\t", 1)[0], float(line.rsplit("\t", 1)[1])) for line in output]

    for name, options in (
        ("a shortlist", "-model listed.safetensors"),
        ("top-p sampling", "-model cpu -random_sampling_topp 0.9 -seed 1"),
        # The penalty puts the weights into the score. Tags alone can land rightly by chance.
        ("attention weights", f"-model cpu {TAGS} -coverage_penalty wu -beta 0.5"),
        ("T5", "-model t5"),
    ):
        found, expected = translations(f"{options} {card}"), translations(f"{options} -threads 1")
        same = sum(
            ours[0] == theirs[0] and abs(ours[1] - theirs[1]) <= SCORE_TOLERANCE
            for ours, theirs in zip(found, expected)  # noqa: B905
        )
        holds = len(found) == len(lines) and same >= 0.9 * len(lines)
        session.expect(holds, f"with {name}, {same} of {len(lines)} lines are the CPU's")


def server(session: Session) -> None:
    """Two models share the card. One translates while the other is loaded and unloaded."""
    session.require_gpu()
    short_run(session, "cpu")
    lines = sample_lines(session)
    search = {"beam_size": 3, "max_length": 5 if session.options.rehearse else 20}
    models = [{"model": "cpu", "opt": {"gpu": gpu, **search}} for gpu in (-1, 0, 0)]
    config = session.folder / "server.json"
    config.write_text(json.dumps({"models_root": str(session.folder), "models": models}))
    command = words([session.program, "serve -port 0 -threads 1 -m", config])
    env = {"LD_LIBRARY_PATH": pip_library_path(), **session.on_card()}
    # The server is ended first, which frees a thread that still waits for it.
    with session.time_limit(), ThreadPoolExecutor(1) as pool, Server(command, env=env) as served:

        def scores(model: int, count: int) -> list[float]:
            request = [{"id": model, "src": line} for line in lines[:count]]
            reply = served("/translator/translate", request).json
            return [] if "error" in reply else [line["pred_score"] for line in reply[0]]

        def reload() -> bool:
            return bool(scores(2, 1)) and served("/translator/unload_model/2").status == 200

        expected = scores(0, len(lines))
        reloads = [pool.submit(reload) for _ in range(3)]
        # Requests of growing size need new graphs, so that captures coincide with the unloading.
        for count in range(1, len(lines) + 1):
            found = scores(1, count)
        reloaded = all(done.result() for done in reloads)
        close = sum(abs(a - b) <= SCORE_TOLERANCE for a, b in zip(found, expected))  # noqa: B905
        session.expect(close >= 0.9 * len(lines), f"{close} of {len(lines)} have the CPU's score")
        undisturbed = reloaded and "without CUDA graphs" not in served.log
        session.expect(undisturbed, "unloading a model leaves the other one its graphs")
        session.expect(served.stop() == 0, "the server stops cleanly")
        if session.failures:
            session.quote("\n".join(served.log.splitlines()[-40:]))
