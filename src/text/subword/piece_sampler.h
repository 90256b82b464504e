// Draws random segmentations of text into a SentencePiece model's pieces.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "onmt/base/random.h"
#include "onmt/text/vocabulary.h"

namespace onmt {

// The library's sampler cannot be seeded per sentence, which exact resume needs. A paused run also
// needs these to go on drawing their random numbers in the same order. Immutable and thread-safe.
class PieceSampler {
 public:
  struct ScoredPiece {
    std::string_view text;
    float score = 0;
  };

  // `pieces` are those that segmentation may use.
  explicit PieceSampler(std::span<const ScoredPiece> pieces);

  bool has(std::string_view piece) const;

  // Both cut `run`, a concatenation of such pieces, anew and append to `pieces`.
  // Subword regularisation (Kudo 2018): a segmentation's weight is its probability ^ alpha.
  void sample_unigram(std::string_view run, double alpha, Random& random, Tokens& pieces) const;
  // BPE's merges, best first, each skipped with probability `dropout` (Provilkov et al. 2020).
  void sample_merges(std::string_view run, double dropout, Random& random, Tokens& pieces) const;

 private:
  // A trie of the pieces' bytes, in a hash table. A node is the place of the edge that leads to it.
  using Node = std::int32_t;
  static constexpr Node kRoot = 0;
  static constexpr Node kNowhere = -1;
  struct Edge {
    std::uint32_t key = 0;  // of the parent and the byte; 0 in a free place
    float score;            // of the piece that ends here, or NaN
  };

  Node place_of(std::uint32_t key) const;
  Node follow(Node node, std::string_view bytes) const;
  bool is_piece(Node node) const;

  std::vector<Edge> edges_;
  std::size_t longest_piece_ = 0;  // in bytes
};

}  // namespace onmt
