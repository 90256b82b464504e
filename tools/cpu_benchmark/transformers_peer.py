"""Fine-tunes T5 with transformers as onmt's configuration says, and reports as onmt does.

It has onmt's micro-batches: pairs sorted by length, and as many tokens at a time.
"""

import json
import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

PREFIX = "translate English to German: "
IGNORED = -100

Pair = tuple[list[int], list[int]]


def micro_batches(pairs: list[Pair], tokens: int) -> Iterator[list[Pair]]:
    batches: list[list[Pair]] = [[]]
    for pair in sorted(pairs, key=lambda pair: (len(pair[1]), len(pair[0]))):
        if (len(batches[-1]) + 1) * max(map(len, pair)) > tokens:
            batches.append([])
        batches[-1].append(pair)
    while True:
        random.shuffle(batches)
        yield from filter(None, batches)


def padded(rows: list[list[int]], value: int) -> torch.Tensor:
    longest = max(map(len, rows))
    return torch.tensor([row + [value] * (longest - len(row)) for row in rows])


def main() -> None:
    config = json.loads(Path(sys.argv[1]).read_text())
    random.seed(config["seed"])
    tokenizer = AutoTokenizer.from_pretrained(config["train_from"])
    model = AutoModelForSeq2SeqLM.from_pretrained(
        config["train_from"], dropout_rate=config["dropout"][0], use_cache=False
    ).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, foreach=False)
    sources, targets = (
        Path(config[side]).read_text(encoding="utf-8").split("\n")[:-1]
        for side in ("train_src", "train_tgt")
    )
    source_ids = tokenizer([PREFIX + line for line in sources]).input_ids
    pairs = list(zip(source_ids, tokenizer(targets).input_ids, strict=True))
    batches = micro_batches(pairs, config["micro_batch_tokens"])
    start, source_tokens, target_tokens = time.perf_counter(), 0, 0
    for step in range(1, config["train_steps"] + 1):
        goal = target_tokens + config["tokens_per_update"]
        while target_tokens < goal:
            batch = next(batches)
            source = padded([pair[0] for pair in batch], tokenizer.pad_token_id)
            labels = padded([pair[1] for pair in batch], IGNORED)
            mask = source != tokenizer.pad_token_id
            model(input_ids=source, attention_mask=mask, labels=labels).loss.backward()
            source_tokens += int(mask.sum())
            target_tokens += int((labels != IGNORED).sum())
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        if step % config["report_every"] == 0:
            seconds = time.perf_counter() - start
            print(f"{source_tokens / seconds:.0f}/{target_tokens / seconds:.0f} tok/s", flush=True)
            start, source_tokens, target_tokens = time.perf_counter(), 0, 0


if __name__ == "__main__":
    main()
