// What the readers of pair files share: the choice of languages, the counts and the refusals.
#include "documents/pairs/pair_sink.h"

#include <fmt/format.h>

#include <algorithm>

#include "onmt/base/error.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/scripts.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::size_t kNowhere = std::string::npos;
constexpr std::size_t kMostNames = 2000;
constexpr std::size_t kNamesListed = 30;
constexpr std::int64_t kRecordsListed = 10'000;

// Short and on one line, for a message.
std::string shown_name(std::string name) {
  constexpr std::size_t kLongestShown = 40;
  make_one_line(name);
  return name.substr(0, grapheme_start(name, kLongestShown));
}

std::string choose_with(Side side) {
  return fmt::format("choose the {} with -{}", side_name(side), side_option(side, "lang"));
}

}  // namespace

std::string shown_names(std::span<const std::string> names) {
  Words shown;
  for (const std::string& name : names.first(std::min(names.size(), kNamesListed)))
    shown.push_back(shown_name(name));
  if (names.size() > shown.size())
    shown.push_back(fmt::format("{} more", names.size() - shown.size()));
  return fmt::to_string(fmt::join(shown, ", "));
}

PairSink::Name PairSink::look_up(const std::string& name, bool counts) {
  auto found = names_.find(name);
  if (found == names_.end()) {
    if (names_.size() == kMostNames) {
      throw UserError(
          fmt::format("{} has over {} different languages, columns or keys", name_, kMostNames));
    }
    Name fresh;
    const Sided<std::string>& asked = choice_.languages;
    if (!asked.source.empty()) fresh.fit.source = language_fit(asked.source, name, asked.target);
    if (!asked.target.empty()) fresh.fit.target = language_fit(asked.target, name, asked.source);
    found = names_.emplace(name, fresh).first;
  }
  if (counts) ++found->second.records;
  return found->second;
}

void PairSink::count_record(std::span<const std::string> names) {
  if (!doubt_.empty() && ++records_since_doubt_ >= kRecordsListed) refuse_choice(false);
  ++records_;
  for (const std::string& name : names) look_up(name, true);
}

std::size_t PairSink::best_fit(std::span<const std::string> names, Side side, std::size_t taken) {
  const Side other = side == Side::kSource ? Side::kTarget : Side::kSource;
  std::size_t best = kNowhere;
  LanguageFit best_fit = LanguageFit::kNone;
  std::size_t rival = kNowhere;
  for (std::size_t place = 0; place < names.size(); ++place) {
    const Sided<LanguageFit> fit = look_up(names[place], false).fit;
    // From "en" to "en-GB", the text in en-GB is no source.
    if (place == taken || fit[side] == LanguageFit::kNone || fit[side] < fit[other]) continue;
    if (fit[side] > best_fit) {
      best = place;
      best_fit = fit[side];
      rival = kNowhere;
    } else if (fit[side] == best_fit && !is_same_name(names[place], names[best])) {
      rival = place;
    }
  }
  if (rival != kNowhere && doubt_.empty()) {
    doubt_ =
        fmt::format("-{} {} could mean {} or {}; give one of them", side_option(side, "lang"),
                    choice_.languages[side], shown_name(names[best]), shown_name(names[rival]));
  }
  return best;
}

std::size_t PairSink::only_other(std::span<const std::string> names, Side side, std::size_t taken) {
  std::size_t found = kNowhere;
  for (std::size_t place = 0; place < names.size(); ++place) {
    if (place == taken || names[place].empty() || is_same_name(names[place], names[taken]))
      continue;
    if (found == kNowhere) found = place;
    if (doubt_.empty() && !is_same_name(names[place], names[found])) doubt_ = choose_with(side);
  }
  return found;
}

PairSink::Places PairSink::take(std::span<const std::string> names, Sided<std::size_t> places) {
  if (places.source == kNowhere || places.target == kNowhere || !doubt_.empty()) return {};
  for (const Side side : kSides) {
    const std::string& name = names[places[side]];
    Words& taken = summary_.taken[side];
    const auto is_it = [&](const std::string& known) { return is_same_name(known, name); };
    if (name.empty() || std::ranges::any_of(taken, is_it)) continue;
    if (!taken.empty() && choice_.languages[side].empty()) {
      doubt_ = choose_with(side);
      return {};
    }
    taken.push_back(name);
  }
  return places;
}

