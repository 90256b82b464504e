// The server's models by id: loads, unloads and replaces them while requests use them.
#include "serve/models/model_store.h"

#include <fmt/format.h>
#include <malloc.h>
#include <sys/stat.h>

#include <numeric>

#include "onmt/base/error_context.h"
#include "onmt/base/log.h"
#include "onmt/base/mapping_faults.h"
#include "onmt/base/paths.h"
#include "onmt/base/strings.h"
#include "onmt/checkpoint/checkpoint.h"
#include "onmt/checkpoint/model_files.h"
#include "serve/http/message.h"

namespace onmt {
namespace {

constexpr std::size_t kMostClones = 64;
// A clone's -beam_size is limited to this, or to the model's own if that is wider.
constexpr int kWidestCloneBeam = 32;
constexpr double kLongestWatchSeconds = 0.25;

// The model's own files, and those that its options name: an adapter, a glossary, a tokeniser.
// Throws UserError while the model's name means no file.
Words files_of_served_model(const ServedModel& spec) {
  Words paths;
  const auto add = [&](const std::string& path) {
    std::ranges::move(files_of_model(path), std::back_inserter(paths));
  };
  for (const std::string& name : spec.files) add(resolve_model("models", name));
  ServedModelOptions fields;
  OptionTable table;
  fields.declare(table);
  for (const auto& [name, words] : spec.options) {
    table.set(name, words);
    for (const NamedFile& file : table.at(name).named_files()) add(file.path);
  }
  return paths;
}

// A text that changes whenever one of the model's files is written or replaced. Empty while the
// model's name matches no file.
std::string stamp_of(const ServedModel& spec) {
  Words paths;
  try {
    paths = files_of_served_model(spec);
  } catch (const UserError&) {
    return "";
  }
  std::string stamp;
  for (const std::string& path : paths) {
    struct stat file {};
    if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) continue;
    stamp += fmt::format("{} {} {}.{}\n", file.st_ino, file.st_size, file.st_mtim.tv_sec,
                         file.st_mtim.tv_nsec);
  }
  return stamp;
}

std::vector<int> cards_of(const ServedModel& spec, const Devices& devices) {
  if (!devices.on_gpu() || spec.card == -1) return {};
  if (spec.card) return {*spec.card};
  std::vector<int> all(devices.local_count());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::string spelled_languages(const std::vector<ServedLanguage>& languages) {
  if (languages.size() == 1) return languages.front().code;
  return fmt::format("{} languages", languages.size());
}

void log_languages(const ModelLanguages& languages) {
  const std::string pair = fmt::format("{} to {}", spelled_languages(languages.sides.source),
                                       spelled_languages(languages.sides.target));
  if (!languages.has_unknown_side) {
    return log::info(fmt::format("Model {} translates {}", languages.model_id, pair));
  }
  log::warning(
      fmt::format("Model {} does not record its languages, so LibreTranslate's routes offer it as "
                  "'{}'; name them with -src_lang and -tgt_lang",
                  languages.model_id, pair));
}

SearchOptions clone_search(const ModelFacts& facts, const OptionValues& opt) {
  const SearchOptions& original = facts.search;
  SearchOptions search = facts.own_search;
  search.max_length = original.max_length;
  OptionTable table;
  search.declare(table);
  table.at("beam_size").range(1, std::max(kWidestCloneBeam, original.beam_size));
  table.at("max_length").range(1, original.max_length);
  for (const auto& [name, words] : opt) {
    if (table.find(name) == nullptr) {
      throw UserError(fmt::format("a clone takes search options only, and '{:.40}' is none", name));
    }
    table.set(name, words);
  }
  search.validate();
  return search;
}

}  // namespace

ModelStore::ModelStore(std::vector<ServedModel> models, Devices& devices, double reload_interval)
    : reload_interval_(reload_interval) {
  for (ServedModel& spec : models) {
    Source& source = sources_.emplace_back(Source{spec, devices.part(cards_of(spec, devices))});
    with_context(spec.place, [&] {
      source.stamp = stamp_of(spec);
      if (spec.load) {
        load(source, spec, true);
      } else {
        const OpenedModel opened(spec, true);
        Translator::check(opened.model, opened.options.job, opened.options.translate);
        source.facts = opened.facts;
      }
    });
    log_languages(source.facts->languages);
    warn_if_hidden(source);
    entries_.push_back({.spec = spec, .source = &source, .loaded = spec.load});
  }
  watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

// Of two models with the same languages, LibreTranslate's routes always choose the first.
void ModelStore::warn_if_hidden(const Source& added) const {
  const auto same_languages = [&](const Source& other) {
    return std::ranges::all_of(kSides, [&](Side side) {
      return std::ranges::equal(added.facts->languages.sides[side],
                                other.facts->languages.sides[side], {}, &ServedLanguage::code,
                                &ServedLanguage::code);
    });
  };
  const Source& first = *std::ranges::find_if(sources_, same_languages);
  if (&first == &added) return;
  log::warning(fmt::format(
      "Model {} has the languages of model {}, so only OpenNMT-py's routes reach it, by its id",
      added.spec.id, first.spec.id));
}

ModelStore::Entry& ModelStore::entry(int id) {
  const auto found = std::ranges::find(entries_, id, [](const Entry& e) { return e.spec.id; });
  if (found == entries_.end()) throw UserError(fmt::format("No such model '{}'", id));
  return *found;
}

std::vector<ModelStatus> ModelStore::list() const {
  const std::lock_guard lock(mutex_);
  std::vector<ModelStatus> models;
  for (const Entry& model : entries_) {
    models.push_back({model.spec, model.loaded, model.source->loads, model.source->failed_loads});
  }
  return models;
}

LanguageCatalogue ModelStore::languages() const {
  const std::lock_guard lock(mutex_);
  LanguageCatalogue catalogue;
  for (const Source& source : sources_)
    catalogue.emplace_back(source.facts, &source.facts->languages);
  return catalogue;
}

bool ModelStore::is_on_gpu(int id) {
  const std::lock_guard lock(mutex_);
  return entry(id).source->devices->on_gpu();
}

// `files` is the source's spec, perhaps with its names resolved. The weights that it replaces live
// on until their requests end.
void ModelStore::load(Source& source, const ServedModel& files, bool warn) {
  const Stopwatch stopwatch;
  OverwriteWatch watch;
  for (const std::string& name : files.files) watch.add(resolve_model("model", name));
  // Without -map_weights, only the model that is being loaded reads a mapped file.
  std::optional<MappingFaultShield> shield;
  if (value_or_empty(files.options, "map_weights") != Words{"true"}) shield.emplace();
  OpenedModel opened(files, warn);
  Words paths;
  for (const ModelTensors& member : opened.model.members) paths.push_back(member.path);
  std::shared_ptr<const ModelFacts> facts = opened.facts;
  auto model = std::make_shared<LoadedModel>(source.spec, std::move(opened), source.devices);
  watch.check();
  if (shield && shield->was_hit()) throw RunError("a file was cut short while it was being read");
  log::info(fmt::format("Loaded model {} from {} in {:.2f} s", source.spec.id,
                        fmt::join(paths, ", "), stopwatch.seconds()));
  const std::lock_guard lock(mutex_);
  source.loaded.swap(model);
  source.facts.swap(facts);
  ++source.loads;
}

// If loading fails, this logs the reason and keeps the weights that were loaded before.
void ModelStore::load_again(Source& source) {
  source.stamp = stamp_of(source.spec);
  try {
    // A run's prefix would fall back to an older checkpoint, if its best were damaged.
    ServedModel spec = source.spec;
    if (source.loaded) {
      for (std::string& name : spec.files) name = resolve_model("models", name);
    }
    load(source, spec, false);
  } catch (const std::exception& error) {
    const std::lock_guard lock(mutex_);
    ++source.failed_loads;
    log::warning(fmt::format("Model {} could not be loaded{}: {}", source.spec.id,
                             source.loaded ? ", so the earlier one stays" : "", error.what()));
  }
}

ModelLease ModelStore::acquire(int id) {
  std::unique_lock loading(loading_, std::defer_lock);
  std::unique_lock lock(mutex_);
  Entry& model = entry(id);
  Source& source = *model.source;
  if (!source.loaded) {
    lock.unlock();
    loading.lock();
    if (!source.loaded) load_again(source);
    lock.lock();
  }
  if (!source.loaded) {
    throw HttpError(HttpStatus::kUnavailable,
                    fmt::format("Model {} could not be loaded; the server's log says why", id));
  }
  model.loaded = true;
  model.idle.emplace();
  ModelLease lease{id, source.loaded, model.search};
  if (lease.search) {
    lease.search->max_length = std::min(lease.search->max_length, source.facts->search.max_length);
  }
  return lease;
}

// Needs both locks. Returns the weights if no other entry has them loaded, for the caller to free
// outside `mutex_`.
std::shared_ptr<LoadedModel> ModelStore::release(Entry& entry) {
  entry.loaded = false;
  entry.idle.reset();
  const bool in_use = std::ranges::any_of(
      entries_, [&](const Entry& other) { return other.loaded && other.source == entry.source; });
  if (in_use || !entry.source->loaded) return nullptr;
  log::info(fmt::format("Unloading model {}", entry.source->spec.id));
  return std::move(entry.source->loaded);
}

void ModelStore::unload(int id) {
  const std::lock_guard loading(loading_);
  std::unique_lock lock(mutex_);
  std::shared_ptr<LoadedModel> weights = release(entry(id));
  lock.unlock();
  if (!weights) return;
  weights.reset();
  malloc_trim(0);
}

int ModelStore::clone(int id, const std::optional<OptionValues>& opt, const std::string& opt_json,
                      double timeout) {
  const std::lock_guard lock(mutex_);
  const Entry& original = entry(id);
  if (entries_.size() - sources_.size() == kMostClones) {
    throw UserError(fmt::format("there are {} clones already; use one of those", kMostClones));
  }
  Entry copy{original.spec, original.source, original.search};
  if (opt) {
    copy.search = clone_search(*original.source->facts, *opt);
    copy.spec.opt_json = opt_json;
  }
  copy.spec.timeout = timeout;
  const auto is_taken = [&](const Entry& other) { return other.spec.id == copy.spec.id; };
  for (copy.spec.id = 0; std::ranges::any_of(entries_, is_taken);) ++copy.spec.id;
  return entries_.emplace_back(std::move(copy)).spec.id;
}

void ModelStore::watch(const std::stop_token& stop) {
  const double seconds = reload_interval_ > 0 ? std::min(reload_interval_, kLongestWatchSeconds)
                                              : kLongestWatchSeconds;
  std::mutex unshared;
  std::condition_variable_any stopped;
  std::unique_lock lock(unshared);
  for (Stopwatch since_look; !stopped.wait_for(lock, stop, std::chrono::duration<double>(seconds),
                                               [&] { return stop.stop_requested(); });) {
    unload_idle_models();
    if (reload_interval_ == 0 || since_look.seconds() < reload_interval_) continue;
    for (Source& source : sources_) reload_if_changed(source);
    since_look.lap();
  }
}

// Leaving the GPU means unloading, and the next request reads the files again.
void ModelStore::unload_idle_models() {
  std::vector<int> idle;
  std::unique_lock lock(mutex_);
  for (Entry& model : entries_) {
    if (!model.idle || model.spec.timeout < 0) continue;
    if (model.source->loaded.use_count() > 1) model.idle.emplace();
    const bool frees = model.spec.unload_on_timeout || model.source->devices->on_gpu();
    if (frees && model.idle->seconds() > model.spec.timeout) idle.push_back(model.spec.id);
  }
  lock.unlock();
  for (const int id : idle) unload(id);
}

// Waits until the files are unchanged between two checks, because they may still be being copied.
void ModelStore::reload_if_changed(Source& source) {
  const std::lock_guard loading(loading_);
  if (!source.loaded) return;
  const std::string stamp = stamp_of(source.spec);
  const bool settled = std::exchange(source.seen_stamp, stamp) == stamp;
  if (!settled || stamp.empty() || stamp == source.stamp) return;
  load_again(source);
  malloc_trim(0);
}

}  // namespace onmt
