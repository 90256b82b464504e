// One update: forward, backward, the sum over ranks and the optimiser.
#include "train/step/train_step.h"

#include <algorithm>
#include <cstring>

#include "onmt/backend/graph.h"
#include "onmt/base/stopwatch.h"
#include "train/step/schedule.h"

namespace onmt {
namespace {

constexpr std::size_t kStepInputWords = 8;
static_assert(sizeof(StepInputs) <= kStepInputWords * sizeof(std::int32_t));

double loss_divisor(const BatchSize& total, Normalization normalization) {
  // As in OpenNMT-py, the end tokens are in the loss but not in its divisor.
  return static_cast<double>(normalization == Normalization::kTokens
                                 ? total.target_tokens - total.sentences
                                 : total.sentences);
}

}  // namespace

TrainStep::TrainStep(Backend& backend, Communicator& communicator, const StepSpec& spec)
    : backend_(backend),
      communicator_(communicator),
      spec_(spec),
      objectives_(spec.learning),
      parameters_(backend, communicator, spec_),
      arena_(backend),
      uploader_(backend),
      whole_{backend, arena_, parameters_.gradient_views(),
             &parameters_.counters_on_device()->loss},
      thread_replicas_(whole_, spec.model.store(), parameters_),
      score_totals_(Buffer::on_device(backend, sizeof(LossTotals))) {}

void TrainStep::reserve(const BatchSize& limit, std::size_t arena_bytes) {
  const DeviceInfo& device = backend_.info();
  arena_.reserve(arena_bytes);
  thread_replicas_.reserve(limit, arena_bytes);
  may_use_threads_ = CpuLanes(backend_).count() > 1;
  const std::size_t view_words = SeqPacker::words_for(device.rows_for(limit.source_tokens)) +
                                 SeqPacker::words_for(device.rows_for(limit.target_tokens));
  uploader_.reserve(sizeof(std::int32_t) *
                    (kStepInputWords + objectives_.most_views() * view_words));
}

TrainStep::DeviceBatch TrainStep::pack(const Objective& objective, const StepInputs& inputs,
                                       const MicroBatch& batch, std::vector<std::int32_t>& words,
                                       const std::function<const std::int32_t*()>& place) const {
  words.assign(kStepInputWords, 0);
  std::memcpy(words.data(), &inputs, sizeof inputs);
  std::vector<std::pair<SeqPacker, SeqPacker>> views(objective.views());
  for (int view = 0; view < objective.views(); ++view) {
    auto& [source, target] = views[view];
    for (const SentencePair& pair : batch.pairs) {
      Example example{pair};
      objective.alter(example, view, inputs);
      source.add(example.pair.source, pair.number);
      target.add_target(spec_.decoder_start, example.pair.target, spec_.target_end, pair.number);
    }
    source.write(words, backend_.info().rows_for(source.tokens()));
    target.write(words, backend_.info().rows_for(target.tokens()));
  }
  const std::int32_t* device = place();
  DeviceBatch packed{reinterpret_cast<const StepInputs*>(device)};
  for (const auto& [source, target] : views) {
    packed.sources.push_back(source.view(device));
    packed.targets.push_back(target.view(device));
  }
  return packed;
}

TrainStep::DeviceBatch TrainStep::upload(const Objective& objective, const StepInputs& inputs,
                                         const MicroBatch& batch) {
  return pack(objective, inputs, batch, words_,
              [this] { return uploader_.upload<std::int32_t>(words_); });
}

std::size_t TrainStep::send_buckets(std::size_t complete_from, std::size_t unsent_end) {
  while (unsent_end > 0) {
    const Shards::Bucket bucket = parameters_.shards().bucket_at(unsent_end - 1);
    if (bucket.first < complete_from) break;
    backend_.interlude([this, bucket] {
      const Stopwatch watch;
      parameters_.start_sum(bucket);
      exchange_seconds_ += watch.seconds();
    });
    unsent_end = bucket.first;
  }
  return unsent_end;
}

void TrainStep::accumulate(const ThreadReplica& replica, const DeviceBatch& batch,
                           std::int64_t step, Turn turn) {
  rows_computed_ += batch.sources[0].layout.rows + batch.targets[0].layout.rows;
  const auto body = [](TrainStep* self, const ThreadReplica* where, const Objective* objective,
                       const StepInputs* inputs, const std::vector<SeqBatch>& sources,
                       const std::vector<SeqBatch>& targets, DropoutRates dropout, Turn duties) {
    Parameters& parameters = self->parameters_;
    Tape tape(self->spec_.model.store(), where->gradients);
    if (duties.overwrites) tape.overwrite_projections();
    std::vector<BatchView> views;
    for (std::uint32_t view = 0; view < sources.size(); ++view) {
      views.push_back({{where->backend, where->arena, parameters.training_weights(), &tape, dropout,
                        inputs, view},
                       sources[view],
                       targets[view]});
    }
    objective->compute({self->spec_.model, views,
                        static_cast<float>(self->spec_.learning.label_smoothing), where->totals,
                        &parameters.counters_on_device()->optimizer});
    std::size_t unsent_end = duties.exchanges ? parameters.shards().size() : 0;
    tape.backward(
        [&](std::size_t complete) { unsent_end = self->send_buckets(complete, unsent_end); });
    self->send_buckets(0, unsent_end);
  };
  replay_graph(replica.backend, body, this, &replica, &objectives_.at_step(step), batch.step,
               batch.sources, batch.targets, dropout_rates_at(spec_.learning, step), turn);
}

StepInputs TrainStep::inputs_of(const Update& update, std::int64_t step, std::uint64_t seed) const {
  const LearningOptions& learning = spec_.learning;
  return {.seed = seed,
          .update = static_cast<std::uint32_t>(step),
          .loss_weight = static_cast<float>(1 / loss_divisor(update.total, learning.normalization)),
          .average_weight = static_cast<float>(average_weight_at(learning, step))};
}

const StepInputs* TrainStep::accumulate(const Update& update, std::int64_t step,
                                        const StepInputs& inputs, bool exchange) {
  const Objective& objective = objectives_.at_step(step);
  const std::vector<MicroBatch>& batches = update.micro_batches;
  for (const MicroBatch& batch : batches) {
    tokens_computed_ += static_cast<double>(batch.size.source_tokens + batch.size.target_tokens);
  }
  // Thread replicas only ever add to the gradients, and exist only once memory is reserved.
  const bool stale = parameters_.clear_gradients(!batches.empty() && !may_use_threads_);
  const bool done_by_threads =
      thread_replicas_.run(update, [&](const ThreadReplica& replica, const MicroBatch& batch) {
        // The CPU reads a batch where it was packed.
        std::vector<std::int32_t> words;
        accumulate(replica, pack(objective, inputs, batch, words, [&] { return words.data(); }),
                   step, {});
      });
  if (done_by_threads || batches.empty()) {
    if (exchange) send_buckets(0, parameters_.shards().size());
    return upload(objective, inputs, {}).step;
  }
  DeviceBatch on_device;
  for (const MicroBatch& batch : batches) {
    on_device = upload(objective, inputs, batch);
    accumulate(whole_, on_device, step,
               {stale && &batch == &batches.front(), exchange && &batch == &batches.back()});
  }
  return on_device.step;
}

void TrainStep::compute_gradients(const Update& update, std::int64_t step, std::uint64_t seed) {
  accumulate(update, step, inputs_of(update, step, seed), false);
  uploader_.end_round();
}

void TrainStep::train(const Update& update, std::int64_t step, std::uint64_t seed,
                      double learning_rate) {
  StepInputs inputs = inputs_of(update, step, seed);
  inputs.learning_rate = static_cast<float>(learning_rate);
  const StepInputs* on_device = accumulate(update, step, inputs, communicator_.size() > 1);
  const Stopwatch watch;
  communicator_.finish_sums();
  exchange_seconds_ += watch.seconds();
  parameters_.update(on_device, arena_);
  uploader_.end_round();
}

LossTotals TrainStep::score(const Weights& weights, const std::vector<MicroBatch>& batches) {
  backend_.zero(score_totals_.data(), sizeof(LossTotals));
  const Pass pass{backend_, arena_, weights};
  for (const MicroBatch& batch : batches) {
    const DeviceBatch on_device = upload(objectives_.at_step(0), {}, batch);
    spec_.model.loss(pass, on_device.sources[0], on_device.targets[0],
                     {.totals = score_totals_.as<LossTotals>()});
    uploader_.end_round();
  }
  LossTotals totals;
  backend_.download(&totals, score_totals_.data(), sizeof totals);
  return totals;
}

}  // namespace onmt
