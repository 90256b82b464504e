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
std::size_t row_bytes(const Backend& backend, std::span<const Member> members) {
  std::size_t widest = 0;
  for (const Member& member : members) {
    const ModelConfig& config = member.model->config();
    widest = std::max<std::size_t>(widest, 8 * config.hidden_size + 3 * config.transformer_ff +
                                               member.model->memory_cols() + config.tgt_vocab_size);
  }
  return widest * size_of(backend.info().dtype);
}

}  // namespace

Capacity choose_capacity(const Backend& backend, std::size_t free_bytes,
                         std::span<const Member> members, BatchLimit limit, int rows_per_sentence) {
  const DeviceHints& hints = backend.info().is_gpu ? kGpuHints : kCoreHints;
  const auto affordable_rows = static_cast<int>(
      std::min<std::size_t>(free_bytes / 4 / row_bytes(backend, members), kMostStepRows));
  Capacity capacity{backend.info().is_gpu ? 2 : 1,
                    std::min(hints.sentences, hints.step_rows / rows_per_sentence),
                    std::numeric_limits<int>::max(), std::min(hints.pass_tokens, affordable_rows),
                    std::min(hints.pool_bytes, free_bytes / 2)};
  if (limit.size > 0) {
    capacity.sentences = limit.size;
    if (limit.unit == BatchUnit::kTokens) capacity.tokens = limit.size;
  }
  capacity.sentences =
      std::max(1, std::min(capacity.sentences, affordable_rows / rows_per_sentence));
  capacity.pass_tokens = std::min(capacity.pass_tokens, capacity.tokens);
  return capacity;
}

std::vector<int> longest_first(std::span<const Request> requests) {
  std::vector<int> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int i) { return requests[i].source.size(); });
  return order;
}

}  // namespace onmt
