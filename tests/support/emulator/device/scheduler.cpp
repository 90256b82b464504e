// Runs a grid one block at a time, with a fiber for each thread. A warp runs as far as the next
// block barrier before another starts, and a lane as far as the next warp instruction, so that a
// missing barrier gives a wrong result in at least one of the two thread orders.
#include <fmt/core.h>

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "support/emulator/device/block.h"
#include "support/emulator/device/launch.h"

// Present only in a program with AddressSanitizer.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, std::size_t);

namespace onmt::emulator {

thread_local constinit RunningThread running;

namespace {

// The raw contexts, because a faulty kernel's fibers must be dropped without being unwound.
namespace context = boost::context::detail;

constexpr int kMostThreads = 1024;
constexpr unsigned kMostBlocksX = 0x7FFFFFFF;
constexpr unsigned kMostBlocksYZ = 65535;
constexpr std::size_t kMostSharedBytes = std::size_t{48} * 1024;
constexpr std::size_t kFiberStackBytes = std::size_t{128} * 1024;
// NaN in every dtype, and, because fmaxf swallows NaN, a huge finite value.
constexpr unsigned char kForwardPoison = 0xFF;
constexpr unsigned char kReversePoison = 0x7B;

// Where a thread has stopped.
struct Stop {
  enum class Kind : unsigned char { kExit, kBarrier, kInstruction } kind = Kind::kExit;
  CallSite site = {"", 0};
  WarpInstruction instruction = nullptr;

  bool operator==(const Stop& other) const {
    return kind == other.kind && site.line == other.site.line && instruction == other.instruction &&
           (site.file == other.site.file || std::strcmp(site.file, other.site.file) == 0);
  }
  std::string describe() const {
    if (kind == Kind::kExit) return "has exited";
    return fmt::format("waits at the {} at {}:{}",
                       kind == Kind::kBarrier ? "barrier" : "warp instruction", site.file,
                       site.line);
  }
};

class Scheduler {
 public:
  Scheduler() = default;
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() {
    for (auto& stack : stacks_) allocator_.deallocate(stack);
  }

  void run(const KernelLaunch& launch, const GridOptions& options) {
    launch_ = &launch;
    reverse_ = options.order == ThreadOrder::kReverse;
    while (std::ssize(stacks_) < launch.threads) stacks_.push_back(allocator_.allocate());
    // Of the exact size, so that AddressSanitizer sees an overrun.
    std::vector<unsigned char> shared(launch.shared_bytes);
    const dim3 blocks = launch.blocks;
    running = {0,
               launch.threads,
               {},
               blocks,
               options.architecture,
               shared.data(),
               shared.size(),
               options.observer};
    const std::size_t count = std::size_t{blocks.x} * blocks.y * blocks.z;
    for (std::size_t turn = 0; turn < count; ++turn) {
      const std::size_t block = reverse_ ? count - 1 - turn : turn;
      running.block = {static_cast<unsigned>(block % blocks.x),
                       static_cast<unsigned>(block / blocks.x % blocks.y),
                       static_cast<unsigned>(block / blocks.x / blocks.y)};
      std::fill(shared.begin(), shared.end(), reverse_ ? kReversePoison : kForwardPoison);
      run_block();
    }
  }

  // On a fiber: passes control to the warp's next lane, or after the last back to the scheduler.
  void pause(const Stop& stop, void* operands) {
    const int thread = running.index;
    stops_[thread] = stop;
    operands_[thread % kLanes] = operands;
    const int next = reverse_ ? thread - 1 : thread + 1;
    const bool last = thread % kLanes == (reverse_ ? 0 : kLanes - 1);
    switch_to(last ? kSchedulerContext : next, thread);
  }

  void abandon(std::string reason) {
    fault_ = std::move(reason);
    switch_to(kSchedulerContext, running.index);
  }

 private:
  static constexpr int kSchedulerContext = kMostThreads;

  static void enter(context::transfer_t from);

  // Whoever is switched to files the context of whoever switched.
  void switch_to(int target, int self) {
    running.index = target;
    file_context(context::jump_fcontext(contexts_[target], &contexts_[self]));
  }
  static void file_context(context::transfer_t from) {
    *static_cast<context::fcontext_t*>(from.data) = from.fctx;
  }

