// Averages the weights of several models.
#include <fmt/format.h>

#include "onmt/base/log.h"
#include "onmt/checkpoint/export.h"
#include "onmt/text/codec.h"

namespace onmt {
namespace {

void require_same_model(const Checkpoint& first, const Checkpoint& other) {
  const auto refuse = [&](const std::string& difference) {
    return UserError(
        fmt::format("cannot average {} with {}: {}", first.path, other.path, difference));
  };
  const OptionValues others = other.model.to_values();
  for (const auto& [name, words] : first.model.to_values()) {
    if (others.contains(name) && others.at(name) != words) {
      throw refuse(fmt::format("{} is {} in one and {} in the other", name, fmt::join(words, " "),
                               fmt::join(others.at(name), " ")));
    }
  }
  if (first.model != other.model) throw refuse("they are of different families");
  if (first.sentence_head && !first.sentence_head->dense.empty()) {
    throw refuse("encoders with a dense layer cannot be averaged");
  }
  if (first.text == other.text) return;
  const TextCodec ours = TextCodec::from_blobs(first.text);
  const TextCodec theirs = TextCodec::from_blobs(other.text);
  for (const Side side : kSides) {
    if (ours.vocabulary(side) != theirs.vocabulary(side)) throw refuse("their vocabularies differ");
  }
}

}  // namespace

Checkpoint average_models(const std::string& option, const Words& names) {
  if (names.empty()) throw UserError(fmt::format("-{} needs at least one model", option));
  Checkpoint result;
  std::map<std::string, std::vector<double>> sums;
  for (const std::string& name : names) {
    Checkpoint checkpoint = load_model(option, name);
    log::info(fmt::format("Adding {}", checkpoint.path));
    if (sums.empty()) result = checkpoint;
    require_same_model(result, checkpoint);
    for (const auto& [key, tensor] : checkpoint.weights) {
      const std::vector<float> values = tensor.floats();
      std::vector<double>& sum = sums[key];
      sum.resize(values.size());
      for (std::size_t index = 0; index < values.size(); ++index) sum[index] += values[index];
    }
  }
  for (auto& [key, tensor] : result.weights) {
    const std::vector<double> sum = std::move(sums.at(key));
    std::vector<float> mean(sum.size());
    for (std::size_t index = 0; index < sum.size(); ++index) {
      mean[index] = static_cast<float>(sum[index] / static_cast<double>(names.size()));
    }
    tensor = HostTensor::from_floats(tensor.shape, std::move(mean));
  }
  return result;
}

}  // namespace onmt