PairSink::Places PairSink::choose_among(std::span<const std::string> names,
                                        std::string_view usual_source) {
  const Sided<std::string>& asked = choice_.languages;
  Sided<std::size_t> places{kNowhere, kNowhere};
  if (!asked.source.empty()) places.source = best_fit(names, Side::kSource, kNowhere);
  if (!asked.target.empty()) places.target = best_fit(names, Side::kTarget, places.source);
  if (asked.source.empty() && !usual_source.empty()) {
    const auto is_usual = [&](const std::string& name) { return is_same_name(usual_source, name); };
    // A header may say "en" where the units say "en-US".
    const auto is_like = [&](const std::string& name) {
      return is_same_name(usual_source, name.substr(0, name.find_first_of("-_"))) ||
             is_same_name(usual_source.substr(0, usual_source.find_first_of("-_")), name);
    };
    auto usual = std::ranges::find_if(names, is_usual);
    if (usual == names.end()) usual = std::ranges::find_if(names, is_like);
    const std::size_t place = usual - names.begin();
    if (usual != names.end() && place != places.target) places.source = place;
  }
  if (asked.source.empty() && places.source == kNowhere) {
    if (places.target != kNowhere) {
      places.source = only_other(names, Side::kSource, places.target);
    } else if (asked.target.empty() && usual_source.empty() && doubt_.empty() && names.size() > 1) {
      doubt_ = "choose two with -src_lang and -tgt_lang";
    }
  }
  if (asked.target.empty() && places.source != kNowhere) {
    places.target = only_other(names, Side::kTarget, places.source);
  }
  return take(names, places);
}

PairSink::Places PairSink::choose(std::span<const std::string> names,
                                  std::string_view usual_source) {
  count_record(names);
  return choose_among(names, usual_source);
}

PairSink::Places PairSink::choose_direction(const Sided<std::string>& languages) {
  const Words names = {languages.source, languages.target};
  count_record(names);
  // How well the languages fit the user's choice in this order; negative if one contradicts it.
  const auto evidence = [&](Sided<std::size_t> places) {
    int sum = 0;
    for (const Side side : kSides) {
      const std::string& name = names[places[side]];
      if (name.empty() || choice_.languages[side].empty()) continue;
      const LanguageFit fit = look_up(name, false).fit[side];
      if (fit == LanguageFit::kNone) return -1;
      sum += static_cast<int>(fit);
    }
    return sum;
  };
  const int forwards = evidence({0, 1});
  if (evidence({1, 0}) > std::max(forwards, 0)) return take(names, {1, 0});
  return forwards < 0 ? Places() : take(names, {0, 1});
}

bool PairSink::names_both_sides(std::span<const std::string> fields) {
  const Sided<std::string>& asked = choice_.languages;
  const auto stands_for = [&](const std::string& field, Side side) {
    const std::string& other = side == Side::kSource ? asked.target : asked.source;
    return side_of_title(field) == side ||
           (!asked[side].empty() && language_fit(asked[side], field, other) != LanguageFit::kNone);
  };
  if (fields.size() > kMostNames) return false;
  std::vector<const std::string*> sources;
  for (const std::string& field : fields) {
    if (stands_for(field, Side::kSource)) sources.push_back(&field);
  }
  return std::ranges::any_of(fields, [&](const std::string& field) {
    return stands_for(field, Side::kTarget) &&
           std::ranges::any_of(sources,
                               [&](const std::string* source) { return *source != field; });
  });
}

