// Immutable tensors in host memory, as files hold them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/base/dtype.h"

namespace onmt {

// An immutable, dense, row-major tensor in host memory at its logical shape, as files hold it.
struct HostTensor {
  std::vector<std::int64_t> shape;
  DType dtype = DType::kF32;
  // Shares ownership of whatever holds the bytes: a vector or a mapped file.
  std::shared_ptr<const void> data;

  static HostTensor from_floats(std::vector<std::int64_t> shape, std::vector<float> values);

  std::size_t elements() const;
  std::string_view bytes() const;
  std::vector<float> floats() const;
  // Whether its bytes lie in a mapped file, so that `release_pages` may be given them.
  bool is_mapped() const;
};

// Takes part of a mapped file out of the process's resident memory. It stays readable.
void release_pages(std::string_view mapped);

// The deleter of a tensor over a mapped file.
struct MappedBytes {
  std::shared_ptr<const void> file;
  std::string_view bytes;

  void operator()(const void* /*data*/) const { release_pages(bytes); }
};

using TensorMap = std::map<std::string, HostTensor>;

}  // namespace onmt
