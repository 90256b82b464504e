// A tiny model with random weights on an engine, for the tests of this folder.
#pragma once

#include <functional>
#include <limits>

#include "onmt/backend/cpu.h"
#include "onmt/infer/jobs.h"
#include "onmt/nn/initialize.h"

namespace onmt {

inline constexpr TokenId kEnd = 3;
inline constexpr int kWords = 7;
inline constexpr int kPositions = 32;

// None of its sizes is a multiple of 8. The source has one more word, "nan", whose embedding is
// NaN.
inline InferenceModel tiny_model() {
  const Tokens targets = {"<unk>", "<blank>", "<s>", "</s>", "a", "b", "c"};
  Tokens sources = targets;
  sources.emplace_back("nan");
  const ModelConfig config{.src_vocab_size = kWords + 1,
                           .tgt_vocab_size = kWords,
                           .enc_layers = 1,
                           .hidden_size = 12,
                           .heads = 2,
                           .transformer_ff = 9,
                           .position_encoding = true};
  TensorMap tensors = initial_tensors(Transformer(config).store(), {.uniform = 0.9}, 4);
  HostTensor& table = tensors.at("encoder.embeddings.make_embedding.emb_luts.0.weight");
  std::vector<float> values = table.floats();
  values.back() = std::numeric_limits<float>::quiet_NaN();
  table = HostTensor::from_floats(table.shape, values);
  return {{{config, tensors}}, TextCodec::from_vocabularies(sources, targets)};
}

struct Rig {
  explicit Rig(std::unique_ptr<Backend> device = make_cpu_backend(1), int positions = kPositions)
      : backend(std::move(device)),
        members{{&model,
                 model.weights(*backend,
                               ParamViews::load(*backend, model.store(), loaded.members[0].tensors),
                               positions)}} {}

  std::unique_ptr<Backend> backend;
  InferenceModel loaded = tiny_model();
  TextCodec codec = loaded.codec;
  Transformer model{loaded.members[0].config};
  std::vector<Member> members;
  Arena arena{*backend};
  Engine engine{*backend, arena, members, codec};
};

// A constraint with a state for each beam: after the first `trigger`, it dictates `phrase`. With
// kNoToken it does so from the start.
class PhraseAfter final : public Constraint {
 public:
  static Constraints of(TokenId trigger, TokenIds phrase) {
    return {std::make_shared<PhraseAfter>(trigger, std::move(phrase))};
  }
  PhraseAfter(TokenId trigger, TokenIds phrase) : trigger_(trigger), phrase_(std::move(phrase)) {}

  TokenIds tokens() const override { return phrase_; }
  // The state is the number of tokens since the trigger, or -1 before it.
  ConstraintState start() const override { return {trigger_ == kNoToken ? 0 : -1}; }
  void advance(std::span<const TokenId> ids, ConstraintState& state) const override {
    if (state[0] >= 0 || ids.back() == trigger_) ++state[0];
  }
  void apply(const BeamView& beam, TokenRules& rules) const override {
    const int done = beam.state[0];
    if (done >= 0 && done < std::ssize(phrase_)) rules.forced = phrase_[done];
  }

 private:
  TokenId trigger_;
  TokenIds phrase_;
};

inline std::vector<Request> random_requests(Random& random, int count) {
  std::vector<Request> requests(count);
  for (Request& request : requests) {
    request.number = random.bits();
    request.source.resize(1 + random.below(random.below(4) == 0 ? 30 : 6));
    request.target.resize(random.below(4) == 0 ? 2 : 0);
    for (TokenIds* ids : {&request.source, &request.target}) {
      for (TokenId& id : *ids) id = kEnd + 1 + static_cast<TokenId>(random.below(3));
    }
  }
  return requests;
}

}  // namespace onmt
