// Cuts input lines into stretches that the model can translate.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "onmt/text/codec.h"

namespace onmt {

// A stretch of an input line that is translated by itself.
struct Segment {
  std::string text;
  EncodedLine encoded;
};

struct SegmentedLine {
  std::vector<Segment> segments;    // none for a blank line
  std::size_t overlong_tokens = 0;  // of the longest stretch that was over the limit, if any was
};

// Cuts lines into what the model can translate, losing no text: into sentences where that is asked
// for or the line is too long, and then at the spaces nearest their middles.
class LineSplitter {
 public:
  LineSplitter(const TextCodec& codec, int token_limit, bool always_split, std::string language)
      : codec_(codec),
        token_limit_(token_limit),
        always_split_(always_split),
        language_(std::move(language)) {}

  SegmentedLine split(std::string_view line) const;

 private:
  // Adds `text` after `tag` if it fits, and says whether it did.
  bool add_whole(std::string_view tag, std::string_view text, SegmentedLine& line) const;
  void add_halving(std::string_view tag, std::string_view text, SegmentedLine& line) const;

  const TextCodec& codec_;
  int token_limit_;
  bool always_split_;
  std::string language_;
};

}  // namespace onmt
