// Moves parameters between a checkpoint's tensors and the device, a piece at a time.
#include <algorithm>

#include "onmt/backend/cpu.h"
#include "train/step/parameters.h"

namespace onmt {
namespace {

const HostTensor* find_tensor(const TensorMap* tensors, const TensorSpec& spec) {
  if (tensors == nullptr) return nullptr;
  const auto found = tensors->find(spec.name);
  return found != tensors->end() && found->second.shape == spec.shape() ? &found->second : nullptr;
}

// Among a model's weights, its adapters have a section of their own.
std::string section_of(const std::string& section, const TensorSpec& tensor) {
  return section == kWeightSection && tensor.is_adapter() ? kAdapterSection : section;
}

}  // namespace

void Parameters::upload_owned(const Saved& target, const TensorSpec& tensor,
                              const HostTensor& values) {
  pack_in_pieces(tensor, values, [&](std::size_t offset, std::span<const float> piece) {
    const auto upload = [&](std::size_t from, std::size_t to, std::size_t count) {
      backend_.upload(target.buffer.as<float>() + to, &piece[from - offset], count * sizeof(float));
    };
    if (!shards_.divided()) return upload(offset, offset, piece.size());
    shards_.for_owned(offset, offset + piece.size(), upload);
  });
}

void Parameters::upload_whole(const Buffer& group, std::size_t first, const TensorSpec& tensor,
                              const HostTensor& values) {
  const DType dtype = backend_.info().dtype;
  pack_in_pieces(tensor, values, [&](std::size_t offset, std::span<const float> piece) {
    upload_floats(backend_, group.span(dtype).part(offset - first, 0).data, piece);
  });
}

bool Parameters::load(const TensorMap& weights, const TrainingState& state) {
  check_tensors(store_, weights);
  const auto clear = [&](const Buffer& buffer) {
    if (buffer) backend_.zero(buffer.data(), buffer.bytes());
  };
  for (const auto& [saved, section] : sections()) clear(saved->buffer);
  for (const Buffer* buffer : {&frozen_, &gradients_, &compute_}) clear(*buffer);

  for (const TensorSpec& tensor : store_.tensors()) {
    if (tensor.trainable) continue;
    // It keeps the value that the checkpoint translated with, even if that is an average.
    upload_whole(frozen_, store_.trainable_size(), tensor, weights.at(tensor.name));
    frozen_tensors_[tensor.name] = weights.at(tensor.name);
  }
  bool has_state = false;
  for (std::size_t i = 0; i < trainable_.size(); ++i) {
    const TensorSpec& tensor = trainable_[i];
    const HostTensor* stored_raw = find_tensor(&state.raw_weights, tensor);
    const HostTensor& raw = stored_raw != nullptr ? *stored_raw : weights.at(tensor.name);
    upload_owned(master_, tensor, raw);
    if (average_.buffer) upload_owned(average_, tensor, weights.at(tensor.name));
    if (shards_.divided()) upload_whole(compute_, 0, tensor, raw);

    const auto stored = [&](const Saved& saved) {
      return find_tensor(state.find(saved.state), saved.layout[i]);
    };
    if (states_.empty() || !std::ranges::all_of(states_, stored)) continue;
    for (const Saved& saved : states_) upload_owned(saved, saved.layout[i], *stored(saved));
    has_state = true;
  }
  // A skipped update writes no 16-bit values but still gathers this shard, so it must hold weights.
  if (shard_compute_) backend_.convert(master_.span(), shard_compute_.span(backend_.info().dtype));
  if (!shards_.divided()) publish(master_);
  backend_.weights_changed();
  return has_state;
}

std::vector<std::pair<const Parameters::Saved*, std::string>> Parameters::sections() const {
  std::vector<std::pair<const Saved*, std::string>> all;
  all.emplace_back(average_.buffer ? &average_ : &master_, kWeightSection);
  if (average_.buffer) all.emplace_back(&master_, kRawWeightSection);
  for (const Saved& saved : states_) all.emplace_back(&saved, saved.state);
  return all;
}

void Parameters::describe(Checkpoint& checkpoint) const {
  checkpoint.weights = frozen_tensors_;
  if (const LoraOptions& lora = spec_.learning.frozen.lora; !lora.layers.empty()) {
    checkpoint.adapter = {.alpha = lora.alpha};
  }
  for (const auto& [saved, section] : sections()) {
    for (const TensorSpec& tensor : saved->layout) {
      checkpoint.section(section_of(section, tensor))[tensor.name] = {tensor.shape()};
    }
  }
}

void Parameters::stream(const std::function<void(TensorPiece)>& sink) {
  // Frees the gradients' host pages, to make room for the pieces that wait to be written.
  if (packs_anew(store_)) lend_pages(backend_, gradients());
  for (const auto& entry : sections()) {
    const Saved& saved = *entry.first;
    // Between updates the gradients are free, and exactly as large as the whole of any shard.
    const Span whole = shards_.divided() ? gradients_.span(DType::kF32) : saved.span();
    if (shards_.divided()) gather(saved.span(), whole);
    const auto read = [&](std::size_t offset, std::span<float> piece) {
      backend_.download(piece.data(), whole.part(offset, 0).data, piece.size_bytes());
    };
    const auto read_all = [&] {
      for (const TensorSpec& tensor : saved.layout) {
        unpack_in_pieces(tensor, read, [&](std::vector<float> values) {
          sink({section_of(entry.second, tensor), tensor.name, std::move(values)});
        });
      }
    };
    if (sink) communicator_.while_busy(read_all);
    if (shards_.divided()) communicator_.barrier();
  }
}

}  // namespace onmt
