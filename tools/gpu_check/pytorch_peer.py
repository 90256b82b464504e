"""Times a well-tuned PyTorch training step of the model that `onmt bench` trains.

It has autocast, joint projections, fused attention, fused Adam, length-sorted batches that are
already on the card, and logits for real tokens only.
"""

from __future__ import annotations

import argparse
import json
import resource
import sys
import time
from pathlib import Path

try:
    import torch
    from torch import Tensor, nn
    from torch.nn import functional
except ImportError:
    print("PyTorch is not installed")
    sys.exit(3)

PAD, START, END, FIRST_WORD = 1, 2, 3, 4
DROPOUT = 0.1
LONGEST = 256
Pair = tuple[list[int], list[int]]


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, cross: bool) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.own = nn.Linear(width, width if cross else 3 * width)
        self.other = nn.Linear(width, 2 * width) if cross else None
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, mask: Tensor | None, memory: Tensor | None = None) -> Tensor:
        """Without a mask it is causal, which also hides the padding at the end of each row."""
        own = self.own(self.norm(x))
        parts = own.chunk(3, -1) if self.other is None else (own, *self.other(memory).chunk(2, -1))
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
        return x + functional.dropout(self.out(mixed.transpose(1, 2).flatten(2)), DROPOUT)


class Layer(nn.Module):
    def __init__(self, shape: argparse.Namespace, decoder: bool) -> None:
        super().__init__()
        self.own = Attention(shape.width, shape.heads, cross=False)
        self.cross = Attention(shape.width, shape.heads, cross=True) if decoder else None
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(shape.width),
            nn.Linear(shape.width, shape.feed_forward),
            nn.ReLU(),
            nn.Linear(shape.feed_forward, shape.width),
            nn.Dropout(DROPOUT),
        )

    def forward(self, x: Tensor, source_mask: Tensor, memory: Tensor | None = None) -> Tensor:
        if self.cross is None:
            x = self.own(x, source_mask)
        else:
            x = self.cross(self.own(x, None), source_mask, memory)
        return x + self.feed_forward(x)


def smoothed_loss(hidden: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
    logits = functional.linear(hidden, weight, bias)
    return functional.cross_entropy(logits, labels, label_smoothing=0.1)


class Transformer(nn.Module):
    def __init__(self, shape: argparse.Namespace) -> None:
        super().__init__()
        self.embedding = nn.Embedding(shape.words, shape.width)
        nn.init.normal_(self.embedding.weight, std=shape.width**-0.5)
        self.bias = nn.Parameter(torch.zeros(shape.words))
        rates = 1e4 ** (-torch.arange(0, shape.width, 2) / shape.width)
        angles = torch.arange(LONGEST)[:, None] * rates
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
        self.encoder = nn.ModuleList(Layer(shape, decoder=False) for _ in range(shape.layers))
        self.decoder = nn.ModuleList(Layer(shape, decoder=True) for _ in range(shape.layers))
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(shape.width), nn.LayerNorm(shape.width)
        self.loss = smoothed_loss

    def compile_parts(self, backend: str) -> None:
        """Equal layers share their code, so this compiles far sooner than the whole model would."""
        for layer in [*self.encoder, *self.decoder]:
            layer.compile(dynamic=True, backend=backend)
        self.loss = torch.compile(smoothed_loss, dynamic=True, backend=backend)

    def embed(self, ids: Tensor) -> Tensor:
        scaled = self.embedding(ids) * self.embedding.embedding_dim**0.5
        return functional.dropout(scaled + self.positions[: ids.shape[1]], DROPOUT)

    def forward(self, source: Tensor, target: Tensor, real: Tensor, labels: Tensor) -> Tensor:
        mask = (source != PAD)[:, None, None, :]
        memory, hidden = self.embed(source), self.embed(target)
        for layer in self.encoder:
            memory = layer(memory, mask)
        memory = self.encoder_norm(memory)
        for layer in self.decoder:
            hidden = layer(hidden, mask, memory)
        hidden = self.decoder_norm(hidden).flatten(0, 1).index_select(0, real)
        return self.loss(hidden, self.embedding.weight, self.bias, labels)


def as_tensors(pairs: list[Pair], device: str) -> list[Tensor]:
    def padded(rows: list[list[int]]) -> Tensor:
        length = max(map(len, rows))
        return torch.tensor([row + [PAD] * (length - len(row)) for row in rows], device=device)

    labels = padded([[*target, END] for _, target in pairs]).flatten()
    real = (labels != PAD).nonzero().flatten()
    sources, targets = [source for source, _ in pairs], [[START, *target] for _, target in pairs]
    return [padded(sources), padded(targets), real, labels[real]]


def read_batches(options: argparse.Namespace, most: int) -> list[list[Tensor]]:
    sources, targets = (
        [[FIRST_WORD + int(word[1:]) for word in line.split()] for line in text.splitlines()]
        for text in (Path(f"{options.corpus}.{side}").read_text() for side in ("src", "tgt"))
    )
    pairs = [(sources[i], targets[i]) for i in range(len(sources))]
    batches: list[list[Pair]] = [[]]
    tokens = 0
    for pair in sorted(pairs, key=lambda pair: max(len(pair[0]), len(pair[1]) + 1)):
        if tokens >= options.tokens and len(batches[-1]) % 8 == 0:
            batches.append([])
            tokens = 0
        batches[-1].append(pair)
        tokens += len(pair[1]) + 1
    # Few, spread evenly over the lengths: cuDNN builds a plan for each shape, in about a second.
    chosen = [batches[(2 * i + 1) * (len(batches) - 1) // (2 * most)] for i in range(most)]
    return [as_tensors(batch, options.device) for batch in chosen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("device", "corpus", "mode"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("layers", "width", "heads", "feed-forward", "words", "tokens"):
        parser.add_argument(f"--{name}", type=int, required=True)
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        print("this PyTorch cannot use the GPU")
        sys.exit(3)

    batches = read_batches(options, 6 if on_gpu else 1)
    with torch.device(options.device):
        model = Transformer(options)
    if options.mode == "compiled":
        # On the CPU it only rehearses, so the graphs are traced and no code is generated.
        model.compile_parts("inductor" if on_gpu else "eager")
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, betas=(0.9, 0.98), fused=on_gpu)
    scaler = torch.cuda.amp.GradScaler(enabled=on_gpu)

    def train(passes: int) -> tuple[float, float]:
        """The first loss and the last. Reading them waits for the card."""
        losses = []
        for batch in batches * passes:
            with torch.autocast("cuda", torch.float16, enabled=on_gpu):
                loss = model(*batch)
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            losses.append(loss.detach())
        return losses[0].item(), losses[-1].item()

    passes = 5 if on_gpu else 1
    first_loss, _ = train(1)
    start = time.perf_counter()
    _, last_loss = train(passes)
    rate = passes * sum(len(batch[-1]) for batch in batches) / (time.perf_counter() - start)
    host_peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak = torch.cuda.max_memory_allocated() if on_gpu else host_peak
    print(
        json.dumps(
            {
                "tgt_tokens_per_s": rate,
                "peak_bytes": peak,
                "first_xent": first_loss,
                "xent": last_loss,
            }
        )
    )


if __name__ == "__main__":
    main()
