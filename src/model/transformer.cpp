// The encoder-decoder Transformer, for training and decoding.
#include "onmt/model/transformer.h"

#include "model/stack.h"
#include "onmt/base/error.h"
#include "onmt/model/positions.h"

namespace onmt {
namespace {

Linear declare_memory(Declarer& declarer) {
  std::vector<Projection> parts;
  const StackNames decoder(true);
  for (int layer = 0; layer < declarer.spec().decoder_layers; ++layer) {
    const AttentionNames names = decoder.layer(layer).cross_attention;
    parts.push_back({names.keys, declarer.key_heads()});
    parts.push_back({names.values, declarer.key_heads()});
  }
  return declarer.linear(parts, declarer.width(), declarer.spec().attention.bias);
}

Param declare_table(Declarer& declarer, const std::string& name, int rows, bool trainable) {
  declarer.set_trainable(trainable);
  return declarer.tensor(name, ParamRole::kEmbedding, Axis::of(rows), declarer.width());
}

// Absent unless the stack has a learned table of its own.
Param declare_positions(Declarer& declarer, const StackNames& names, bool trainable) {
  const auto* learned = declarer.spec().positions_if<LearnedPositions>();
  if (learned == nullptr || (names.decoder && !learned->trained)) return {};
  return declare_table(declarer, names.positions + ".weight", learned->rows,
                       learned->trained && trainable);
}

void check_positions(const Pass& pass, const SeqBatch& batch) {
  const Matrix& table = pass.weights.position_table;
  require(!table || batch.layout.longest <= table.rows, "a sentence outgrows the position table");
}

}  // namespace

// Parameters are declared in order of first use, so the backward pass completes their gradients
// from the end of the flat buffer to its start.
struct Transformer::Parts {
  Parts(const ModelConfig& shape, const Frozen& frozen)
      : config(shape), spec(ModelSpec::of(shape)) {
    Declarer declarer(spec, store);
    const StackNames names(false);
    const bool tied_and_frozen = spec.embeddings.shared && frozen.target_embedding;
    const Param source_embedding =
        declare_table(declarer, kSourceEmbedding, spec.embeddings.source_tokens,
                      !frozen.source_embedding && !tied_and_frozen);
    learned_positions = declare_positions(declarer, names, !frozen.encoder);
    declarer.set_trainable(!frozen.encoder);
    encoder = Stack(declarer, names, {source_embedding, spec.embeddings.scale, learned_positions});
    if (spec.decoder_layers > 0) declare_decoder(declarer, frozen, source_embedding);
    store.finish(frozen.lora);
  }

  void declare_decoder(Declarer& declarer, const Frozen& frozen, Param source_embedding) {
    const StackNames names(true);
    const int tokens = spec.embeddings.target_tokens;
    declarer.set_trainable(!frozen.decoder);
    memory = declare_memory(declarer);
    const Param target_embedding =
        spec.embeddings.shared
            ? source_embedding
            : declare_table(declarer, kTargetEmbedding, tokens, !frozen.target_embedding);
    const Param positions = declare_positions(declarer, names, !frozen.decoder);
    declarer.set_trainable(!frozen.decoder);
    decoder = Stack(declarer, names, {target_embedding, spec.embeddings.scale, positions});

    generator.weight = spec.output.tied ? target_embedding
                                        : declare_table(declarer, kGeneratorWeight, tokens, true);
    declarer.set_trainable(spec.output.trained_bias);
    generator.bias = declarer.tensor(kGeneratorBias, ParamRole::kBias, {}, Axis::of(tokens));
  }

