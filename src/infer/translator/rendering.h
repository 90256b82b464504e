// Turns hypotheses into output lines and log entries.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "infer/translator/segments.h"
#include "onmt/infer/jobs.h"

namespace onmt {

// All that is known about one input line.
struct TranslatedLine {
  std::uint64_t number = 0;
  std::span<const Segment> segments;
  std::span<const Hypotheses> hypotheses;  // per segment
  const Hypothesis* gold = nullptr;
  std::size_t gold_source_tokens = 0;
};

// Turns hypotheses into output lines and OpenNMT-py's log entries. Thread-safe.
class Renderer {
 public:
  // Reads -phrase_table. Throws UserError.
  Renderer(const TextCodec& codec, const TranslateOptions& options);

  // `n_best` lines, each with its line feed.
  std::string output(const TranslatedLine& line) const;
  // What -verbose, -attn_debug and -align_debug ask for.
  std::vector<std::string> log_entries(const TranslatedLine& line) const;

  // The mean over the segments of their hypotheses of that rank.
  static double score(const TranslatedLine& line, int rank);

 private:
  Tokens tokens(const Segment& segment, const Hypothesis& hypothesis) const;
  Tokens tokens(const TranslatedLine& line, int rank) const;
  Tokens spell(const TokenIds& ids) const;
  std::string text(const TranslatedLine& line, int rank) const;
  std::string alignment(const TranslatedLine& line, int rank) const;
  std::string verbose_entry(const TranslatedLine& line) const;

  const TextCodec& codec_;
  const TranslateOptions& options_;
  std::map<std::string, std::string, std::less<>> phrases_;
};

// What looks wrong with a translation, as the end of a warning; empty if nothing does.
std::string quality_warning(const Segment& segment, const Hypothesis& best);

}  // namespace onmt
