// Owners of device and pinned host memory.
#include "onmt/backend/buffer.h"

#include <vector>

namespace onmt {

Buffer Buffer::on_device(Backend& backend, std::size_t bytes) {
  if (bytes == 0) return {};
  return {backend.allocate(bytes), bytes, {&backend, false}};
}

Buffer Buffer::zeroed(Backend& backend, std::size_t bytes) {
  Buffer buffer = on_device(backend, bytes);
  if (buffer) backend.zero(buffer.data(), bytes);
  return buffer;
}

Buffer Buffer::pinned(Backend& backend, std::size_t bytes) {
  if (bytes == 0) return {};
  return {backend.allocate_pinned(bytes), bytes, {&backend, true}};
}

Buffer Buffer::from_floats(Backend& backend, std::span<const float> values) {
  Buffer buffer = on_device(backend, values.size() * size_of(backend.info().dtype));
  if (buffer) upload_floats(backend, buffer.data(), values);
  return buffer;
}

void Buffer::Release::operator()(void* memory) const noexcept {
  if (pinned) {
    backend->release_pinned(memory);
  } else {
    backend->release(memory);
  }
}

void upload_floats(Backend& backend, void* device, std::span<const float> values) {
  const DType dtype = backend.info().dtype;
  std::vector<std::byte> converted(values.size() * size_of(dtype));
  from_floats(values.data(), converted.data(), dtype, values.size());
  backend.upload(device, converted.data(), converted.size());
}

std::vector<float> download_floats(Backend& backend, const Matrix& matrix) {
  std::vector<float> values(matrix.elements());
  if (values.empty()) return values;
  const std::size_t row_bytes = matrix.stride * size_of(matrix.dtype);
  std::vector<std::byte> bytes((matrix.rows - 1) * row_bytes + matrix.cols * size_of(matrix.dtype));
  backend.download(bytes.data(), matrix.data, bytes.size());
  for (std::size_t row = 0; row < static_cast<std::size_t>(matrix.rows); ++row) {
    to_floats(&bytes[row * row_bytes], matrix.dtype, &values[row * matrix.cols], matrix.cols);
  }
  return values;
}

}  // namespace onmt
