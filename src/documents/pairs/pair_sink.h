// What the readers of pair files share: the choice of languages, the counts and the refusals.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "documents/pairs/language_names.h"
#include "onmt/documents/pair_file.h"

namespace onmt {

// A reader tells it the languages of each record, and then gives it the text that it chose.
class PairSink {
 public:
  using Places = std::optional<Sided<std::size_t>>;

  PairSink(std::string name, const PairChoice& choice,
           const std::function<void(const FilePair&)>& visit)
      : name_(std::move(name)), choice_(choice), visit_(visit) {}

  const PairChoice& choice() const { return choice_; }
  PairFileSummary& summary() { return summary_; }

  // The places of the source and the target among the `names` of a record's texts, if it has both.
  // `usual_source` is the one that the file calls its source, and may be empty.
  Places choose(std::span<const std::string> names, std::string_view usual_source);
  // The same for a record that has a source and a target, whose languages may be unknown (empty).
  Places choose_direction(const Sided<std::string>& languages);
  // The same for titles or keys, which may say "source" and "target" and need not all be languages.
  // With `in_order`, two languages and no choice mean from the first to the second.
  Places choose_fields(std::span<const std::string> titles, bool in_order);
  // Whether two of a row's fields name the chosen languages, or the two sides.
  bool names_both_sides(std::span<const std::string> fields);

  void add(Sided<std::string> text, std::uint64_t line);
  // Throws UserError if there was no pair, or the choice was unclear.
  PairFileSummary finish() const;
  [[noreturn]] void refuse(std::uint64_t line, std::string_view problem) const;

 private:
  struct Name {
    Sided<LanguageFit> fit;
    std::int64_t records = 0;
  };

  Name look_up(const std::string& name, bool counts);
  // The place of the best fit for `side` other than `taken`, or npos. A tie sets `doubt_`.
  std::size_t best_fit(std::span<const std::string> names, Side side, std::size_t taken);
  // The place of the only name besides `taken`, or npos. If there are several, it sets `doubt_`.
  std::size_t only_other(std::span<const std::string> names, Side side, std::size_t taken);
  Places choose_among(std::span<const std::string> names, std::string_view usual_source);
  Places take(std::span<const std::string> names, Sided<std::size_t> places);
  void count_record(std::span<const std::string> names);
  [[noreturn]] void refuse_choice(bool read_whole) const;

  std::string name_;
  const PairChoice& choice_;
  const std::function<void(const FilePair&)>& visit_;
  PairFileSummary summary_;
  std::map<std::string, Name> names_;
  std::int64_t records_ = 0;
  // Why the choice is unclear. Reading then goes on for a while, to list what the file holds.
  std::string doubt_;
  std::int64_t records_since_doubt_ = 0;
};

// For a message: on one line, with commas, and cut short where they are long or many.
std::string shown_names(std::span<const std::string> names);

void read_tmx_pairs(ByteStream stream, PairSink& sink);
void read_xliff_pairs(ByteStream stream, PairSink& sink);
void read_po_pairs(ByteStream stream, PairSink& sink);
void read_table_pairs(ByteStream stream, char usual_delimiter, PairSink& sink);
void read_json_pairs(ByteStream stream, PairSink& sink);

}  // namespace onmt
