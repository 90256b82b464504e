// Judges single pairs: copies, lengths, scripts, placeholders and numbers.
#include "data/clean/pair_filter.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "data/loader/corpus_mix.h"
#include "onmt/base/error.h"
#include "onmt/base/strings.h"
#include "onmt/documents/placeholders.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::int64_t kPairsToLearnFrom = 10'000;
// Short texts vary most, so this is added to both lengths.
constexpr double kLengthSlack = 10;
// Up to this length any ratio passes: "Undo" is "Rückgängig machen".
constexpr int kTooShortToJudge = 24;
// Lengths may be three standard deviations from the usual ratio, within these factors.
constexpr double kTightestRatio = 1.5;
constexpr double kLoosestRatio = 3;
// With too few pairs to tell, the limit is this, and equal lengths are expected.
constexpr double kRatioOfFewPairs = 2;
constexpr std::size_t kFewPairs = 50;
constexpr std::size_t kPairsOfEqualLength = 4;

// A Chinese character says as much as three letters, and a Korean or Japanese syllable as two.
int weight_of(char32_t character) {
  if (character < 0x3040) return 1;
  if (is_han(character)) return 3;
  return character < 0x3100 || (character >= 0xAC00 && character < 0xD7A4) ? 2 : 1;
}

// Counts of characters, each with its weight_of.
struct Letters {
  int length = 0;
  int own = 0;  // letters of the expected script
  int foreign = 0;
};

Letters count_letters(std::string_view text, int script) {
  static const int kLatin = letter_script('a');
  Letters letters;
  for (text = trim(text); !text.empty();) {
    int weight = 1;
    int found = 0;
    if ((text[0] & 0x80) == 0) {
      found = is_ascii_letter(text[0]) ? kLatin : 0;
      text.remove_prefix(1);
    } else {
      const char32_t character = pop_character(text);
      weight = weight_of(character);
      found = letter_script(character);
    }
    letters.length += weight;
    if (found != 0) (found == script ? letters.own : letters.foreign) += weight;
  }
  return letters;
}

int commonest(const std::map<int, int>& counts) {
  const auto top =
      std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  return top == counts.end() ? 0 : top->first;
}

int main_script(std::string_view text) {
  std::map<int, int> counts;
  while (!text.empty()) {
    const char32_t character = pop_character(text);
    if (const int script = letter_script(character)) counts[script] += weight_of(character);
  }
  return commonest(counts);
}

// Words that the other side has too are names, and may be in any script.
bool has_wrong_script(std::string_view text, std::string_view other, int script, Letters letters) {
  constexpr std::size_t kBytesSearched = 4096;
  if (letters.foreign <= letters.own) return false;
  if (letters.own == 0) return true;
  for (const std::string_view word : find_words(text)) {
    if (other.substr(0, kBytesSearched).find(word) == std::string_view::npos) continue;
    letters.foreign -= count_letters(word, script).foreign;
  }
  return letters.foreign > letters.own;
}

// Whether they are equal but for the case, spaces and punctuation of ASCII.
bool is_copy(std::string_view source, std::string_view target) {
  const auto pop_telling = [](std::string_view& text) {
    while (!text.empty()) {
      const char byte = text[0];
      text.remove_prefix(1);
      if ((byte & 0x80) != 0) return byte;
      if (is_ascii_letter(byte) || is_ascii_digit(byte)) return static_cast<char>(byte | 0x20);
    }
    return '\0';
  };
  for (char byte = 1; byte != 0;) {
    byte = pop_telling(source);
    if (byte != pop_telling(target)) return false;
  }
  return true;
}

// Text that only looks like a placeholder: the <file> of a usage line, which is translated, and a
// price or a Turkish percentage, whose digit the `other` side has in another form.
bool is_prose(const Placeholder& found, std::string_view text, std::string_view other) {
  const std::string_view whole = found.text;
  if (whole.size() == 2 && is_ascii_digit(whole[1])) {
    return other.find(whole[1]) != std::string_view::npos;
  }
  constexpr std::size_t kLongestLoneTag = sizeof("<br>") - 1;
  return found.kind == Placeholder::kTag && whole.size() > kLongestLoneTag &&
         whole.find_first_of("/=!") == std::string_view::npos &&
         text.find("</") == std::string_view::npos;
}

// What a translation must keep of each placeholder, sorted. It may number printf's arguments,
// translate a tag's attributes, lead to another address, and have more plural forms.
Words placeholder_keys(std::string_view text, std::string_view other) {
  Words keys;
  bool has_forms = false;
  for (const Placeholder& found : find_placeholders(text)) {
    has_forms |= found.kind == Placeholder::kBranch;
    if (found.kind == Placeholder::kBranch || found.kind == Placeholder::kEntity) continue;
    if (is_prose(found, text, other)) continue;
    std::string& key = keys.emplace_back(found.text);
    if (found.kind == Placeholder::kAddress) key = "address";
    if (found.kind == Placeholder::kTag)
      key.resize(std::min(key.size(), key.find_first_of(" />", 2)));
    if (found.kind == Placeholder::kPrintf && key.find('$') != std::string::npos) {
      key.erase(1, key.find('$'));
    }
  }
  std::ranges::sort(keys);
  if (has_forms) keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return keys;
}

// In ASCII, with a space after each run: "1 000 5 " for "1,000.5".
std::string digit_runs(std::string_view text) {
  std::string runs;
  while (!text.empty()) {
    const unsigned char byte = text[0];
    int value = byte >= '0' && byte <= '9' ? byte - '0' : -1;
    if (byte < 0x80) {
      text.remove_prefix(1);
    } else {
      value = digit_value(pop_character(text));
    }
    if (value >= 0) runs += static_cast<char>('0' + value);
    if ((value < 0 || text.empty()) && !runs.empty() && runs.back() != ' ') runs += ' ';
  }
  return runs;
}

