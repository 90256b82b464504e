// Tensors over mapped files.
#include "checkpoint/mapped_tensor.h"

#include "checkpoint/malformed.h"

namespace onmt {

std::size_t checked_elements(const Shape& shape) {
  constexpr std::size_t kMaxRank = 8;
  constexpr std::int64_t kMaxElements = std::int64_t{1} << 40;
  if (shape.size() > kMaxRank) throw Malformed("a tensor has too many dimensions");
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0 || extent > kMaxElements || __builtin_mul_overflow(count, extent, &count) ||
        count > kMaxElements) {
      throw Malformed("a tensor has an impossible shape");
    }
  }
  return count;
}

HostTensor mapped_tensor(const std::shared_ptr<const MappedFile>& file, std::string_view bytes,
                         Shape shape, DType dtype) {
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % size_of(dtype) != 0) {
    HostTensor copy = owned_tensor(std::string(bytes), std::move(shape), dtype);
    release_pages(bytes);
    return copy;
  }
  return {std::move(shape), dtype,
          std::shared_ptr<const void>(bytes.data(), MappedBytes{file, bytes})};
}

HostTensor owned_tensor(std::string bytes, Shape shape, DType dtype) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {std::move(shape), dtype, {owner, owner->data()}};
}

HostTensor converted(const HostTensor& tensor, DType dtype) {
  if (tensor.dtype == dtype) return tensor;
  const std::vector<float> values = tensor.floats();
  std::string bytes(values.size() * size_of(dtype), '\0');
  from_floats(values.data(), bytes.data(), dtype, values.size());
  return owned_tensor(std::move(bytes), tensor.shape, dtype);
}

}  // namespace onmt
