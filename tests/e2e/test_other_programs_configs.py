"""Configs with the keys and layout that Argos Train, Locomotive and Eole use, at a tiny size."""

import pytest
import sentencepiece
import yaml
from lib.training_runs import tensor_differences
from option_tables import enter_workplace

CORPORA = """
data:
  corpus_1: {path_src: train.en, path_tgt: train.de, transforms: [sentencepiece, filtertoolong]}
  valid: {path_src: valid.en, path_tgt: valid.de, transforms: [sentencepiece, filtertoolong]}
save_data: samples
src_vocab: pieces.txt
tgt_vocab: pieces.txt
src_vocab_size: 5000
tgt_vocab_size: 5000
share_vocab: True
skip_empty_level: silent
seed: 1
"""
SUBWORDS = {"src_subword_model": "sp.model", "tgt_subword_model": "sp.model"}
SUBWORDS |= {
    f"{side}_subword_{k}": v for side in ("src", "tgt") for k, v in [("nbest", 1), ("alpha", 0.0)]
}
LENGTHS = {"src_seq_length": 150, "tgt_seq_length": 150}
RECIPE = yaml.safe_load("""{
  train_steps: 2, valid_steps: 2, save_checkpoint_steps: 2, early_stopping: 4, world_size: 1,
  gpu_ranks: [0], bucket_size: 32, batch_type: tokens, batch_size: 128, valid_batch_size: 2048,
  accum_count: [2], accum_steps: [0], optim: adam, learning_rate: 2, warmup_steps: 80,
  decay_method: noam, adam_beta2: 0.998, max_grad_norm: 0, label_smoothing: 0.1,
  normalization: tokens, dropout_steps: [0], dropout: [0.1], attention_dropout: [0.1]}""")
ARGOS = (
    SUBWORDS
    | LENGTHS
    | RECIPE
    | yaml.safe_load("""{
  save_model: flat, queue_size: 100, max_generator_batches: 2, model_dtype: fp32, param_init: 0,
  param_init_glorot: true, encoder_type: transformer, decoder_type: transformer,
  position_encoding: true, enc_layers: 2, dec_layers: 1, heads: 2, rnn_size: 8, word_vec_size: 8,
  transformer_ff: 8}""")
)
LOCOMOTIVE = ARGOS | yaml.safe_load("""{
  src_subword_type: sentencepiece, tgt_subword_type: sentencepiece, num_worker: 2, hidden_size: 8,
  src_onmttok_kwargs: {mode: none, lang: en}, tgt_onmttok_kwargs: {mode: none, lang: de},
  rnn_size: 512, accum_count: 2, accum_steps: 0, dropout: 0.1, dropout_steps: 0, model_dtype: fp16,
  decay_method: rsqrt, learning_rate: 0.15, keep_checkpoint: 10, share_embeddings: True,
  share_decoder_embeddings: True, valid_metrics: [BLEU], max_train_length: 120}""")
EOLE_MODEL = yaml.safe_load("""{
  architecture: transformer, hidden_size: 8, heads: 2, transformer_ff: 8, add_estimator: false,
  encoder: {layers: 2}, decoder: {layers: 1}, embeddings: {word_vec_size: 8}}""")
EOLE = {
    "overwrite": True,
    "n_sample": 0,
    "transforms_configs": {"sentencepiece": SUBWORDS, "filtertoolong": LENGTHS},
    "model": EOLE_MODEL,
    "training": RECIPE
    | yaml.safe_load("""{
      model_path: nested/, compute_dtype: torch.float32, optim: adamw, use_amp: False,
      torch_compile: false, param_init_method: xavier_uniform, num_workers: 4, prefetch_factor: 9,
      score_threshold: 0.6}"""),
}
ON_THE_CPU = ["-gpuid", 0, "-threads", 1]


@pytest.fixture
def write(once, onmt, tmp_path):
    enter_workplace(once, tmp_path)
    sentencepiece.SentencePieceTrainer.train(
        input=[tmp_path / "train.en", tmp_path / "train.de"],
        model_prefix=tmp_path / "sp",
        vocab_size=120,
        num_threads=1,
        minloglevel=2,
    )

    def config(options):
        (tmp_path / "c.yml").write_text(CORPORA + yaml.safe_dump(options))
        return ["-config", "c.yml"]

    return config


@pytest.mark.parametrize("options", [ARGOS, LOCOMOTIVE], ids=["Argos", "Locomotive"])
def test_a_flat_config_builds_its_vocabulary_and_trains(write, onmt, options):
    onmt("build-vocab", *write(options), "-n_sample", -1)
    log = onmt("train", *write(options), *ON_THE_CPU).stderr
    assert "-hidden_size 8" in log and "Training finished at step 2" in log


def test_eoles_sections_train_the_model_of_the_flat_config(write, onmt, tmp_path):
    onmt("build-vocab", *write(EOLE), "-n_sample", -1)
    onmt("train", *write(EOLE), *ON_THE_CPU)
    onmt("train", *write(ARGOS), *ON_THE_CPU, "-norm_eps", "1e-5")
    assert not tensor_differences(tmp_path / "nested", tmp_path / "flat")

    inference = (
        "model_path: nested\ncompute_dtype: fp32\nself_attn_backend: pytorch\nmax_length: 3\n"
    )
    (tmp_path / "predict.yml").write_text(inference + "gpu_ranks: [0]\nworld_size: 1\nsrc: none\n")
    result = onmt("translate", "-config", "predict.yml", "--src", "valid.en", *ON_THE_CPU)
    assert result.stdout.count("\n") == 3


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("mlp_activation_fn: gated-silu", "pos_ffn_activation_fn: silu"),
        ("mlp_activation_fn: silu, heads_kv: 1", "pos_ffn_activation_fn: swish, num_kv: 1"),
        (
            "embeddings: {position_encoding_type: Rotary}, rope_config: {rotary_theta: 500}",
            "max_relative_positions: -1, rotary_interleave: true, rotary_theta: 500",
        ),
        (
            "embeddings: {position_encoding_type: Relative, n_positions: 9}",
            "max_relative_positions: 9, position_encoding: false",
        ),
    ],
)
def test_eoles_names_for_a_models_parts(onmt, tmp_path, model, expected):
    (tmp_path / "c.yml").write_text("model: {" + model + "}")
    onmt("train", "-config", "c.yml", "-save_config", "out.yml")
    saved = yaml.safe_load((tmp_path / "out.yml").read_text())
    assert yaml.safe_load("{" + expected + "}").items() <= saved.items()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("model:\n  architecture: transformer_lm", "c.yml:2: architecture: transformer_lm is not"),
        ("model:\n  encoder: {heads: 2}\n  decoder: {heads: 4}", "must have the same value"),
        ("training:\n  seed: 1\n  lerning_rate: 1", "c.yml:3: unknown option -lerning_rate; did"),
        ("training:\n  param_init_method: normal", "use xavier_uniform or uniform"),
    ],
)
def test_what_an_eole_config_cannot_have_is_refused_with_its_line(onmt, tmp_path, config, message):
    (tmp_path / "c.yml").write_text(config)
    assert message in onmt("train", "-config", "c.yml", status=2).stderr
