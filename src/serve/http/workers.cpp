// Threads for the requests that have to wait, one for each, up to a limit.
#include "serve/http/workers.h"

#include <system_error>
#include <utility>

namespace onmt {

RequestWorkers::~RequestWorkers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  for (Worker& worker : workers_) {
    worker.woken.notify_one();
    worker.thread.join();
  }
}

bool RequestWorkers::try_start(Job job) {
  std::unique_lock lock(mutex_);
  if (job.large && 2 * large_jobs_ >= limit_) return false;
  if (idle_.empty()) {
    if (workers_.size() == limit_) return false;
    Worker& added = workers_.emplace_back();
    try {
      added.thread = std::thread([this, &added] { run(added); });
    } catch (const std::system_error&) {
      workers_.pop_back();
      return false;
    }
    idle_.push_back(&added);
  }
  Worker& worker = *idle_.back();
  idle_.pop_back();
  large_jobs_ += job.large ? 1 : 0;
  worker.job = std::move(job);
  lock.unlock();
  worker.woken.notify_one();
  return true;
}

std::size_t RequestWorkers::in_progress() const {
  const std::lock_guard lock(mutex_);
  return workers_.size() - idle_.size();
}

// A worker marks itself idle before it responds, so that the client's next request finds it free.
void RequestWorkers::run(Worker& worker) {
  while (true) {
    std::unique_lock lock(mutex_);
    worker.woken.wait(lock, [&] { return stopping_ || worker.job.work; });
    if (!worker.job.work) return;
    const Job job = std::exchange(worker.job, {});
    lock.unlock();
    HttpResponse response = job.work();
    lock.lock();
    large_jobs_ -= job.large ? 1 : 0;
    idle_.push_back(&worker);
    lock.unlock();
    job.respond(std::move(response));
  }
}

}  // namespace onmt
