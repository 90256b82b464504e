// Sends small host arrays to the device without waiting.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "onmt/backend/buffer.h"

namespace onmt {

// Sends small host arrays to one place on the device without waiting for it. Each upload replaces
// the last for the work queued after it. The place moves, and recordings are dropped, only when an
// upload is larger than all before.
class Uploader {
 public:
  explicit Uploader(Backend& backend) : backend_(backend) {}

  template <typename T>
  const T* upload(std::span<const T> items) {
    return static_cast<const T*>(upload_bytes(items.data(), items.size_bytes()));
  }

  // Call after each group of uploads and their work, such as an update. It waits for the group
  // before, whose staging memory is then reused, so the host runs at most one group ahead.
  void end_round();

  void reserve(std::size_t bytes);

 private:
  struct Round {
    std::vector<Buffer> staging;
    std::optional<Backend::Fence> fence;
  };

  const void* upload_bytes(const void* host, std::size_t bytes);

  Backend& backend_;
  Buffer device_;
  Round current_, previous_;
  std::size_t uploads_this_round_ = 0;
};

}  // namespace onmt
