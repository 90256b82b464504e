// Continuous batching: runs many sentences' searches side by side.
#include "infer/engine/scheduler.h"

#include <algorithm>
#include <bit>
#include <list>
#include <utility>

#include "infer/engine/pools.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

// New sentences wait until this share of the batch is free.
constexpr int kRefillDivisor = 4;

struct PoolSizes {
  int slots;
  int source_rows;
};

int worst_case_slots(const SearchRules& rules, const Request& request) {
  return rules.options.beam_size * rules.step_limit(request);
}

// Room for a full batch of the longest sentences if that fits, and always for any single one. The
// sizes are powers of two where possible, so that later calls find the pools large enough.
PoolSizes size_pools(std::span<const Request> requests, const std::vector<int>& order,
                     const SearchRules& rules, const Capacity& capacity, std::size_t token_bytes) {
  std::size_t slots = 0;
  std::size_t rows = kPadMultiple;
  PoolSizes least{0, 0};
  for (int place = 0; place < std::ssize(order); ++place) {
    const Request& request = requests[order[place]];
    least.slots = std::max(least.slots, worst_case_slots(rules, request));
    least.source_rows = std::max(least.source_rows, static_cast<int>(request.source.size()));
    if (place / capacity.batches >= capacity.sentences) continue;
    slots += worst_case_slots(rules, request);
    rows += request.source.size() + request.source.size() / 2;  // gaps are left between sentences
  }
  slots = std::bit_ceil(slots);
  rows = std::bit_ceil(rows);
  const double share = std::min(1.0, static_cast<double>(capacity.pool_bytes) /
                                         static_cast<double>((slots + rows) * token_bytes));
  const auto fit = [share](std::size_t wanted, int minimum) {
    return round_up(std::max(static_cast<int>(static_cast<double>(wanted) * share), minimum),
                    kPadMultiple);
  };
  return {fit(slots, least.slots), fit(rows, least.source_rows)};
}

class Scheduler {
 public:
  Scheduler(Decoder& decoder, std::span<const Request> requests, const SearchRules& rules,
            const Capacity& capacity)
      : decoder_(decoder),
        requests_(requests),
        rules_(rules),
        capacity_(capacity),
        order_(longest_first(requests)),
        sizes_(size_pools(requests, order_, rules, capacity, decoder.bytes_per_token())),
        slots_(sizes_.slots),
        source_rows_(sizes_.source_rows),
        batches_(capacity.batches),
        results_(requests.size()) {
    decoder_.reserve(sizes_.slots, sizes_.source_rows);
    for (Batch& batch : batches_) batch.chunk.steps.resize(decoder_.steps_per_chunk(rules));
  }

  // The batches take turns on the device, and the host tends each during the other's turn.
  std::vector<Hypotheses> run() {
    Batch* running = nullptr;
    for (std::size_t turn = 0; finished_ < order_.size(); ++turn) {
      Batch& batch = batches_[turn % batches_.size()];
      if (running == &batch) advance(*std::exchange(running, nullptr), decoder_.finish());
      if (has_worthwhile_room(batch)) {
        while (admit_group(batch)) {
        }
      }
      if (batch.sentences.empty()) {
        require(finished_ == order_.size() || admitted_ > finished_,
                "a sentence does not fit in the decoder's pools");
        continue;
      }
      batch.chunk.clear();
      for (Active& sentence : batch.sentences) add_rows(sentence, batch.chunk);
      decoder_.prepare(batch.chunk, rules_);
      const auto choices = running != nullptr ? decoder_.finish() : std::span<const StepOutput>();
      decoder_.launch(rules_);
      if (running != nullptr) advance(*running, choices);
      running = &batch;
    }
    return std::move(results_);
  }

 private:
  struct Active {
    int index;
    Search search;
    RowPool::Run source;
    std::vector<std::int32_t> slots;
    int first_row = 0;  // in its batch's chunk
  };
  struct Batch {
    std::list<Active> sentences;
    int tokens = 0;
    DecodeChunk chunk;

    int size() const { return static_cast<int>(sentences.size()); }
  };

  bool has_worthwhile_room(const Batch& batch) const {
    const auto spare = [](int free, int total) { return free >= total / kRefillDivisor; };
    return spare(capacity_.sentences - batch.size(), capacity_.sentences) &&
           spare(capacity_.tokens - batch.tokens, capacity_.tokens) &&
           spare(slots_.unreserved(), sizes_.slots);
  }

  bool may_join(const Batch& batch, const Request& request, int group_tokens, int free_rows) const {
    const auto length = static_cast<int>(request.source.size());
    if (round_up(group_tokens + length, kPadMultiple) > free_rows ||
        worst_case_slots(rules_, request) > slots_.unreserved()) {
      return false;
    }
    return batch.sentences.empty() ||
           (batch.size() < capacity_.sentences && length <= capacity_.tokens - batch.tokens &&
            (group_tokens == 0 || group_tokens + length <= capacity_.pass_tokens));
  }

