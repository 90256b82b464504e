// Trains a small model on the CPU with a micro-batch per thread.
#include "train/step/thread_replicas.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace onmt {
namespace {

// A larger model has operations long enough to share, and its replicas would take too much memory.
constexpr std::size_t kLargestReplicaBytes = std::size_t{256} << 20;
// With fewer, a replica spends more on reading the weights and adding its gradients than it gains.
constexpr std::int64_t kFewestReplicaTokens = 128;

// A target token also passes through the output layer.
std::int64_t cost_of(const BatchSize& size) {
  return size.source_tokens + 3 * size.target_tokens;
}

// The same number of micro-batches for each replica, of nearly equal cost. Some may be empty, and
// one may pass the limit, for which an arena grows.
std::vector<MicroBatch> cut_evenly(const Update& update, const BatchSize& size,
                                   const BatchSize& limit, int replicas) {
  const std::int64_t fewest = std::max(ceil_div(size.source_tokens, limit.source_tokens),
                                       ceil_div(size.target_tokens, limit.target_tokens));
  std::vector<MicroBatch> pieces(round_up<std::int64_t>(fewest, replicas));
  std::int64_t before = 0;
  for (const MicroBatch& batch : update.micro_batches) {
    for (const SentencePair& pair : batch.pairs) {
      const std::int64_t cost = cost_of(BatchSize::of(pair));
      pieces[(before + cost / 2) * std::ssize(pieces) / cost_of(size)].add(pair);
      before += cost;
    }
  }
  return pieces;
}

}  // namespace

ThreadReplicas::OwnMemory::OwnMemory(Backend& backend, const ParamStore& store,
                                     std::size_t arena_bytes)
    : arena(backend),
      gradients(Buffer::zeroed(backend, store.trainable_size() * sizeof(float))),
      gradient_views(store, gradients.span(DType::kF32)) {
  arena.reserve(arena_bytes);
}

ThreadReplicas::ThreadReplicas(const ThreadReplica& whole, const ParamStore& store,
                               const Parameters& parameters)
    : whole_(whole), store_(store), parameters_(parameters), threads_(whole.backend) {}

void ThreadReplicas::reserve(const BatchSize& limit, std::size_t arena_bytes) {
  limit_ = limit;
  arena_bytes_ = arena_bytes;
}

int ThreadReplicas::replicas_for(const BatchSize& size) const {
  if (arena_bytes_ == 0 || arena_bytes_ + parameters_.gradients().bytes() > kLargestReplicaBytes) {
    return 0;
  }
  const auto replicas = static_cast<int>(
      std::min<std::int64_t>(threads_.count(), size.target_tokens / kFewestReplicaTokens));
  return 2 * replicas > threads_.count() ? replicas : 0;
}

bool ThreadReplicas::run(
    const Update& update,
    const std::function<void(const ThreadReplica&, const MicroBatch&)>& accumulate) {
  BatchSize size;
  for (const MicroBatch& batch : update.micro_batches) size += batch.size;
  const int count = replicas_for(size);
  if (count < 2) return false;

  while (std::ssize(others_) < count - 1) {
    others_.emplace_back(whole_.backend, store_, arena_bytes_);
  }
  std::vector<ThreadReplica> replicas{
      {threads_.backend(0), whole_.arena, whole_.gradients, whole_.totals}};
  for (int index = 1; index < count; ++index) {
    OwnMemory& own = others_[index - 1];
    replicas.push_back({threads_.backend(index), own.arena, own.gradient_views, &own.totals});
  }
  const std::vector<MicroBatch> pieces = cut_evenly(update, size, limit_, count);
  threads_.run(count, [&](int index) {
    for (std::size_t piece = index; piece < pieces.size(); piece += count) {
      if (!pieces[piece].pairs.empty()) accumulate(replicas[index], pieces[piece]);
    }
  });
  gather(count);
  return true;
}

void ThreadReplicas::gather(int replicas) {
  std::vector<Span> gradients;
  for (int index = 1; index < replicas; ++index) {
    OwnMemory& own = others_[index - 1];
    gradients.push_back(own.gradients.span(DType::kF32));
    const LossTotals part = std::exchange(own.totals, {});
    whole_.totals->smoothed_loss += part.smoothed_loss;
    whole_.totals->loss += part.loss;
    whole_.totals->correct += part.correct;
    whole_.totals->tokens += part.tokens;
  }
  threads_.gather(gradients, parameters_.gradients());
}

}  // namespace onmt
