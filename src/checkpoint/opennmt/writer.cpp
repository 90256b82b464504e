// Writes .pt files for OpenNMT-py.
#include <fmt/core.h>

#include "checkpoint/opennmt/layout.h"
#include "checkpoint/opennmt/options.h"
#include "checkpoint/torch/torch_file.h"
#include "checkpoint/weight_names.h"
#include "onmt/text/codec.h"

namespace onmt {
namespace {

// Sets the document's "model" and "generator". OpenNMT-py wants tied tensors under every name, and
// its position buffers.
void add_weights(const Checkpoint& checkpoint, TorchWriter& writer, const Value& document) {
  const ModelConfig& config = checkpoint.model;
  const Value model = Value::dict();
  const Value generator = Value::dict();
  std::map<std::string, Value> records;
  for (const std::string& name : parameter_order(config)) {
    records[name] = writer.add(checkpoint.weights.at(name));
    if (!name.starts_with("generator.")) model.entries().emplace_back(name, records[name]);
  }
  model.set(kTargetEmbedding, records.at(stored_name(config, kTargetEmbedding)));
  generator.set("weight", records.at(stored_name(config, kGeneratorWeight)));
  generator.set("bias", records.at(kGeneratorBias));
  if (config.position_encoding) {
    HostTensor rows = exported_sinusoids(config);
    rows.shape.insert(rows.shape.begin() + 1, 1);
    const Value table = writer.add(rows);
    model.set("encoder.embeddings.make_embedding.pe.pe", table);
    model.set("decoder.embeddings.make_embedding.pe.pe", table);
  }
  document.set("model", model);
  document.set("generator", generator);
}

Value vocab_entry(const TextCodec& codec) {
  const Vocabulary& target = codec.vocabulary(Side::kTarget);
  return Value::dict({{"src", Value::list_of(codec.vocabulary(Side::kSource).tokens())},
                      {"tgt", Value::list_of(target.tokens())},
                      {"data_task", "seq2seq"},
                      {"decoder_start_token", target.token(codec.special_ids().decoder_start)}});
}

// The state_dict of a torch.optim.Adam or SGD. Each ignores the other's settings.
Value optim_entry(const Checkpoint& checkpoint, const Value& opt, TorchWriter& writer) {
  const TrainingState& training = *checkpoint.training;
  const Value ids = Value::list();
  const Value state = Value::dict();
  for (const std::string& name :
       optimized_parameters(parameter_order(checkpoint.model), checkpoint)) {
    const Value id = ids.items().emplace_back(ids.items().size());
    if (!training.first_moments.contains(name) || !training.second_moments.contains(name)) continue;
    // Adam adds to `step` in place, so each weight needs its own.
    const HostTensor step = HostTensor::from_floats({}, {static_cast<float>(training.adam_steps)});
    state.entries().emplace_back(
        id, Value::dict({{"step", writer.add(step)},
                         {"exp_avg", writer.add(training.first_moments.at(name))},
                         {"exp_avg_sq", writer.add(training.second_moments.at(name))}}));
  }
  const Value group =
      Value::dict({{"lr", opt.at("learning_rate")},
                   {"betas", Value::list({opt.at("adam_beta1"), opt.at("adam_beta2")})},
                   {"eps", opt.at("adam_eps")},
                   {"weight_decay", 0},
                   {"momentum", 0},
                   {"dampening", 0},
                   {"amsgrad", false},
                   {"params", ids}});
  return Value::dict(
      {{"training_step", training.step + 1},
       {"decay_step", training.step + 1},
       {"optimizer", Value::dict({{"state", state}, {"param_groups", Value::list({group})}})}});
}

}  // namespace

void require_pytorch_can_express(const ModelConfig& model) {
  const char* obstacle = nullptr;
  if (model.position_encoding && model.position_encoding_type >= PositionTable::kMarian) {
    obstacle = "this -position_encoding_type";
  }
  if (model.pos_ffn_activation_fn == FeedForwardKind::kSwish)
    obstacle = "-pos_ffn_activation_fn swish";
  if (model.position_encoding && !model.scale_embeddings) obstacle = "unscaled embeddings";
  if (!model.family.empty() || model.tanh_gelu || model.embedding_norm)
    obstacle = "this family's layers";
  if (model.post_norm) obstacle = "-post_norm";
  if (model.dec_layers == 0) obstacle = "no decoder";
  if (obstacle != nullptr) {
    throw UserError(fmt::format(
        "OpenNMT-py cannot run a model with {}, so it cannot be written in the pytorch format; use "
        "safetensors",
        obstacle));
  }
}

void save_pytorch(const Checkpoint& checkpoint, const std::string& path) {
  require_pytorch_can_express(checkpoint.model);
  TorchWriter writer;
  const Value opt = namespace_of(checkpoint);
  const Value document = Value::dict();
  add_weights(checkpoint, writer, document);
  document.set("vocab", vocab_entry(TextCodec::from_blobs(checkpoint.text)));
  document.set("opt", opt);
  document.set("optim", checkpoint.training ? optim_entry(checkpoint, opt, writer) : Value());
  const Value text = Value::dict();
  for (const auto& [name, bytes] : checkpoint.text) text.set(name, writer.add_bytes(bytes));
  document.set(kEmbeddedText, text);
  writer.write(path, document);
}

}  // namespace onmt