// Up to twelve, and round ones like 30 and 2,000.
bool is_often_spelled_out(std::string_view number) {
  std::string digits;
  std::ranges::remove_copy(digit_runs(number), std::back_inserter(digits), ' ');
  return digits == "11" || digits == "12" || digits.find_first_not_of('0', 1) == std::string::npos;
}

bool have_other_placeholders(const RawPair& pair) {
  const auto may_have_one = [&](Side side) {
    const auto is_sign = [](char byte) {
      return (byte >= '#' && byte <= '%') || byte == '{' || byte == '<' || byte == '@' ||
             byte == '/';
    };
    return std::ranges::count_if(pair[side], is_sign) > 0 ||
           pair[side].find("www.") != std::string::npos;
  };
  return std::ranges::any_of(kSides, may_have_one) &&
         placeholder_keys(pair.source, pair.target) != placeholder_keys(pair.target, pair.source);
}

bool have_other_numbers(const RawPair& pair) {
  if (digit_runs(pair.source) == digit_runs(pair.target)) return false;
  const std::vector<std::string_view> lost = missing_numbers(pair.source, pair.target);
  const std::vector<std::string_view> gained = missing_numbers(pair.target, pair.source);
  return (!lost.empty() && !gained.empty()) || !std::ranges::all_of(lost, is_often_spelled_out) ||
         !std::ranges::all_of(gained, is_often_spelled_out);
}

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

Words filter_choices() {
  Words names = {"all", "none"};
  for (const NamedFilter& filter : kFilters) names.emplace_back(filter.name);
  return names;
}

FilterSet::FilterSet(const Words& names) {
  if (names.size() > 1 && std::ranges::count(names, "none") > 0) {
    throw UserError("-filters none cannot be combined with a filter");
  }
  for (const NamedFilter& filter : kFilters) {
    if (std::ranges::count(names, filter.name) + std::ranges::count(names, "all") > 0) {
      reasons_.push_back(filter.reason);
    }
  }
}

PairFilter::PairFilter(const Corpus& corpus, FilterSet filters, double length_ratio)
    : filters_(std::move(filters)) {
  Sided<std::map<int, int>> scripts;
  std::vector<Sided<double>> lengths;
  std::vector<double> ratios(kPairsOfEqualLength, 1);
  RawPair pair;
  for (const std::int64_t number : sample_numbers(corpus.filled_pairs(), kPairsToLearnFrom)) {
    corpus.read(corpus.filled_index(number), pair);
    if (is_copy(pair.source, pair.target)) continue;
    Sided<double>& length = lengths.emplace_back();
    for (const Side side : kSides) {
      if (const int script = main_script(pair[side])) ++scripts[side][script];
      length[side] = count_letters(pair[side], 0).length;
    }
    ratios.push_back(length.target / length.source);
  }
  for (const Side side : kSides) scripts_[side] = commonest(scripts[side]);
  scale_ = std::sqrt(median_of(ratios));
  if (length_ratio == 0 && lengths.size() >= kFewPairs) {
    // The median distance is two thirds of a standard deviation, and damage hardly moves it.
    constexpr double kThreeDeviations = 3 * 1.4826;
    std::vector<double> distances;
    distances.reserve(lengths.size());
    for (const Sided<double>& length : lengths) distances.push_back(std::abs(excess(length)));
    length_ratio = std::clamp(std::exp(kThreeDeviations * median_of(distances)), kTightestRatio,
                              kLoosestRatio);
  }
  largest_excess_ = std::log(length_ratio > 0 ? length_ratio : kRatioOfFewPairs);
}

double PairFilter::excess(Sided<double> lengths) const {
  return std::log((lengths.target / scale_ + kLengthSlack) /
                  (lengths.source * scale_ + kLengthSlack));
}

DropReason PairFilter::judge(const RawPair& pair) const {
  using enum DropReason;
  if (filters_.has(kCopy) && is_copy(pair.source, pair.target)) return kCopy;
  if (filters_.has(kScript) || filters_.has(kLengthRatio)) {
    const Letters source = count_letters(pair.source, scripts_.source);
    const Letters target = count_letters(pair.target, scripts_.target);
    if (filters_.has(kScript) &&
        ((scripts_.source != 0 &&
          has_wrong_script(pair.source, pair.target, scripts_.source, source)) ||
         (scripts_.target != 0 &&
          has_wrong_script(pair.target, pair.source, scripts_.target, target)))) {
      return kScript;
    }
    const double distance = std::abs(excess({1.0 * source.length, 1.0 * target.length}));
    const bool is_short = std::max(source.length, target.length) <= kTooShortToJudge;
    if (filters_.has(kLengthRatio) && !is_short && distance > largest_excess_) return kLengthRatio;
  }
  if (filters_.has(kPlaceholders) && have_other_placeholders(pair)) return kPlaceholders;
  return filters_.has(kNumbers) && have_other_numbers(pair) ? kNumbers : kKept;
}

std::string PairFilter::expectations() const {
  Words parts;
  if (filters_.has(DropReason::kScript) && scripts_.source != 0 && scripts_.target != 0) {
    parts.push_back(
        fmt::format("{} to {} script", script_name(scripts_.source), script_name(scripts_.target)));
  }
  if (filters_.has(DropReason::kLengthRatio)) {
    const double limit = std::exp(largest_excess_);
    parts.push_back(fmt::format("targets of {:.2f} to {:.2f} times the source's length",
                                scale_ * scale_ / limit, scale_ * scale_ * limit));
  }
  return join(parts, "; ");
}

}  // namespace onmt
