// The rounded batch shapes for which cuDNN's attention is compiled.
#pragma once

#include <algorithm>
#include <bit>
#include <string>

#include "onmt/backend/cuda.h"

namespace onmt {

// cuDNN's attention is compiled for a number of sentences and a length. It is thus the one
// exception to SeqLayout's rule, and Backend::layout_key puts a layout's bucket into graph keys.
struct AttentionBucket {
  int sentences = 0;  // 0 if our own kernels run whatever else holds
  int length = 0;

  // cuDNN gives each sentence tiles of 64 or 128 rows, which short ones leave mostly empty.
  static constexpr int kLongSentence = 256;

  static AttentionBucket of(const SeqLayout& layout, AttentionProvider provider) {
    if (provider == AttentionProvider::kNative || layout.sentences == 0) return {};
    if (provider == AttentionProvider::kAuto && layout.longest <= kLongSentence) return {};
    const auto power_of_two = [](int count, int least) {
      return std::max(static_cast<int>(std::bit_ceil(static_cast<unsigned>(count))), least);
    };
    return {power_of_two(layout.sentences, 8), power_of_two(layout.longest, 64)};
  }

  explicit operator bool() const { return sentences > 0; }
  std::string key() const { return std::to_string(sentences) + "x" + std::to_string(length); }
};

}  // namespace onmt
