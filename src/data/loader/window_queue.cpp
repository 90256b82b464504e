// Prepares windows of training data ahead, on another thread.
#include "data/loader/window_queue.h"

#include <algorithm>
#include <utility>

#include "onmt/base/error.h"

namespace onmt {
namespace {

// One full window ahead is enough. Small ones are used up quickly, so more of them are kept.
constexpr std::size_t kPairsAhead = 8192;
constexpr std::size_t kWindowsAhead = 32;

}  // namespace

WindowQueue::WindowQueue(WindowSource& source, int readers)
    : source_(source),
      places_(readers),
      has_begun_(readers),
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
    const auto trader = [&](std::string own) { return trade(std::move(own), stop); };
    while (std::shared_ptr<const Window> window = source_.next(stop, trader)) {
      std::unique_lock lock(mutex_);
      windows_.push_back(std::move(window));
      changed_.notify_all();
      changed_.wait(lock, stop, [this] { return source_.trades() || !has_enough_ahead(); });
    }
  } catch (...) {
    error = std::current_exception();
  }
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  error_ = error;
  changed_.notify_all();
}

std::vector<std::string> WindowQueue::trade(std::string own, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  own_share_ = std::move(own);
  changed_.notify_all();
  changed_.wait(lock, stop, [this] { return all_shares_.has_value(); });
  return std::exchange(all_shares_, std::nullopt).value_or(std::vector<std::string>());
}

// Reader 0 sends this process's share, and the other readers send nothing. Past the end of the
// data, none sends anything.
void WindowQueue::exchange(int reader, const AllGather& all_gather) {
  require(all_gather != nullptr, "a stream that divides its work was read without an AllGather");
  std::optional<std::string> own;
  if (reader == 0) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return own_share_ || ended_; });
    if (error_) std::rethrow_exception(error_);
    own = std::exchange(own_share_, std::nullopt);
  }
  std::vector<std::string> all = all_gather(own.value_or(""));
  if (!own) return;
  const std::scoped_lock lock(mutex_);
  all_shares_ = std::move(all);
  changed_.notify_all();
}

std::shared_ptr<const Window> WindowQueue::next(int reader, const AllGather& all_gather) {
  if (source_.trades()) {
    if (std::exchange(has_begun_[reader], 1) == 0) exchange(reader, all_gather);
    exchange(reader, all_gather);
  }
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
