# Transformer-base in OpenNMT-py's options. Put your own files under `data`, then run
#   onmt-train -config data/transformer-base.yaml -gpuid 1,2
data:
  main:
    path_src: data/train.en
    path_tgt: data/train.de
    weight: 9
  # A second corpus, which supplies one sentence in ten:
  # in_domain: {path_src: mine.en, path_tgt: mine.de, weight: 1}
  valid:
    path_src: data/valid.en
    path_tgt: data/valid.de
# With no src_vocab, one SentencePiece model is learned for both languages.
vocab_size: 32000
save_model: run/base

encoder_type: transformer
decoder_type: transformer
layers: 6
hidden_size: 512
word_vec_size: 512
heads: 8
transformer_ff: 2048
position_encoding: true
share_vocab: true
share_embeddings: true
share_decoder_embeddings: true
param_init: 0
param_init_glorot: true
dropout: [0.1]
attention_dropout: [0.1]
label_smoothing: 0.1

model_dtype: fp16
batch_type: tokens
batch_size: 4096
accum_count: [4]
normalization: tokens
optim: adam
adam_beta2: 0.998
decay_method: noam
learning_rate: 2
warmup_steps: 8000
max_grad_norm: 0
train_steps: 100000
valid_steps: 5000
valid_batch_size: 4096
save_checkpoint_steps: 5000
keep_checkpoint: 10
