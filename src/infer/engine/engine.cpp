// Translates, scores and encodes token ids on one device.
#include "onmt/infer/engine.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "infer/engine/scheduler.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

int position_limit(std::span<const Member> members) {
  int limit = kMaxPositions;
  for (const Member& member : members) {
    if (member.weights.position_table) limit = std::min(limit, member.weights.position_table.rows);
  }
  return limit;
}

// Cuts `requests`, longest first, into lists of indices that each fit in one pass.
std::vector<std::vector<int>> plan_passes(std::span<const Request> requests,
                                          const Capacity& capacity) {
  std::vector<std::vector<int>> passes;
  int tokens = 0;
  for (const int index : longest_first(requests)) {
    const Request& request = requests[index];
    const auto length =
        static_cast<int>(std::max(request.source.size(), request.target.size() + 1));
    if (passes.empty() || tokens + length > capacity.pass_tokens ||
        std::ssize(passes.back()) == capacity.sentences) {
      passes.emplace_back();
      tokens = 0;
    }
    passes.back().push_back(index);
    tokens += length;
  }
  return passes;
}

}  // namespace

Engine::Engine(Backend& backend, Arena& arena, std::vector<Member> members, const TextCodec& codec,
               BatchLimit limit)
    : backend_(backend),
      arena_(arena),
      members_(std::move(members)),
      codec_(codec),
      limit_(limit),
      uploader_(backend),
      decoder_(std::make_unique<Decoder>(backend, arena, uploader_, members_)),
      free_bytes_(backend.memory_use().available()) {}

Engine::~Engine() = default;

Ticket Engine::submit(Request request, const SearchOptions& options,
                      const AttentionWanted& wanted) {
  if (!scheduler_) {
    scheduler_ = std::make_unique<Scheduler>(
        *decoder_, choose_capacity(backend_.info(), free_bytes_, members_, limit_));
  }
  const Ticket ticket = ++last_ticket_;
  try {
    if (request.target.empty()) request.target = codec_.target_start();
    scheduler_->submit(
        ticket, Search(std::move(request), options, wanted, codec_, position_limit(members_)));
  } catch (const UserError& error) {
    refused_.push_back({.ticket = ticket, .failure = error.what()});
  }
  return ticket;
}

std::vector<SearchOutcome> Engine::step() {
  if (!refused_.empty() || idle()) return std::exchange(refused_, {});
  try {
    return scheduler_->step();
  } catch (...) {
    scheduler_.reset();
    throw;
  }
}

void Engine::cancel(Ticket ticket) {
  std::erase_if(refused_, [&](const SearchOutcome& outcome) { return outcome.ticket == ticket; });
  if (scheduler_) scheduler_->cancel(ticket);
}

bool Engine::idle() const {
  return refused_.empty() && (!scheduler_ || scheduler_->idle());
}

std::vector<SearchOutcome> Engine::translate_each(std::span<const Request> requests,
                                                  const SearchOptions& options,
                                                  const AttentionWanted& wanted) {
  require(idle(), "an engine with requests in hand was given a batch");
  const std::vector<int> order = longest_first(requests);
  const Ticket first_ticket = last_ticket_ + 1;
  for (const int index : order) submit(requests[index], options, wanted);
  std::vector<SearchOutcome> outcomes(requests.size());
  while (!idle()) {
    for (SearchOutcome& outcome : step()) {
      const int index = order[outcome.ticket - first_ticket];
      outcomes[index] = std::move(outcome);
    }
  }
  return outcomes;
}

std::vector<Hypotheses> Engine::translate(std::span<const Request> requests,
                                          const SearchOptions& options,
                                          const AttentionWanted& wanted) {
  std::vector<Hypotheses> results;
  for (SearchOutcome& outcome : translate_each(requests, options, wanted)) {
    if (!outcome.failure.empty()) throw RunError(outcome.failure);
    results.push_back(std::move(outcome.hypotheses));
  }
  return results;
}

std::vector<Hypothesis> Engine::score(std::span<const Request> requests,
                                      const AttentionWanted& wanted) {
  if (members_.size() > 1 || wanted.last_layer || wanted.alignment) {
    return score_by_steps(requests, wanted);
  }
  const SpecialIds& special = codec_.special_ids();
  const Capacity capacity = choose_capacity(backend_.info(), free_bytes_, members_, limit_);
  std::vector<Hypothesis> scored(requests.size());
  for (const std::vector<int>& indices : plan_passes(requests, capacity)) {
    SeqPacker sources;
    SeqPacker targets;
    for (const int index : indices) {
      sources.add(requests[index].source);
      targets.add_target(special.decoder_start, requests[index].target, special.target_end);
    }
    std::vector<std::int32_t> words;
    sources.write(words);
    targets.write(words);
    const std::int32_t* device_words = uploader_.upload<std::int32_t>(words);
    const SeqBatch target = targets.view(device_words);
    const Tensor result = arena_.tensor(1, target.layout.rows, DType::kF32);
    members_[0].model->loss({backend_, arena_, members_[0].weights}, sources.view(device_words),
                            target, {.log_probs = result.matrix.row<float>(0)});
    const std::vector<float> log_probs = download_floats(backend_, result.matrix);
    uploader_.end_round();
    auto first = log_probs.begin();
    for (const int index : indices) {
      const auto end = first + std::ssize(requests[index].target) + 1;
      scored[index] = {requests[index].target, std::accumulate(first, end, 0.0)};
      first = end;
    }
  }
  return scored;
}

// Only the step-by-step decoder can combine models and report attention.
std::vector<Hypothesis> Engine::score_by_steps(std::span<const Request> requests,
                                               const AttentionWanted& wanted) {
  std::vector<Request> forced(requests.begin(), requests.end());
  for (Request& request : forced) request.target.push_back(codec_.special_ids().target_end);
  const SearchOptions options{
      .beam_size = 1, .length_penalty = LengthPenalty::kNone, .max_length = 0};
  std::vector<Hypothesis> scored;
  for (SearchOutcome& outcome : translate_each(forced, options, wanted)) {
    if (outcome.failure == kNotFinite) {
      scored.push_back({requests[scored.size()].target, std::numeric_limits<double>::quiet_NaN()});
      continue;
    }
    if (!outcome.failure.empty()) throw RunError(outcome.failure);
    scored.push_back(std::move(outcome.hypotheses.front()));
  }
  return scored;
}

std::vector<float> Engine::pool(std::span<const Request> requests, bool first_row_only) {
  const Member& member = members_.front();
  const std::size_t width = member.model->config().hidden_size;
  const Capacity capacity = choose_capacity(backend_.info(), free_bytes_, members_, limit_);
  std::vector<float> vectors(requests.size() * width);
  for (const std::vector<int>& indices : plan_passes(requests, capacity)) {
    SeqPacker sources;
    for (const int index : indices) sources.add(requests[index].source);
    std::vector<std::int32_t> words;
    sources.write(words);
    const SeqBatch batch = sources.view(uploader_.upload<std::int32_t>(words));
    const Var hidden = member.model->encode({backend_, arena_, member.weights}, batch);
    const Tensor result = arena_.tensor(batch.layout.sentences, hidden.matrix().cols, DType::kF32);
    backend_.pool({hidden.matrix(), batch.layout, first_row_only, result.matrix});
    const std::vector<float> pooled = download_floats(backend_, result.matrix);
    uploader_.end_round();
    for (std::size_t row = 0; row < indices.size(); ++row) {
      std::copy_n(&pooled[row * result.matrix.cols], width, &vectors[indices[row] * width]);
    }
  }
  return vectors;
}

}  // namespace onmt
