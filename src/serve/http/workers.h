// Threads for the requests that have to wait, one for each, up to a limit.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "serve/http/http_server.h"

namespace onmt {

// A worker reads and tokenises its request, and then sleeps while the translator's threads
// compute. The worker that finished last is reused first, so a quiet server needs only a few.
class RequestWorkers {
 public:
  struct Job {
    bool large = false;
    std::function<HttpResponse()> work;  // must not throw
    HttpHandler::Respond respond;
  };

  explicit RequestWorkers(std::size_t limit) : limit_(limit) {}
  // Waits for the jobs in hand.
  ~RequestWorkers();
  RequestWorkers(const RequestWorkers&) = delete;
  RequestWorkers& operator=(const RequestWorkers&) = delete;

  // False if no worker is free. Large jobs get at most half of the workers, so that small ones
  // still get through.
  bool try_start(Job job);
  std::size_t in_progress() const;

 private:
  struct Worker {
    Job job;  // has no `work` while the worker is idle
    std::condition_variable woken;
    std::thread thread;
  };

  void run(Worker& worker);

  std::size_t limit_;
  mutable std::mutex mutex_;
  std::list<Worker> workers_;
  std::vector<Worker*> idle_;
  std::size_t large_jobs_ = 0;
  bool stopping_ = false;
};

}  // namespace onmt
