"""The steps at real sizes. A slow figure fails no step, but one from wrong work does."""

from __future__ import annotations

import importlib.util
import itertools
import json
import math
import random
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_check.correctness import expect_tuned_path
from gpu_check.layout import TOOLS
from gpu_check.session import Failed, Session, Skipped


@dataclass
class Shape:
    name: str
    layers: int
    width: int
    heads: int
    feed_forward: int
    words: int  # the vocabulary, with its four special tokens
    tokens: int  # target tokens per update and card
    target_ratio: float  # to PyTorch on an H100


SHAPES = [
    Shape("tiny", 4, 128, 4, 256, 8000, 4096, 5),
    Shape("base", 6, 512, 8, 2048, 32000, 16384, 2),
    Shape("big", 6, 1024, 16, 4096, 32000, 16384, 1.5),
]
TOY = Shape("toy", 1, 16, 2, 16, 64, 64, 1)


def shapes(session: Session) -> list[Shape]:
    return [TOY] if session.options.rehearse else SHAPES


def tokens_per_card(session: Session, shape: Shape) -> int:
    """Halved on a small card, where PyTorch would run out of memory."""
    small = session.card["total_bytes"] < 30 << 30 and shape.tokens > 4096
    return shape.tokens // 2 if small else shape.tokens


def corpus_for(session: Session, shape: Shape) -> Path:
    """The stem of STEM.{src,tgt,vocab}: random words in sentences with lengths like WMT's."""
    stem = session.folder / f"words{shape.words}"
    if stem.with_suffix(".vocab").exists():
        return stem
    draw = random.Random(1)
    vocabulary = [f"w{rank}" for rank in range(shape.words - 4)]
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, shape.words)))[: len(vocabulary)]
    lengths = [draw.lognormvariate(3.2, 0.5) for _ in range(shape.tokens * 3)]
    for side in (".src", ".tgt"):
        counts = (min(max(round(length * draw.gauss(1, 0.1)), 1), 200) for length in lengths)
        lines = (" ".join(draw.choices(vocabulary, cum_weights=zipf, k=k)) for k in counts)
        stem.with_suffix(side).write_text("\n".join(lines) + "\n")
    stem.with_suffix(".vocab").write_text("".join(f"{word}\t1\n" for word in vocabulary))
    return stem


def recipe(session: Session, shape: Shape, cards: int = 1) -> str:
    stem = corpus_for(session, shape).name
    gpuids = ",".join(str(card["gpuid"]) for card in session.cards[:cards])
    return f"""-preset base -seed 1 -dropout 0.1 -average_decay 0 -gpuid {gpuids}
        -train_src {stem}.src -train_tgt {stem}.tgt -src_vocab {stem}.vocab
        -src_vocab_size {shape.words} -layers {shape.layers} -hidden_size {shape.width}
        -heads {shape.heads} -transformer_ff {shape.feed_forward}
        -tokens_per_update {tokens_per_card(session, shape) * cards}"""


def measure(session: Session, name: str, options: str) -> dict[str, Any]:
    """The result of `onmt bench`, if it timed real training on the fast path."""
    budget = "-budget 0.2s" if session.options.rehearse else "-budget 5s"
    result: dict[str, Any] = session.onmt_json("bench", options, budget)
    first, last = result["first_xent"] or math.nan, result["xent"] or math.nan
    faults = {
        f"its loss went from {first:.2f} to {last:.2f}": not 0 < last < 1.2 * first,
        "it skipped updates": result["skipped_updates"] > result["updates"] / 10,
        "its gradients were not scaled": result["dtype"] == "fp16" and result["loss_scale"] <= 1,
        "its GEMMs left the Tensor Cores": result["tensor_core_share"] < 0.99,
        "it recorded no graph": result["graphs_recorded"] == 0,
    }
    if found := [fault for fault, holds in faults.items() if holds]:
        raise Failed(f"the speed of {name} would mislead: {', and '.join(found)}")
    return result


