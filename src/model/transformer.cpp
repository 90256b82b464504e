// The encoder-decoder Transformer, for training and decoding.
#include "onmt/model/transformer.h"

#include "model/stack.h"
#include "onmt/base/error.h"
#include "onmt/model/positions.h"

namespace onmt {
namespace {

Param declare_embedding(Declarer& declarer, const std::string& stack, int words, bool trainable) {
  declarer.set_trainable(trainable);
  return declarer.tensor(stack + ".embeddings.make_embedding.emb_luts.0.weight",
                         ParamRole::kEmbedding, Axis::of(words), declarer.width());
}

std::string decoder_layer_name(int layer) {
  return "decoder.transformer_layers." + std::to_string(layer);
}

SublayerPlan feed_forward_plan(Declarer& declarer, const std::string& layer_name) {
  const std::string module = layer_name + ".feed_forward";
  return {module + ".layer_norm", [=, &declarer] { return make_feed_forward(declarer, module); }};
}

std::vector<SublayerPlan> encoder_plans(Declarer& declarer) {
  std::vector<SublayerPlan> plans;
  for (int layer = 0; layer < declarer.config().enc_layers; ++layer) {
    const std::string name = "encoder.transformer." + std::to_string(layer);
    plans.push_back({name + ".layer_norm", [=, &declarer] {
                       return make_self_attention(declarer, name + ".self_attn", layer, false);
                     }});
    plans.push_back(feed_forward_plan(declarer, name));
  }
  return plans;
}

std::vector<SublayerPlan> decoder_plans(Declarer& declarer) {
  std::vector<SublayerPlan> plans;
  for (int layer = 0; layer < declarer.config().dec_layers; ++layer) {
    const std::string name = decoder_layer_name(layer);
    plans.push_back({name + ".layer_norm_1", [=, &declarer] {
                       return make_self_attention(declarer, name + ".self_attn", layer, true);
                     }});
    plans.push_back({name + ".layer_norm_2", [=, &declarer] {
                       return make_cross_attention(declarer, name + ".context_attn", layer);
                     }});
    plans.push_back(feed_forward_plan(declarer, name));
  }
  return plans;
}

Linear declare_memory(Declarer& declarer) {
  std::vector<Projection> parts;
  for (int layer = 0; layer < declarer.config().dec_layers; ++layer) {
    const std::string module = decoder_layer_name(layer) + ".context_attn";
    parts.push_back({module + ".linear_keys", declarer.key_heads()});
    parts.push_back({module + ".linear_values", declarer.key_heads()});
  }
  return declarer.linear(parts, declarer.width(), declarer.config().add_qkvbias);
}

void check_positions(const Pass& pass, const SeqBatch& batch) {
  const Matrix& table = pass.weights.position_table;
  require(!table || batch.layout.longest <= table.rows, "a sentence outgrows the position table");
}

}  // namespace

// Parameters are declared in order of first use, so the backward pass completes their gradients
// from the end of the flat buffer to its start.
struct Transformer::Parts {
  Parts(const ModelConfig& shape, const Frozen& frozen) : config(shape) {
    config.validate();
    Declarer declarer(config, store);
    const bool tied_and_frozen = config.share_embeddings && frozen.target_embedding;
    const Param source_embedding = declare_embedding(declarer, "encoder", config.src_vocab_size,
                                                     !frozen.source_embedding && !tied_and_frozen);
    if (config.position_encoding && config.position_encoding_type == PositionTable::kLearned) {
      declarer.set_trainable(false);
      learned_positions =
          declarer.tensor("encoder.embeddings.positions.weight", ParamRole::kEmbedding,
                          Axis::of(config.learned_positions), declarer.width());
    }
    declarer.set_trainable(!frozen.encoder);
    encoder = Stack(declarer, "encoder", source_embedding, encoder_plans(declarer));
    if (config.dec_layers > 0) declare_decoder(declarer, frozen, source_embedding);
    store.finish();
  }

  void declare_decoder(Declarer& declarer, const Frozen& frozen, Param source_embedding) {
    declarer.set_trainable(!frozen.decoder);
    memory = declare_memory(declarer);
    const Param target_embedding =
        config.share_embeddings ? source_embedding
                                : declare_embedding(declarer, "decoder", config.tgt_vocab_size,
                                                    !frozen.target_embedding);
    declarer.set_trainable(!frozen.decoder);
    decoder = Stack(declarer, "decoder", target_embedding, decoder_plans(declarer));

    declarer.set_trainable(true);
    const Axis words = Axis::of(config.tgt_vocab_size);
    generator.weight =
        config.share_decoder_embeddings
            ? target_embedding
            : declarer.tensor("generator.weight", ParamRole::kEmbedding, words, declarer.width());
    generator.bias = declarer.tensor("generator.bias", ParamRole::kBias, {}, words);
  }

  ModelConfig config;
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

Weights Transformer::weights(Backend& backend, ParamViews params, int positions) const {
  Weights weights{std::move(params)};
  const auto keep = [&](Buffer buffer) {
    void* data = buffer.data();
    weights.owners.push_back(std::make_shared<Buffer>(std::move(buffer)));
    return data;
  };
  const ModelConfig& shape = config();
  if (parts_->learned_positions) {
    weights.position_table = weights.params[parts_->learned_positions];
  } else if (shape.position_encoding) {
    const int rows = round_up(positions, kPadMultiple);
    const int cols = round_up(shape.hidden_size, kPadMultiple);
    const std::vector<float> table =
        sinusoid_table(shape.position_encoding_type, rows, shape.hidden_size);
    weights.position_table = {keep(Buffer::from_floats(backend, table)), backend.info().dtype, rows,
                              cols, cols};
  } else if (shape.max_relative_positions == kAlibiPositions) {
    const std::vector<float> slopes = alibi_slopes(shape.heads);
    void* device = keep(Buffer::on_device(backend, slopes.size() * sizeof(float)));
    backend.upload(device, slopes.data(), slopes.size() * sizeof(float));
    weights.alibi_slopes = static_cast<const float*>(device);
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

}  // namespace onmt
