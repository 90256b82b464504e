// A work-stealing pool for the CPU kernels.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace onmt::cpu {

// Runs numbered tasks on the calling thread and on workers, with denormals flushed to zero.
//
// Each thread starts on a run of neighbouring tasks and then takes what the others have left. The
// caller waits for tasks, never for threads, so a worker whose core another job holds delays
// nothing unless it has begun a task.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return static_cast<int>(shares_.size()); }

  // Calls body(task, thread) for every task, and rethrows an exception that one of them threw.
  template <typename Body>
  void run(int tasks, const Body& body) {
    dispatch(tasks, {&body, [](const void* self, int task, int thread) {
                       (*static_cast<const Body*>(self))(task, thread);
                     }});
  }

 private:
  struct Job {
    const void* body;
    void (*call)(const void* body, int task, int thread);
  };
  // The unclaimed tasks of one thread: the first in the low half, the end in the high half.
  struct alignas(64) Share {
    std::atomic<std::uint64_t> range{0};
  };

  void dispatch(int tasks, Job job);
  int claim(int owner, bool from_front);
  void drain(int thread);
  void serve(int thread);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  Job job_{};  // read only by a thread that holds one of its tasks
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::atomic<bool> stopping_{false};
  alignas(64) std::atomic<int> generation_{0};
  alignas(64) std::atomic<int> unfinished_{0};
};

}  // namespace onmt::cpu
