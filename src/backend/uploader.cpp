// Sends small host arrays to the device without waiting.
#include "onmt/backend/uploader.h"

#include <bit>
#include <cstring>
#include <utility>

namespace onmt {

void Uploader::reserve(std::size_t bytes) {
  if (bytes <= device_.bytes()) return;
  if (device_) backend_.forget_recordings();
  device_ = Buffer::on_device(backend_, std::bit_ceil(bytes));
}

const void* Uploader::upload_bytes(const void* host, std::size_t bytes) {
  if (bytes == 0) return device_.data();
  reserve(bytes);
  if (uploads_this_round_ == current_.staging.size()) current_.staging.emplace_back();
  Buffer& staging = current_.staging[uploads_this_round_++];
  if (staging.bytes() < bytes) staging = Buffer::pinned(backend_, device_.bytes());
  std::memcpy(staging.data(), host, bytes);
  backend_.upload_async(device_.data(), staging.data(), bytes);
  return device_.data();
}

void Uploader::end_round() {
  current_.fence = backend_.fence();
  std::swap(current_, previous_);
  uploads_this_round_ = 0;
  if (current_.fence) backend_.wait(*current_.fence);
}

}  // namespace onmt
