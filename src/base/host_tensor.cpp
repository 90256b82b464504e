// Immutable tensors in host memory, as files hold them.
#include "onmt/base/host_tensor.h"

#include <sys/mman.h>
#include <unistd.h>

#include "onmt/base/error.h"

#include <functional>
#include <numeric>

namespace onmt {

HostTensor HostTensor::from_floats(std::vector<std::int64_t> shape, std::vector<float> values) {
  const auto owner = std::make_shared<const std::vector<float>>(std::move(values));
  HostTensor tensor{std::move(shape), DType::kF32, {owner, owner->data()}};
  require(tensor.elements() == owner->size(), "a tensor's shape does not match its values");
  return tensor;
}

std::size_t HostTensor::elements() const {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

std::string_view HostTensor::bytes() const {
  return {static_cast<const char*>(data.get()), elements() * size_of(dtype)};
}

std::vector<float> HostTensor::floats() const {
  std::vector<float> values(elements());
  to_floats(data.get(), dtype, values.data(), values.size());
  return values;
}

bool HostTensor::is_mapped() const {
  return std::get_deleter<MappedBytes>(data) != nullptr;
}

void release_pages(std::string_view mapped) {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t head = (page - reinterpret_cast<std::uintptr_t>(mapped.data()) % page) % page;
  if (mapped.size() < head + page) return;
  madvise(const_cast<char*>(mapped.data()) + head, (mapped.size() - head) / page * page,
          MADV_DONTNEED);
}

}  // namespace onmt
