// A checkpoint's sets of tensors by name, and the merging of its adapter.
#include <algorithm>
#include <array>

#include "onmt/base/parallel.h"
#include "onmt/checkpoint/checkpoint.h"
#include "onmt/nn/param_store.h"

namespace onmt {
namespace {

constexpr const char* kFirstMoments = "exp_avg";
constexpr const char* kSecondMoments = "exp_avg_sq";

// weight + scale * up down. Columns go in blocks of a fixed size, which the compiler vectorises.
HostTensor merged_weight(const HostTensor& weight, const HostTensor& down, const HostTensor& up,
                         float scale) {
  constexpr std::size_t kBlock = 16;
  const std::size_t rank = down.shape[0];
  const std::size_t cols = down.shape[1];
  const std::size_t stride = round_up(cols, kBlock);
  const std::vector<float> ups = up.floats();
  const std::vector<float> dense_downs = down.floats();
  std::vector<float> downs(rank * stride);
  for (std::size_t r = 0; r < rank; ++r)
    std::copy_n(&dense_downs[r * cols], cols, &downs[r * stride]);
  std::vector<float> values = weight.floats();
  for (std::size_t row = 0; row * cols < values.size(); ++row) {
    for (std::size_t first = 0; first < cols; first += kBlock) {
      std::array<float, kBlock> sums{};
      for (std::size_t r = 0; r < rank; ++r) {
        const float factor = ups[row * rank + r];
        const float* from = &downs[r * stride + first];
        for (std::size_t i = 0; i < kBlock; ++i) sums[i] += factor * from[i];
      }
      for (std::size_t i = 0; i < std::min(kBlock, cols - first); ++i) {
        values[row * cols + first + i] += scale * sums[i];
      }
    }
  }
  return HostTensor::from_floats(weight.shape, std::move(values));
}

}  // namespace

const TensorMap* TrainingState::find(const std::string& state) const {
  if (state == kFirstMoments) return &first_moments;
  if (state == kSecondMoments) return &second_moments;
  const auto found = other_states.find(state);
  return found == other_states.end() ? nullptr : &found->second;
}

void TrainingState::clear_optimizer_states() {
  first_moments.clear();
  second_moments.clear();
  other_states.clear();
}

Words LoraAdapter::modules() const {
  Words names;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(kLoraDownSuffix)) names.push_back(name.substr(0, name.rfind('.')));
  }
  return names;
}

int LoraAdapter::rank() const {
  const Words names = modules();
  if (names.empty()) return 0;
  const std::vector<std::int64_t>& shape = tensors.at(names.front() + kLoraDownSuffix).shape;
  return shape.empty() ? 0 : static_cast<int>(shape.front());
}

TensorMap& Checkpoint::section(const std::string& name) {
  if (name == kWeightSection) return weights;
  if (name == kAdapterSection) return (adapter ? *adapter : adapter.emplace()).tensors;
  TrainingState& state = training ? *training : training.emplace();
  if (name == kRawWeightSection) return state.raw_weights;
  if (name == kFirstMoments) return state.first_moments;
  return name == kSecondMoments ? state.second_moments : state.other_states[name];
}

std::vector<std::pair<std::string, const TensorMap*>> Checkpoint::sections() const {
  std::vector<std::pair<std::string, const TensorMap*>> all = {{kWeightSection, &weights}};
  if (adapter) all.emplace_back(kAdapterSection, &adapter->tensors);
  if (!training) return all;
  all.insert(all.end(), {{kRawWeightSection, &training->raw_weights},
                         {kFirstMoments, &training->first_moments},
                         {kSecondMoments, &training->second_moments}});
  for (const auto& [name, tensors] : training->other_states) all.emplace_back(name, &tensors);
  return all;
}

std::function<void(TensorPiece)> collect_into(Checkpoint& checkpoint) {
  return [&checkpoint, so_far = std::make_shared<std::vector<float>>()](const TensorPiece& piece) {
    HostTensor& tensor = checkpoint.section(piece.section).at(piece.name);
    so_far->reserve(tensor.elements());
    so_far->insert(so_far->end(), piece.values.begin(), piece.values.end());
    if (so_far->size() < tensor.elements()) return;
    tensor = HostTensor::from_floats(tensor.shape, std::exchange(*so_far, {}));
  };
}

void merge_adapter(Checkpoint& checkpoint) {
  if (!checkpoint.adapter) return;
  const LoraAdapter adapter = *std::exchange(checkpoint.adapter, std::nullopt);
  const Words modules = adapter.modules();
  const auto scale = static_cast<float>(adapter.alpha / adapter.rank());
  run_numbered_tasks(modules.size(), available_cores(), [&](std::size_t index) {
    const std::string& module = modules[index];
    HostTensor& weight = checkpoint.weights.at(module + ".weight");
    weight = merged_weight(weight, adapter.tensors.at(module + kLoraDownSuffix),
                           adapter.tensors.at(module + kLoraUpSuffix), scale);
  });
  std::erase_if(checkpoint.options,
                [](const auto& option) { return option.first.starts_with("lora_"); });
  if (!checkpoint.training) return;
  checkpoint.training->clear_optimizer_states();
  checkpoint.training->raw_weights.clear();
}

}  // namespace onmt
