// The server's models by id: loads, unloads and replaces them while requests use them.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "onmt/base/stopwatch.h"
#include "serve/models/loaded_model.h"

namespace onmt {

// A request's hold on a model, which stays in memory until the last such hold ends.
struct ModelLease {
  int id;
  std::shared_ptr<LoadedModel> model;
  std::optional<SearchOptions> search;  // a clone's
};

struct ModelStatus {
  ServedModel spec;
  bool loaded = false;
  std::uint64_t loads = 0;
  std::uint64_t failed_loads = 0;
};

// All functions are thread-safe, and those that take an id throw UserError if no model has it.
class ModelStore {
 public:
  // Checks all models, and loads those that ask for it. Throws UserError or DeviceError.
  ModelStore(std::vector<ServedModel> models, Devices& devices, double reload_interval);

  // These never wait for a model to load.
  std::vector<ModelStatus> list() const;
  LanguageCatalogue languages() const;
  bool is_on_gpu(int id);

  // Loads the model if need be. Throws HttpError if that fails.
  ModelLease acquire(int id);
  void unload(int id);
  // A new id for the same weights. Without `opt` it has the same search, and otherwise those
  // options over the model's own. Throws UserError for any option that is not of the search.
  int clone(int id, const std::optional<OptionValues>& opt, const std::string& opt_json,
            double timeout);

 private:
  // A model's files and, once loaded, its weights. A model and its clones share one.
  struct Source {
    ServedModel spec;
    std::shared_ptr<Devices> devices;
    // Under `loading_`:
    std::string stamp;       // of the files that were last loaded, or that failed to load
    std::string seen_stamp;  // what the watcher saw at its last check
    // Changed under both locks, and read under either:
    std::shared_ptr<LoadedModel> loaded;
    std::shared_ptr<const ModelFacts> facts;
    std::uint64_t loads = 0, failed_loads = 0;
  };
  // One id that clients can use: a model or a clone.
  struct Entry {
    ServedModel spec;
    Source* source;
    std::optional<SearchOptions> search;
    bool loaded = false;
    std::optional<Stopwatch> idle;  // since its last request
  };

  Entry& entry(int id);
  void warn_if_hidden(const Source& added) const;
  void load(Source& source, const ServedModel& files, bool warn);
  void load_again(Source& source);
  std::shared_ptr<LoadedModel> release(Entry& entry);

  void watch(const std::stop_token& stop);
  void unload_idle_models();
  void reload_if_changed(Source& source);

  double reload_interval_;
  std::mutex loading_;  // one model loads at a time; taken before `mutex_`
  mutable std::mutex mutex_;
  std::list<Source> sources_;
  std::list<Entry> entries_;  // never shrinks
  std::jthread watcher_;
};

}  // namespace onmt
