// Finds words that translate each other, with a dictionary that is learned from the corpus.
#include "data/lessons/word_links.h"

#include <algorithm>

#include "data/loader/corpus_mix.h"
#include "onmt/text/lexicon.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

// Longer pairs align badly, and the work grows with the product of the lengths.
constexpr std::size_t kMostLinkedWords = 100;
// A word is common if one pair in this many has it: articles, prepositions, pronouns.
constexpr std::int64_t kCommonOneIn = 15;
constexpr std::int64_t kFewestCommon = 20;
// Required in both directions, since IBM Model 1 aligns common words to rare ones in one direction.
constexpr float kLeastProbability = 0.15F;

// Numbers the words of one side, whatever their case.
struct WordList {
  TokenId add(std::string_view word) {
    const auto [entry, is_new] = ids.try_emplace(to_lower(word), static_cast<TokenId>(ids.size()));
    if (is_new) {
      spellings.emplace_back(word);
      counts.push_back(0);
    }
    ++counts[entry->second];
    return entry->second;
  }

  std::unordered_map<std::string, TokenId> ids;
  Words spellings;  // as first seen
  std::vector<std::int64_t> counts;
};

std::vector<Sided<TokenIds>> sample_words(const Corpus& corpus, std::int64_t work,
                                          Sided<WordList>& lists) {
  const auto mean_words = [&](Side side) {
    return 2 + corpus.size(side).words / corpus.filled_pairs();
  };
  const std::int64_t wanted = 1 + work / (mean_words(Side::kSource) * mean_words(Side::kTarget));
  std::vector<Sided<TokenIds>> pairs;
  RawPair text;
  for (const std::int64_t number : sample_numbers(corpus.filled_pairs(), wanted)) {
    corpus.read(corpus.filled_index(number), text);
    const Sided<std::vector<std::string_view>> words{find_words(text.source),
                                                     find_words(text.target)};
    const auto [fewer, more] = std::minmax({words.source.size(), words.target.size()});
    if (fewer == 0 || more > kMostLinkedWords) continue;
    Sided<TokenIds>& ids = pairs.emplace_back();
    for (const Side side : kSides) {
      for (const std::string_view word : words[side]) ids[side].push_back(lists[side].add(word));
    }
  }
  return pairs;
}

}  // namespace

WordLinks::WordLinks(const Corpus& corpus, std::int64_t work) {
  Sided<WordList> lists;
  std::vector<Sided<TokenIds>> pairs = sample_words(corpus, work, lists);
  const auto source_words = static_cast<int>(lists.source.ids.size());
  const auto target_words = static_cast<int>(lists.target.ids.size());
  const auto forwards = learn_lexicon(pairs, {source_words, target_words});
  for (Sided<TokenIds>& pair : pairs) std::swap(pair.source, pair.target);
  const auto backwards = learn_lexicon(pairs, {target_words, source_words});

  const std::int64_t common_count = std::max(kFewestCommon, std::ssize(pairs) / kCommonOneIn);
  for (TokenId id = 0; id < target_words; ++id) {
    if (lists.target.counts[id] < common_count) target_words_.push_back(lists.target.spellings[id]);
  }
  for (TokenId id = 0; id < source_words; ++id) {
    const std::string word = to_lower(lists.source.spellings[id]);
    if (lists.source.counts[id] >= common_count) common_.insert(word);
    // Two words that occur once each, in the same pair, would be linked by chance.
    if (lists.source.counts[id] < 2) continue;
    for (const LexiconEntry& entry : forwards[id]) {
      if (entry.probability < kLeastProbability) break;
      const std::vector<LexiconEntry>& row = backwards[entry.word];
      const auto back = std::ranges::find(row, id, &LexiconEntry::word);
      if (back == row.end() || back->probability < kLeastProbability) continue;
      translations_[word].push_back(to_lower(lists.target.spellings[entry.word]));
    }
  }
}

std::vector<Link> WordLinks::find(const RawPair& pair) const {
  const Sided<std::vector<std::string_view>> words{find_words(pair.source),
                                                   find_words(pair.target)};
  if (std::max(words.source.size(), words.target.size()) > kMostLinkedWords) return {};
  Words targets;
  for (const std::string_view word : words.target) targets.push_back(to_lower(word));
  std::vector<Link> found;
  for (const std::string_view word : words.source) {
    const std::string source = to_lower(word);
    if (common_.contains(source)) continue;
    const auto entry = translations_.find(source);
    for (std::size_t place = 0; place < targets.size(); ++place) {
      if (targets[place] == source ||
          (entry != translations_.end() && std::ranges::count(entry->second, targets[place]) > 0)) {
        found.push_back({word, words.target[place]});
      }
    }
  }
  std::vector<Link> links;
  std::ranges::copy_if(found, std::back_inserter(links), [&](const Link& link) {
    return std::ranges::count_if(found, [&](const Link& other) {
             return other.source.data() == link.source.data() ||
                    other.target.data() == link.target.data();
           }) == 1;
  });
  return links;
}

}  // namespace onmt
