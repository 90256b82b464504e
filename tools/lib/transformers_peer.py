"""What transformers and CTranslate2 do with a Hugging Face translation model, for comparisons."""

import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer


def choose_languages(tokenizer: Any, source: str, target: str) -> None:
    """Also those that onmt has added, as docs/guides/new-language.md shows."""
    for code in (source, target) if hasattr(tokenizer, "lang_code_to_token") else ():
        token = tokenizer.lang_code_to_token[code] = f"__{code}__"
        tokenizer.lang_token_to_id[token] = tokenizer.convert_tokens_to_ids(token)
    tokenizer.src_lang, tokenizer.tgt_lang = source, target


class TransformersPeer:
    """A folder, told its languages in the model's own codes or by a prefix of the source."""

    def __init__(self, folder: Path, source: str = "", target: str = "", prefix: str = "") -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        if target:
            choose_languages(self.tokenizer, source, target)
        self.model, loading = AutoModelForSeq2SeqLM.from_pretrained(
            folder, output_loading_info=True
        )
        # The published t5-small has a bias for its cross-attention, which nothing reads.
        unexpected = [key for key in loading["unexpected_keys"] if "EncDec" not in key]
        if loading["missing_keys"] or unexpected:
            raise ValueError(f"{folder} does not fit its configuration: {loading}")
        self.prefix = prefix
        self.target_start: list[int] = self.target_ids([""])[0][:-1]

    def source_ids(self, sources: list[str]) -> list[list[int]]:
        return self.tokenizer([self.prefix + line for line in sources]).input_ids

    def target_ids(self, targets: list[str]) -> list[list[int]]:
        """With the end token."""
        return self.tokenizer(text_target=targets).input_ids

    def batch(self, sources: list[str], targets: list[str] | None = None) -> Any:
        lines = [self.prefix + line for line in sources]
        batch = self.tokenizer(lines, text_target=targets, padding=True, return_tensors="pt")
        if targets is not None:
            batch["labels"][batch["labels"] == self.tokenizer.pad_token_id] = -100
        return batch

    @torch.no_grad()
    def scores(self, sources: list[str], targets: list[str]) -> list[float]:
        batch = self.batch(sources, targets)
        logits, labels = self.model(**batch).logits.flatten(0, 1), batch["labels"]
        losses = torch.nn.functional.cross_entropy(logits, labels.flatten(), reduction="none")
        return (-losses.view_as(labels).double().sum(1)).tolist()

    @torch.no_grad()
    def greedy(self, sources: list[str], length: int) -> list[str]:
        """At least one token and at most `length`, besides the forced language token."""
        forced = len(self.target_start)
        ids = self.model.generate(
            **self.batch(sources),
            num_beams=1,
            min_new_tokens=forced + 1,
            max_new_tokens=forced + length,
            forced_bos_token_id=self.target_start[0] if forced else None,
            forced_eos_token_id=None,
        )
        return self.text(ids[:, 1:].tolist())

    def text(self, outputs: list[list[int]]) -> list[str]:
        known = [[id_ for id_ in ids if id_ < len(self.tokenizer)] for ids in outputs]
        return self.tokenizer.batch_decode(known, skip_special_tokens=True)

    def ctranslate2_greedy(self, export: Path, sources: list[str], length: int) -> list[str]:
        import ctranslate2

        spell = self.tokenizer.convert_ids_to_tokens
        appends_end = json.loads((export / "config.json").read_text())["add_source_eos"]
        results = ctranslate2.Translator(str(export), intra_threads=1).translate_batch(
            [spell(ids[:-1] if appends_end else ids) for ids in self.source_ids(sources)],
            max_batch_size=32,
            target_prefix=[spell(self.target_start)] * len(sources),
            beam_size=1,
            min_decoding_length=len(self.target_start) + 1,
            max_decoding_length=len(self.target_start) + length,
        )
        return self.text([self.tokenizer.convert_tokens_to_ids(r.hypotheses[0]) for r in results])

    def train(self, sources: list[str], targets: list[str], steps: int, rate: float) -> list[float]:
        """Adam on one batch without dropout, as in `update_options`. Returns the losses."""
        optimizer = torch.optim.Adam(self.model.parameters(), rate, (0.9, 0.98), eps=1e-5)
        batch = self.batch(sources, targets)
        # `-normalization tokens` divides by the tokens without the end tokens, as OpenNMT-py does.
        tokens = (batch["labels"] >= 0).sum()
        weight = tokens / (tokens - len(targets))
        losses = []
        for _ in range(steps):
            loss = self.model(**batch).loss
            optimizer.zero_grad()
            (weight * loss).backward()
            optimizer.step()
            losses.append(loss.item())
        return losses


def update_options(pairs: int, steps: int, rate: float) -> list[str]:
    return (
        f"-preset none -reset_optim all -optim adam -learning_rate {rate} -decay_method none "
        "-adam_beta1 0.9 -adam_beta2 0.98 -adam_eps 1e-5 -max_grad_norm 0 -label_smoothing 0 "
        "-dropout 0 -attention_dropout 0 -activation_dropout 0 -normalization tokens "
        f"-batch_type sents -batch_size {pairs} -train_steps {steps} -report_every 1"
    ).split()
