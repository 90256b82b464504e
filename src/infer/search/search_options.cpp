// Options for beam search, sampling and batch size.
#include "onmt/infer/search_options.h"

#include <fmt/core.h>

#include "onmt/backend/dropout.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

constexpr int kWidestBeam = 1024;

void declare_idleness(const SearchOptions& options, OptionTable& table) {
  const auto idle_if = [&](const Words& names, const std::function<bool()>& idle, const char* why) {
    for (const std::string& name : names) table.at(name).idle_if(idle, why);
  };
  idle_if(
      {"beta", "stepwise_penalty"},
      [&] { return options.coverage_penalty == CoveragePenalty::kNone; },
      "without -coverage_penalty");
  idle_if(
      {"coverage_penalty"}, [&] { return options.beta == 0; }, "without -beta");
  idle_if(
      {"alpha"}, [&] { return options.length_penalty == LengthPenalty::kNone; },
      "with -length_penalty none");
  idle_if(
      {"ignore_when_blocking"}, [&] { return options.block_ngram_repeat == 0; },
      "without -block_ngram_repeat");
  idle_if(
      {"random_sampling_temp", "seed"}, [&] { return !options.samples(); },
      "without -random_sampling_topk or -random_sampling_topp");
  idle_if(
      {"beam_patience"}, [&] { return options.samples(); }, "when sampling");
  idle_if(
      {"beam_patience", "ratio"}, [&] { return options.beam_size == 1; }, "with -beam_size 1");
}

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
      .add(
          "max_length", &max_length,
          "Most output tokens per sentence. The default is 1024, unless -max_length_ratio is given "
          "or the model or the program's name is OpenNMT-py's")
      .range(1, kMaxPositions);
  table
      .add("max_length_ratio", &max_length_ratio,
           "Also stop after this many times the source's tokens, plus 5; 0 turns that off. The "
           "default is 3")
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
  declare_idleness(*this, table);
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
}

void BatchLimit::declare(OptionTable& table) {
  table.group("Batches");
  table
      .add("batch_size", &size,
           "Most sentences or tokens in a batch of one GPU or core; 0 chooses automatically")
      .range(0);
  table.add_enum("batch_type", &unit, {"sents", "tokens"}, "What -batch_size counts")
      .idle_if([this] { return size == 0; }, "without -batch_size");
}

}  // namespace onmt
