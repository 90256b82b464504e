// Owners of device and pinned host memory.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "onmt/backend/backend.h"

namespace onmt {

// Owns uninitialised device or pinned host memory. The back end must outlive it.
class Buffer {
 public:
  Buffer() = default;
  static Buffer on_device(Backend& backend, std::size_t bytes);
  static Buffer zeroed(Backend& backend, std::size_t bytes);
  static Buffer pinned(Backend& backend, std::size_t bytes);
  // `values` on the device, in the back end's dtype.
  static Buffer from_floats(Backend& backend, std::span<const float> values);
  // `values` on the device, as they are.
  template <typename T>
  static Buffer copy_of(Backend& backend, const std::vector<T>& values) {
    Buffer buffer = on_device(backend, values.size() * sizeof(T));
    if (buffer) backend.upload(buffer.data(), values.data(), buffer.bytes());
    return buffer;
  }

  explicit operator bool() const { return memory_ != nullptr; }
  void* data() const { return memory_.get(); }
  std::size_t bytes() const { return memory_ ? bytes_ : 0; }

  template <typename T>
  T* as() const {
    return static_cast<T*>(data());
  }
  Span span(DType dtype) const { return {data(), dtype, bytes() / size_of(dtype)}; }

 private:
  struct Release {
    Backend* backend;
    bool pinned;
    void operator()(void* memory) const noexcept;
  };

  Buffer(void* memory, std::size_t bytes, Release release)
      : memory_(memory, release), bytes_(bytes) {}

  std::unique_ptr<void, Release> memory_;
  std::size_t bytes_ = 0;
};

// Writes `values` to `device`, in the back end's dtype.
void upload_floats(Backend& backend, void* device, std::span<const float> values);
// The values of a matrix of any dtype and stride, row after row.
std::vector<float> download_floats(Backend& backend, const Matrix& matrix);

}  // namespace onmt
