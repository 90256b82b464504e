"""Configs of the kinds that OpenNMT-py documents run under its command names, at a tiny size."""

import re

import pytest
import yaml

TRANSFORMER = {
    "encoder_type": "transformer",
    "decoder_type": "transformer",
    "position_encoding": True,
    "enc_layers": 1,
    "dec_layers": 1,
    "heads": 2,
    "hidden_size": 16,
    "word_vec_size": 16,
    "transformer_ff": 32,
    "dropout_steps": [0],
    "dropout": [0.1],
    "attention_dropout": [0.1],
    "param_init": 0,
    "param_init_glorot": True,
    "model_dtype": "fp16",
    "optim": "adam",
    "adam_beta2": 0.998,
    "decay_method": "noam",
    "learning_rate": 2,
    "warmup_steps": 40,
    "max_grad_norm": 0,
    "label_smoothing": 0.1,
    "normalization": "tokens",
    "batch_type": "tokens",
    "batch_size": 160,
    "valid_batch_size": 128,
    "accum_count": [2],
    "accum_steps": [0],
    "bucket_size": 1024,
    "num_workers": 2,
    "save_data": "run/data",
    "save_model": "run/model",
    "src_vocab": "run/vocab.src",
    "tgt_vocab": "run/vocab.tgt",
    "train_steps": 20,
    "valid_steps": 10,
    "report_every": 10,
    "save_checkpoint_steps": 10,
    "seed": 1,
}

# Text that is already in subwords, one vocabulary, tied weights and Apex's optimiser.
PRESEGMENTED = {
    "overwrite": True,
    "n_sample": 0,
    "share_vocab": True,
    "tgt_vocab": "run/vocab.src",
    "src_vocab_size": 200,
    "tgt_vocab_size": 200,
    "vocab_size_multiple": 8,
    "src_words_min_frequency": 2,
    "tgt_words_min_frequency": 2,
    "src_seq_length": 96,
    "tgt_seq_length": 96,
    "share_embeddings": True,
    "share_decoder_embeddings": True,
    "optim": "fusedadam",
    "keep_checkpoint": 50,
    "average_decay": 0,
    "prefetch_factor": 400,
    "batch_size_multiple": 8,
}

# Subwords on the fly. The FAQ's example has the two sampling keys, which OpenNMT-py ignores.
ON_THE_FLY = {
    f"{side}_{name}": value
    for side in ("src", "tgt")
    for name, value in {
        "subword_type": "sentencepiece",
        "subword_model": "pieces.model",
        "onmttok_kwargs": "{'mode': 'none', 'spacer_annotate': True}",
    }.items()
} | {"subword_nbest": 20, "subword_alpha": 0.1}


def corpus(folder, sample, name, count, **keys):
    for language in "en", "de":
        lines = (sample / f"{name}.{language}").read_text().splitlines(keepends=True)
        (folder / f"{name}.{language}").write_text("".join(lines[:count]))
    return {"path_src": f"{name}.en", "path_tgt": f"{name}.de", **keys}


def write_config(folder, sample, recipe, **changes):
    valid = corpus(folder, sample, "valid", 8)
    if recipe == "presegmented":
        options = PRESEGMENTED | {"data": {"one": corpus(folder, sample, "train", 300)}}
    else:
        import sentencepiece

        sentencepiece.SentencePieceTrainer.train(
            input=[sample / "valid.en", sample / "valid.de"],
            model_prefix=folder / "pieces",
            vocab_size=150,
            minloglevel=2,
            num_threads=1,
        )
        valid["transforms"] = ["onmt_tokenize"]
        plain = corpus(folder, sample, "train", 300, transforms=["onmt_tokenize"], weight=7)
        tagged = plain | {"transforms": ["onmt_tokenize", "prefix", "filtertoolong"], "weight": 3}
        tagged |= {"src_prefix": "__from__", "tgt_prefix": "__to__"}
        options = ON_THE_FLY | {"data": {"one": plain, "two": tagged}}
    options["data"]["valid"] = valid
    (folder / "config.yaml").write_text(yaml.safe_dump(TRANSFORMER | options | changes))


def validation_perplexities(log):
    return [float(value) for value in re.findall(r"Validation perplexity: (\S+)", log)]


@pytest.mark.parametrize("recipe", ["presegmented", "on_the_fly"])
def test_a_documented_recipe_runs(program, sample, tmp_path, recipe):
    write_config(tmp_path, sample, recipe)
    program("onmt_build_vocab")("--config", "config.yaml", "--n_sample", -1)
    log = program("onmt_train")("--config", "config.yaml", "-threads", 1).stderr
    first, second = validation_perplexities(log)
    assert second < first
    program("onmt_translate")(
        *["--model", "run/model_step_20.pt", "--src", "valid.en", "--beam_size", 5],
        *["--batch_size", 4096, "--batch_type", "tokens", "-threads", 1],
    )
    translations = (tmp_path / "pred.txt").read_text()
    assert len(translations.splitlines()) == 8
    assert "▁" not in translations


def test_a_documented_recipe_runs_on_its_four_cards(onmt, vgpu, sample, tmp_path):
    steps = {"train_steps": 2, "valid_steps": 1, "warmup_steps": 4}
    write_config(tmp_path, sample, "presegmented", world_size=4, gpu_ranks=[0, 1, 2, 3], **steps)
    onmt("build-vocab", "-config", "config.yaml", "-n_sample", -1)
    log = vgpu("train", "-config", "config.yaml", env={"ONMT_VGPU_DEVICES": 4}).stderr
    assert "Starting training on GPU: [0, 1, 2, 3]" in log
    assert len(validation_perplexities(log)) == 2
