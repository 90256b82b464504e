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
};

using TensorMap = std::map<std::string, HostTensor>;

}  // namespace onmt
