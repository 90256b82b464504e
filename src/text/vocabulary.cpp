// Token lists, token counts and vocabulary files.
#include "onmt/text/vocabulary.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <optional>

#include "onmt/base/error.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"
#include "text/string_map.h"

namespace onmt {
namespace {

// "token 12" or "token<TAB>12". Only these two separate, since a token may hold other spaces.
std::optional<TokenCount> parse_counted(std::string_view line) {
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  const std::size_t gap = line.find_last_of(" \t");
  if (gap == std::string_view::npos) return std::nullopt;
  const auto count = parse_integer<std::int64_t>(line.substr(gap + 1));
  if (!count || *count < 0) return std::nullopt;
  // Spaces may stand around a tab, but a token holds none.
  std::string_view token = line.substr(0, line.find_last_not_of(' ', gap) + 1);
  if (token.ends_with('\t')) token.remove_suffix(1);
  token = token.substr(0, token.find_last_not_of(' ') + 1);
  token.remove_prefix(std::min(token.find_first_not_of(' '), token.size()));
  return TokenCount{std::string(token), *count};
}

// The .vocab file of spm_train has log-probabilities or ranks where counts would be.
bool has_sentencepiece_scores(std::span<const std::string_view> lines) {
  return lines.front().ends_with("\t0") && lines.back().find("\t-") != std::string_view::npos;
}

// What the entries of JSON, YAML, CSV or `uniq -c` files, or lines ended by CR alone, are read as.
bool is_foreign_entry(std::string_view token) {
  const std::size_t before_number = token.find_last_not_of("0123456789");
  const bool ends_in_field = before_number != std::string_view::npos && before_number > 0 &&
                             before_number + 1 < token.size() &&
                             (token[before_number] == ',' || token[before_number] == ';');
  return ends_in_field || token.find_first_of(" \t\r") != std::string_view::npos ||
         token.starts_with("{\"") || (token.size() > 1 && token.ends_with(':'));
}

// Such tokens would match no text, and the model would train on <unk> alone.
void refuse_foreign_format(const Tokens& tokens, const std::string& name) {
  if (2 * std::ranges::count_if(tokens, is_foreign_entry) <= std::ssize(tokens)) return;
  constexpr std::size_t kShownBytes = 40;
  const std::string_view entry = *std::ranges::find_if(tokens, is_foreign_entry);
  if (entry.find('\r') != entry.npos)
    throw UserError(fmt::format("{} {}", name, kCrLineEndsAdvice));
  throw UserError(
      fmt::format("{} has entries such as '{}'; expected one token per line, alone or with a tab "
                  "and a count after it",
                  name, repair_utf8(entry.substr(0, grapheme_start(entry, kShownBytes)))));
}

// Editors leave blanks at the ends of lines. A line of nothing else is a token, as in OpenNMT-py.
std::string_view without_blanks(std::string_view line) {
  const std::size_t first = line.find_first_not_of(" \t");
  if (first == std::string_view::npos) return line;
  return line.substr(first, line.find_last_not_of(" \t") + 1 - first);
}

}  // namespace

// Open addressing: a look-up touches one slot and one token, and a table loads in no time.
struct Vocabulary::Table {
  explicit Table(Tokens list)
      : tokens(std::move(list)), slots(std::bit_ceil(2 * tokens.size() + 1), kNoToken) {
    for (std::size_t id = 0; id < tokens.size(); ++id) {
      TokenId& slot = slots[slot_of(tokens[id])];
      if (slot == kNoToken) slot = static_cast<TokenId>(id);
    }
  }

  std::size_t slot_of(std::string_view token) const {
    const std::size_t mask = slots.size() - 1;
    std::size_t slot = StringHash{}(token)&mask;
    while (slots[slot] != kNoToken && tokens[slots[slot]] != token) slot = (slot + 1) & mask;
    return slot;
  }

