// Parameters on a device, and their conversion to and from files' tensors.
#include "onmt/nn/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "onmt/backend/buffer.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

constexpr int kPieceElements = 1 << 20;

// Some consecutive rows of a tensor, and where they lie in its logical and padded forms.
struct RowRun {
  RowRun(const TensorSpec& tensor, int first_row, int end_row)
      : spec(tensor), first(first_row), end(end_row) {}
  explicit RowRun(const TensorSpec& tensor) : RowRun(tensor, 0, tensor.rows.logical_size()) {}

  std::size_t logical_start(int row) const {
    return static_cast<std::size_t>(row) * spec.cols.logical_size();
  }
  std::size_t padded_start(int row) const {
    return static_cast<std::size_t>(spec.rows.padded_index(row)) * spec.cols.padded_size();
  }
  std::size_t logical_size() const { return logical_start(end - first); }
  std::size_t padded_size() const { return padded_start(end) - padded_start(first); }

  // Calls visit(logical index, padded index), counted from the first row, for the start of each
  // run of cols.logical elements.
  template <typename Visit>
  void for_each_run(Visit visit) const {
    std::size_t logical = 0;
    for (int row = first; row < end; ++row) {
      for (std::size_t group = 0; group < static_cast<std::size_t>(spec.cols.groups); ++group) {
        visit(logical, padded_start(row) - padded_start(first) + group * spec.cols.padded);
        logical += spec.cols.logical;
      }
    }
  }

  std::string_view bytes_in(const HostTensor& tensor) const {
    const std::size_t width = size_of(tensor.dtype);
    return tensor.bytes().substr(logical_start(first) * width, logical_size() * width);
  }
  void pack(const HostTensor& tensor, float* padded) const {
    const char* bytes = bytes_in(tensor).data();
    for_each_run([&](std::size_t from, std::size_t to) {
      to_floats(bytes + from * size_of(tensor.dtype), tensor.dtype, padded + to, spec.cols.logical);
    });
  }
  std::vector<float> unpack(const float* padded) const {
    std::vector<float> values(logical_size());
    for_each_run([&](std::size_t to, std::size_t from) {
      std::copy_n(padded + from, spec.cols.logical, &values[to]);
    });
    return values;
  }

  const TensorSpec& spec;
  int first;
  int end;
};

std::vector<RowRun> pieces_of(const TensorSpec& spec) {
  const int rows = spec.rows.logical_size();
  const int step = std::max(kPieceElements / spec.cols.padded_size(), 1);
  std::vector<RowRun> pieces;
  for (int first = 0; first < rows; first += step) {
    pieces.emplace_back(spec, first, std::min(first + step, rows));
  }
  return pieces;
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
    RowRun(part).pack(tensor_for(part, tensors), values->data() + (part.offset - param.offset));
  }
  if (backend.info().shares_host_memory()) return {values, values->data()};
  const auto buffer = std::make_shared<Buffer>(Buffer::from_floats(backend, *values));
  return {buffer, buffer->data()};
}

}  // namespace

ParamViews::ParamViews(const ParamStore& store, const Span& buffer)
    : ParamViews(store, buffer,
                 buffer.size < store.size()
                     ? Span{}
                     : buffer.part(store.trainable_size(), store.size() - store.trainable_size())) {
}

ParamViews::ParamViews(const ParamStore& store, const Span& trainable, const Span& frozen)
    : adapters_(store.adapters()) {
  for (const ParamLayout& param : store.params()) {
    const Span& group = param.trainable ? trainable : frozen;
    const std::size_t offset = param.offset - (param.trainable ? 0 : store.trainable_size());
    Matrix& view = views_.emplace_back();
    if (offset >= group.size) continue;
    view = {group.part(offset, param.elements()).data, group.dtype, param.rows, param.cols,
            param.cols};
  }
}

const Adapter* ParamViews::adapter(Param weight) const {
  const auto found = adapters_.find(weight.index);
  return found == adapters_.end() ? nullptr : &found->second;
}

ParamViews ParamViews::load(Backend& backend, const ParamStore& store, const TensorMap& tensors) {
  check_tensors(store, tensors);
  ParamViews loaded;
  loaded.adapters_ = store.adapters();
  for (const ParamLayout& param : store.params()) {
    const auto parts = std::span(store.tensors()).subspan(param.first_tensor, param.tensor_count);
    std::shared_ptr<const void> values;
    if (backend.info().shares_host_memory()) values = usable_in_place(parts, tensors);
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
    if (spec.offset < size) RowRun(spec).pack(tensor_for(spec, tensors), &flat[spec.offset]);
  }
  return flat;
}

TensorMap unpack_tensors(const ParamStore& store, const std::vector<float>& flat) {
  TensorMap tensors;
  for (const TensorSpec& spec : store.tensors()) {
    if (spec.offset >= flat.size()) continue;
    tensors[spec.name] =
        HostTensor::from_floats(spec.shape(), RowRun(spec).unpack(&flat[spec.offset]));
  }
  return tensors;
}

void pack_in_pieces(const TensorSpec& spec, const HostTensor& tensor,
                    const std::function<void(std::size_t, std::span<const float>)>& write) {
  require(tensor.shape == spec.shape(), "a tensor to pack has another shape");
  std::vector<float> padded;
  for (const RowRun& piece : pieces_of(spec)) {
    padded.assign(piece.padded_size(), 0);
    piece.pack(tensor, padded.data());
    if (tensor.is_mapped()) release_pages(piece.bytes_in(tensor));
    write(spec.offset + piece.padded_start(piece.first), padded);
  }
  // Releases the whole tensor again, since reading one piece makes Linux map neighbouring pages
  // too.
  if (tensor.is_mapped()) release_pages(tensor.bytes());
}

void unpack_in_pieces(const TensorSpec& spec,
                      const std::function<void(std::size_t, std::span<float>)>& read,
                      const std::function<void(std::vector<float>)>& take) {
  std::vector<float> padded;
  for (const RowRun& piece : pieces_of(spec)) {
    padded.resize(piece.padded_size());
    read(spec.offset + piece.padded_start(piece.first), padded);
    take(piece.unpack(padded.data()));
  }
}

}  // namespace onmt
