// The names under which weights are stored.
#include "checkpoint/weight_names.h"

#include <fmt/format.h>

#include <cmath>

#include "checkpoint/malformed.h"
#include "checkpoint/mapped_tensor.h"
#include "onmt/model/positions.h"
#include "onmt/model/transformer.h"

namespace onmt {
namespace {

using Shapes = std::map<std::string, Shape>;

void require_shapes(const TensorMap& tensors, const Shapes& shapes, bool all_of_them) {
  for (const auto& [name, shape] : shapes) {
    if (all_of_them && !tensors.contains(name)) throw Malformed("it lacks the tensor " + name);
  }
  for (const auto& [name, tensor] : tensors) {
    const auto expected = shapes.find(name);
    if (expected == shapes.end()) {
      throw Malformed(fmt::format("its tensor {:.200} is no part of such a Transformer", name));
    }
    if (tensor.shape != expected->second) {
      throw Malformed(fmt::format("its tensor {} has shape [{}], but its settings imply [{}]", name,
                                  fmt::join(tensor.shape, ", "),
                                  fmt::join(expected->second, ", ")));
    }
  }
}

// Returns the shapes of its tensors.
Shapes require_fitting_adapter(const LoraAdapter& adapter, const Transformer& transformer) {
  const std::int64_t rank = adapter.rank();
  if (rank < 1 || !std::isfinite(adapter.alpha))
    throw Malformed("its adapter has no rank or scale");
  Shapes shapes;
  for (const TensorSpec& spec : transformer.store().tensors()) {
    const std::string module = spec.name.substr(0, spec.name.rfind('.'));
    if (!spec.is_projection() || !adapter.tensors.contains(module + kLoraDownSuffix)) continue;
    shapes[module + kLoraDownSuffix] = {rank, spec.cols.logical_size()};
    shapes[module + kLoraUpSuffix] = {spec.rows.logical_size(), rank};
  }
  require_shapes(adapter.tensors, shapes, true);
  return shapes;
}

void require_fitting_dense(const TensorMap& dense, int inputs) {
  if (dense.empty()) return;
  if (!dense.contains("weight") || dense.at("weight").shape.empty()) {
    throw Malformed("its dense layer has no weight");
  }
  const std::int64_t outputs = dense.at("weight").shape[0];
  require_shapes(
      dense, {{"weight", {outputs, inputs}}, {"bias", {outputs}}, {"residual", {outputs, inputs}}},
      false);
}

}  // namespace

std::string stored_name(const ModelConfig& model, const std::string& name) {
  const bool is_target =
      name == kTargetEmbedding || (name == kGeneratorWeight && model.share_decoder_embeddings);
  if (!is_target) return name;
  return model.share_embeddings ? kSourceEmbedding : kTargetEmbedding;
}

Words weight_names(const ModelConfig& model) {
  const Transformer transformer(model);
  Words names;
  for (const TensorSpec& spec : transformer.store().tensors()) names.push_back(spec.name);
  return names;
}

HostTensor exported_sinusoids(const ModelConfig& model) {
  constexpr int kRows = 5000;  // OpenNMT-py's
  const std::size_t first = model.first_position;
  const std::vector<float> padded =
      sinusoid_table(model.position_encoding_type, model.first_position + kRows, model.hidden_size);
  const std::size_t stride = padded.size() / (first + kRows);
  std::vector<float> values;
  for (std::size_t start = first * stride; start < padded.size(); start += stride) {
    values.insert(values.end(), &padded[start], &padded[start] + model.hidden_size);
  }
  return HostTensor::from_floats({kRows, model.hidden_size}, std::move(values));
}

ModelConfig stored_model_config(const OptionValues& values) {
  try {
    return ModelConfig::from_values(values);
  } catch (const UserError& fault) {
    throw Malformed(fault.what());
  }
}

void require_matching_tensors(const Checkpoint& checkpoint) {
  const Transformer transformer(checkpoint.model);
  Shapes shapes;
  for (const TensorSpec& spec : transformer.store().tensors()) shapes[spec.name] = spec.shape();
  require_shapes(checkpoint.weights, shapes, true);
  if (checkpoint.adapter) shapes.merge(require_fitting_adapter(*checkpoint.adapter, transformer));
  if (const auto& state = checkpoint.training) {
    require_shapes(state->first_moments, shapes, false);
    require_shapes(state->second_moments, shapes, false);
    require_shapes(state->raw_weights, shapes, false);
  }
  if (const auto& head = checkpoint.sentence_head) {
    require_fitting_dense(head->dense, checkpoint.model.hidden_size);
  }
}

}  // namespace onmt
