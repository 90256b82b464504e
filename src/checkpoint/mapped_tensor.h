// Tensors over mapped files.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "onmt/base/files.h"
#include "onmt/base/host_tensor.h"

namespace onmt {

using Shape = std::vector<std::int64_t>;

// The number of elements of a shape read from a file. Throws Malformed if it is absurd.
std::size_t checked_elements(const Shape& shape);

// A tensor over `bytes` of `file`, copied only if they are misaligned for `dtype`.
HostTensor mapped_tensor(const std::shared_ptr<const MappedFile>& file, std::string_view bytes,
                         Shape shape, DType dtype);

// A tensor that owns `bytes`.
HostTensor owned_tensor(std::string bytes, Shape shape, DType dtype);

// `tensor` in another dtype; the same bytes if it already has that one.
HostTensor converted(const HostTensor& tensor, DType dtype);

}  // namespace onmt
