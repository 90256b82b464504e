// Formats translations as output lines and as OpenNMT-py's log entries.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "onmt/infer/translator.h"

namespace onmt {

struct ReportedLine {
  const TextCodec& codec;
  const TranslateOptions& options;
  std::uint64_t number;
  const Translation& translation;    // which did not fail
  const Hypothesis* gold = nullptr;  // the scored reference, if there is one
  std::size_t gold_source_tokens = 0;
};

// `n_best` lines, each with its line feed.
std::string output_lines(const ReportedLine& line);
// What -verbose, -attn_debug and -align_debug ask for.
std::vector<std::string> log_entries(const ReportedLine& line);

}  // namespace onmt
