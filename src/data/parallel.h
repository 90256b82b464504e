#pragma once

#include <cstddef>
#include <functional>

namespace onmt {

// `requested` if positive, else a number that suits feeding `devices` devices from this machine.
int loader_thread_count(int requested, int devices = 1);

// Runs task(0) to task(count - 1) on up to `threads` threads, the caller's among them. If tasks
// throw, the exception of the first of them is rethrown, whatever the timing was.
void run_numbered_tasks(std::size_t count, int threads,
                        const std::function<void(std::size_t)>& task);

}  // namespace onmt
