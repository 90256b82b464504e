// Finds a glossary's terms in a source, and their translations in a target.
#include "onmt/documents/glossary.h"

#include <fmt/core.h>

#include <algorithm>

#include "onmt/base/error.h"
#include "onmt/documents/folded_text.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

std::string single_spaced(std::string_view text) {
  std::string spaced;
  for (const std::string_view word : split_words(text)) {
    spaced.append(spaced.empty() ? "" : " ").append(word);
  }
  return spaced;
}

bool has_inner_capital(std::string_view term) {
  return std::ranges::any_of(split_words(term), [](std::string_view word) {
    pop_character(word);
    return to_lower(word) != word;
  });
}

}  // namespace

void Glossary::add(std::string_view source, std::string_view target) {
  for (const std::string_view side : {source, target}) {
    if (is_blank(side)) throw UserError("a term or its translation is empty");
    if (side.size() > kMaxTermBytes) {
      throw UserError(fmt::format("a term is longer than the limit of {} bytes", kMaxTermBytes));
    }
  }
  const std::string spelled = single_spaced(source);
  std::vector<std::size_t>& alike = by_folded_source_[FoldedText(spelled).text];
  auto same = std::ranges::find(alike, spelled, [&](std::size_t i) { return terms_[i].source; });
  if (same == alike.end()) {
    same = alike.insert(same, terms_.size());
    terms_.push_back({spelled, {}});
  }
  Words& targets = terms_[*same].targets;
  std::string translation = single_spaced(target);
  if (std::ranges::count(targets, translation) == 0) targets.push_back(std::move(translation));
}

const Term* Glossary::choose(const std::vector<std::size_t>& alike, std::string_view text) const {
  const std::string spelled = single_spaced(text);
  const Term* chosen = nullptr;
  for (const std::size_t i : alike) {
    if (terms_[i].source == spelled) return &terms_[i];
    if (chosen == nullptr && !has_inner_capital(terms_[i].source)) chosen = &terms_[i];
  }
  return chosen;
}

std::vector<Glossary::Match> Glossary::find(std::string_view text) const {
  const FoldedText folded(text);
  // A name like FIELD_VALUE is one word.
  const auto is_boundary = [&folded](std::size_t at) {
    const std::string_view around = at == 0 ? "" : std::string_view(folded.text).substr(at - 1, 3);
    const bool joins_next = around.size() == 3 && around[1] == '_' && around[2] != ' ';
    const bool joins_last = around.starts_with('_') && at > 1 && folded.text[at - 2] != ' ';
    return folded.is_word_boundary(at) && !joins_next && !joins_last;
  };
  std::vector<Match> matches;
  for (std::size_t start = 0; start < folded.text.size();) {
    std::size_t next = start + 1;
    std::optional<Match> longest;
    const bool may_start = folded.text[start] != ' ' && is_boundary(start);
    for (std::size_t end = start + 1; may_start && end <= folded.text.size(); ++end) {
      if (!is_boundary(end)) continue;
      const auto key = std::string_view(folded.text).substr(start, end - start);
      const auto entry = by_folded_source_.lower_bound(key);
      if (entry == by_folded_source_.end() || !entry->first.starts_with(key)) break;
      if (entry->first != key) continue;
      const std::string_view found =
          text.substr(folded.offsets[start], folded.offsets[end] - folded.offsets[start]);
      if (const Term* term = choose(entry->second, found)) {
        longest = {found, term};
        next = end;
      }
    }
    if (longest) matches.push_back(*longest);
    start = next;
  }
  return matches;
}

std::vector<std::string_view> find_target_term(std::string_view translation,
                                               std::string_view target) {
  const FoldedText folded(translation);
  const std::string term = FoldedText(target).text;
  // "Tag" is not in "Tagung", nor "in" in "ins".
  const std::size_t longest_ending = to_characters(target).size() < 4 ? 0 : 2;
  std::vector<std::string_view> found;
  for (std::size_t at = folded.text.find(term); at != std::string::npos && !term.empty();
       at = folded.text.find(term, at + 1)) {
    const std::size_t end = at + term.size();
    std::string_view ending = std::string_view(folded.text).substr(end);
    const auto reached = [&] {
      return folded.is_word_boundary(folded.text.size() - ending.size());
    };
    for (std::size_t letters = 0; letters < longest_ending && !reached(); ++letters) {
      if (!is_letter(pop_character(ending))) ending = std::string_view(folded.text).substr(end);
    }
    if (!folded.is_word_boundary(at) || !reached()) continue;
    found.push_back(
        translation.substr(folded.offsets[at], folded.offsets[end] - folded.offsets[at]));
  }
  return found;
}

}  // namespace onmt