  void run_block() {
    const int threads = launch_->threads;
    for (int thread = 0; thread < threads; ++thread) {
      // Staggered, or the tops of all stacks would compete for the same cache sets.
      const std::size_t stagger = static_cast<std::size_t>(thread % 64) * 1088;
      contexts_[thread] = context::make_fcontext(static_cast<char*>(stacks_[thread].sp) - stagger,
                                                 kFiberStackBytes - stagger, enter);
    }
    do {
      for (int turn = 0; turn < threads; turn += kLanes)
        run_warp(reverse_ ? threads - kLanes - turn : turn);
      for (int thread = kLanes; thread < threads; thread += kLanes) expect_together(0, thread);
    } while (stops_[0].kind != Stop::Kind::kExit);
  }

  void run_warp(int first) {
    for (;;) {
      switch_to(reverse_ ? first + kLanes - 1 : first, kSchedulerContext);
      if (!fault_.empty()) fail(std::exchange(fault_, {}));
      for (int lane = 1; lane < kLanes; ++lane) expect_together(first, first + lane);
      if (stops_[first].kind != Stop::Kind::kInstruction) return;
      stops_[first].instruction(operands_);
    }
  }

  void expect_together(int one, int other) const {
    if (stops_[one] == stops_[other]) return;
    fail(fmt::format("threads diverge: thread {} {}, but thread {} {}", one, stops_[one].describe(),
                     other, stops_[other].describe()));
  }

  [[noreturn]] void fail(const std::string& reason) const {
    if (__asan_unpoison_memory_region != nullptr) {
      for (const auto& stack : stacks_) {
        __asan_unpoison_memory_region(static_cast<char*>(stack.sp) - kFiberStackBytes,
                                      kFiberStackBytes);
      }
    }
    throw KernelFault(fmt::format("kernel {}, block ({}, {}): {}", launch_->name, running.block.x,
                                  running.block.y, reason));
  }

  const KernelLaunch* launch_ = nullptr;
  bool reverse_ = false;
  std::string fault_;
  boost::context::protected_fixedsize_stack allocator_{kFiberStackBytes};
  std::vector<boost::context::stack_context> stacks_;
  context::fcontext_t contexts_[kMostThreads + 1] = {};
  Stop stops_[kMostThreads];
  void* operands_[kLanes] = {};
};

Scheduler& own_scheduler() {
  thread_local Scheduler scheduler;
  return scheduler;
}

void Scheduler::enter(context::transfer_t from) {
  file_context(from);
  Scheduler& scheduler = own_scheduler();
  scheduler.launch_->thread_body();
  scheduler.pause({}, nullptr);
}

}  // namespace

void fault(const char* what, CallSite site) {
  std::string reason =
      fmt::format("{} (thread {}, {}:{})", what, running.index, site.file, site.line);
  own_scheduler().abandon(std::move(reason));
  std::abort();  // an abandoned fiber is never resumed
}

void block_barrier(CallSite site) {
  own_scheduler().pause({Stop::Kind::kBarrier, site}, nullptr);
}

void warp_instruction(WarpInstruction instruction, void* operands, CallSite site) {
  own_scheduler().pause({Stop::Kind::kInstruction, site, instruction}, operands);
}

// The limits are the same on every architecture, since no kernel asks for more shared memory.
cudaError_t check_geometry(const KernelLaunch& launch, int /*architecture*/) {
  const dim3 blocks = launch.blocks;
  const bool fits = launch.threads > 0 && launch.threads <= kMostThreads && blocks.x > 0 &&
                    blocks.y > 0 && blocks.z > 0 && blocks.x <= kMostBlocksX &&
                    blocks.y <= kMostBlocksYZ && blocks.z <= kMostBlocksYZ;
  if (!fits) return cudaErrorInvalidConfiguration;
  return launch.shared_bytes <= kMostSharedBytes ? cudaSuccess : cudaErrorInvalidValue;
}

void run_grid(const KernelLaunch& launch, const GridOptions& options) {
  if (check_geometry(launch, options.architecture) != cudaSuccess || launch.threads % kLanes != 0) {
    throw KernelFault(
        fmt::format("kernel {}: the grid is invalid, or has partial warps", launch.name));
  }
  own_scheduler().run(launch, options);
}

}  // namespace onmt::emulator
