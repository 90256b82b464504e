// Runs numbered tasks on several threads.
#include "onmt/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace onmt {

void run_numbered_tasks(std::size_t count, int threads,
                        const std::function<void(std::size_t)>& task) {
  // Thread i begins with task i, and the caller is thread 0. So with a thread for each, tasks may
  // wait for one another.
  const std::size_t workers = std::min<std::size_t>(std::max(threads, 1), count);
  std::atomic<std::size_t> next = workers;
  std::vector<std::exception_ptr> errors(count);
  const auto work = [&](std::size_t first) {
    for (std::size_t number = first; number < count; number = next++) {
      try {
        task(number);
      } catch (...) {
        errors[number] = std::current_exception();
        next = count;
      }
    }
  };
  {
    std::vector<std::jthread> others;
    for (std::size_t i = 1; i < workers; ++i) others.emplace_back(work, i);
    work(0);
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace onmt
