// Threads that keep a pool's engines running, and share out the requests of many callers.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "infer/translator/engine_pool.h"

namespace onmt {

// The requests of one call, which its caller and the threads share.
struct SearchBundle {
  // Gives a request its outcome, unless the bundle is done.
  void deliver(std::size_t index, SearchOutcome outcome);
  // Fails all requests that have no outcome yet. The engines drop them at their next step.
  void abandon(const char* failure);

  std::vector<Request> requests;  // each is taken by one thread
  SearchOptions options;
  AttentionWanted wanted;
  int priority = 0;
  std::function<void()> on_done;
  std::shared_ptr<std::atomic<std::uint64_t>> abandoned_bundles;  // the dispatcher's count

  std::mutex mutex;
  std::condition_variable finished;
  std::vector<SearchOutcome> outcomes;
  std::size_t delivered = 0;
  std::atomic<bool> done = false;
};

class Dispatcher {
 public:
  // A thread for each engine. They hold their engines only while they have work.
  explicit Dispatcher(EnginePool& pool);
  ~Dispatcher();

  void submit(const std::shared_ptr<SearchBundle>& bundle);

 private:
  struct Item {
    std::shared_ptr<SearchBundle> bundle;
    std::size_t index;
  };
  struct Worker {
    EngineChoice engine;
    // Under the dispatcher's mutex:
    std::vector<Item> inbox;
    int load = 0;  // requests in the inbox and the engine
    std::map<int, int> load_by_priority;
    std::condition_variable woken;
    // The thread's own:
    std::unordered_map<Ticket, Item> in_engine;
    std::uint64_t abandoned_bundles_seen = 0;
    std::thread thread;
  };

  Worker& choose_worker(const SearchBundle& bundle);
  void serve(Worker& worker);
  bool take_inbox(Worker& worker, Engine& engine);
  void drop_abandoned(Worker& worker, Engine& engine);
  void step(Worker& worker, Engine& engine);
  void retire(Worker& worker, Ticket ticket, SearchOutcome outcome);

  EnginePool& pool_;
  std::shared_ptr<std::atomic<std::uint64_t>> abandoned_bundles_;
  std::mutex mutex_;
  bool stopping_ = false;
  std::list<Worker> workers_;  // the one for all cores, if there is one, is last
};

}  // namespace onmt
