// Prepares windows of training data ahead, on another thread.
#include "data/loader/window_queue.h"

#include <algorithm>

namespace onmt {
namespace {

// One full window ahead is enough. Small ones are used up quickly, so more of them are kept.
constexpr std::size_t kPairsAhead = 8192;
constexpr std::size_t kWindowsAhead = 32;

}  // namespace

WindowQueue::WindowQueue(WindowSource& source, int readers)
    : source_(source),
      places_(readers),
      producer_([this](const std::stop_token& stop) { produce(stop); }) {}

bool WindowQueue::has_enough_ahead() const {
  const std::size_t foremost = std::ranges::max(places_);
  std::size_t pairs = 0;
  for (std::size_t i = foremost; i < windows_.size(); ++i) {
    pairs += windows_[i]->batches.pairs.size();
  }
  return pairs >= kPairsAhead || windows_.size() - foremost >= kWindowsAhead;
}

void WindowQueue::produce(const std::stop_token& stop) {
  std::exception_ptr error;
  try {
    while (std::shared_ptr<const Window> window = source_.next(stop)) {
      std::unique_lock lock(mutex_);
      windows_.push_back(std::move(window));
      changed_.notify_all();
      changed_.wait(lock, stop, [this] { return !has_enough_ahead(); });
    }
  } catch (...) {
    error = std::current_exception();
  }
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  error_ = error;
  changed_.notify_all();
}

std::shared_ptr<const Window> WindowQueue::next(int reader) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return places_[reader] < windows_.size() || ended_; });
  if (places_[reader] == windows_.size()) {
    if (error_) std::rethrow_exception(error_);
    return nullptr;
  }
  std::shared_ptr<const Window> window = windows_[places_[reader]++];
  if (std::ranges::min(places_) > 0) {
    windows_.pop_front();
    for (std::size_t& place : places_) --place;
  }
  changed_.notify_all();
  return window;
}

}  // namespace onmt
