"""The steps that measure. A target is shown beside its figure and fails no step."""

from __future__ import annotations

import importlib.util
import itertools
import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


def bench(session: Session, shape: Shape, cards: int = 1) -> dict[str, Any]:
    key = f"{shape.name} on {cards}"
    if key not in session.benches:
        tokens = tokens_per_card(session, shape) * cards
        stem = corpus_for(session, shape).name
        session.benches[key] = session.onmt_json(
            f"""bench -preset base -seed 1 -model_dtype fp16 -dropout 0.1 -average_decay 0
            -train_src {stem}.src -train_tgt {stem}.tgt -src_vocab {stem}.vocab
            -src_vocab_size {shape.words} -layers {shape.layers} -hidden_size {shape.width}
            -heads {shape.heads} -transformer_ff {shape.feed_forward} -tokens_per_update {tokens}
            -budget {0.2 if session.options.rehearse else 5}s -gpuid""",
            *(card["gpuid"] for card in session.cards[:cards]),
        )
    return session.benches[key]


def speed_table(session: Session) -> None:
    session.require_gpu()
    session.say("`onmt bench` in fp16. The target for big on an H100 is 320,000 target tokens/s.")
    add_row = session.table(
        "Model", "Target tokens/s", "TFLOP/s", "Of a square GEMM's", "On Tensor Cores", "Peak MiB"
    )
    for shape in shapes(session):
        result = bench(session, shape)
        add_row(
            shape.name,
            f"{result['tgt_tokens_per_s']:,.0f}",
            f"{result['gemm_flops_per_s'] / 1e12:.1f}",
            f"{result['gemm_flops_per_s'] / result['measured_gemm_flops_per_s']:.0%}",
            f"{result['tensor_core_share']:.1%}",
            result["peak_bytes"] >> 20,
        )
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
        rate = bench(session, shape, cards)["tgt_tokens_per_s"]
        add_row(cards, f"{rate:,.0f}", f"{rate / alone:.2f}x")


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
    largest_first = shapes(session)[::-1]
    runs = {shape.name: {"eager": baseline(shape, "eager")} for shape in largest_first}
    ours = {shape.name: bench(session, shape) for shape in largest_first}
    try:
        for shape in largest_first:
            runs[shape.name]["compiled"] = baseline(shape, "compiled")
    except Failed as reason:
        session.say(f"A ratio without a compiled figure is only an upper bound: {reason}.")
    session.say("Target tokens/s. The target for memory is at most 60% of PyTorch's.")
    add_row = session.table("Model", "onmt", "Eager", "Compiled", "Ratio", "H100 target", "Memory")
    for shape in largest_first:
        mine, theirs = ours[shape.name], runs[shape.name]
        best = max(theirs.values(), key=lambda run: run["tgt_tokens_per_s"])
        results = (mine, theirs["eager"], theirs.get("compiled"))
        bound = "" if "compiled" in theirs else "at most "
        add_row(
            shape.name,
            *(f"{run['tgt_tokens_per_s']:,.0f}" if run else "not run" for run in results),
            f"{bound}{mine['tgt_tokens_per_s'] / best['tgt_tokens_per_s']:.2f}x",
            f"{shape.target_ratio}x",
            f"{mine['peak_bytes'] / best['peak_bytes']:.0%}",
        )


def translation(session: Session) -> None:
    gpuid = session.card["gpuid"]
    if session.model is None:
        raise Skipped("it needs the model of the step training or multi30k")
    model, source = session.model
    count, longest = (8, 3) if session.options.rehearse else (20000, 100)
    lines = itertools.cycle(source.read_text(encoding="utf-8").splitlines(keepends=True))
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
    session.quote(session.python(TOOLS / "translate-benchmark", model, "many.txt", where))
