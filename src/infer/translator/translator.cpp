// Text in, translations out: a loaded model on all of its devices, for any number of threads.
#include "onmt/infer/translator.h"

#include <algorithm>
#include <mutex>

#include "infer/translator/dispatcher.h"
#include "infer/translator/text_stage.h"
#include "onmt/infer/loading.h"

namespace onmt {

PendingTranslation::PendingTranslation(std::unique_ptr<TextStage> stage,
                                       std::shared_ptr<SearchBundle> searches)
    : stage_(std::move(stage)), searches_(std::move(searches)) {}

PendingTranslation::PendingTranslation(PendingTranslation&&) noexcept = default;

PendingTranslation& PendingTranslation::operator=(PendingTranslation&& other) noexcept {
  std::swap(stage_, other.stage_);
  std::swap(searches_, other.searches_);
  return *this;
}

PendingTranslation::~PendingTranslation() {
  if (searches_) cancel();
}

bool PendingTranslation::wait_for(std::chrono::milliseconds time) const {
  std::unique_lock lock(searches_->mutex);
  return searches_->finished.wait_for(lock, time, [this] { return searches_->done.load(); });
}

void PendingTranslation::cancel() {
  searches_->abandon("it was cancelled");
}

std::vector<Translation> PendingTranslation::get() {
  std::unique_lock lock(searches_->mutex);
  searches_->finished.wait(lock, [this] { return searches_->done.load(); });
  lock.unlock();
  return stage_->decode(std::move(searches_->outcomes));
}

struct Translator::State {
  State(InferenceModel loaded, const JobOptions& job, TranslateOptions options,
        std::shared_ptr<Devices> devices)
      : model(std::move(loaded)),
        defaults(std::move(options)),
        resources(std::make_shared<TextResources>(model, job, defaults)),
        pool(model, job, {positions(job), !model.from_opennmt_py, std::move(devices)}) {}

  // Enough for a prefix as long as a segment, and for references to score.
  int positions(const JobOptions& job) const {
    return std::max(resources->segment_limit + defaults.search.max_length,
                    input_limit(model, job, kDefaultScoringLimit) + 1);
  }

  InferenceModel model;
  TranslateOptions defaults;
  std::shared_ptr<const TextResources> resources;
  EnginePool pool;
  std::once_flag dispatcher_started;
  std::optional<Dispatcher> dispatcher;
};

Translator::Translator(InferenceModel model, const JobOptions& job, TranslateOptions defaults,
                       std::shared_ptr<Devices> devices) {
  require_decoders(model);
  state_ = std::make_unique<State>(std::move(model), job, std::move(defaults), std::move(devices));
  const TextStage checks_the_options(state_->resources, {state_->defaults});
}

Translator::~Translator() = default;

void Translator::check(const InferenceModel& model, const JobOptions& job,
                       const TranslateOptions& defaults) {
  require_decoders(model);
  const TextStage checks_the_options(std::make_shared<TextResources>(model, job, defaults),
                                     {defaults});
}

const TextCodec& Translator::codec() const {
  return state_->model.codec;
}

const TranslateOptions& Translator::defaults() const {
  return state_->defaults;
}

EnginePool& Translator::engines() {
  return state_->pool;
}

PendingTranslation Translator::submit(std::span<const SourceLine> lines,
                                      const TranslationOrder& order,
                                      std::function<void()> on_done) {
  auto searches = std::make_shared<SearchBundle>();
  searches->priority = order.priority;
  auto stage = std::make_unique<TextStage>(state_->resources, order);
  searches->requests = stage->encode(lines);
  searches->options = stage->search();
  searches->wanted = stage->attention();
  searches->on_done = std::move(on_done);
  std::call_once(state_->dispatcher_started, [this] { state_->dispatcher.emplace(state_->pool); });
  state_->dispatcher->submit(searches);
  return {std::move(stage), std::move(searches)};
}

std::vector<Translation> Translator::translate(std::span<const SourceLine> lines,
                                               const TranslationOrder& order, EngineChoice engine) {
  TextStage stage(state_->resources, order);
  const std::vector<Request> requests = stage.encode(lines);
  std::vector<SearchOutcome> outcomes;
  state_->pool.use(engine, [&](EngineSlot& slot) {
    outcomes = slot.engine.translate_each(requests, stage.search(), stage.attention());
  });
  return stage.decode(std::move(outcomes));
}

}  // namespace onmt
