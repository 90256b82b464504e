// Threads that keep a pool's engines running, and share out the requests of many callers.
#include "infer/translator/dispatcher.h"

#include <algorithm>
#include <utility>

#include "infer/engine/capacity.h"

namespace onmt {

void SearchBundle::deliver(std::size_t index, SearchOutcome outcome) {
  {
    const std::lock_guard lock(mutex);
    if (done) return;
    outcomes[index] = std::move(outcome);
    if (++delivered < outcomes.size()) return;
    done = true;
  }
  finished.notify_all();
  if (on_done) on_done();
}

void SearchBundle::abandon(const char* failure) {
  {
    const std::lock_guard lock(mutex);
    if (done.exchange(true)) return;
    for (SearchOutcome& outcome : outcomes) {
      if (outcome.hypotheses.empty() && outcome.failure.empty()) outcome.failure = failure;
    }
  }
  if (abandoned_bundles) ++*abandoned_bundles;
  finished.notify_all();
  if (on_done) on_done();
}

Dispatcher::Dispatcher(EnginePool& pool)
    : pool_(pool), abandoned_bundles_(std::make_shared<std::atomic<std::uint64_t>>()) {
  for (int place = 0; place < pool.places(); ++place) workers_.emplace_back().engine.place = place;
  if (pool.has_all_cores_engine()) workers_.emplace_back().engine.all_cores = true;
  for (Worker& worker : workers_) worker.thread = std::thread([this, &worker] { serve(worker); });
}

Dispatcher::~Dispatcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  for (Worker& worker : workers_) {
    worker.woken.notify_one();
    worker.thread.join();
  }
}

void Dispatcher::submit(const std::shared_ptr<SearchBundle>& bundle) {
  bundle->outcomes.resize(bundle->requests.size());
  if (bundle->requests.empty()) return bundle->abandon("");
  bundle->abandoned_bundles = abandoned_bundles_;
  const std::vector<int> order = longest_first(bundle->requests);
  const std::lock_guard lock(mutex_);
  for (const int index : order) {
    Worker& worker = choose_worker(*bundle);
    worker.inbox.push_back({bundle, static_cast<std::size_t>(index)});
    ++worker.load_by_priority[bundle->priority];
    if (++worker.load == 1) worker.woken.notify_one();
  }
}

// A few sentences are quickest on all cores together, if those have nothing else to do.
Dispatcher::Worker& Dispatcher::choose_worker(const SearchBundle& bundle) {
  const auto separate_end = std::next(workers_.begin(), pool_.places());
  const auto is_idle = [](const Worker& worker) { return worker.load == 0; };
  const int few = kFewestLinesPerCore * pool_.places();
  if (separate_end != workers_.end() && std::ssize(bundle.requests) < few &&
      separate_end->load < few && std::all_of(workers_.begin(), separate_end, is_idle)) {
    return *separate_end;
  }
  return *std::ranges::min_element(workers_.begin(), separate_end, {}, [&](Worker& worker) {
    return std::pair(worker.load_by_priority[bundle.priority], worker.load);
  });
}

void Dispatcher::serve(Worker& worker) {
  std::unique_lock lock(mutex_);
  while (true) {
    worker.woken.wait(lock, [&] { return stopping_ || !worker.inbox.empty(); });
    if (worker.inbox.empty()) return;
    lock.unlock();
    pool_.hold(worker.engine, [&](EngineSlot& slot) {
      while (take_inbox(worker, slot.engine)) {
        step(worker, slot.engine);
        slot.trim();
      }
    });
    lock.lock();
  }
}

// Returns whether the engine has work.
bool Dispatcher::take_inbox(Worker& worker, Engine& engine) {
  std::unique_lock lock(mutex_);
  std::vector<Item> items = std::exchange(worker.inbox, {});
  const bool stopping = stopping_;
  lock.unlock();
  bool has_abandoned = false;
  for (Item& item : items) {
    SearchBundle& bundle = *item.bundle;
    has_abandoned = has_abandoned || bundle.done;
    const Ticket ticket =
        engine.submit(std::move(bundle.requests[item.index]), bundle.options, bundle.wanted);
    worker.in_engine.emplace(ticket, std::move(item));
  }
  if (stopping) {
    for (const auto& [ticket, item] : worker.in_engine)
      item.bundle->abandon("the translator stopped");
  }
  const std::uint64_t abandoned = *abandoned_bundles_;
  if (std::exchange(worker.abandoned_bundles_seen, abandoned) != abandoned || has_abandoned) {
    drop_abandoned(worker, engine);
  }
  return !worker.in_engine.empty();
}

void Dispatcher::drop_abandoned(Worker& worker, Engine& engine) {
  for (auto next = worker.in_engine.begin(); next != worker.in_engine.end();) {
    const Ticket ticket = next->first;
    if (!next++->second.bundle->done) continue;
    engine.cancel(ticket);
    retire(worker, ticket, {});
  }
}

// A failure of the device ends the requests in hand, and later ones try again.
void Dispatcher::step(Worker& worker, Engine& engine) {
  std::vector<SearchOutcome> outcomes;
  try {
    outcomes = engine.step();
  } catch (const std::exception& error) {
    for (const auto& [ticket, item] : worker.in_engine) {
      outcomes.push_back({.ticket = ticket, .failure = error.what()});
    }
  }
  try {
    if (!outcomes.empty()) pool_.check_weights();
  } catch (const RunError& error) {
    for (SearchOutcome& outcome : outcomes) outcome.failure = error.what();
  }
  for (SearchOutcome& outcome : outcomes) {
    const Ticket ticket = outcome.ticket;
    retire(worker, ticket, std::move(outcome));
  }
}

// Lowers the worker's load before it answers, so that the caller's next request finds it idle.
void Dispatcher::retire(Worker& worker, Ticket ticket, SearchOutcome outcome) {
  const Item item = std::move(worker.in_engine.extract(ticket).mapped());
  {
    const std::lock_guard lock(mutex_);
    --worker.load;
    --worker.load_by_priority[item.bundle->priority];
  }
  item.bundle->deliver(item.index, std::move(outcome));
}

}  // namespace onmt