  ModelConfig config;
  ModelSpec spec;
  ParamStore store;
  Param learned_positions;
  Stack encoder, decoder;
  Linear memory, generator;
};

Transformer::Transformer(const ModelConfig& config, const Frozen& frozen)
    : parts_(std::make_unique<Parts>(config, frozen)) {}
Transformer::~Transformer() = default;
Transformer::Transformer(Transformer&&) noexcept = default;
Transformer& Transformer::operator=(Transformer&&) noexcept = default;

const ModelConfig& Transformer::config() const {
  return parts_->config;
}

const ParamStore& Transformer::store() const {
  return parts_->store;
}

const Linear& Transformer::generator() const {
  return parts_->generator;
}

Weights Transformer::weights(Backend& backend, ParamViews params, int positions) const {
  Weights weights{std::move(params)};
  const auto keep = [&](Buffer buffer) {
    void* data = buffer.data();
    weights.owners.push_back(std::make_shared<Buffer>(std::move(buffer)));
    return data;
  };
  const auto upload = [&]<typename T>(const std::vector<T>& values) {
    return static_cast<const T*>(keep(Buffer::copy_of(backend, values)));
  };
  const ModelSpec& spec = parts_->spec;
  if (parts_->learned_positions) {
    weights.position_table = weights.params[parts_->learned_positions];
  } else if (const auto* sinusoids = spec.positions_if<SinusoidPositions>()) {
    const int rows = round_up(positions, kPadMultiple);
    const int cols = round_up(spec.width, kPadMultiple);
    std::vector<float> table =
        sinusoid_table(sinusoids->layout, sinusoids->first + rows, spec.width);
    table.erase(table.begin(), table.begin() + std::ptrdiff_t{sinusoids->first} * cols);
    weights.position_table = {keep(Buffer::from_floats(backend, table)), backend.info().dtype, rows,
                              cols, cols};
  } else if (spec.positions_if<AlibiPositions>() != nullptr) {
    weights.alibi_slopes = upload(alibi_slopes(spec.attention.heads));
  } else if (const auto* t5 = spec.positions_if<BucketPositions>()) {
    weights.encoder_buckets = upload(distance_buckets(t5->buckets, t5->max_distance, false));
    weights.decoder_buckets = upload(distance_buckets(t5->buckets, t5->max_distance, true));
  }
  return weights;
}

Var Transformer::encode(const Pass& pass, const SeqBatch& source) const {
  check_positions(pass, source);
  return parts_->encoder.apply(pass, {.batch = source});
}

Var Transformer::decode(const Pass& pass, const Var& encoded, const SeqBatch& source,
                        const SeqBatch& target) const {
  check_positions(pass, target);
  return parts_->decoder.apply(
      pass,
      {.batch = target, .memory = linear(pass, parts_->memory, encoded), .source = source.layout});
}

void Transformer::loss(const Pass& pass, const SeqBatch& source, const SeqBatch& target,
                       OutputLossArgs args) const {
  args.classes = config().tgt_vocab_size;
  args.targets = target.next_ids;
  const Var hidden = decode(pass, encode(pass, source), source, target);
  output_loss(pass, parts_->generator, hidden, args);
}

void Transformer::twin_loss(const Pass& first, const Pass& second, const SeqBatch& source,
                            const SeqBatch& target, TwinLossArgs args) const {
  args.classes = config().tgt_vocab_size;
  args.targets = target.next_ids;
  const Var first_hidden = decode(first, encode(first, source), source, target);
  const Var second_hidden = decode(second, encode(second, source), source, target);
  onmt::twin_loss(first, parts_->generator, first_hidden, second_hidden, args);
}

int Transformer::cache_cols() const {
  return 2 * config().key_heads() * round_up(config().head_size(), kPadMultiple);
}

int Transformer::memory_cols() const {
  return config().dec_layers * cache_cols();
}

void Transformer::remember(const Pass& pass, const SeqBatch& source, const Matrix& memory) const {
  linear_into(pass, parts_->memory, encode(pass, source).matrix(), memory);
}

Var Transformer::decode_step(const Pass& pass, const DecodeStep& step) const {
  const SeqBatch batch{.layout = {.rows = step.rows, .positions = step.positions}, .ids = step.ids};
  return parts_->decoder.apply(pass, {.batch = batch, .step = &step});
}

void Transformer::logits(const Pass& pass, const Var& hidden, const Matrix& out,
                         bool accumulate) const {
  linear_into(pass, parts_->generator, hidden.matrix(), out, accumulate);
}

void Transformer::shortlist_logits(const Pass& pass, const Var& hidden,
                                   ShortlistLogitsArgs args) const {
  args.hidden = hidden.matrix();
  args.weight = pass[parts_->generator.weight];
  args.bias = pass[parts_->generator.bias];
  pass.backend.shortlist_logits(args);
}

}  // namespace onmt
