// Options for beam search, sampling and batch size.
#include "onmt/infer/search_options.h"

#include <fmt/core.h>

#include "onmt/backend/dropout.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"

namespace onmt {
namespace {

constexpr int kWidestBeam = 1024;

}  // namespace

void SearchOptions::declare(OptionTable& table) {
  table.group("Search");
  table.add("beam_size", &beam_size, "Beam width; when sampling, the number of samples")
      .range(1, kWidestBeam);
  table.add("n_best", &n_best, "Output lines per input line, best first").range(1, kWidestBeam);
  table.add_enum("length_penalty", &length_penalty, {"none", "wu", "avg"},
                 "What a hypothesis's log-probability is divided by");
  table.add("alpha", &alpha, "Exponent of the length penalty").range(-10, 10);
  table.add_enum("coverage_penalty", &coverage_penalty, {"none", "wu", "summary"},
                 "Penalise source tokens that get too little attention (wu) or too much (summary)");
  table.add("beta", &beta, "Weight of the coverage penalty");
  table.add("stepwise_penalty", &stepwise_penalty,
            "Let the coverage penalty steer the search, not only the final ranking");
  table.add("ratio", &ratio,
            "If positive, search until no beam of this many times the source's length could win");
  table
      .add("beam_patience", &beam_patience,
           "Search until this many times -beam_size hypotheses have ended, so that the length "
           "penalty has some to choose from; 0 asks only for -n_best")
      .range(0, 16);
  table.add("min_length", &min_length, "Fewest output tokens").range(0, kMaxPositions);
  table
      .add("max_length", &max_length,
           "Most output tokens per sentence. The default is 1024 where that of -max_length_ratio "
           "is 3")
      .range(1, kMaxPositions);
  table
      .add("max_length_ratio", &max_length_ratio,
           "Also stop after this many times the source's tokens, plus 5; 0 turns that off. The "
           "default is 3 unless the model or the program's name is OpenNMT-py's")
      .range(0);
  table.add("block_ngram_repeat", &block_ngram_repeat, "Forbid repeating n-grams of this order")
      .range(0);
  table.add("ignore_when_blocking", &ignore_when_blocking, "N-grams with these tokens may repeat")
      .keep_commas();
  table.add("ban_unk_token", &ban_unk_token, "Never output the unknown token");

  table.group("Sampling");
  table
      .add("random_sampling_topk", &random_sampling_topk,
           "Sample among this many likeliest tokens; -1 means all, and 0 searches instead")
      .range(-1);
  table
      .add("random_sampling_topp", &random_sampling_topp,
           "Sample among the likeliest tokens that make up this share of the probability")
      .range(0, 1);
  table
      .add("random_sampling_temp", &random_sampling_temp,
           "Temperature: lower is closer to greedy search")
      .range(0);
  table.add("seed", &seed, "Seed of the samples; below 1, one is drawn and logged");
}

void SearchOptions::validate() const {
  if (n_best > beam_size) {
    throw UserError(
        fmt::format("-n_best {0} needs -beam_size {0} or more, but it is {1}", n_best, beam_size));
  }
  if (min_length > max_length) {
    throw UserError(
        fmt::format("-min_length {} is more than -max_length {}", min_length, max_length));
  }
  if (samples() && (ratio > 0 || coverage_penalty != CoveragePenalty::kNone)) {
    throw UserError(
        "-ratio and -coverage_penalty belong to beam search; leave them out when sampling");
  }
  const auto warn_if = [](bool idle, const char* option, const char* needed) {
    if (idle) log::warning(fmt::format("{} has no effect without {}", option, needed));
  };
  const bool covers = coverage_penalty != CoveragePenalty::kNone;
  warn_if(beta != 0 && !covers, "-beta", "-coverage_penalty");
  warn_if(beta == 0 && covers, "-coverage_penalty", "-beta");
  warn_if(stepwise_penalty && !covers, "-stepwise_penalty", "-coverage_penalty");
  warn_if(!ignore_when_blocking.empty() && block_ngram_repeat == 0, "-ignore_when_blocking",
          "-block_ngram_repeat");
  warn_if(random_sampling_temp != 1 && !samples(), "-random_sampling_temp",
          "-random_sampling_topk or -random_sampling_topp");
}

void BatchLimit::declare(OptionTable& table) {
  table.group("Batches");
  table
      .add("batch_size", &size,
           "Most sentences or tokens in a batch of one GPU or core; 0 chooses automatically")
      .range(0);
  table.add_enum("batch_type", &unit, {"sents", "tokens"}, "What -batch_size counts");
}

}  // namespace onmt
