// A work-stealing pool for the CPU kernels.
#include "backend/cpu/thread_pool.h"

#include <fmt/core.h>
#include <strings.h>

#include <chrono>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "onmt/base/error.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace onmt::cpu {
namespace {

#ifdef __x86_64__
constexpr std::uint64_t kFlushBits = 0x8040;  // MXCSR: flush to zero, denormals are zero
std::uint64_t float_control() {
  return _mm_getcsr();
}
void set_float_control(std::uint64_t bits) {
  _mm_setcsr(static_cast<unsigned>(bits));
}
void relax() {
  _mm_pause();
}
#else
constexpr std::uint64_t kFlushBits = 1U << 24;  // FPCR: flush to zero
std::uint64_t float_control() {
  std::uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_float_control(std::uint64_t bits) {
  asm volatile("msr fpcr, %0" : : "r"(bits));
}
void relax() {
  asm volatile("yield");
}
#endif

class FlushDenormals {
 public:
  FlushDenormals() { set_float_control(saved_ | kFlushBits); }
  ~FlushDenormals() { set_float_control(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t saved_ = float_control();
};

// Long enough to bridge the gap between two operations, and far below a scheduler's time slice.
// Clusters that want no spinning say so in OpenMP's variable.
std::chrono::microseconds spin_time() {
  const char* policy = std::getenv("OMP_WAIT_POLICY");
  const bool passive = policy != nullptr && strcasecmp(policy, "passive") == 0;
  return std::chrono::microseconds(passive ? 0 : 200);
}

const std::chrono::microseconds kSpinTime = spin_time();

template <typename Predicate>
int await(const std::atomic<int>& word, Predicate ready) {
  const int spins_per_clock_read = kSpinTime.count() > 0 ? 16 : 1;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  for (int spins = 1;; ++spins) {
    const int value = word.load(std::memory_order_acquire);
    if (ready(value)) return value;
    if (spins % spins_per_clock_read == 0 && std::chrono::steady_clock::now() >= deadline) {
      word.wait(value);
      spins = -1;
    }
    relax();
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    throw UserError(
        fmt::format("Cannot start {} threads ({}). Lower -threads.", threads, error.what()));
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::dispatch(int tasks, Job job) {
  const FlushDenormals flush;
  if (tasks <= 1 || workers_.empty()) {
    for (int task = 0; task < tasks; ++task) job.call(job.body, task, 0);
    return;
  }
  job_ = job;
  unfinished_.store(tasks, std::memory_order_relaxed);
  const auto first_task = [&](std::uint64_t thread) {
    return (thread * tasks + shares_.size() - 1) / shares_.size();
  };
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].range.store(first_task(thread) | first_task(thread + 1) << 32,
                                std::memory_order_release);
  }
  ++generation_;
  generation_.notify_all();
  drain(0);
  await(unfinished_, [](int left) { return left == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

// Returns a task of `owner`'s share, or -1.
int ThreadPool::claim(int owner, bool from_front) {
  std::atomic<std::uint64_t>& range = shares_[owner].range;
  std::uint64_t seen = range.load(std::memory_order_relaxed);
  while (true) {
    const auto first = static_cast<int>(seen & 0xFFFFFFFFU);
    const auto end = static_cast<int>(seen >> 32);
    if (first == end) return -1;
    const std::uint64_t rest = from_front ? seen + 1 : seen - (std::uint64_t{1} << 32);
    if (range.compare_exchange_weak(seen, rest, std::memory_order_acquire)) {
      return from_front ? first : end - 1;
    }
  }
}

void ThreadPool::drain(int thread) {
  int finished = 0;
  for (int offset = 0; offset < threads(); ++offset) {
    const int owner = (thread + offset) % threads();
    for (int task = claim(owner, offset == 0); task >= 0; task = claim(owner, offset == 0)) {
      try {
        job_.call(job_.body, task, thread);
      } catch (...) {
        const std::lock_guard lock(failure_mutex_);
        failure_ = std::current_exception();
      }
      ++finished;
    }
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished) unfinished_.notify_one();
}

void ThreadPool::serve(int thread) {
  const FlushDenormals flush;
  int served = 0;
  while (true) {
    served = await(generation_, [served](int generation) { return generation != served; });
    if (stopping_) return;
    drain(thread);
  }
}

}  // namespace onmt::cpu
