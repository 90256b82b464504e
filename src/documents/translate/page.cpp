// An HTML page or any XML file as a document: each block's text is a passage, and so is each
// attribute that readers see.
#include <algorithm>
#include <map>
#include <utility>

#include "documents/markup/pieces.h"
#include "documents/markup/syntax.h"
#include "documents/translate/filled_document.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

// The commoner ones among the HTML standard's translatable attributes.
bool is_shown_attribute(const Tag& tag, std::string_view attribute) {
  const std::string element = to_lower(tag.name);
  const std::string name = to_lower(attribute);
  if (element == "meta") {
    return name == "content" &&
           (tag.has("name", "description") || tag.has("property", "og:title") ||
            tag.has("property", "og:description"));
  }
  if (name == "label") return element == "optgroup" || element == "option" || element == "track";
  if (element == "input" && name == "value") {
    return tag.has("type", "submit") || tag.has("type", "button") || tag.has("type", "reset");
  }
  const bool is_html = html_element(element) != Element::kUnknown || element == "label" ||
                       element == "iframe" || element == "audio" || element == "video";
  return is_html &&
         (name == "alt" || name == "title" || name == "placeholder" || name == "aria-label");
}

// Where an attribute's value is in a tag's bytes, without its quotes.
struct ValuePlace {
  std::size_t offset, size;
};

std::vector<ValuePlace> shown_values(const Piece& piece) {
  if (piece.kind == Piece::kText || piece.kind == Piece::kProtected) return {};
  const Tag tag = leading_tag(piece.bytes);
  if (tag.size != piece.bytes.size() || tag.forbids_translation()) return {};
  std::vector<ValuePlace> places;
  for (const auto& [name, value] : tag.attributes) {
    if (!has_letter_or_digit(value) || !is_shown_attribute(tag, name)) continue;
    places.push_back({static_cast<std::size_t>(value.data() - piece.bytes.data()), value.size()});
  }
  return places;
}

void replace_value(std::string& tag, ValuePlace place, const MarkedText& translation) {
  if (tag.compare(place.offset, place.size, write_markup(translation)) == 0) return;
  const char quote = tag[place.offset - 1];
  std::string value;
  for (const Piece& piece : translation) {
    const std::string bytes = write_markup({piece});
    // A template's code has its own quotes.
    value += piece.kind != Piece::kText ? bytes
             : quote == '\''            ? replace_all(bytes, "'", "&#39;")
                                        : replace_all(bytes, "\"", "&quot;");
  }
  tag.replace(place.offset, place.size, quote == '\'' || quote == '"' ? value : '"' + value + '"');
}

// A tag with shown attributes, whose passages follow each other from `first_passage` on.
struct TagWithText {
  std::size_t first_passage;
  std::vector<ValuePlace> values;
};

// Adds one gap for a run of inline pieces. Its passages are the run's text, if it has any, and then
// the attributes that readers see.
void add_run(MarkedText run, std::uint64_t line, FilledDocument& document) {
  const bool has_text = has_letter_or_digit(plain_text(run));
  std::vector<Passage> passages;
  if (has_text) passages.push_back({run, line});
  std::map<std::string, TagWithText> tags;  // by their bytes, since a translation may move them
  for (const Piece& piece : run) {
    const std::vector<ValuePlace> values = shown_values(piece);
    if (!values.empty() && tags.emplace(piece.bytes, TagWithText{passages.size(), values}).second) {
      for (const ValuePlace& value : values) {
        passages.push_back({read_markup(piece.bytes.substr(value.offset, value.size)), line});
      }
    }
    line += std::ranges::count(piece.bytes, '\n');
  }
  if (passages.empty()) return document.keep(write_markup(run));
  if (has_text) run.clear();
  document.add_gap(std::move(passages), [run, tags](std::span<const MarkedText> translations) {
    MarkedText pieces = run.empty() ? translations.front() : run;
    for (Piece& piece : pieces) {
      const auto found = tags.find(piece.bytes);
      if (found == tags.end()) continue;
      const auto& [first_passage, values] = found->second;
      for (std::size_t i = values.size(); i-- > 0;) {
        replace_value(piece.bytes, values[i], translations[first_passage + i]);
      }
    }
    return write_markup(pieces);
  });
}

// Browsers hyphenate and read aloud by <html lang>.
void declare_language(std::string& bytes, const std::string& language) {
  const Tag tag = leading_tag(bytes);
  if (to_lower(tag.name) != "html" || language_tag(language).empty()) return;
  Words present;
  for (const auto& [name, value] : tag.attributes) {
    if ((name == "lang" || name == "xml:lang") && !value.empty()) present.emplace_back(name);
  }
  for (const std::string& name : present) set_attribute(bytes, name, language_tag(language));
}

}  // namespace

// A run reaches from one break to the next that is outside all inline tags.
void read_page(std::string_view text, const std::string& language, FilledDocument& document) {
  MarkedText run;
  std::uint64_t line = 1;
  const auto end_run = [&] {
    const auto line_ends = std::ranges::count(write_markup(run), '\n');
    add_run(std::exchange(run, {}), line, document);
    line += line_ends;
  };
  int depth = 0;
  for (Piece& piece : read_markup(text)) {
    depth += piece.nesting();
    const bool is_layout =
        depth == 0 && (piece.kind == Piece::kBreak || (piece.kind == Piece::kWrap && run.empty()));
    if (is_layout) {
      end_run();
      declare_language(piece.bytes, language);
    }
    run.push_back(std::move(piece));
    if (is_layout) end_run();
  }
  end_run();
}

}  // namespace onmt
