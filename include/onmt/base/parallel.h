// Runs numbered tasks on several threads.
#pragma once

#include <cstddef>
#include <functional>

namespace onmt {

// The cores that this job may use, given its affinity and its cgroup's quota.
int available_cores();

// Runs task(0) to task(count - 1) on up to `threads` threads, the caller's among them. If tasks
// throw, the exception of the first of them is rethrown, whatever the timing was.
void run_numbered_tasks(std::size_t count, int threads,
                        const std::function<void(std::size_t)>& task);

}  // namespace onmt