def bench(session: Session, shape: Shape, cards: int = 1) -> dict[str, Any]:
    name = f"{shape.name} on {cards} card(s)"
    if name not in session.benches:
        session.benches[name] = measure(session, name, recipe(session, shape, cards))
    return session.benches[name]


def train_once(session: Session, name: str, options: str) -> None:
    one_update = f"-train_steps 1 -keep_checkpoint 0 -save_model {name}"
    expect_tuned_path(session, session.onmt("train", options, one_update))


def real_sizes(session: Session) -> None:
    """The self-check of each model, which holds its GEMMs to known answers at their real sizes."""
    session.require_gpu()
    for shape in shapes(session)[::-1]:
        session.say(f"{shape.name}:")
        train_once(session, shape.name, recipe(session, shape))


def tuning(session: Session) -> None:
    session.require_gpu()
    shape = shapes(session)[-1]
    before = bench(session, shape)["tgt_tokens_per_s"]
    # Only the GEMMs, unless there is time for whole trials too.
    spare = session.planned_end - time.monotonic() - 35
    budget = 0.1 if session.options.rehearse else max(spare, 1)
    command = ("tune", recipe(session, shape), f"-budget {budget:.1f}s -tuned_config tuned.yaml")
    timed = re.search(r"Timed [1-9]\d* kinds of GEMM.*", session.onmt(*command).log)
    session.expect(timed is not None, timed[0] if timed else "tune times the GEMMs")
    session.quote((session.folder / "tuned.yaml").read_text())
    after = measure(session, "the tuned config", "-config tuned.yaml")["tgt_tokens_per_s"]
    session.say(f"Tuned, {shape.name} trains {after:,.0f} target tokens/s: {after / before:.2f}x.")
    train_once(session, "tuned", "-config tuned.yaml")


def speed_table(session: Session) -> None:
    session.require_gpu()
    session.say("`onmt bench` in fp16. The target for big on an H100 is 320,000 target tokens/s.")
    add_row = session.table(
        "Model", "Target tokens/s", "TFLOP/s", "Of a square GEMM's", "On Tensor Cores", "Peak MiB"
    )
    for shape in shapes(session)[::-1]:
        result = bench(session, shape)
        add_row(
            shape.name,
            f"{result['tgt_tokens_per_s']:,.0f}",
            f"{result['gemm_flops_per_s'] / 1e12:.1f}",
            f"{result['gemm_flops_per_s'] / result['measured_gemm_flops_per_s']:.0%}",
            f"{result['tensor_core_share']:.1%}",
            result["peak_bytes"] >> 20,
        )
        session.expect(
            result["graphs_replayed"] > 0 or shape is TOY, f"{shape.name} replays graphs"
        )
    for shape in shapes(session)[::-1]:
        result = bench(session, shape)
        session.say(f"One update of {shape.name}:")
        add_operation = session.table("Operation", "Calls", "ms", "Floor ms", "Bound by")
        for operation in result["operations"]:
            times = (f"{1e3 * operation[name]:.3f}" for name in ("seconds", "floor_seconds"))
            add_operation(operation["name"], operation["calls"], *times, operation["bound_by"])


def scaling(session: Session) -> None:
    session.require_gpu()
    if len(session.cards) < 2:
        raise Skipped("there is one card")
    shape = shapes(session)[-1]
    session.say(f"{shape.name}, with equal tokens per card. The target is 7.5x on 8 cards.")
    add_row = session.table("Cards", "Target tokens/s", "Speed-up")
    alone = bench(session, shape)["tgt_tokens_per_s"]
    for cards in sorted({1, 2, len(session.cards)}):
        result = bench(session, shape, cards)
        rate = result["tgt_tokens_per_s"]
        add_row(cards, f"{rate:,.0f}", f"{rate / alone:.2f}x")
    session.expect(result["devices"] == len(session.cards), "every card took part")


