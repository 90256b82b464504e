// The order of weights in OpenNMT-py's checkpoints.
#include "checkpoint/opennmt/layout.h"

#include <algorithm>
#include <array>

#include "checkpoint/weight_names.h"
#include "onmt/base/strings.h"

namespace onmt {
namespace {

// Sibling modules come in this order in every OpenNMT-py module that has several of them.
constexpr std::array<std::string_view, 23> kModuleOrder = {"encoder",
                                                           "decoder",
                                                           "generator",
                                                           "embeddings",
                                                           "transformer",
                                                           "self_attn",
                                                           "feed_forward",
                                                           "w_1",
                                                           "w_2",
                                                           "layer_norm",
                                                           "w_3",
                                                           "transformer_layers",
                                                           "layer_norm_1",
                                                           "context_attn",
                                                           "layer_norm_2",
                                                           "linear_keys",
                                                           "linear_values",
                                                           "linear_query",
                                                           "final_linear",
                                                           "relative_positions_embeddings",
                                                           "make_embedding",
                                                           "weight",
                                                           "bias"};

std::vector<long> module_ranks(const std::string& name) {
  std::vector<long> ranks;
  for (const std::string_view part : split(name, ".")) {
    const long place = std::ranges::find(kModuleOrder, part) - kModuleOrder.begin();
    ranks.push_back(parse_integer<long>(part).value_or(place));  // a layer ranks by its number
  }
  return ranks;
}

}  // namespace

Words parameter_order(const ModelConfig& model) {
  std::map<std::vector<long>, std::string> ranked;
  for (const std::string& name : weight_names(model)) ranked[module_ranks(name)] = name;
  Words names;
  for (const auto& [ranks, name] : ranked) names.push_back(name);
  return names;
}

Words optimized_parameters(Words names, const Checkpoint& checkpoint) {
  const auto is_on = [&](const std::string& flag) {
    return value_or_empty(checkpoint.options, flag) == Words{"true"};
  };
  const bool frozen_stack =
      is_on("freeze_encoder") || (is_on("freeze_decoder") && checkpoint.model.share_embeddings);
  std::erase_if(names, [&](const std::string& name) {
    // In OpenNMT-py, freezing a stack turns its embedding's gradient back on.
    if (name == kSourceEmbedding) return is_on("freeze_word_vecs_enc") && !frozen_stack;
    if (name == kTargetEmbedding) return is_on("freeze_word_vecs_dec") && !is_on("freeze_decoder");
    return (name.starts_with("encoder.") && is_on("freeze_encoder")) ||
           (name.starts_with("decoder.") && is_on("freeze_decoder"));
  });
  return names;
}

}  // namespace onmt