  Tokens tokens;
  TokenIds slots;
};

Vocabulary::Vocabulary() : Vocabulary(Tokens{}) {}

Vocabulary::Vocabulary(Tokens tokens) : table_(std::make_shared<Table>(std::move(tokens))) {}

const Tokens& Vocabulary::tokens() const {
  return table_->tokens;
}

const std::string& Vocabulary::token(TokenId id) const {
  require(id >= 0 && id < size(), "token id outside the vocabulary");
  return table_->tokens[id];
}

TokenId Vocabulary::find(std::string_view token) const {
  return table_->slots[table_->slot_of(token)];
}

struct TokenCounter::Counts {
  void add(const std::string& token, std::int64_t count) {
    const auto [place, is_new] = positions.try_emplace(token, entries.size());
    if (is_new) entries.push_back({token, 0});
    entries[place->second].count += count;
  }

  StringMap<std::size_t> positions;
  std::vector<TokenCount> entries;  // in the order first seen
};

TokenCounter::TokenCounter() : counts_(std::make_unique<Counts>()) {}
TokenCounter::~TokenCounter() = default;
TokenCounter::TokenCounter(TokenCounter&&) noexcept = default;
TokenCounter& TokenCounter::operator=(TokenCounter&&) noexcept = default;

void TokenCounter::add(std::span<const std::string> tokens) {
  for (const std::string& token : tokens) {
    if (!token.empty()) counts_->add(token, 1);
  }
}

void TokenCounter::merge(const TokenCounter& other) {
  for (const TokenCount& entry : other.counts_->entries) counts_->add(entry.token, entry.count);
}

std::vector<TokenCount> TokenCounter::sorted() const {
  std::vector<TokenCount> entries = counts_->entries;
  std::ranges::stable_sort(entries, std::greater<>(), &TokenCount::count);
  return entries;
}

std::string format_counts(std::span<const TokenCount> counts) {
  std::string text;
  for (const TokenCount& entry : counts) text += fmt::format("{}\t{}\n", entry.token, entry.count);
  return text;
}

Tokens parse_vocabulary(std::string_view text, const std::string& name, std::int64_t min_count) {
  std::vector<std::string_view> lines = split(text, "\n");
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  if (lines.empty()) throw UserError(name + " holds no tokens");
  const bool scored = has_sentencepiece_scores(lines);
  const auto has_count = [](std::string_view line) { return parse_counted(line).has_value(); };
  const bool counted =
      !scored && (has_count(*std::ranges::find_if_not(lines, &std::string_view::empty)) ||
                  2 * std::ranges::count_if(lines, has_count) > std::ssize(lines));
  Tokens tokens;
  for (std::size_t index = 0; index < lines.size(); ++index) {
    const std::string_view line = lines[index];
    if (line.empty()) continue;
    if (!counted) {
      tokens.emplace_back(scored ? line.substr(0, line.rfind('\t')) : without_blanks(line));
      continue;
    }
    std::optional<TokenCount> entry = parse_counted(line);
    if (!entry) {
      if (is_blank(line)) continue;
      throw UserError(fmt::format(
          "{}: line {} has no count, though others have one; expected a token, a tab and a count",
          name, index + 1));
    }
    if (entry->count >= min_count && !entry->token.empty()) {
      tokens.push_back(std::move(entry->token));
    }
  }
  if (tokens.empty()) {
    throw UserError(fmt::format("{} has no token with a count of {} or more", name, min_count));
  }
  refuse_foreign_format(tokens, name);
  return tokens;
}

Vocabulary make_vocabulary(const Tokens& tokens, const Tokens& specials, int max_size,
                           int size_multiple) {
  const Vocabulary listed(tokens);
  const Vocabulary protected_tokens(specials);
  Tokens chosen;
  std::int64_t room = max_size > 0 ? max_size : listed.size() + protected_tokens.size();
  for (TokenId id = 0; id < protected_tokens.size(); ++id) {
    if (protected_tokens.find(specials[id]) != id) continue;
    if (listed.find(specials[id]) == kNoToken) chosen.push_back(specials[id]);
    --room;
  }
  // As in OpenNMT-py, a token that is listed several times moves ahead of those listed once.
  TokenCounter repeats;
  repeats.add(tokens);
  for (TokenCount& entry : repeats.sorted()) {
    if (protected_tokens.find(entry.token) != kNoToken || room-- > 0) {
      chosen.push_back(std::move(entry.token));
    }
  }
  for (int filler = 0; chosen.size() % size_multiple != 0; ++filler) {
    chosen.push_back(fmt::format("{}{}", kFillerPrefix, filler));
  }
  return Vocabulary(std::move(chosen));
}

}  // namespace onmt
