// Runs blocks of lines on several workers, and writes their results in order.
#include "infer/jobs/stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "infer/jobs/job_log.h"
#include "onmt/base/error.h"
#include "onmt/base/parallel.h"

namespace onmt {
namespace {

// Enough lines for several full batches, since the last batch of each part is mostly empty.
constexpr int kLinesPerCore = 512;
constexpr int kLinesPerGpu = 8192;
// How far the workers may run ahead of a slow part.
constexpr std::uint64_t kPartsAheadPerWorker = 3;

class Stream {
 public:
  Stream(BlockSource& blocks, const StreamPlan& plan, const PartWork& work)
      : blocks_(blocks),
        plan_(plan),
        work_(work),
        to_skip_(plan.already_written),
        progress_(!plan.results_on_terminal) {}

  void run() {
    run_numbered_tasks(plan_.workers, plan_.workers, [this](std::size_t) { serve(); });
    progress_.hide();
    if (failure_) std::rethrow_exception(failure_);
    if (to_skip_ > 0) {
      throw UserError(
          fmt::format("-resume auto: -output holds the results of {} lines, but the input has only "
                      "{}; it comes from another job",
                      plan_.already_written, plan_.already_written - to_skip_));
    }
  }

 private:
  struct Finished {
    std::unique_ptr<Part> part;
    std::function<void()> write;
  };

  void serve() {
    try {
      std::uint64_t number = 0;
      for (auto part = std::make_unique<Part>(); take(*part, number);
           part = std::make_unique<Part>()) {
        std::function<void()> write = work_(*part);
        deliver(number, {std::move(part), std::move(write)});
      }
    } catch (...) {
      const std::lock_guard lock(writing_);
      if (!failure_) failure_ = std::current_exception();
      stop_ = true;
      written_more_.notify_all();
    }
  }

  bool take(Part& part, std::uint64_t& number) {
    const std::lock_guard reading(reading_);
    {
      std::unique_lock writing(writing_);
      written_more_.wait(writing, [&] {
        return stop_ || taken_ < written_ + kPartsAheadPerWorker * plan_.workers;
      });
    }
    do {
      if (waiting_.empty())
        std::ranges::move(blocks_.next(plan_.shape, stop_), std::back_inserter(waiting_));
      if (waiting_.empty() || stop_) return false;
      part = std::move(waiting_.front());
      waiting_.pop_front();
      part.already_written = std::min<std::uint64_t>(to_skip_, part.sources.size());
      to_skip_ -= part.already_written;
      if (part.already_written > 0) plan_.check_written(part);
    } while (part.already_written == part.sources.size() &&
             !(plan_.repeats_last_written && to_skip_ == 0));
    number = taken_++;
    return true;
  }

  void deliver(std::uint64_t number, Finished result) {
    const std::lock_guard lock(writing_);
    finished_.emplace(number, std::move(result));
    while (const auto next = finished_.extract(written_)) {
      progress_.hide();
      next.mapped().write();
      const Part& part = *next.mapped().part;
      progress_.advance(part.sources.size() - part.already_written, part.progress);
      ++written_;
    }
    written_more_.notify_all();
  }

  BlockSource& blocks_;
  const StreamPlan& plan_;
  const PartWork& work_;
  std::atomic<bool> stop_ = false;

  std::mutex reading_;
  std::deque<Part> waiting_;
  std::uint64_t taken_ = 0;
  std::uint64_t to_skip_;

  std::mutex writing_;
  std::condition_variable written_more_;
  std::map<std::uint64_t, Finished> finished_;
  std::uint64_t written_ = 0;
  Progress progress_;
  std::exception_ptr failure_;
};

}  // namespace

// A GPU has two workers, so that one prepares text while the other keeps the card busy.
StreamPlan plan_stream(const EnginePool& pool) {
  if (pool.on_gpu()) return {{pool.places(), kLinesPerGpu, 1}, 2 * pool.places()};
  return {{pool.places(), kLinesPerCore, kFewestLinesPerCore}, pool.places()};
}

void stream_parts(BlockSource& blocks, const StreamPlan& plan, const PartWork& work) {
  Stream(blocks, plan, work).run();
}

}  // namespace onmt
