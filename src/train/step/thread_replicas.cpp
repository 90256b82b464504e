// Trains a small model on the CPU with a micro-batch per thread.
#include "train/step/thread_replicas.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>
#include <vector>

namespace onmt {
namespace {

// A larger model has operations long enough to share, and its replicas would take too much memory.
constexpr std::size_t kLargestReplicaBytes = std::size_t{256} << 20;
// With fewer, a replica spends more on reading the weights and adding its gradients than it gains.
constexpr std::int64_t kFewestReplicaTokens = 128;
// Micro-batches are cut smaller than they need be, so that they can be shared out unevenly, down
// to this size and up to so many for each thread.
constexpr std::int64_t kFewestSharedTokens = 384;
constexpr std::int64_t kMostSharedPieces = 4;

// A target token costs more than a source token, since it also passes through the output layer.
std::int64_t cost_of(const BatchSize& size) {
  return size.source_tokens + 3 * size.target_tokens;
}

// The same number of micro-batches for each replica, of nearly equal cost. Some may be empty, and
// one may pass the limit, for which an arena grows.
std::vector<MicroBatch> cut_evenly(const Update& update, const BatchSize& size,
                                   const BatchSize& limit, int replicas) {
  const std::int64_t fewest = std::max(ceil_div(size.source_tokens, limit.source_tokens),
                                       ceil_div(size.target_tokens, limit.target_tokens));
  const std::int64_t each =
      std::min(size.target_tokens / replicas / kFewestSharedTokens, kMostSharedPieces);
  std::vector<MicroBatch> pieces(std::max(each, ceil_div<std::int64_t>(fewest, replicas)) *
                                 replicas);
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

// Hands out pieces to threads. Piece p belongs to set p % sets, whose pieces run in order, one at a
// time.
class PieceQueue {
 public:
  PieceQueue(int pieces, int sets) : pieces_(pieces), next_(sets), busy_(sets) {
    std::iota(next_.begin(), next_.end(), 0);
  }

  // Ends the piece `finished`, unless that is -1, and returns the earliest one whose set is free.
  // Returns -1 if there is none: the threads that hold the other sets then finish them.
  int next(int finished) {
    const std::lock_guard lock(mutex_);
    const auto sets = static_cast<int>(next_.size());
    if (finished >= 0) busy_[finished % sets] = false;
    int piece = pieces_;
    for (int set = 0; set < sets; ++set) {
      if (!busy_[set]) piece = std::min(piece, next_[set]);
    }
    if (piece == pieces_) return -1;
    busy_[piece % sets] = true;
    next_[piece % sets] += sets;
    return piece;
  }

 private:
  std::mutex mutex_;
  int pieces_;
  std::vector<int> next_;  // for each set
  std::vector<bool> busy_;
};

}  // namespace

ThreadReplicas::GradientSet::GradientSet(Backend& backend, const ParamStore& store)
    : gradients(Buffer::zeroed(backend, store.trainable_size() * sizeof(float))),
      views(store, gradients.span(DType::kF32)) {}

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

  const std::vector<MicroBatch> pieces = cut_evenly(update, size, limit_, count);
  const auto piece_count = static_cast<int>(pieces.size());
  const int sets = std::min(piece_count, count + ceil_div(count, 4));
  while (std::ssize(other_arenas_) < count - 1) {
    other_arenas_.emplace_back(whole_.backend).reserve(arena_bytes_);
  }
  while (std::ssize(other_sets_) < sets - 1) other_sets_.emplace_back(whole_.backend, store_);
  std::vector<Backend*> backends(count);
  for (int thread = 0; thread < count; ++thread) backends[thread] = &threads_.backend(thread);

  PieceQueue queue(piece_count, sets);
  threads_.run(count, [&](int thread) {
    Arena& arena = thread == 0 ? whole_.arena : other_arenas_[thread - 1];
    for (int piece = queue.next(-1); piece >= 0; piece = queue.next(piece)) {
      if (pieces[piece].pairs.empty()) continue;
      GradientSet* own = piece % sets == 0 ? nullptr : &other_sets_[piece % sets - 1];
      accumulate({*backends[thread], arena, own != nullptr ? own->views : whole_.gradients,
                  own != nullptr ? &own->totals : whole_.totals},
                 pieces[piece]);
    }
  });
  gather(sets);
  return true;
}

void ThreadReplicas::gather(int sets) {
  std::vector<Span> gradients;
  for (int index = 1; index < sets; ++index) {
    GradientSet& own = other_sets_[index - 1];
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
