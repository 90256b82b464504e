// Segments text with a SentencePiece model, with seeded sampling.
#include "text/subword/sentencepiece.h"

#include <sentencepiece_processor.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <queue>
#include <tuple>

#include "onmt/base/error.h"
#include "text/subword/weighted_choice.h"
#include "text/subword/word_cache.h"
#include "text/unicode.h"

namespace onmt {
namespace {

// A unigram model is left out: it breaks ties by sums that run across words.
bool segments_words_alone(const SpmSpec& spec) {
  const auto spans_words = [](const SpmSpec::Piece& piece) {
    return piece.text.find(kSpaceMark, 1) != std::string::npos ||
           piece.text.find(' ') != std::string::npos;
  };
  return spec.algorithm == SpmSpec::Algorithm::kBpe && spec.add_leading_space &&
         spec.collapse_spaces && !spec.space_as_suffix &&
         std::ranges::none_of(spec.pieces, spans_words) &&
         std::ranges::count(spec.pieces, kSpaceMark, &SpmSpec::Piece::text) == 1;
}

void check_status(const sentencepiece::util::Status& status) {
  if (!status.ok()) throw UserError(std::string("SentencePiece failed: ") + status.message());
}

// The offset of each character, and then the size.
std::vector<std::size_t> character_bounds(std::string_view text) {
  std::vector<std::size_t> bounds{0};
  while (!text.empty()) bounds.push_back(bounds.back() + pop_character_bytes(text).size());
  return bounds;
}

}  // namespace

SentencePiece::SentencePiece(std::string_view model, const std::string& name, const Tokens& allowed)
    : processor_(std::make_unique<sentencepiece::SentencePieceProcessor>()) {
  SpmSpec spec;
  if (!spec.parse(model) || !processor_->LoadFromSerializedProto(model).ok() ||
      std::cmp_not_equal(processor_->GetPieceSize(), spec.pieces.size())) {
    throw UserError(name + " is not a SentencePiece model; give the .model file of spm_train");
  }
  if (!allowed.empty()) check_status(processor_->SetVocabulary({allowed.begin(), allowed.end()}));
  algorithm_ = spec.algorithm;
  for (const SpmSpec::Piece& piece : spec.pieces) {
    const bool unused = processor_->IsUnused(static_cast<int>(is_normal_.size()));
    is_normal_.push_back(piece.type == SpmSpec::Type::kNormal && !unused);
    longest_piece_ = std::max(longest_piece_, piece.text.size());
  }
  if (segments_words_alone(spec)) cache_ = std::make_unique<WordCache>();
}

SentencePiece::~SentencePiece() = default;

void SentencePiece::encode(std::string_view text, const Sampling& sampling, Random* random,
                           Tokens& pieces) const {
  if (random != nullptr && sampling.enabled()) {
    sample(text, sampling, *random, pieces);
  } else {
    encode_best(text, pieces);
  }
}

void SentencePiece::encode_best(std::string_view text, Tokens& pieces) const {
  // A literal mark at the end of a word would be trimmed if the word stood alone.
  if (!cache_ || text.find(kSpaceMark) != std::string_view::npos) {
    encode_whole(text, pieces);
    return;
  }
  std::vector<int> ids;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    encode_word(word, ids, pieces);
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
}

void SentencePiece::encode_whole(std::string_view text, Tokens& pieces) const {
  Tokens found;
  check_status(processor_->Encode(text, &found));
  std::ranges::move(found, std::back_inserter(pieces));
}

void SentencePiece::encode_word(std::string_view word, std::vector<int>& ids,
                                Tokens& pieces) const {
  if (!cache_->find(word, ids)) {
    check_status(processor_->Encode(word, &ids));
    cache_->store(word, ids);
  }
  if (std::ranges::any_of(ids, [&](int id) { return processor_->IsUnknown(id); })) {
    encode_whole(word, pieces);
    return;
  }
  for (const int id : ids) pieces.push_back(processor_->IdToPiece(id));
}

std::string SentencePiece::decode(const Tokens& pieces) const {
  std::string text;
  check_status(processor_->Decode(pieces, &text));
  return text;
}

float SentencePiece::score_of(std::string_view piece) const {
  const int id = processor_->PieceToId(piece);
  return is_normal_[id] ? processor_->GetScore(id) : std::numeric_limits<float>::quiet_NaN();
}

void SentencePiece::sample(std::string_view text, const Sampling& sampling, Random& random,
                           Tokens& pieces) const {
  const bool unigram = algorithm_ == SpmSpec::Algorithm::kUnigram;
  if (unigram && sampling.nbest > 1) {
    sample_nbest(text, sampling, random, pieces);
    return;
  }
  // The best segmentation spells the normalised text. Its runs of ordinary pieces are cut anew.
  Tokens best;
  encode_best(text, best);
  std::string run;
  const auto finish_run = [&] {
    if (unigram) {
      sample_lattice(run, sampling.alpha, random, pieces);
    } else {
      sample_merges(run, sampling.alpha, random, pieces);
    }
    run.clear();
  };
  for (std::string& piece : best) {
    if (std::isnan(score_of(piece)) || (!unigram && algorithm_ != SpmSpec::Algorithm::kBpe)) {
      finish_run();
      pieces.push_back(std::move(piece));
    } else {
      run += piece;
    }
  }
  finish_run();
}

void SentencePiece::sample_nbest(std::string_view text, const Sampling& sampling, Random& random,
                                 Tokens& pieces) const {
  sentencepiece::ImmutableNBestSentencePieceText found;
  check_status(processor_->NBestEncode(text, sampling.nbest, found.mutable_proto()));
  const std::vector<sentencepiece::ImmutableSentencePieceText> candidates = found.nbests();
  std::vector<double> log_weights(candidates.size());
  std::ranges::transform(candidates, log_weights.begin(),
                         [&](const auto& candidate) { return sampling.alpha * candidate.score(); });
  for (const auto& piece : candidates[choose_by_log_weight(log_weights, random)].pieces()) {
    pieces.push_back(piece.piece());
  }
}

// Sums the weights of all segmentations of every suffix, then draws the pieces from the front.
void SentencePiece::sample_lattice(std::string_view run, double alpha, Random& random,
                                   Tokens& pieces) const {
  const std::vector<std::size_t> bounds = character_bounds(run);
  const std::size_t count = bounds.size() - 1;
  // [start][n]: the log-weight of the suffix's segmentations whose first piece has n + 1 characters
  std::vector<std::vector<double>> choices(count);
  std::vector<double> totals(count + 1);
  for (std::size_t start = count; start-- > 0;) {
    for (std::size_t end = start + 1; end <= count && bounds[end] - bounds[start] <= longest_piece_;
         ++end) {
      const float score = score_of(run.substr(bounds[start], bounds[end] - bounds[start]));
      choices[start].push_back(std::isnan(score) ? kImpossible : alpha * score + totals[end]);
    }
    totals[start] = log_sum_exp(choices[start]);
  }
  for (std::size_t start = 0; start < count;) {
    const std::size_t end = start + 1 + choose_by_log_weight(choices[start], random);
    pieces.emplace_back(run.substr(bounds[start], bounds[end] - bounds[start]));
    start = end;
  }
}

// BPE's merges, best first, each skipped with probability `dropout` (Provilkov et al. 2020).
void SentencePiece::sample_merges(std::string_view run, double dropout, Random& random,
                                  Tokens& pieces) const {
  // A symbol is known by its first byte, and `ends` is 0 once it has been merged leftwards.
  std::vector<int> ends(run.size());
  std::vector<int> previous(run.size() + 1, -1);
  std::priority_queue<std::tuple<float, int, int>> merges;  // score, -start, end
  const auto propose = [&](int start) {
    if (start < 0 || std::cmp_equal(ends[start], run.size())) return;
    const int end = ends[ends[start]];
    const float score = score_of(run.substr(start, end - start));
    if (!std::isnan(score)) merges.emplace(score, -start, end);
  };
  const std::vector<std::size_t> bounds = character_bounds(run);
  for (std::size_t index = bounds.size() - 1; index-- > 0;) {
    ends[bounds[index]] = static_cast<int>(bounds[index + 1]);
    previous[bounds[index + 1]] = static_cast<int>(bounds[index]);
    propose(static_cast<int>(bounds[index]));
  }
  while (!merges.empty()) {
    const auto [score, negated_start, end] = merges.top();
    merges.pop();
    const int start = -negated_start;
    const int middle = ends[start];
    if (middle == 0 || middle >= end || ends[middle] != end || random.uniform() < dropout) continue;
    ends[start] = end;
    ends[middle] = 0;
    previous[end] = start;
    propose(previous[start]);
    propose(start);
  }
  for (std::size_t start = 0; start < run.size(); start = ends[start]) {
    pieces.emplace_back(run.substr(start, ends[start] - start));
  }
}

}  // namespace onmt
