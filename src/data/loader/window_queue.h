// Prepares windows of training data ahead, on another thread.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "data/loader/window_source.h"

namespace onmt {

// Runs a WindowSource ahead on its own thread. Every reader gets every window, in order.
//
// When processes divide the work, their shares are exchanged on the readers' threads, where all
// ranks make collective calls in one order. A reader that asks for a window first exchanges the
// shares of the one after it, so the loader has that one ready in time.
class WindowQueue {
 public:
  WindowQueue(WindowSource& source, int readers);

  // Waits if need be; null at the end of the data. Rethrows the source's error where it occurred.
  std::shared_ptr<const Window> next(int reader, const AllGather& all_gather);

 private:
  void produce(const std::stop_token& stop);
  bool has_enough_ahead() const;
  // The loader's and the reader's side of an exchange.
  std::vector<std::string> trade(std::string own, const std::stop_token& stop);
  void exchange(int reader, const AllGather& all_gather);

  WindowSource& source_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::shared_ptr<const Window>> windows_;   // those that some reader has yet to get
  std::vector<std::size_t> places_;                     // each reader's next, in `windows_`
  std::vector<char> has_begun_;                         // by reader
  std::optional<std::string> own_share_;                // waits for reader 0
  std::optional<std::vector<std::string>> all_shares_;  // waits for the loader
  bool ended_ = false;
  std::exception_ptr error_;
  std::jthread producer_;  // last, so that it stops before the rest goes
};

}  // namespace onmt
