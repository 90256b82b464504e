// Cases for the output layer of a shortlist, top-k and sampling.
#include <algorithm>
#include <cmath>

#include "backend/cases/case_list.h"

namespace onmt::cases {
namespace {

struct SearchSpec {
  const char* name;
  int classes;
  int k;
  Size size = Size::kSmall;
  int rows = 8;
  float step = 1.0F / 16;  // logits are multiples of it: exact in every dtype, and often tied
  float offset = -4;       // below zero, so that a padding column would win if it took part
  float logit_scale = 1;
  int bans = 0;
  bool forced = false;
  float temperature = 1;
  float top_p = 0;
  bool fp32 = false;
  bool strided = false;
  bool listed = false;
  float spread = 4;
};

struct ShortlistSpec {
  const char* name;
  int width;
  std::vector<int> word_counts;  // of each list
  Size size = Size::kSmall;
  int rows_per_list = 1;
  bool biased = true;
  bool accumulate = false;
  bool strided = false;
};

std::vector<std::int32_t> random_ids(Bench& bench, int count, int lowest, int end) {
  std::vector<std::int32_t> ids(count);
  for (std::int32_t& id : ids) id = lowest + bench.below(end - lowest);
  return ids;
}

void run_shortlist_logits(Bench& bench, const ShortlistSpec& spec) {
  constexpr int kVocabulary = 56;
  bench.use_strided_views(spec.strided);
  std::vector<std::int32_t> first_words;
  std::vector<std::int32_t> counts;
  int words = 0;
  for (const int count : spec.word_counts) {
    first_words.insert(first_words.end(), spec.rows_per_list, words);
    counts.insert(counts.end(), spec.rows_per_list, count);
    words += count;
  }
  const int rows = round_up(static_cast<int>(counts.size()), kPadMultiple);
  first_words.resize(rows);
  counts.resize(rows);
  const Shape out{rows, round_up(std::ranges::max(counts), kPadMultiple)};
  bench.backend().shortlist_logits(
      {.hidden = bench.input("hidden", {rows, spec.width}),
       .weight = bench.input("weight", {kVocabulary, spec.width}),
       .bias = spec.biased ? bench.input("bias", {1, kVocabulary}) : Matrix{},
       .words = bench.array("words", random_ids(bench, words, 0, kVocabulary)),
       .first_words = bench.array("first_words", first_words),
       .word_counts = bench.array("word_counts", counts),
       .rows_per_list = spec.rows_per_list,
       .out = bench.matrix({"out", out, spec.accumulate ? Role::kUpdated : Role::kOutput}),
       .accumulate = spec.accumulate});
}

TokenScores make_scores(Bench& bench, const SearchSpec& spec) {
  bench.use_strided_views(spec.strided);
  bench.expect_fp32_arithmetic();
  const auto quantise = [spec](int, int, float value) {
    return std::round(value / spec.step) * spec.step + spec.offset;
  };
  TokenScores scores{
      bench.matrix(
          {"logits", {spec.rows, spec.classes}, Role::kScratch, spec.fp32, spec.spread, quantise}),
      spec.classes, spec.logit_scale};
  if (spec.bans > 0) {
    // Id 0 is never banned, and bans may repeat.
    std::vector<std::int32_t> offsets{0};
    std::vector<std::int32_t> ids;
    for (int r = 0; r < spec.rows; ++r) {
      for (int i = 0; i < spec.bans && r != 1; ++i)
        ids.push_back(1 + bench.below(spec.classes - 1));
      offsets.push_back(static_cast<std::int32_t>(ids.size()));
    }
    scores.ban_offsets = bench.array("ban_offsets", offsets);
    scores.banned_ids = bench.array("banned_ids", ids);
  }
  if (spec.forced) {
    std::vector<std::int32_t> ids(spec.rows, -1);
    for (int r = 0; r < spec.rows; r += 2) ids[r] = bench.below(spec.classes);
    scores.forced_ids = bench.array("forced_ids", ids);
  }
  if (spec.listed) {
    scores.words = bench.array("words", random_ids(bench, 2 * spec.classes, 0, 1000));
    scores.first_words = bench.array("first_words", random_ids(bench, spec.rows, 0, spec.classes));
  }
  return scores;
}

void run_top_k(Bench& bench, const SearchSpec& spec) {
  bench.backend().top_k({make_scores(bench, spec), spec.k,
                         bench.id_output("ids", spec.rows * spec.k),
                         bench.float_output("log_probs", spec.rows * spec.k)});
}

void run_sample(Bench& bench, const SearchSpec& spec) {
  std::vector<float> uniforms(spec.rows, 0);
  for (int r = 1; r < spec.rows; ++r) uniforms[r] = bench.uniform();
  if (spec.k > 0) uniforms[1] = std::nextafter(1.0F, 0.0F);
  bench.backend().sample({make_scores(bench, spec), spec.temperature, spec.k, spec.top_p,
                          bench.array("uniforms", uniforms), bench.id_output("ids", spec.rows),
                          bench.float_output("log_probs", spec.rows)});
}

}  // namespace

// clang-format off
CaseList shortlist_logits_cases() {
  return cases_of<ShortlistSpec>(run_shortlist_logits, {
      {.name = "greedy", .width = 20, .word_counts = {5, 1, 0, 14}},
      {.name = "beams", .width = 40, .word_counts = {9, 33}, .rows_per_list = 5, .strided = true},
      {.name = "ensemble_without_bias", .width = 8, .word_counts = {3, 8, 11}, .rows_per_list = 2, .biased = false, .accumulate = true},
      {.name = "student", .width = 256, .word_counts = {300, 131}, .size = Size::kMedium, .rows_per_list = 4},
  });
}

CaseList top_k_cases() {
  return cases_of<SearchSpec>(run_top_k, {
      {.name = "greedy", .classes = 13, .k = 1},
      {.name = "beam", .classes = 301, .k = 5, .logit_scale = 0.5F, .strided = true},
      {.name = "ties", .classes = 300, .k = 8, .step = 2},
      {.name = "all_equal", .classes = 70, .k = 4, .step = 100},
      {.name = "large_logits", .classes = 70, .k = 3, .step = 1, .offset = 120, .fp32 = true},
      {.name = "bans", .classes = 21, .k = 4, .bans = 12},
      {.name = "too_few_candidates", .classes = 6, .k = 8, .bans = 4},
      {.name = "forced", .classes = 10, .k = 3, .bans = 20, .forced = true},
      {.name = "shortlist", .classes = 24, .k = 3, .bans = 4, .forced = true, .listed = true},
      {.name = "wide_beam_ties", .classes = 90, .k = 20, .step = 2, .bans = 3},
      {.name = "wide_beam", .classes = 500, .k = 100, .size = Size::kMedium, .bans = 300},
      {.name = "vocabulary", .classes = 7737, .k = 5, .size = Size::kMedium, .bans = 3, .fp32 = true},
      {.name = "large_vocabulary", .classes = 58101, .k = 12, .size = Size::kLarge, .rows = 16, .bans = 2},
  });
}

CaseList sample_cases() {
  return cases_of<SearchSpec>(run_sample, {
      {.name = "unrestricted", .classes = 13, .k = 0, .rows = 16},
      {.name = "top_k", .classes = 301, .k = 10, .temperature = 0.7F, .strided = true},
      {.name = "top_k_ties", .classes = 100, .k = 3, .step = 2},
      {.name = "top_k_beyond_classes", .classes = 6, .k = 50, .temperature = 2},
      {.name = "top_k_in_the_last_bits", .classes = 200, .k = 7, .step = 1e-6F, .offset = -4, .fp32 = true, .spread = 1e-4F},
      {.name = "top_p_in_the_middle_bits", .classes = 200, .k = 0, .step = 1.0F / 32, .offset = 6, .top_p = 0.5F, .spread = 0.4F},
      {.name = "top_p", .classes = 101, .k = 0, .rows = 16, .temperature = 1.5F, .top_p = 0.6F},
      {.name = "top_p_and_k", .classes = 50, .k = 5, .rows = 16, .logit_scale = 2, .top_p = 0.8F, .fp32 = true},
      {.name = "shortlist", .classes = 24, .k = 4, .bans = 4, .forced = true, .listed = true},
      {.name = "bans_and_forced", .classes = 21, .k = 4, .rows = 16, .bans = 12, .forced = true},
      {.name = "vocabulary", .classes = 7737, .k = 0, .size = Size::kMedium, .logit_scale = 4, .bans = 3, .top_p = 0.9F},
  });
}
// clang-format on

}  // namespace onmt::cases
