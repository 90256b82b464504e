// One update: forward, backward, the sum over ranks and the optimiser.
#include "train/step/train_step.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "onmt/backend/attention_bucket.h"
#include "onmt/base/stopwatch.h"
#include "train/step/schedule.h"

namespace onmt {
namespace {

// Large enough for full bandwidth, and small enough that most of the exchange overlaps backward.
constexpr std::size_t kBucketElements = std::size_t{1} << 22;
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
      parameters_(backend, spec_),
      arena_(backend),
      uploader_(backend),
      whole_{backend, arena_, parameters_.gradient_views(),
             &parameters_.counters_on_device()->loss},
      thread_replicas_(whole_, spec.model.store(), parameters_),
      score_totals_(Buffer::on_device(backend, sizeof(LossTotals))) {}

void TrainStep::reserve(const BatchSize& limit, std::size_t arena_bytes) {
  const bool on_gpu = backend_.info().is_gpu;
  arena_.reserve(arena_bytes);
  thread_replicas_.reserve(limit, arena_bytes);
  uploader_.reserve(sizeof(std::int32_t) *
                    (kStepInputWords + SeqPacker::words_for(rows_for(limit.source_tokens, on_gpu)) +
                     SeqPacker::words_for(rows_for(limit.target_tokens, on_gpu))));
}

TrainStep::DeviceBatch TrainStep::pack(const StepInputs& inputs, const MicroBatch& batch,
                                       std::vector<std::int32_t>& words,
                                       const std::function<const std::int32_t*()>& place) const {
  SeqPacker source;
  SeqPacker target;
  for (const SentencePair& pair : batch.pairs) {
    source.add(pair.source, pair.number);
    target.add_target(spec_.decoder_start, pair.target, spec_.target_end, pair.number);
  }
  words.assign(kStepInputWords, 0);
  std::memcpy(words.data(), &inputs, sizeof inputs);
  source.write(words, rows_for(source.tokens(), backend_.info().is_gpu));
  target.write(words, rows_for(target.tokens(), backend_.info().is_gpu));
  const std::int32_t* device = place();
  return {reinterpret_cast<const StepInputs*>(device), source.view(device), target.view(device)};
}

TrainStep::DeviceBatch TrainStep::upload(const StepInputs& inputs, const MicroBatch& batch) {
  return pack(inputs, batch, words_, [this] { return uploader_.upload<std::int32_t>(words_); });
}

std::size_t TrainStep::send_buckets(std::size_t complete_from, std::size_t unsent_end) {
  while (unsent_end > 0) {
    const std::size_t first = (unsent_end - 1) / kBucketElements * kBucketElements;
    if (first < complete_from) break;
    backend_.interlude([this, bucket = parameters_.gradients().part(first, unsent_end - first)] {
      const Stopwatch watch;
      communicator_.start_sum(bucket);
      exchange_seconds_ += watch.seconds();
    });
    unsent_end = first;
  }
  return unsent_end;
}

void TrainStep::accumulate(const ThreadReplica& replica, const DeviceBatch& batch,
                           std::int64_t step, bool exchange) {
  const DropoutRates dropout = dropout_rates_at(spec_.learning, step);
  const float alpha = rdrop_alpha_at(spec_.learning, step);
  rows_computed_ += batch.source.layout.rows + batch.target.layout.rows;
  const auto shape_of = [&](const SeqLayout& layout) {
    return fmt::format("{} {}", layout.rows, AttentionBucket::of(layout, spec_.attention).key());
  };
  const std::string key = fmt::format("train {} {} {} {} {} {} {}", shape_of(batch.source.layout),
                                      shape_of(batch.target.layout), dropout.residual,
                                      dropout.attention, dropout.activation, alpha, exchange);
  replica.backend.replay(key, [&] {
    Tape tape(spec_.model.store(), replica.gradients);
    const Pass pass{replica.backend, replica.arena, parameters_.training_weights(),
                    &tape,           dropout,       batch.step};
    DeviceCounters* counters = parameters_.counters_on_device();
    Pass second_view = pass;
    second_view.view = 1;
    const auto smoothing = static_cast<float>(spec_.learning.label_smoothing);
    if (alpha > 0) {
      spec_.model.twin_loss(pass, second_view, batch.source, batch.target,
                            {.smoothing = smoothing,
                             .alpha = alpha,
                             .totals = replica.totals,
                             .state = &counters->optimizer});
    } else {
      spec_.model.loss(
          pass, batch.source, batch.target,
          {.smoothing = smoothing, .totals = replica.totals, .state = &counters->optimizer});
    }
    std::size_t unsent_end = exchange ? parameters_.gradients().size : 0;
    tape.backward([&](std::size_t complete) { unsent_end = send_buckets(complete, unsent_end); });
  });
}

void TrainStep::train(const Update& update, std::int64_t step, std::uint64_t seed,
                      double learning_rate) {
  const LearningOptions& learning = spec_.learning;
  const StepInputs inputs{
      .seed = seed,
      .update = static_cast<std::uint32_t>(step),
      .learning_rate = static_cast<float>(learning_rate),
      .loss_weight = static_cast<float>(1 / loss_divisor(update.total, learning.normalization)),
      .average_weight = static_cast<float>(average_weight_at(learning, step))};
  const bool several_ranks = communicator_.size() > 1;
  const bool done_by_threads =
      thread_replicas_.run(update, [&](const ThreadReplica& replica, const MicroBatch& batch) {
        // The CPU reads a batch where it was packed.
        std::vector<std::int32_t> words;
        accumulate(replica, pack(inputs, batch, words, [&] { return words.data(); }), step, false);
      });
  DeviceBatch on_device;
  for (const MicroBatch& batch : update.micro_batches) {
    tokens_computed_ += static_cast<double>(batch.size.source_tokens + batch.size.target_tokens);
    if (done_by_threads) continue;
    on_device = upload(inputs, batch);
    accumulate(whole_, on_device, step, several_ranks && &batch == &update.micro_batches.back());
  }
  if (done_by_threads || update.micro_batches.empty()) {
    on_device = upload(inputs, {});
    send_buckets(0, parameters_.gradients().size);
  }
  const Stopwatch watch;
  communicator_.finish_sums();
  exchange_seconds_ += watch.seconds();
  parameters_.update(on_device.step);
  uploader_.end_round();
}

LossTotals TrainStep::score(const Weights& weights, const std::vector<MicroBatch>& batches) {
  backend_.zero(score_totals_.data(), sizeof(LossTotals));
  const Pass pass{backend_, arena_, weights};
  for (const MicroBatch& batch : batches) {
    const DeviceBatch on_device = upload({}, batch);
    spec_.model.loss(pass, on_device.source, on_device.target,
                     {.totals = score_totals_.as<LossTotals>()});
    uploader_.end_round();
  }
  LossTotals totals;
  backend_.download(&totals, score_totals_.data(), sizeof totals);
  return totals;
}

}  // namespace onmt