PairSink::Places PairSink::choose_fields(std::span<const std::string> titles, bool in_order) {
  count_record(titles);
  const Sided<std::string>& asked = choice_.languages;
  Words languages;  // a title for each field that may be one, else nothing
  Sided<std::vector<std::size_t>> of_side;
  std::vector<std::size_t> of_language;
  bool has_asked = false;
  for (std::size_t place = 0; place < titles.size(); ++place) {
    const bool is_asked = look_up(titles[place], false).fit != Sided<LanguageFit>{};
    // "id" is also the code of Indonesian.
    const bool is_language =
        is_asked || (is_language_title(titles[place]) &&
                     (titles.size() == 2 || !is_same_name("id", titles[place])));
    has_asked |= is_asked;
    languages.push_back(is_language ? titles[place] : "");
    if (is_language) of_language.push_back(place);
    if (const std::optional<Side> side = side_of_title(titles[place]))
      of_side[*side].push_back(place);
  }
  if (has_asked && of_language.size() > 1) return choose_among(languages, "");
  const bool asks = asked != Sided<std::string>{};
  if (of_side.source.size() == 1 && of_side.target.size() == 1) {
    const Sided<std::size_t> places{of_side.source[0], of_side.target[0]};
    const auto contradicts = [&](Side side) {
      return !asked[side].empty() && !languages[places[side]].empty() &&
             look_up(titles[places[side]], false).fit[side] == LanguageFit::kNone;
    };
    return std::ranges::any_of(kSides, contradicts) ? Places() : take(titles, places);
  }
  if (!asks && in_order && of_language.size() == 2) {
    return take(titles, {of_language[0], of_language[1]});
  }
  if (in_order && titles.size() == 2 && of_language.empty()) return take(titles, {0, 1});
  if (!asks && doubt_.empty()) doubt_ = "choose two with -src_lang and -tgt_lang";
  return {};
}

void PairSink::add(Sided<std::string> text, std::uint64_t line) {
  for (const Side side : kSides) {
    if (text[side].size() > kMaxLineBytes) refuse(line, "has a text over the limit of 1 MiB");
    make_one_line(text[side]);
    if (is_blank(without_byte_order_marks(text[side]))) {
      ++summary_.incomplete;
      return;
    }
  }
  ++summary_.pairs;
  visit_({std::move(text), line});
}

void PairSink::refuse(std::uint64_t line, std::string_view problem) const {
  throw UserError(fmt::format("{}: line {} {}", name_, line, problem));
}

void PairSink::refuse_choice(bool read_whole) const {
  std::vector<std::pair<std::int64_t, std::string>> ranked;
  for (const auto& [name, facts] : names_) {
    if (name.empty() || facts.records == 0) continue;
    const auto is_it = [&, &name = name](const auto& other) {
      return is_same_name(other.second, name);
    };
    const auto same = std::ranges::find_if(ranked, is_it);
    (same == ranked.end() ? ranked.emplace_back(0, name) : *same).first -= facts.records;
  }
  std::ranges::sort(ranked);
  Words held;
  held.reserve(ranked.size());
  for (const auto& [minus_count, name] : ranked) {
    held.push_back(records_ > 1 ? fmt::format("{} ({})", name, -minus_count) : name);
  }
  if (held.empty()) {
    throw UserError(fmt::format("{} has no column, key or language that holds a text", name_));
  }
  std::string problem = doubt_;
  if (problem.empty() && choice_.languages == Sided<std::string>{}) {
    problem = "choose two with -src_lang and -tgt_lang";
  } else if (problem.empty()) {
    problem = "it has no pair";
    for (const Side side : kSides) {
      if (choice_.languages[side].empty()) continue;
      problem += fmt::format("{} -{} {}", problem.ends_with("pair") ? " for" : "",
                             side_option(side, "lang"), choice_.languages[side]);
    }
  }
  throw UserError(fmt::format("{} holds {}{}: {}", name_, shown_names(held),
                              read_whole ? "" : fmt::format(" in its first {} records", records_),
                              problem));
}

PairFileSummary PairSink::finish() const {
  const auto is_named = [](const auto& entry) { return !entry.first.empty(); };
  const bool found_languages = summary_.taken != Sided<Words>{};
  if (!doubt_.empty() ||
      (summary_.pairs == 0 && !found_languages && std::ranges::any_of(names_, is_named))) {
    refuse_choice(true);
  }
  if (summary_.pairs == 0) throw UserError(fmt::format("{} has {}", name_, summary_.text()));
  return summary_;
}

}  // namespace onmt