def pytorch(session: Session) -> None:
    def baseline(shape: Shape, mode: str) -> dict[str, Any]:
        output = session.python(
            TOOLS / "gpu_check/pytorch_peer.py",
            f"--device {'cpu' if session.options.rehearse else 'cuda'}",
            f"""--layers {shape.layers} --width {shape.width} --heads {shape.heads}
            --feed-forward {shape.feed_forward} --words {shape.words} --mode {mode}
            --tokens {tokens_per_card(session, shape)} --corpus""",
            corpus_for(session, shape),
        )
        return json.loads(output.splitlines()[-1])

    session.require_gpu()
    session.say("Target tokens/s. The better of PyTorch's two modes is the one to compare with.")
    add_row = session.table("Model", "Mode", "onmt", "PyTorch", "Ratio", "H100 target", "Memory")

    def compare(mode: str) -> None:
        for shape in shapes(session)[::-1]:
            ours, theirs = bench(session, shape), baseline(shape, mode)
            rates = [run["tgt_tokens_per_s"] for run in (ours, theirs)]
            add_row(
                shape.name,
                mode,
                *(f"{rate:,.0f}" for rate in rates),
                f"{rates[0] / rates[1]:.2f}x",
                f"{shape.target_ratio}x",
                f"{ours['peak_bytes'] / theirs['peak_bytes']:.0%}",
            )
            learns = 0 < theirs["xent"] < 1.2 * theirs["first_xent"]
            session.expect(learns, f"PyTorch's loss on {shape.name} stays sound")

    compare("eager")
    try:
        compare("compiled")
    except Failed as reason:
        session.say(f"A ratio without a compiled figure is only an upper bound: {reason}.")


def expect_the_cpus_scores(session: Session, model: Path, lines: list[str], longest: int) -> None:
    """Scores are compared rather than words, since a near tie may fall either way."""
    (session.folder / "few.txt").write_text("".join(lines), encoding="utf-8")

    def scores(device: str) -> list[float]:
        search = f"-src few.txt -beam_size 4 -max_length {longest} -with_score"
        output = session.onmt("translate", device, search, "-model", model).out
        return [float(line.rsplit("\t", 1)[-1]) for line in output.splitlines()]

    expected, found = scores("-threads 1"), scores(f"-gpuid {session.card['gpuid']}")
    close = sum(abs(a - b) <= 0.02 for a, b in zip(found, expected))  # noqa: B905
    holds = len(found) == len(lines) and close >= 0.9 * len(lines)
    session.expect(holds, f"{close} of {len(lines)} translations have the CPU's score")


def translation(session: Session) -> None:
    gpuid = session.card["gpuid"]
    if session.model is None:
        raise Skipped("it needs the model of the step training or multi30k")
    model, source = session.model
    count, longest = (8, 3) if session.options.rehearse else (20000, 100)
    lines = itertools.cycle(source.read_text(encoding="utf-8").splitlines(keepends=True))
    expect_the_cpus_scores(session, model, list(itertools.islice(lines, min(count, 50))), longest)
    for name, size in (("many.txt", count + 1), ("one.txt", 1)):
        (session.folder / name).write_text("".join(itertools.islice(lines, size)), encoding="utf-8")
    session.say(f"fp16 with the model {model.name}, less the time for a file of one line:")
    add_row = session.table("Beam", "Lines/s")
    for beam in (1, 4):
        search = f"-beam_size {beam} -max_length {longest}"
        command = (f"translate -precision fp16 -gpuid {gpuid}", search, "-model", model, "-src")
        start_up, whole = (session.onmt(*command, name).seconds for name in ("one.txt", "many.txt"))
        add_row(beam, f"{count / (whole - start_up if whole > 1.2 * start_up else whole):,.0f}")
    if not all(map(importlib.util.find_spec, ("ctranslate2", "sentencepiece"))):
        session.say("CTranslate2 is not installed, so there is no comparison.")
        return
    session.say("Beside CTranslate2. The target is 1.5x.")
    where = "--gpuid 1"
    if session.options.rehearse:
        where = f"--threads 1 --precisions fp32 --beams 4 --peer-batches 8 --length {longest}"
        where += " --rounds 1"
    session.quote(session.python(TOOLS / "translate-benchmark", model, "many.txt", where))
