// Chooses how many sentences a device decodes at a time.
#include "infer/engine/capacity.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace onmt {
namespace {

struct DeviceHints {
  int step_rows;
  int sentences;
  int pass_tokens;
  std::size_t pool_bytes;
};

// A core's GEMMs reach their rate at a few dozen rows, and with more sentences their keys and
// values fall out of its caches. A GPU needs thousands.
constexpr DeviceHints kCoreHints{96, 32, 256, std::size_t{1} << 30};
constexpr DeviceHints kGpuHints{2048, 1024, 16384, std::size_t{6} << 30};
constexpr int kMostStepRows = 32768;

// An upper bound on the activations of one row, logits included.
std::size_t row_bytes(const DeviceInfo& device, std::span<const Member> members) {
  std::size_t widest = 0;
  for (const Member& member : members) {
    const ModelConfig& config = member.model->config();
    widest = std::max<std::size_t>(widest, 8 * config.hidden_size + 3 * config.transformer_ff +
                                               member.model->memory_cols() + config.tgt_vocab_size);
  }
  return widest * size_of(device.dtype);
}

}  // namespace

Capacity choose_capacity(const DeviceInfo& device, std::size_t free_bytes,
                         std::span<const Member> members, BatchLimit limit) {
  const DeviceHints& hints = device.works_in_cache() ? kCoreHints : kGpuHints;
  const auto affordable_rows = static_cast<int>(
      std::clamp<std::size_t>(free_bytes / 4 / row_bytes(device, members), 1, kMostStepRows));
  const bool given = limit.size > 0;
  const int tokens =
      given && limit.unit == BatchUnit::kTokens ? limit.size : std::numeric_limits<int>::max();
  return {.batches = device.is_asynchronous() ? 2 : 1,
          .sentences = std::min(given ? limit.size : hints.sentences, affordable_rows),
          .beams = given ? affordable_rows : std::min(hints.step_rows, affordable_rows),
          .tokens = tokens,
          .pass_tokens = std::min({hints.pass_tokens, affordable_rows, tokens}),
          .pool_bytes = std::min(hints.pool_bytes, free_bytes / 2)};
}

std::vector<int> longest_first(std::span<const Request> requests) {
  std::vector<int> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int i) { return requests[i].source.size(); });
  return order;
}

}  // namespace onmt
