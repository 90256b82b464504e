// The pairs of CSV, TSV and JSON Lines files.
#include <fmt/format.h>

#include <algorithm>

#include "base/json.h"
#include "documents/pairs/pair_sink.h"
#include "onmt/documents/csv_reader.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// A title and notes may stand above the header.
constexpr std::size_t kRowsAboveHeader = 10;

struct TableRow {
  Words fields;  // without the empty ones at the end, which spreadsheets add
  std::uint64_t line = 0;

  std::ptrdiff_t filled() const {
    return std::ssize(fields) - std::ranges::count_if(fields, is_blank);
  }
};

class TablePairs {
 public:
  TablePairs(ByteStream stream, char usual_delimiter, PairSink& sink)
      : reader_(std::move(stream), usual_delimiter), sink_(sink) {}

  void read() {
    std::vector<TableRow> first;
    for (TableRow row; first.size() <= kRowsAboveHeader && next(row);) first.push_back(row);
    if (first.empty()) return;
    const std::size_t header = find_header(first);
    if (header < first.size()) {
      header_ = first[header].fields;
      sink_.summary().above_header = static_cast<std::int64_t>(header);
    }
    if (!choose_columns(first)) return;
    for (std::size_t i = header < first.size() ? header + 1 : 0; i < first.size(); ++i)
      add(first[i]);
    for (TableRow row; next(row);) add(row);
  }

 private:
  bool has_notes() const { return sink_.choice().is_glossary && reader_.delimiter() == '\t'; }

  bool next(TableRow& row) {
    do {
      if (!reader_.next(row.fields)) return false;
    } while (has_notes() && row.fields.size() == 1 && row.fields[0].starts_with('#'));
    while (is_blank(row.fields.back())) row.fields.pop_back();
    row.line = reader_.line();
    return true;
  }

  static bool has_two_titles(const Words& fields) {
    const auto first = std::ranges::find_if(fields, is_column_title);
    return first != fields.end() &&
           std::any_of(first + 1, fields.end(), [&](const std::string& other) {
             return other != *first && is_column_title(other);
           });
  }

  // The index of the header among `rows`, or their number if there is none. Words such as "It" and
  // "Es" are language codes too, so below a row that could be a pair, a header must name what was
  // asked for.
  std::size_t find_header(const std::vector<TableRow>& rows) {
    bool follows_pair = false;
    for (std::size_t place = 0; place < rows.size(); ++place) {
      const TableRow& row = rows[place];
      if (sink_.names_both_sides(row.fields) || (!follows_pair && has_two_titles(row.fields))) {
        return place;
      }
      follows_pair |= row.filled() > 1;
    }
    return rows.size();
  }

  void require_two_columns(const std::vector<TableRow>& rows) const {
    const auto is_pair = [](const TableRow& row) { return row.filled() > 1; };
    if (2 * std::ranges::count_if(rows, is_pair) < std::ssize(rows)) {
      sink_.refuse(std::ranges::find_if_not(rows, is_pair)->line,
                   "has one column; a table needs a source and a target");
    }
    const TableRow& row = *std::ranges::find_if(rows, is_pair);
    if (row.fields.size() == 2 || has_notes()) return;
    sink_.refuse(row.line,
                 fmt::format("has {} columns ({}); choose two by their titles with -src_lang and "
                             "-tgt_lang, or {}",
                             row.fields.size(), shown_names(row.fields),
                             sink_.choice().is_glossary ? "give them the titles source and target"
                                                        : "by number with -tsv_columns"));
  }

  bool choose_columns(const std::vector<TableRow>& rows) {
    const std::vector<int>& given = sink_.choice().columns;
    if (!given.empty()) {
      columns_ = {static_cast<std::size_t>(given[0] - 1), static_cast<std::size_t>(given[1] - 1)};
      width_ = header_.empty() ? std::string::npos : header_.size();
    } else if (!header_.empty()) {
      const PairSink::Places places = sink_.choose_fields(header_, true);
      if (!places) return false;
      columns_ = *places;
      width_ = header_.size();
      return true;
    } else {
      require_two_columns(rows);
      if (has_notes()) width_ = std::string::npos;
    }
    for (const Side side : kSides) {
      sink_.summary().taken[side] = {fmt::format("column {}", columns_[side] + 1)};
    }
    return true;
  }

