#pragma once

#include "onmt/base/random.h"
#include "onmt/checkpoint/checkpoint.h"
#include "onmt/model/transformer.h"
#include "onmt/text/codec.h"

namespace onmt::testing {

// No size is a multiple of 8.
inline ModelConfig tiny_model() {
  return {.src_vocab_size = 7,
          .tgt_vocab_size = 7,
          .enc_layers = 1,
          .dec_layers = 1,
          .hidden_size = 6,
          .heads = 3,
          .transformer_ff = 5,
          .share_embeddings = true};
}

inline TensorMap random_weights(const ModelConfig& model, std::uint64_t seed) {
  const Transformer transformer(model);
  TensorMap weights;
  for (const TensorSpec& spec : transformer.store().tensors()) {
    Random random(seed, spec.name);
    std::vector<float> values(HostTensor{spec.shape()}.elements());
    for (float& value : values) value = static_cast<float>(random.uniform() - 0.5);
    weights[spec.name] = HostTensor::from_floats(spec.shape(), std::move(values));
  }
  return weights;
}

// With Adam's state. Its tensors depend on `step`.
inline Checkpoint tiny_checkpoint(int step, const ModelConfig& model = tiny_model()) {
  const Tokens tokens = {"<unk>", "<blank>", "<s>", "</s>", "a", "\"b\"", "größer"};
  return {.model = model,
          .weights = random_weights(model, step),
          .text = TextCodec::from_vocabularies(tokens, tokens).to_blobs(),
          .options = {{"optim", {"adam"}}, {"dropout", {"0.1", "0.2"}}},
          .training = TrainingState{.step = step,
                                    .adam_steps = step - 1,
                                    .first_moments = random_weights(model, step + 1000),
                                    .second_moments = random_weights(model, step + 2000),
                                    .trainer_json = R"({"cursor": [1, 2]})"}};
}

}  // namespace onmt::testing
