// Measures the host's share of a decoding step on a GPU, with made-up results in the card's place.

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <list>

#include "infer/engine/chunked_search.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

constexpr int kRows = 2048;  // of a full batch
constexpr int kSteps = 32;
constexpr int kChunkSteps = 4;
constexpr int kWords = 32000;
constexpr int kRounds = 15;

// What the card returns for one step: random offers, and the beams that the best of them give.
struct CardStep {
  std::vector<std::int32_t> ids, parents, next_ids;
  std::vector<float> log_probs;
};

CardStep make_step(int beams, std::vector<double>& totals, Random& random) {
  CardStep step;
  for (int first = 0; first < kRows / beams * beams; first += beams) {
    std::vector<std::pair<double, int>> offers;
    for (int row = first; row < first + beams; ++row) {
      float log_prob = 0;
      for (int place = 0; place < beams; ++place) {
        log_prob -= static_cast<float>(2 * random.uniform());
        offers.emplace_back(-(totals[row] + log_prob), step.ids.size());
        step.ids.push_back(static_cast<std::int32_t>(4 + random.below(kWords - 4)));
        step.log_probs.push_back(log_prob);
      }
    }
    std::ranges::sort(offers);
    for (int rank = 0; rank < beams; ++rank) {
      totals[first + rank] = -offers[rank].first;
      step.parents.push_back(offers[rank].second / beams - first);
      step.next_ids.push_back(step.ids[offers[rank].second]);
    }
  }
  return step;
}

// All that the host does for one batch, from making its searches to taking their results.
double seconds_of_batch(const TextCodec& codec, int beams, std::span<const StepOutput> outputs) {
  const std::clock_t start = std::clock();
  const ChunkKind kind{.steps = kChunkSteps, .beams = beams, .choices = beams, .end_id = 3};
  const SearchOptions options{.beam_size = beams, .max_length = kSteps};
  SlotPool slots({std::size_t{kRows} * kSteps, [](int, int) {}});
  slots.grow(kRows * kSteps, true);
  std::list<ChunkedSearch> batch;
  for (int sentence = 0; sentence < kRows / beams; ++sentence) {
    batch.emplace_back(Search({TokenIds(kSteps, 5)}, options, {}, codec, 512), kind)
        .search()
        .start();
  }
  DecodeChunk chunk(kind);
  std::vector<std::int32_t> upload;
  for (int step = 0; step < kSteps; step += kChunkSteps) {
    chunk.clear();
    for (ChunkedSearch& search : batch) search.add_rows(0, slots, chunk);
    ChunkLayout(chunk, 1, true).write_inputs(chunk, upload);
    for (ChunkedSearch& search : batch) search.advance(outputs.subspan(step, kChunkSteps), slots);
  }
  for (ChunkedSearch& search : batch) {
    require(std::ssize(search.search().take_best().at(0).ids) == kSteps, "a search fell behind");
  }
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void measure(const TextCodec& codec, int beams) {
  Random random(1, "offers");
  std::vector<double> totals(kRows, -1e30);
  for (int row = 0; row < kRows; row += beams) totals[row] = 0;
  std::list<CardStep> steps;
  std::vector<StepOutput> outputs;
  for (int index = 0; index < kSteps; ++index) {
    const CardStep& step = steps.emplace_back(make_step(beams, totals, random));
    outputs.push_back({.per_row = beams,
                       .ids = step.ids.data(),
                       .log_probs = step.log_probs.data(),
                       .parents = step.parents.data(),
                       .next_ids = step.next_ids.data()});
  }
  std::vector<double> seconds(kRounds);
  std::ranges::generate(seconds, [&] { return seconds_of_batch(codec, beams, outputs); });
  std::ranges::sort(seconds);
  fmt::print("beam {}, {} sentences: {:.3f} ms a step\n", beams, kRows / beams,
             1e3 * seconds[kRounds / 2] / kSteps);
}

}  // namespace
}  // namespace onmt

int main() {
  onmt::Tokens words = {"<unk>", "<blank>", "<s>", "</s>"};
  while (words.size() < onmt::kWords) words.push_back(fmt::format("w{}", words.size()));
  const auto codec = onmt::TextCodec::from_vocabularies(words, words);
  for (const int beams : {2, 4, 5, 8, 16}) onmt::measure(codec, beams);
}
