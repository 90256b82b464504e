#include "infer/scheduler.h"

#include <algorithm>
#include <bit>
#include <list>

#include "infer/pools.h"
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
    if (place >= capacity.sentences) continue;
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
        results_(requests.size()) {
    decoder_.reserve(sizes_.slots, sizes_.source_rows);
  }

  std::vector<Hypotheses> run() {
    while (admitted_ < order_.size() || !active_.empty()) {
      if (has_worthwhile_room()) {
        while (admit_group()) {
        }
      }
      require(!active_.empty(), "a sentence does not fit in the decoder's pools");
      step();
    }
    return std::move(results_);
  }

 private:
  struct Active {
    int index;
    Search search;
    RowPool::Run source;
    std::vector<std::int32_t> slots;
  };

  bool has_worthwhile_room() const {
    const auto spare = [](int free, int total) { return free >= total / kRefillDivisor; };
    return spare(capacity_.sentences - static_cast<int>(active_.size()), capacity_.sentences) &&
           spare(capacity_.tokens - active_tokens_, capacity_.tokens) &&
           spare(slots_.unreserved(), sizes_.slots);
  }

  bool may_join(const Request& request, int group_tokens, int free_rows) const {
    const auto length = static_cast<int>(request.source.size());
    if (round_up(group_tokens + length, kPadMultiple) > free_rows ||
        worst_case_slots(rules_, request) > slots_.unreserved()) {
      return false;
    }
    return active_.empty() ||
           (std::ssize(active_) < capacity_.sentences &&
            length <= capacity_.tokens - active_tokens_ &&
            (group_tokens == 0 || group_tokens + length <= capacity_.pass_tokens));
  }

  // Encodes the next sentences that fit in one pass and one run of rows. False if there are none.
  bool admit_group() {
    if (admitted_ == order_.size()) return false;
    const auto longest = static_cast<int>(requests_[order_[admitted_]].source.size());
    const int places = capacity_.sentences - static_cast<int>(active_.size());
    const int wanted = std::max(longest, std::min(longest * places, capacity_.pass_tokens) / 2);
    const RowPool::Run run = source_rows_.find(round_up(wanted, kPadMultiple));
    SeqPacker sources;
    for (; admitted_ < order_.size(); ++admitted_) {
      const Request& request = requests_[order_[admitted_]];
      if (!may_join(request, sources.tokens(), run.count)) break;
      const RowPool::Run rows{run.first + sources.tokens(),
                              static_cast<int>(request.source.size())};
      sources.add(request.source);
      source_rows_.mark(rows, true);
      slots_.reserve(worst_case_slots(rules_, request));
      active_tokens_ += rows.count;
      active_.push_back({order_[admitted_], Search(rules_, request), rows});
    }
    if (sources.tokens() == 0) return false;
    decoder_.remember(sources, run.first);
    return true;
  }

  void add_rows(Active& sentence) {
    for (Path& path : sentence.search.live()) {
      path.slots.push_back(sentence.slots.emplace_back(slots_.take()));
      rows_.paths.push_back(&path);
      rows_.ids.push_back(path.ids.empty() ? rules_.codec.special_ids().decoder_start
                                           : path.ids.back());
      rows_.source_first.push_back(sentence.source.first);
      rows_.source_counts.push_back(sentence.source.count);
      rows_.forced_ids.push_back(sentence.search.forced_id());
      sentence.search.append_bans(path, rows_.banned_ids);
      rows_.ban_ends.push_back(static_cast<std::int32_t>(rows_.banned_ids.size()));
      if (rules_.options.samples()) rows_.uniforms.push_back(sentence.search.draw_uniform());
    }
  }

  void step() {
    rows_.clear();
    for (Active& sentence : active_) add_rows(sentence);
    const Choices choices = decoder_.step(rows_, rules_);
    int row = 0;
    for (auto sentence = active_.begin(); sentence != active_.end();) {
      const auto paths = static_cast<int>(sentence->search.live().size());
      sentence->search.advance(choices, row);
      row += paths;
      slots_.collect(sentence->slots, sentence->search.live());
      if (!sentence->search.live().empty()) {
        ++sentence;
        continue;
      }
      results_[sentence->index] = sentence->search.take_best();
      source_rows_.mark(sentence->source, false);
      slots_.unreserve(worst_case_slots(rules_, requests_[sentence->index]));
      active_tokens_ -= sentence->source.count;
      sentence = active_.erase(sentence);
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
  std::list<Active> active_;
  int active_tokens_ = 0;
  StepRows rows_;
  std::vector<Hypotheses> results_;
};

}  // namespace

std::vector<Hypotheses> run_searches(Decoder& decoder, std::span<const Request> requests,
                                     const SearchRules& rules, const Capacity& capacity) {
  if (requests.empty()) return {};
  return Scheduler(decoder, requests, rules, capacity).run();
}

}  // namespace onmt
