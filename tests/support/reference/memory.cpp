#include <algorithm>
#include <cstring>
#include <new>

#include "support/reference/dense.h"
#include "support/reference/reference.h"
#include "support/reference/reference_backend.h"

namespace onmt {
namespace reference {
namespace {

constexpr std::align_val_t kAlignment{256};
constexpr int kNanByte = 0xFF;

}  // namespace

void* ReferenceBackend::allocate(std::size_t bytes) {
  void* memory = allocate_pinned(bytes);
  sizes_[memory] = bytes;
  memory_.allocated += bytes;
  memory_.peak = std::max(memory_.peak, memory_.allocated);
  return memory;
}

void ReferenceBackend::release(void* memory) noexcept {
  if (const auto entry = sizes_.extract(memory)) memory_.allocated -= entry.mapped();
  release_pinned(memory);
}

void* ReferenceBackend::allocate_pinned(std::size_t bytes) {
  return std::memset(::operator new(bytes, kAlignment), kNanByte, bytes);
}

void ReferenceBackend::release_pinned(void* memory) noexcept {
  ::operator delete(memory, kAlignment);
}

void ReferenceBackend::upload(void* device, const void* host, std::size_t bytes) {
  if (bytes > 0) std::memcpy(device, host, bytes);
}

void ReferenceBackend::download(void* host, const void* device, std::size_t bytes) {
  if (bytes > 0) std::memcpy(host, device, bytes);
}

void ReferenceBackend::upload_async(void* device, const void* pinned, std::size_t bytes) {
  upload(device, pinned, bytes);
}

void ReferenceBackend::zero(void* device, std::size_t bytes) {
  if (bytes > 0) std::memset(device, 0, bytes);
}

void ReferenceBackend::convert(const Span& source, const Span& target) {
  store(load(as_row(source)), as_row(target));
}

}  // namespace reference

std::unique_ptr<Backend> make_reference_backend(DType dtype) {
  return std::make_unique<reference::ReferenceBackend>(dtype);
}

}  // namespace onmt
