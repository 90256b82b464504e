// Chooses the projections that get LoRA adapters, and declares those.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <string_view>

#include "onmt/base/error.h"
#include "onmt/base/random.h"
#include "onmt/nn/param_store.h"

namespace onmt {
namespace {

// Each projection's name here and in OpenNMT-py, then in Hugging Face's BART family and in T5.
constexpr std::array<std::array<std::string_view, 4>, 7> kProjectionNames = {
    {{"linear_query", "q_proj", "q"},
     {"linear_keys", "k_proj", "k"},
     {"linear_values", "v_proj", "v"},
     {"final_linear", "out_proj", "o"},
     {"w_1", "fc1", "wi", "wi_0"},
     {"w_2", "fc2", "wo"},
     {"w_3", "wi_1"}}};

std::string module_of(const TensorSpec& tensor) {
  return tensor.name.substr(0, tensor.name.rfind('.'));
}

// With the last part under our name.
std::string canonical_layer(const std::string& layer) {
  const std::size_t last = layer.rfind('.') + 1;
  for (const auto& names : kProjectionNames) {
    if (last < layer.size() && std::ranges::count(names, layer.substr(last)) > 0) {
      return layer.substr(0, last).append(names[0]);
    }
  }
  return layer;
}

std::set<std::string> chosen_modules(const std::vector<TensorSpec>& tensors,
                                     const std::vector<std::string>& layers) {
  std::set<std::string> modules;
  for (const std::string& layer : layers) {
    const std::string ending = "." + canonical_layer(layer);
    bool found = false;
    for (const TensorSpec& tensor : tensors) {
      if (!tensor.trainable || !tensor.is_projection()) continue;
      if (layer != "all" && !("." + module_of(tensor)).ends_with(ending)) continue;
      modules.insert(module_of(tensor));
      found = true;
    }
    if (found) continue;
    throw UserError(fmt::format(
        "-lora_layers {} names no layer of this model that is trained; give all, or some of "
        "linear_query, linear_keys, linear_values, final_linear, w_1, w_2 and, in a gated model, "
        "w_3",
        layer));
  }
  return modules;
}

}  // namespace

bool TensorSpec::is_projection() const {
  return role == ParamRole::kMatrix &&
         std::ranges::any_of(kProjectionNames, [&](const auto& names) {
           return module_of(*this).ends_with(fmt::format(".{}", names[0]));
         });
}

// Adapters are declared in the order of their weights, which is that of first use.
void ParamStore::finish(const LoraOptions& lora) {
  if (lora.layers.empty()) return finish();
  const std::set<std::string> modules = chosen_modules(tensors_, lora.layers);
  const Axis rank = Axis::of(lora.rank);
  for (int index = 0, count = static_cast<int>(params_.size()); index < count; ++index) {
    const ParamLayout param = params_[index];
    const bool trainable = param.trainable && lora.train_embeddings &&
                           tensors_[param.first_tensor].role == ParamRole::kEmbedding;
    params_[index].trainable = trainable;
    std::vector<TensorSpec> downs;
    std::vector<std::pair<TensorSpec, int>> ups;
    int first_output = 0;
    for (std::size_t part = 0; part < param.tensor_count; ++part) {
      TensorSpec& tensor = tensors_[param.first_tensor + part];
      tensor.trainable = trainable;
      if (const std::string module = module_of(tensor);
          tensor.is_projection() && modules.contains(module)) {
        downs.push_back({module + kLoraDownSuffix, ParamRole::kAdapterDown, rank, tensor.cols});
        ups.push_back(
            {{module + kLoraUpSuffix, ParamRole::kAdapterUp, tensor.rows, rank}, first_output});
      }
      first_output += tensor.rows.padded_size();
    }
    if (downs.empty()) continue;
    Adapter& adapter = adapters_[index];
    adapter.scale = static_cast<float>(lora.alpha / lora.rank);
    adapter.dropout = static_cast<float>(lora.dropout);
    adapter.site = static_cast<std::uint32_t>(stable_hash(downs.front().name));
    adapter.down = declare(std::move(downs), true);
    for (const auto& [up, first] : ups) adapter.ups.push_back({declare({up}, true), first});
  }
  finish();
}

}  // namespace onmt
