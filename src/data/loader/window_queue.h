// Prepares windows of training data ahead, on another thread.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "data/loader/window_source.h"

namespace onmt {

// Runs a WindowSource ahead on its own thread. Every reader gets every window, in order.
class WindowQueue {
 public:
  WindowQueue(WindowSource& source, int readers);

  // Waits if need be; null at the end of the data. Rethrows the source's error where it occurred.
  std::shared_ptr<const Window> next(int reader);

 private:
  void produce(const std::stop_token& stop);
  bool has_enough_ahead() const;

  WindowSource& source_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::shared_ptr<const Window>> windows_;  // those that some reader has yet to get
  std::vector<std::size_t> places_;                    // each reader's next, in `windows_`
  bool ended_ = false;
  std::exception_ptr error_;
  std::jthread producer_;  // last, so that it stops before the rest goes
};

}  // namespace onmt
