"""Builds a small MarianMT model with transformers, in the layout of the OPUS-MT models."""

import io
import json
from pathlib import Path

import sentencepiece
import torch
from transformers import MarianConfig, MarianMTModel, MarianTokenizer

LANGUAGE_TAG = ">>deu<<"


def learn_pieces(text: Path, model: Path) -> list[str]:
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        input=text, model_writer=written, model_type="bpe", vocab_size=200, minloglevel=2
    )
    model.write_bytes(written.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    return sorted(pieces.id_to_piece(index) for index in range(3, len(pieces)))


def write_vocabulary(pieces: list[str], path: Path) -> int:
    tokens = ["</s>", "<unk>", *dict.fromkeys(pieces), LANGUAGE_TAG, "<pad>"]
    path.write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    return len(tokens)


def build_marian_folder(folder: Path, sample: Path, separate: bool = False) -> None:
    """The weights are random, and large enough that every input gets its own output.

    With `separate`, the sides have their own vocabularies and the weights are in pytorch_model.bin.
    """
    source = learn_pieces(sample / "train.en", folder / "source.spm")
    target = learn_pieces(sample / "train.de", folder / "target.spm")
    size = write_vocabulary(source if separate else source + target, folder / "vocab.json")
    if separate:
        assert write_vocabulary(target, folder / "target_vocab.json") == size
    MarianTokenizer(
        *(str(folder / name) for name in ("source.spm", "target.spm", "vocab.json")),
        target_vocab_file=str(folder / "target_vocab.json") if separate else None,
        separate_vocabs=separate,
    ).save_pretrained(folder)

    torch.manual_seed(1)
    pad = size - 1
    model = MarianMTModel(
        MarianConfig(
            vocab_size=size,
            d_model=36,
            encoder_layers=2,
            decoder_layers=2,
            encoder_attention_heads=3,
            decoder_attention_heads=3,
            encoder_ffn_dim=50,
            decoder_ffn_dim=50,
            activation_function="relu" if separate else "swish",
            scale_embedding=True,
            share_encoder_decoder_embeddings=not separate,
            max_position_embeddings=512,
            pad_token_id=pad,
            decoder_start_token_id=pad,
            init_std=0.3,
        )
    )
    with torch.no_grad():
        for parameter in [*model.parameters(), model.final_logits_bias[0]]:
            if parameter.dim() == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    model.generation_config.update(bad_words_ids=[[pad]], num_beams=4, max_length=40)
    model.generation_config._from_model_config = False
    model.save_pretrained(folder, safe_serialization=not separate)
