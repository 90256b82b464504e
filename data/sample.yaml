# A small Transformer that learns the sample corpus on a CPU in seconds.
train_src: data/train.en
train_tgt: data/train.de
valid_src: data/valid.en
valid_tgt: data/valid.de
save_model: run/sample
seed: 1

preset: tiny
vocab_size: 500
layers: 2
hidden_size: 64
heads: 4
transformer_ff: 128
dropout: 0
attention_dropout: 0
# The run is too short for the preset's lessons.
teach_capitals: 0
teach_copying: 0
teach_terms: 0

batch_type: tokens
batch_size: 768
decay_method: noam
learning_rate: 0.5
warmup_steps: 100
train_steps: 1000
valid_steps: 500
save_checkpoint_steps: 1000
report_every: 100
