#include "onmt/backend/buffer.h"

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

void Buffer::Release::operator()(void* memory) const noexcept {
  if (pinned) {
    backend->release_pinned(memory);
  } else {
    backend->release(memory);
  }
}

}  // namespace onmt
