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
  const DType dtype = backend.info().dtype;
  std::vector<std::byte> converted(values.size() * size_of(dtype));
  onmt::from_floats(values.data(), converted.data(), dtype, values.size());
  Buffer buffer = on_device(backend, converted.size());
  if (buffer) backend.upload(buffer.data(), converted.data(), converted.size());
  return buffer;
}

void Buffer::Release::operator()(void* memory) const noexcept {
  if (pinned) {
    backend->release_pinned(memory);
  } else {
    backend->release(memory);
  }
}

}  // namespace onmt
