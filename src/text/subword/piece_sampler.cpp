// Draws random segmentations of text into a SentencePiece model's pieces.
#include "text/subword/piece_sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <queue>
#include <tuple>

#include "onmt/base/error.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

constexpr std::size_t kMaxTriePlaces = std::size_t{1} << 23;  // so that a key fits 32 bits

std::uint32_t edge_key(std::int32_t parent, char byte) {
  return (static_cast<std::uint32_t>(parent) << 8 | (byte & 0xFF)) + 1;
}

}  // namespace

PieceSampler::PieceSampler(std::span<const ScoredPiece> pieces) {
  std::size_t bytes = 0;
  for (const ScoredPiece& piece : pieces) bytes += piece.text.size();
  if (bytes + 2 > kMaxTriePlaces) throw UserError("the subword model is too large to sample from");
  // Pieces share most of their bytes with others, so the table is mostly free.
  edges_.assign(std::bit_ceil(bytes + 2), {0, std::numeric_limits<float>::quiet_NaN()});
  edges_[kRoot].key = UINT32_MAX;
  for (const ScoredPiece& piece : pieces) {
    Node node = kRoot;
    for (const char byte : piece.text) {
      const std::uint32_t key = edge_key(node, byte);
      node = place_of(key);
      edges_[node].key = key;
    }
    edges_[node].score = piece.score;
    longest_piece_ = std::max(longest_piece_, piece.text.size());
  }
}

PieceSampler::Node PieceSampler::place_of(std::uint32_t key) const {
  const std::size_t mask = edges_.size() - 1;
  std::size_t place = (key * 0x9E3779B97F4A7C15 >> 32) & mask;
  while (edges_[place].key != key && edges_[place].key != 0) place = (place + 1) & mask;
  return static_cast<Node>(place);
}

PieceSampler::Node PieceSampler::follow(Node node, std::string_view bytes) const {
  for (std::size_t at = 0; at < bytes.size() && node != kNowhere; ++at) {
    node = place_of(edge_key(node, bytes[at]));
    if (edges_[node].key == 0) node = kNowhere;
  }
  return node;
}

bool PieceSampler::is_piece(Node node) const {
  return node != kNowhere && !std::isnan(edges_[node].score);
}

bool PieceSampler::has(std::string_view piece) const {
  return is_piece(follow(kRoot, piece));
}

// Sums the weights of all segmentations of every suffix, then draws the pieces from the front.
void PieceSampler::sample_unigram(std::string_view run, double alpha, Random& random,
                                  Tokens& pieces) const {
  struct Choice {
    std::size_t end;
    double weight;  // of the suffix's segmentations that start with this piece
  };
  struct Suffix {
    std::size_t first_choice = 0;
    std::size_t end_choice = 0;
    double total = 0;         // of its choices
    double scaled_total = 0;  // the same, in the scale of the suffix at hand
  };
  std::vector<Choice> choices;
  choices.reserve(3 * run.size());
  std::vector<Suffix> suffixes(run.size() + 1);
  suffixes.back().scaled_total = 1;
  for (std::size_t start = run.size(); start-- > 0;) {
    if (is_continuation_byte(run[start])) continue;
    Suffix& suffix = suffixes[start];
    suffix.first_choice = choices.size();
    Node node = kRoot;
    for (std::size_t end = start + 1; end <= run.size() && node != kNowhere; ++end) {
      node = follow(node, run.substr(end - 1, 1));
      if (!is_piece(node)) continue;
      choices.push_back({end, std::exp(alpha * edges_[node].score) * suffixes[end].scaled_total});
      suffix.total += choices.back().weight;
    }
    suffix.end_choice = choices.size();
    suffix.scaled_total = suffix.total;
    // Over a long line the totals would leave the range of a double.
    if (suffix.total > 0 && (suffix.total < 1e-100 || suffix.total > 1e100)) {
      const std::size_t within_reach = std::min(longest_piece_, run.size() - start + 1);
      for (Suffix& later : std::span(suffixes).subspan(start, within_reach)) {
        later.scaled_total /= suffix.total;
      }
    }
  }
  for (std::size_t start = 0; start < run.size();) {
    const Suffix& suffix = suffixes[start];
    double left = random.uniform() * suffix.total;
    std::size_t end = run.size();
    for (std::size_t at = suffix.first_choice; at < suffix.end_choice && left >= 0; ++at) {
      if (choices[at].weight > 0) end = choices[at].end;
      left -= choices[at].weight;
    }
    pieces.emplace_back(run.substr(start, end - start));
    start = end;
  }
}

void PieceSampler::sample_merges(std::string_view run, double dropout, Random& random,
                                 Tokens& pieces) const {
  // A symbol is known by its first byte, and its `end` is 0 once it has been merged leftwards.
  struct Symbol {
    int end = 0;
    int previous = -1;
    Node node = kNowhere;
  };
  struct Candidate {
    float score;
    int start;
    int end;
    Node node;

    bool operator<(const Candidate& other) const {
      return std::tie(score, other.start, end) < std::tie(other.score, start, other.end);
    }
  };
  const int size = static_cast<int>(run.size());
  std::vector<Symbol> symbols(size + 1);
  std::vector<Candidate> storage;
  storage.reserve(size);
  std::priority_queue candidates(std::less<Candidate>(), std::move(storage));
  const auto propose = [&](int start) {
    if (start < 0 || symbols[start].end == size) return;
    const int middle = symbols[start].end;
    const int end = symbols[middle].end;
    const Node node = follow(symbols[start].node, run.substr(middle, end - middle));
    if (is_piece(node)) candidates.push({edges_[node].score, start, end, node});
  };
  for (int start = size, end = size; start-- > 0;) {
    if (is_continuation_byte(run[start])) continue;
    symbols[start] = {end, -1, follow(kRoot, run.substr(start, end - start))};
    symbols[end].previous = start;
    propose(start);
    end = start;
  }
  while (!candidates.empty()) {
    const Candidate merge = candidates.top();
    candidates.pop();
    Symbol& left = symbols[merge.start];
    const bool is_stale =
        left.end == 0 || left.end >= merge.end || symbols[left.end].end != merge.end;
    if (is_stale || random.uniform() < dropout) continue;
    symbols[left.end].end = 0;
    left.end = merge.end;
    left.node = merge.node;
    symbols[merge.end].previous = merge.start;
    propose(left.previous);
    propose(merge.start);
  }
  for (int start = 0; start < size; start = symbols[start].end) {
    pieces.emplace_back(run.substr(start, symbols[start].end - start));
  }
}

}  // namespace onmt
