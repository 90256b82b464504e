// How many graphs a GPU needs for the batches of a real recipe.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "data/loader/batching.h"
#include "onmt/backend/device_info.h"

namespace onmt {
namespace {

// WMT's lengths in subwords are about log-normal, with a median of 25, and a translation is within
// a fifth of its source's length two times in three.
std::vector<SentencePair> wmt_like_pairs(Random& random, const std::vector<std::int32_t>& ids) {
  const auto log_normal = [&](double deviation) {
    const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
    return std::exp(deviation * radius * std::cos(2 * M_PI * random.uniform()));
  };
  const auto sentence = [&](double length) {
    return std::span(ids).first(std::clamp<std::size_t>(std::lround(length), 1, ids.size()));
  };
  std::vector<SentencePair> pairs(32768);
  for (SentencePair& pair : pairs) {
    const double length = 25 * log_normal(0.55);
    pair = {sentence(length), sentence(1.04 * length * log_normal(0.2))};
  }
  return pairs;
}

// A step's graph is keyed by the rows of its two sides.
TEST(Graphs, BatchesOf4096TokensNeedFewerThan100) {
  const DeviceInfo gpu = describe_gpu("a GPU", Precision::kFp16, 0);
  const std::vector<std::int32_t> ids(200);
  Random random(1, "lengths");
  std::set<std::pair<int, int>> shapes;
  double tokens = 0;
  double rows = 0;
  for (int window = 0; window < 12; ++window) {
    const BatchList batches = shuffled_batches(wmt_like_pairs(random, ids),
                                               {BatchRecipe::Unit::kPaddedTokens, 4096, 8}, random);
    for (std::size_t batch = 0; batch < batches.size(); ++batch) {
      const BatchSize size = size_of(batches[batch]);
      shapes.emplace(gpu.rows_for(size.source_tokens), gpu.rows_for(size.target_tokens));
      tokens += static_cast<double>(size.source_tokens + size.target_tokens);
      rows += gpu.rows_for(size.source_tokens) + gpu.rows_for(size.target_tokens);
    }
  }
  RecordProperty("graphs", static_cast<int>(shapes.size()));
  RecordProperty("padding", std::to_string(1 - tokens / rows));
  EXPECT_LT(shapes.size(), 100);
  EXPECT_LT(1 - tokens / rows, 0.045);
}

TEST(LogitChunks, HoldEnoughRowsForALargeVocabularyWhereMemoryAllows) {
  const auto rows = [](int words, std::size_t gibibytes) {
    return describe_gpu("a GPU", Precision::kFp16, gibibytes << 30).logit_chunk_rows(words);
  };
  EXPECT_EQ(rows(32768, 80), 4096);
  EXPECT_EQ(rows(256206, 15), 2048);
  EXPECT_EQ(rows(256206, 2), 520);
}

}  // namespace
}  // namespace onmt
