// Carries a checkpoint's tensors from the training thread to the one that writes them.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "onmt/checkpoint/checkpoint.h"

namespace onmt {

// It holds about `most_values` floats at most, so a disk that is slower than the device makes
// training wait rather than the host's memory grow.
class PieceQueue {
 public:
  explicit PieceQueue(std::size_t most_values) : most_values_(most_values) {}

  // Drops the piece once the queue is closed.
  void push(TensorPiece piece) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || values_ < most_values_; });
    if (closed_) return;
    values_ += piece.values.size();
    pieces_.push_back(std::move(piece));
    changed_.notify_all();
  }

  // Gives nothing once the queue is closed and empty.
  std::optional<TensorPiece> pop() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || !pieces_.empty(); });
    if (pieces_.empty()) return std::nullopt;
    TensorPiece piece = std::move(pieces_.front());
    pieces_.pop_front();
    values_ -= piece.values.size();
    changed_.notify_all();
    return piece;
  }

  // Each side calls it when it is done or has failed, so that the other never waits in vain.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<TensorPiece> pieces_;
  std::size_t most_values_;
  std::size_t values_ = 0;
  bool closed_ = false;
};

}  // namespace onmt
