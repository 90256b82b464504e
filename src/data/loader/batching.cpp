// Cuts pairs that are sorted by length into batches.
#include "data/loader/batching.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "onmt/base/error.h"

namespace onmt {
namespace {

// An update of -tokens_per_update draws on this many stretches of the sorted window, so that it
// sees short and long sentences.
constexpr int kLengthsPerUpdate = 8;

void sort_by_length(std::vector<SentencePair>& pairs) {
  std::ranges::stable_sort(pairs, {}, [](const SentencePair& pair) {
    return std::pair(pair.source.size(), pair.target.size());
  });
}

// OpenNMT-py counts the target with its start and end tokens.
std::size_t padded_length(const SentencePair& pair) {
  return std::max(pair.source.size(), pair.target.size() + 2);
}

// The number of pairs in the batch that `pairs` begins with.
std::size_t first_batch_pairs(std::span<const SentencePair> pairs, const BatchRecipe& recipe) {
  const bool by_tokens = recipe.unit == BatchRecipe::Unit::kPaddedTokens;
  const auto budget = static_cast<std::size_t>(recipe.size);
  const auto multiple = static_cast<std::size_t>(recipe.multiple);
  std::size_t longest = 1;
  for (std::size_t count = 1; count <= pairs.size(); ++count) {
    if (by_tokens) longest = std::max(longest, padded_length(pairs[count - 1]));
    if (count * longest < budget) continue;
    const std::size_t fitting = count * longest == budget ? count : count - 1;
    return std::min(pairs.size(), std::max(multiple, fitting / multiple * multiple));
  }
  return pairs.size();
}

BatchList stretches_for_updates(std::vector<SentencePair> pairs, const BatchRecipe& recipe) {
  sort_by_length(pairs);
  BatchList stretches{.pairs = std::move(pairs)};
  std::int64_t tokens = 0;
  for (std::size_t count = 1; count <= stretches.pairs.size(); ++count) {
    tokens += BatchSize::of(stretches.pairs[count - 1]).target_tokens;
    const bool is_full = tokens * kLengthsPerUpdate >= recipe.size && count % recipe.multiple == 0;
    if (!is_full && count < stretches.pairs.size()) continue;
    stretches.starts.push_back(count);
    tokens = 0;
  }
  return stretches;
}

std::int64_t work_of(const BatchSize& size) {
  return size.source_tokens + size.target_tokens;
}

// The number of pairs that hold `part` / `parts` of the tokens.
std::size_t even_cut(std::span<const SentencePair> pairs, std::int64_t part, std::int64_t parts,
                     std::size_t multiple) {
  if (part == parts) return pairs.size();
  const std::size_t step = pairs.size() >= 2 * multiple * parts ? multiple : 1;
  const std::int64_t wanted = work_of(size_of(pairs)) * part / parts;
  std::size_t count = 0;
  for (std::int64_t done = 0; count + step <= pairs.size(); count += step) {
    const std::int64_t next = work_of(size_of(pairs.subspan(count, step)));
    if (done + next / 2 >= wanted) break;
    done += next;
  }
  return count;
}

}  // namespace

BatchRecipe BatchRecipe::of(const BatchOptions& options) {
  if (options.tokens_per_update > 0) {
    return {Unit::kUpdateTokens, options.tokens_per_update, options.batch_size_multiple};
  }
  return {options.batch_type == BatchType::kTokens ? Unit::kPaddedTokens : Unit::kSentences,
          options.batch_size, options.batch_size_multiple};
}

BatchSize size_of(std::span<const SentencePair> pairs) {
  BatchSize size;
  for (const SentencePair& pair : pairs) size += BatchSize::of(pair);
  return size;
}

BatchList sorted_batches(std::vector<SentencePair> pairs, const BatchRecipe& recipe) {
  sort_by_length(pairs);
  BatchList batches{.pairs = std::move(pairs)};
  for (std::size_t done = 0; done < batches.pairs.size();) {
    done += first_batch_pairs(std::span(batches.pairs).subspan(done), recipe);
    batches.starts.push_back(done);
  }
  return batches;
}

BatchList shuffled_batches(std::vector<SentencePair> pairs, const BatchRecipe& recipe,
                           Random random) {
  const bool for_updates = recipe.unit == BatchRecipe::Unit::kUpdateTokens;
  random.shuffle(std::span(pairs));  // so that pairs of equal length meet at random
  const BatchList sorted = for_updates ? stretches_for_updates(std::move(pairs), recipe)
                                       : sorted_batches(std::move(pairs), recipe);
  std::vector<std::size_t> order(sorted.size());
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(std::span(order));

  BatchList shuffled;
  shuffled.pairs.reserve(sorted.pairs.size());
  for (const std::size_t index : order) {
    const std::span<const SentencePair> stretch = sorted[index];
    const std::size_t step = for_updates ? recipe.multiple : stretch.size();
    for (std::size_t start = 0; start < stretch.size(); start += step) {
      shuffled.add(stretch.subspan(start, std::min(step, stretch.size() - start)));
    }
  }
  return shuffled;
}

std::span<const SentencePair> even_share(std::span<const SentencePair> pairs, int part, int parts,
                                         int multiple) {
  const std::size_t begin = even_cut(pairs, part, parts, multiple);
  return pairs.subspan(begin, even_cut(pairs, part + 1, parts, multiple) - begin);
}

void append_micro_batches(std::span<const SentencePair> pairs, const BatchSize& limit, int multiple,
                          std::vector<MicroBatch>& micro_batches) {
  if (pairs.empty()) return;
  const BatchSize size = size_of(pairs);
  if (size.fits(limit) || pairs.size() == 1) {
    micro_batches.push_back({{pairs.begin(), pairs.end()}, size});
    return;
  }
  require(BatchSize{1, 1, 1}.fits(limit), "the micro-batch limit has no room for one sentence");
  const std::int64_t parts = 1 + std::max({(size.sentences - 1) / limit.sentences,
                                           (size.source_tokens - 1) / limit.source_tokens,
                                           (size.target_tokens - 1) / limit.target_tokens});
  const std::size_t cut =
      std::clamp<std::size_t>(even_cut(pairs, parts / 2, parts, multiple), 1, pairs.size() - 1);
  append_micro_batches(pairs.first(cut), limit, multiple, micro_batches);
  append_micro_batches(pairs.subspan(cut), limit, multiple, micro_batches);
}

}  // namespace onmt
