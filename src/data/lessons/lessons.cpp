// Rewrites a share of the training pairs, to teach capitals, copying and inline terms.
#include "data/lessons/lessons.h"

#include <algorithm>

#include "onmt/documents/placeholders.h"
#include "onmt/text/hints.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// The bound on learning the dictionaries of all corpora (see word_links.h): about a second.
constexpr std::int64_t kDictionaryWork = 20'000'000;
constexpr std::int64_t kLeastDictionaryWork = 200'000;

// The chances of:
constexpr double kTitleCase = 0.25;     // a source like a headline, in place of all capitals
constexpr double kJoinedWords = 0.5;    // two neighbouring links becoming one phrase
constexpr double kAnotherPhrase = 0.4;  // each further phrase after the first
// Placeholders numbered from above 1. Few pairs have room for twelve, so the high numbers would
// otherwise hardly be trained.
constexpr double kLaterNumbers = 0.25;
// The term's translation replaced by another word, in both hint and target. With true translations
// alone, the model could learn to ignore hints.
constexpr double kSurprisingTerm = 0.4;

struct Edit {
  std::string_view span;  // of the text
  std::string replacement;
};

// The spans do not overlap.
std::string edited(std::string_view text, std::vector<Edit> edits) {
  std::ranges::sort(edits, {}, [](const Edit& edit) { return edit.span.data(); });
  std::string result;
  const auto* copied = text.begin();
  for (const Edit& edit : edits) {
    result.append(copied, edit.span.begin()).append(edit.replacement);
    copied = edit.span.end();
  }
  return result.append(copied, text.end());
}

// `change` gets each stretch between placeholders.
template <typename Change>
std::string changed_outside_placeholders(std::string_view text, const Change& change) {
  std::string result;
  const auto* copied = text.begin();
  for (const Placeholder& placeholder : find_placeholders(text)) {
    result.append(change(std::string_view(copied, placeholder.text.begin())))
        .append(placeholder.text);
    copied = placeholder.text.end();
  }
  return result + change(std::string_view(copied, text.end()));
}

std::string in_title_case(std::string_view text) {
  std::vector<Edit> edits;
  for (std::string_view word : find_words(text)) {
    const std::string_view first = pop_character_bytes(word);
    edits.push_back({first, to_upper(first)});
  }
  return edited(text, std::move(edits));
}

bool has_capitals(const RawPair& pair) {
  return to_lower(pair.source) != pair.source || to_lower(pair.target) != pair.target;
}

// Each of the source's with the first equal one of the target that is still free.
std::vector<Link> shared_placeholders(const RawPair& pair) {
  std::vector<Placeholder> free = find_placeholders(pair.target);
  std::vector<Link> links;
  if (free.size() > kPlaceholderTokens) return links;
  for (const Placeholder& placeholder : find_placeholders(pair.source)) {
    const auto partner = std::ranges::find(free, placeholder.text, &Placeholder::text);
    if (partner == free.end()) continue;
    links.push_back({placeholder.text, partner->text});
    free.erase(partner);
  }
  return links;
}

// Keeps one or more, at random, in their order.
void keep_a_few(std::vector<Link>& links, Random& random) {
  std::size_t wanted = 1;
  while (wanted < links.size() && random.uniform() < kAnotherPhrase) ++wanted;
  while (links.size() > wanted) {
    links.erase(links.begin() + static_cast<std::ptrdiff_t>(random.below(links.size())));
  }
}

}  // namespace

std::optional<RawPair> in_capitals(const RawPair& pair) {
  RawPair capitals;
  for (const Side side : kSides)
    capitals[side] = changed_outside_placeholders(pair[side], to_upper);
  if (capitals.source == pair.source || !has_capitals(pair)) return std::nullopt;
  // In Chinese, a name in Latin letters says nothing about the case of the translation.
  const auto is_cased = [](std::string_view word) { return to_lower(word) != word; };
  const std::vector<std::string_view> words = find_words(capitals.source);
  if (2 * std::ranges::count_if(words, is_cased) <= std::ssize(words)) return std::nullopt;
  return capitals;
}

Lessons::Lessons(const Corpus& corpus, const TextCodec& codec, std::size_t corpora)
    : codec_(codec), shares_(codec.recipe().options.lessons) {
  if (shares_.copying > 0) placeholders_ = known_placeholders(codec);
  if (placeholders_ == 0) shares_.copying = 0;
  if (shares_.terms > 0 && !knows_term_tokens(codec)) shares_.terms = 0;
  if (shares_.copying + shares_.terms == 0) return;
  links_ = WordLinks(
      corpus, std::max(kLeastDictionaryWork, kDictionaryWork / static_cast<std::int64_t>(corpora)));
}

