"""Builds a small model of each translation family with transformers, in its published layout.

The weights are random, and large enough that every input gets its own output.
"""

import io
import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Direction:
    """English to German, as onmt and as transformers are told it."""

    options: tuple[str, ...] = ("-src_lang", "en", "-tgt_lang", "de")
    source: str = ""
    target: str = ""
    prefix: str = ""

    def peer(self, folder: Path):
        from lib.transformers_peer import TransformersPeer

        return TransformersPeer(folder, self.source, self.target, self.prefix)


DIRECTIONS = {
    "nllb": Direction(source="eng_Latn", target="deu_Latn"),
    "m2m": Direction(source="en", target="de"),
    "mbart": Direction(source="en_XX", target="de_DE"),
    "t5": Direction(prefix="translate English to German: "),
    "mt5": Direction(options=()),
    "madlad": Direction(prefix="<2de> "),
}


def learn_pieces(sample: Path, path: Path, kind: str, **settings) -> list[str]:
    import sentencepiece

    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        input=[sample / "train.en", sample / "train.de"],
        model_writer=written,
        model_type=kind,
        vocab_size=200,
        hard_vocab_limit=False,
        minloglevel=2,
        num_threads=1,
        **settings,
    )
    path.write_bytes(written.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    return [pieces.id_to_piece(index) for index in range(len(pieces))]


def t5_parts(folder: Path, sample: Path, family: str) -> tuple:
    """No size is a multiple of 8, and the heads are together wider or narrower than the model."""
    import transformers

    path = folder / "spiece.model"
    sizes = {"d_model": 36, "d_ff": 50, "num_heads": 3, "num_layers": 2, "num_decoder_layers": 3}
    sizes |= {"relative_attention_num_buckets": 12, "relative_attention_max_distance": 20}
    if family == "madlad":
        learn_pieces(sample, path, "unigram", user_defined_symbols=["<2de>", "<2fr>", "<2zh_Hant>"])
        tokenizer = transformers.T5TokenizerFast(str(path), extra_ids=0, pad_token="<s>")
        sizes |= {"decoder_start_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
        sizes |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
        return tokenizer, transformers.T5Config(vocab_size=len(tokenizer), d_kv=20, **sizes)
    learn_pieces(sample, path, "unigram", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    tokenizer = transformers.T5TokenizerFast(str(path), extra_ids=5 if family == "t5" else 0)
    sizes |= {"vocab_size": len(tokenizer) + 3, "d_kv": 10, "decoder_start_token_id": 0}
    if family == "mt5":
        return tokenizer, transformers.MT5Config(**sizes)
    tasks = {
        f"translation_en_to_{code}": {"prefix": f"translate English to {name}: ", "num_beams": 3}
        for code, name in (("de", "German"), ("fr", "French"))
    }
    return tokenizer, transformers.T5Config(task_specific_params=tasks, **sizes)


def fairseq_parts(folder: Path, sample: Path, family: str, pieces_file: Path | None) -> tuple:
    import transformers

    path = pieces_file or folder / "sentencepiece.bpe.model"
    sizes = {"d_model": 36, "init_std": 0.3, "scale_embedding": True, "decoder_start_token_id": 2}
    for stack in ("encoder", "decoder"):
        sizes |= {f"{stack}_layers": 2, f"{stack}_attention_heads": 3, f"{stack}_ffn_dim": 50}
    if family == "mbart":
        if not pieces_file:
            learn_pieces(sample, path, "unigram")
        tokenizer = transformers.MBart50TokenizerFast(str(path))
        sizes |= {"max_position_embeddings": 110}
        return tokenizer, transformers.MBartConfig(vocab_size=len(tokenizer), **sizes)
    pieces = learn_pieces(sample, path, "bpe")
    if family == "nllb":
        tokenizer = transformers.NllbTokenizerFast(str(path))
        return tokenizer, transformers.M2M100Config(vocab_size=len(tokenizer) + 2, **sizes)
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces[3:])]
    (folder / "vocab.json").write_text(json.dumps({token: id_ for id_, token in enumerate(tokens)}))
    tokenizer = transformers.M2M100Tokenizer(str(folder / "vocab.json"), str(path))
    return tokenizer, transformers.M2M100Config(vocab_size=len(tokens) + 108, **sizes)


def build_family_folder(
    folder: Path, sample: Path, family: str, pieces_file: Path | None = None
) -> None:
    """NLLB gets shards of pytorch_model.bin, MADLAD shards of safetensors, and M2M-100 one .bin."""
    import torch
    import transformers

    if family in ("t5", "mt5", "madlad"):
        tokenizer, config = t5_parts(folder, sample, family)
    else:
        tokenizer, config = fairseq_parts(folder, sample, family, pieces_file)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(1)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.dim() == 1:
                parameter += 0.1 * torch.randn_like(parameter)
            elif name.endswith(("relative_attention_bias.weight", ".q.weight", ".o.weight")):
                parameter *= 4
            elif name == "model.shared.weight":  # or each token would predict itself
                parameter /= 4
        if family == "mbart":
            model.final_logits_bias += 0.1 * torch.randn_like(model.final_logits_bias)
    model.save_pretrained(
        folder,
        safe_serialization=family not in ("nllb", "m2m"),
        max_shard_size="100KB" if family in ("nllb", "madlad") else "1GB",
    )


def edit_json(path: Path, **changes) -> None:
    settings = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(settings | changes))
