// Segments text with a SentencePiece model, with seeded sampling.
#include "text/subword/sentencepiece.h"

#include <sentencepiece_processor.h>

#include <algorithm>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/text/unicode.h"
#include "text/subword/piece_sampler.h"
#include "text/subword/weighted_choice.h"
#include "text/subword/word_cache.h"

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

// The type of a status depends on the library's version.
void check_status(const auto& status) {
  if (!status.ok()) throw UserError("SentencePiece failed: " + std::string(status.message()));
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

// Each mark goes in as a NUL, which comes out as a byte piece of its own.
void SentencePiece::encode_spelling_marks(std::string_view text, const Sampling& sampling,
                                          Random* random, Tokens& pieces) const {
  std::vector<bool> is_mark;  // for each NUL that goes in
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\0' || text.substr(at).starts_with(kSpaceMark)) {
      is_mark.push_back(text[at] != '\0');
    }
  }
  Tokens found;
  encode(replace_all(text, kSpaceMark, std::string(1, '\0')), sampling, random, found);
  std::size_t nuls = 0;
  for (std::string& piece : found) {
    if (piece == "<0x00>" && nuls < is_mark.size() && is_mark[nuls++]) {
      pieces.insert(pieces.end(), {"<0xE2>", "<0x96>", "<0x81>"});
    } else {
      pieces.push_back(std::move(piece));
    }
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

const PieceSampler& SentencePiece::sampler() const {
  std::call_once(sampler_made_, [&] {
    std::vector<PieceSampler::ScoredPiece> usable;
    for (int id = 0; id < std::ssize(is_normal_); ++id) {
      if (is_normal_[id]) usable.push_back({processor_->IdToPiece(id), processor_->GetScore(id)});
    }
    sampler_ = std::make_unique<PieceSampler>(usable);
  });
  return *sampler_;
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
  const PieceSampler& cutter = sampler();
  std::string run;
  const auto finish_run = [&] {
    if (unigram) {
      cutter.sample_unigram(run, sampling.alpha, random, pieces);
    } else {
      cutter.sample_merges(run, sampling.alpha, random, pieces);
    }
    run.clear();
  };
  for (std::string& piece : best) {
    if (!cutter.has(piece) || (!unigram && algorithm_ != SpmSpec::Algorithm::kBpe)) {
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

}  // namespace onmt