Lessons::Subject Lessons::draw(Random& random) const {
  // Shares that add up to more than 1 are scaled down.
  const double sum = shares_.capitals + shares_.copying + shares_.terms;
  const double place = random.uniform() * std::max(sum, 1.0);
  if (place >= sum) return Subject::kNone;
  if (place < shares_.capitals) return Subject::kCapitals;
  return place < shares_.capitals + shares_.copying ? Subject::kCopying : Subject::kTerms;
}

std::optional<RawPair> Lessons::teach(Subject subject, const RawPair& pair, Random& random) const {
  // Tokens of the model's own, such as ｟newline｠ or >>de<<, must stay as they are.
  const auto has_token = [&](Side side) {
    return pair[side].find("｟") != std::string::npos ||
           pair[side].find(kEndToken) != std::string::npos;
  };
  if (subject == Subject::kNone || std::ranges::any_of(kSides, has_token)) return std::nullopt;
  if (const std::string_view prefix = codec_.typed_prefix(pair.source); !prefix.empty()) {
    std::optional<RawPair> rest =
        teach(subject, {pair.source.substr(prefix.size()), pair.target}, random);
    if (rest) rest->source.insert(0, prefix);
    return rest;
  }
  if (subject == Subject::kCopying) return with_placeholders(pair, random);
  if (subject == Subject::kTerms) return with_terms(pair, random);
  if (random.uniform() >= kTitleCase || !has_capitals(pair)) return in_capitals(pair);
  return RawPair{changed_outside_placeholders(pair.source, in_title_case), pair.target};
}

std::vector<Link> Lessons::phrases(const RawPair& pair, Random& random) const {
  const Sided<std::vector<Placeholder>> placeholders{find_placeholders(pair.source),
                                                     find_placeholders(pair.target)};
  std::vector<Link> found;
  for (const Link& link : links_.find(pair)) {
    const auto is_in_placeholder = [&](Side side) {
      return std::ranges::any_of(placeholders[side], [&](const Placeholder& it) {
        return it.text.begin() < link[side].end() && link[side].begin() < it.text.end();
      });
    };
    const auto follows_last = [&](Side side) {
      const auto* end = found.back()[side].end();
      return end <= link[side].begin() && is_blank({end, link[side].begin()});
    };
    if (std::ranges::any_of(kSides, is_in_placeholder)) continue;
    if (!found.empty() && std::ranges::all_of(kSides, follows_last) &&
        random.uniform() < kJoinedWords) {
      for (const Side side : kSides)
        found.back()[side] = {found.back()[side].begin(), link[side].end()};
    } else {
      found.push_back(link);
    }
  }
  keep_a_few(found, random);
  return found;
}

std::optional<RawPair> Lessons::with_placeholders(const RawPair& pair, Random& random) const {
  std::vector<Link> links = shared_placeholders(pair);
  if (links.empty()) links = phrases(pair, random);
  if (links.empty()) return std::nullopt;
  links.resize(std::min<std::size_t>(links.size(), placeholders_));
  std::uint64_t number = 0;
  if (random.uniform() < kLaterNumbers) number = random.below(placeholders_ - links.size() + 1);
  Sided<std::vector<Edit>> edits;
  for (const Link& link : links) {
    const std::string token = placeholder_token(static_cast<int>(++number));
    for (const Side side : kSides) edits[side].push_back({link[side], token});
  }
  return RawPair{edited(pair.source, edits.source), edited(pair.target, edits.target)};
}

std::optional<RawPair> Lessons::with_terms(const RawPair& pair, Random& random) const {
  const Words& others = links_.target_words();
  Sided<std::vector<Edit>> edits;
  for (const Link& link : phrases(pair, random)) {
    const bool surprises = !others.empty() && random.uniform() < kSurprisingTerm;
    const std::string target(surprises ? others[random.below(others.size())] : link.target);
    edits.source.push_back({link.source, term_with_hint(link.source, target)});
    edits.target.push_back({link.target, target});
  }
  if (edits.source.empty()) return std::nullopt;
  return RawPair{edited(pair.source, edits.source), edited(pair.target, edits.target)};
}

}  // namespace onmt
