// The transforms that add, drop, change or filter tokens.
#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "onmt/base/error.h"
#include "text/subword/weighted_choice.h"
#include "text/transforms/transform.h"

namespace onmt {
namespace {

constexpr const char* kMaskToken = "<mask>";

class FilterTooLong final : public Transform {
 public:
  explicit FilterTooLong(Sided<int> limits) : limits_(limits) {}

  Drop apply_to_pair(Sided<Tokens>& tokens, Random* /*random*/) const override {
    constexpr int kStartAndEnd = 2;
    if (std::ssize(tokens.source) > limits_.source) return Drop::kSourceTooLong;
    if (std::ssize(tokens.target) + kStartAndEnd > limits_.target) return Drop::kTargetTooLong;
    return Drop::kNone;
  }

 private:
  Sided<int> limits_;
};

class Affix final : public Transform {
 public:
  Affix(const Sided<std::string>& texts, bool in_front) : in_front_(in_front) {
    for (const Side side : kSides) {
      for (const std::string_view word : split_words(texts[side])) added_[side].emplace_back(word);
    }
  }

  void apply(Side side, Tokens& tokens, Random* /*random*/) const override {
    tokens.insert(in_front_ ? tokens.begin() : tokens.end(), added_[side].begin(),
                  added_[side].end());
  }

  // As in OpenNMT-py, a suffix stays in the output.
  void restore(Tokens& tokens) const override {
    const auto [in_prefix, in_tokens] = std::ranges::mismatch(added_.target, tokens);
    if (in_front_ && in_prefix == added_.target.end()) tokens.erase(tokens.begin(), in_tokens);
  }

  Tokens specials(Side side) const override { return added_[side]; }

 private:
  bool in_front_;
  Sided<Tokens> added_;
};

class Uppercase final : public Transform {
 public:
  explicit Uppercase(double share) : share_(share) {}

  Drop apply_to_pair(Sided<Tokens>& tokens, Random* random) const override {
    if (random == nullptr || random->uniform() >= share_) return Drop::kNone;
    for (const Side side : kSides) {
      for (std::string& token : tokens[side]) token = to_plain_capitals(token);
    }
    return Drop::kNone;
  }

  bool deterministic() const override { return false; }

 private:
  double share_;
};

// Corrupts k of n tokens, k < n, with P(k) proportional to exp(-k * temperature) (Wang et al.
// 2018).
class Noise final : public Transform {
 public:
  // Called with descending positions.
  using Corrupt = std::function<void(Side, Tokens&, std::size_t position, Random&)>;

  Noise(double temperature, Corrupt corrupt, Tokens source_specials = {})
      : temperature_(temperature),
        corrupt_(std::move(corrupt)),
        specials_{std::move(source_specials)} {}

  void apply(Side side, Tokens& tokens, Random* random) const override {
    if (random == nullptr || tokens.empty()) return;
    std::vector<double> log_weights(tokens.size());
    for (std::size_t count = 0; count < tokens.size(); ++count) {
      log_weights[count] = -temperature_ * static_cast<double>(count);
    }
    std::size_t wanted = choose_by_log_weight(log_weights, *random);
    for (std::size_t left = tokens.size(); wanted > 0; --left) {
      if (random->below(left) >= wanted) continue;
      corrupt_(side, tokens, left - 1, *random);
      --wanted;
    }
  }

  bool deterministic() const override { return false; }
  Tokens specials(Side side) const override { return specials_[side]; }

 private:
  double temperature_;
  Corrupt corrupt_;
  Sided<Tokens> specials_;
};

// Replaces a token by any other of its side's vocabulary.
Noise::Corrupt switch_token(const Sided<Vocabulary>& vocabularies) {
  return [vocabularies](Side side, Tokens& tokens, std::size_t position, Random& random) {
    const Vocabulary& vocabulary = vocabularies[side];
    if (vocabulary.size() < 2) return;
    const TokenId old = vocabulary.find(tokens[position]);
    auto drawn = static_cast<TokenId>(random.below(vocabulary.size() - (old == kNoToken ? 0 : 1)));
    if (old != kNoToken && drawn >= old) ++drawn;
    tokens[position] = vocabulary.token(drawn);
  };
}

void drop_token(Side /*side*/, Tokens& tokens, std::size_t position, Random& /*random*/) {
  tokens.erase(tokens.begin() + static_cast<std::ptrdiff_t>(position));
}

void mask_token(Side side, Tokens& tokens, std::size_t position, Random& /*random*/) {
  if (side == Side::kSource) tokens[position] = kMaskToken;
}

}  // namespace

TransformPtr make_token_transform(const std::string& name, const TextOptions& options,
                                  const CorpusTransforms& corpus,
                                  const Sided<Vocabulary>& vocabularies) {
  if (name == "filtertoolong") return std::make_shared<FilterTooLong>(options.seq_length);
  if (name == "normalize") return make_normalize_transform(corpus);
  if (name == "clean") return make_clean_transform(corpus.settings);
  if (name == "prefix") return std::make_shared<Affix>(corpus.prefix, true);
  if (name == "suffix") return std::make_shared<Affix>(corpus.suffix, false);
  if (name == "uppercase") return std::make_shared<Uppercase>(options.upper_corpus_ratio);
  if (name == "tokendrop")
    return std::make_shared<Noise>(options.tokendrop_temperature, drop_token);
  if (name == "tokenmask") {
    return std::make_shared<Noise>(options.tokenmask_temperature, mask_token, Tokens{kMaskToken});
  }
  require(name == "switchout", "a listed transform has no implementation");
  return std::make_shared<Noise>(options.switchout_temperature, switch_token(vocabularies));
}

}  // namespace onmt