  // Encodes the next sentences that fit in one pass and one run of rows. False if there are none.
  bool admit_group(Batch& batch) {
    if (admitted_ == order_.size()) return false;
    const auto longest = static_cast<int>(requests_[order_[admitted_]].source.size());
    const int places = capacity_.sentences - batch.size();
    const int wanted = std::max(longest, std::min(longest * places, capacity_.pass_tokens) / 2);
    const RowPool::Run run = source_rows_.find(round_up(wanted, kPadMultiple));
    SeqPacker sources;
    for (; admitted_ < order_.size(); ++admitted_) {
      const Request& request = requests_[order_[admitted_]];
      if (!may_join(batch, request, sources.tokens(), run.count)) break;
      const RowPool::Run rows{run.first + sources.tokens(),
                              static_cast<int>(request.source.size())};
      sources.add(request.source);
      source_rows_.mark(rows, true);
      slots_.reserve(worst_case_slots(rules_, request));
      batch.tokens += rows.count;
      batch.sentences.push_back({order_[admitted_], Search(rules_, request), rows});
    }
    if (sources.tokens() == 0) return false;
    decoder_.remember(sources, run.first);
    return true;
  }

  void add_rows(Active& sentence, DecodeChunk& chunk) {
    Search& search = sentence.search;
    const auto paths = static_cast<int>(search.live().size());
    const int rows = chunk.steps.size() > 1 ? rules_.options.beam_size : paths;
    sentence.first_row = static_cast<int>(chunk.paths.size());
    for (int row = 0; row < rows; ++row) {
      BeamState* path = row < paths ? &search.live()[row] : nullptr;
      chunk.paths.push_back(path);
      chunk.source_first.push_back(sentence.source.first);
      chunk.source_counts.push_back(sentence.source.count);
      for (int ahead = 0; ahead < std::ssize(chunk.steps); ++ahead) {
        DecodeChunk::Step& step = chunk.steps[ahead];
        const bool feeds = ahead == 0 ? path != nullptr : ahead < search.steps_left();
        step.fresh_slots.push_back(feeds ? sentence.slots.emplace_back(slots_.take()) : -1);
        step.forced_ids.push_back(search.forced_id(ahead));
        search.append_bans(ahead, ahead == 0 ? path : nullptr, step.banned_ids);
        step.ban_ends.push_back(static_cast<std::int32_t>(step.banned_ids.size()));
        if (rules_.options.samples()) step.uniforms.push_back(search.uniform(ahead, row));
      }
      if (path != nullptr) path->slots.push_back(chunk.steps.front().fresh_slots.back());
    }
  }

  // The host's search has the last word. Where the device went another way, on a near tie or after
  // a token without text, the rest of that sentence's chunk is dropped and done again.
  static void replay_on_host(Active& sentence, const DecodeChunk& chunk,
                             std::span<const StepOutput> choices) {
    Search& search = sentence.search;
    search.advance(choices.front(), sentence.first_row);
    for (std::size_t step = 1;
         step < choices.size() && search.was_followed(choices[step - 1], sentence.first_row);
         ++step) {
      int row = sentence.first_row;
      for (BeamState& path : search.live())
        path.slots.push_back(chunk.steps[step].fresh_slots[row++]);
      search.advance(choices[step], sentence.first_row);
    }
  }

  void advance(Batch& batch, std::span<const StepOutput> choices) {
    for (auto sentence = batch.sentences.begin(); sentence != batch.sentences.end();) {
      replay_on_host(*sentence, batch.chunk, choices);
      slots_.collect(sentence->slots, sentence->search.live());
      if (!sentence->search.live().empty()) {
        ++sentence;
        continue;
      }
      results_[sentence->index] = sentence->search.take_best();
      ++finished_;
      source_rows_.mark(sentence->source, false);
      slots_.unreserve(worst_case_slots(rules_, requests_[sentence->index]));
      batch.tokens -= sentence->source.count;
      sentence = batch.sentences.erase(sentence);
    }
  }

  Decoder& decoder_;
  std::span<const Request> requests_;
  const SearchRules& rules_;
  Capacity capacity_;
  std::vector<int> order_;
  PoolSizes sizes_;
  SlotPool slots_;
  RowPool source_rows_;
  std::size_t admitted_ = 0;
  std::size_t finished_ = 0;
  std::vector<Batch> batches_;
  std::vector<Hypotheses> results_;
};

}  // namespace

std::vector<Hypotheses> run_searches(Decoder& decoder, std::span<const Request> requests,
                                     const SearchRules& rules, const Capacity& capacity) {
  if (requests.empty()) return {};
  return Scheduler(decoder, requests, rules, capacity).run();
}

}  // namespace onmt