  void add(TableRow& row) {
    if (row.fields == header_) return;  // of another file that was joined to this one
    if (row.fields.size() > width_) {
      sink_.refuse(
          row.line,
          fmt::format("has {} columns, not {}; put a field that holds a {} in quotes",
                      row.fields.size(), width_,
                      reader_.delimiter() == '\t' ? "tab" : std::string(1, reader_.delimiter())));
    }
    // A header like "en, de" shows that a space follows each delimiter.
    if (header_.size() > 1 && header_[1].starts_with(' ')) {
      for (std::string& field : row.fields) field.erase(0, field.starts_with(' ') ? 1 : 0);
    }
    if (std::max(columns_.source, columns_.target) >= row.fields.size()) {
      ++sink_.summary().incomplete;
    } else {
      sink_.add({row.fields[columns_.source], std::move(row.fields[columns_.target])}, row.line);
    }
  }

  CsvReader reader_;
  PairSink& sink_;
  Words header_;
  Sided<std::size_t> columns_{0, 1};
  std::size_t width_ = 2;
};

struct JsonFields {
  Words keys;
  std::vector<const Json*> values;
  bool are_languages = false;  // all of them
};

// Hugging Face nests the languages under "translation", as keys or as two parallel lists.
JsonFields fields_of(const Json& record) {
  const Json* object = &record;
  for (const char* key : {"translation", "translations"}) {
    if (record.contains(key) && record[key].is_object()) object = &record[key];
  }
  JsonFields fields{.are_languages = object != &record};
  const auto add = [&](const std::string& key, const Json& value) {
    if (value.is_structured() || (fields.are_languages && value.is_null())) return;
    fields.keys.push_back(key);
    fields.values.push_back(&value);
  };
  const auto languages = object->find("language");
  const auto texts = object->find("translation");
  if (languages != object->end() && texts != object->end() && languages->is_array() &&
      texts->is_array()) {
    fields.are_languages = true;
    for (std::size_t i = 0; i < std::min(languages->size(), texts->size()); ++i) {
      if ((*languages)[i].is_string()) add((*languages)[i], (*texts)[i]);
    }
  } else {
    for (const auto& item : object->items()) add(item.key(), item.value());
  }
  return fields;
}

// A table that was turned into JSON may have a number for the text "42".
std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.is_number() ? value.dump() : "";
}

}  // namespace

void read_table_pairs(ByteStream stream, char usual_delimiter, PairSink& sink) {
  TablePairs(std::move(stream), usual_delimiter, sink).read();
}

void read_json_pairs(ByteStream stream, PairSink& sink) {
  constexpr std::string_view kCure =
      "JSON Lines has one object in each line, as `jq -c` writes them";
  LineReader lines(std::move(stream));
  Words last_keys;
  PairSink::Places places;
  for (std::string_view line; lines.next(line);) {
    line = trim(without_byte_order_marks(line));
    if (line.empty()) continue;
    if (!line.starts_with('{')) {
      sink.refuse(lines.line_number(), fmt::format("is not an object; {}{}", kCure,
                                                   line.starts_with('[') ? " with '.[]'" : ""));
    }
    Json record;
    try {
      record = read_json(line);
    } catch (const InvalidJson& fault) {
      sink.refuse(lines.line_number(), fmt::format("cannot be read: {}; {}", fault.what(), kCure));
    }
    const JsonFields fields = fields_of(record);
    if (!places || fields.keys != last_keys) {
      const bool has_sides = std::ranges::any_of(
          fields.keys, [](const std::string& key) { return side_of_title(key).has_value(); });
      places = fields.are_languages && !has_sides ? sink.choose(fields.keys, "")
                                                  : sink.choose_fields(fields.keys, false);
      last_keys = fields.keys;
    }
    if (places) {
      sink.add({text_of(*fields.values[places->source]), text_of(*fields.values[places->target])},
               lines.line_number());
    } else {
      ++sink.summary().incomplete;
    }
  }
}

}  // namespace onmt
