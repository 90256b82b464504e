// Parameters on a device, and their conversion to and from files' tensors.
#include "onmt/nn/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "onmt/backend/buffer.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

// Calls visit(logical index, padded index) for the start of each run of cols.logical elements.
template <typename Visit>
void for_each_run(const TensorSpec& spec, Visit visit) {
  std::size_t logical = 0;
  for (int row = 0; row < spec.rows.logical_size(); ++row) {
    const auto padded_row = static_cast<std::size_t>(spec.rows.padded_index(row));
    for (std::size_t group = 0; group < static_cast<std::size_t>(spec.cols.groups); ++group) {
      visit(logical, padded_row * spec.cols.padded_size() + group * spec.cols.padded);
      logical += spec.cols.logical;
    }
  }
}

void pack_tensor(const TensorSpec& spec, const HostTensor& tensor, float* padded) {
  const char* bytes = tensor.bytes().data();
  for_each_run(spec, [&](std::size_t from, std::size_t to) {
    to_floats(bytes + from * size_of(tensor.dtype), tensor.dtype, padded + to, spec.cols.logical);
  });
}

const HostTensor& tensor_for(const TensorSpec& spec, const TensorMap& tensors) {
  const auto found = tensors.find(spec.name);
  if (found == tensors.end()) throw UserError("the model has no tensor " + spec.name);
  if (found->second.shape != spec.shape()) {
    throw UserError(fmt::format("the model's tensor {} has shape [{}], but its options say [{}]",
                                spec.name, fmt::join(found->second.shape, ", "),
                                fmt::join(spec.shape(), ", ")));
  }
  return found->second;
}

// The parameter's values where they lie, if they already have the layout that the CPU reads.
std::shared_ptr<const void> usable_in_place(std::span<const TensorSpec> parts,
                                            const TensorMap& tensors) {
  const HostTensor& first = tensor_for(parts.front(), tensors);
  const char* expected = first.bytes().data();
  if (reinterpret_cast<std::uintptr_t>(expected) % 16 != 0) return nullptr;
  const auto owners = std::make_shared<std::vector<std::shared_ptr<const void>>>();
  for (const TensorSpec& part : parts) {
    const HostTensor& tensor = tensor_for(part, tensors);
    if (tensor.dtype != DType::kF32 || tensor.elements() != part.padded_elements() ||
        tensor.bytes().data() != expected) {
      return nullptr;
    }
    expected += tensor.bytes().size();
    owners->push_back(tensor.data);
  }
  return {owners, first.data.get()};
}

std::shared_ptr<const void> padded_copy(Backend& backend, const ParamLayout& param,
                                        std::span<const TensorSpec> parts,
                                        const TensorMap& tensors) {
  auto values = std::make_shared<std::vector<float>>(param.elements());
  for (const TensorSpec& part : parts) {
    pack_tensor(part, tensor_for(part, tensors), values->data() + (part.offset - param.offset));
  }
  if (!backend.info().is_gpu) return {values, values->data()};
  const auto buffer = std::make_shared<Buffer>(Buffer::from_floats(backend, *values));
  return {buffer, buffer->data()};
}

}  // namespace

ParamViews::ParamViews(const ParamStore& store, const Span& buffer) {
  for (const ParamLayout& param : store.params()) {
    Matrix& view = views_.emplace_back();
    if (param.offset >= buffer.size) continue;
    view = {buffer.part(param.offset, param.elements()).data, buffer.dtype, param.rows, param.cols,
            param.cols};
  }
}

ParamViews ParamViews::load(Backend& backend, const ParamStore& store, const TensorMap& tensors) {
  check_tensors(store, tensors);
  ParamViews loaded;
  for (const ParamLayout& param : store.params()) {
    const auto parts = std::span(store.tensors()).subspan(param.first_tensor, param.tensor_count);
    std::shared_ptr<const void> values;
    if (!backend.info().is_gpu) values = usable_in_place(parts, tensors);
    if (!values) values = padded_copy(backend, param, parts, tensors);
    // Views are not const, but nothing writes to the weights of inference.
    loaded.views_.push_back({const_cast<void*>(values.get()), backend.info().dtype, param.rows,
                             param.cols, param.cols});
    loaded.owners_.push_back(std::move(values));
  }
  return loaded;
}

void check_tensors(const ParamStore& store, const TensorMap& tensors) {
  for (const TensorSpec& spec : store.tensors()) tensor_for(spec, tensors);
}

std::vector<float> pack_tensors(const ParamStore& store, const TensorMap& tensors,
                                std::size_t size) {
  std::vector<float> flat(size);
  for (const TensorSpec& spec : store.tensors()) {
    if (spec.offset < size) pack_tensor(spec, tensor_for(spec, tensors), &flat[spec.offset]);
  }
  return flat;
}

TensorMap unpack_tensors(const ParamStore& store, const std::vector<float>& flat) {
  TensorMap tensors;
  for (const TensorSpec& spec : store.tensors()) {
    if (spec.offset >= flat.size()) continue;
    std::vector<float> values(static_cast<std::size_t>(spec.rows.logical_size()) *
                              spec.cols.logical_size());
    for_each_run(spec, [&](std::size_t to, std::size_t from) {
      std::copy_n(&flat[spec.offset + from], spec.cols.logical, &values[to]);
    });
    tensors[spec.name] = HostTensor::from_floats(spec.shape(), std::move(values));
  }
  return tensors;
}

}  // namespace onmt
