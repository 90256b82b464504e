// A gettext catalogue as a document: each empty msgstr is a passage.
#include <fmt/core.h>

#include <algorithm>

#include "documents/markup/cursor.h"
#include "documents/markup/pieces.h"
#include "documents/markup/syntax.h"
#include "documents/translate/accelerators.h"
#include "documents/translate/filled_document.h"
#include "documents/translate/plural_forms.h"
#include "onmt/documents/placeholders.h"
#include "onmt/documents/po_reader.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

std::string po_string(std::string_view text) {
  constexpr std::string_view kBytes = "\n\t\r\a\b\f\v\\\"";
  constexpr std::string_view kLetters = "ntrabfv\\\"";
  std::string quoted = "\"";
  for (const char byte : text) {
    if (const std::size_t known = kBytes.find(byte); known != std::string_view::npos) {
      quoted += {'\\', kLetters[known]};
    } else if ((byte & 0xFF) < 0x20) {
      quoted += fmt::format("\\{:03o}", int{byte});
    } else {
      quoted += byte;
    }
  }
  return quoted += '"';
}

// As gettext does, a text of several lines gets a string for each.
std::string po_strings(std::string_view text, std::string_view line_end) {
  if (text.find('\n') >= text.size() - 1) return po_string(text).append(line_end);
  std::string strings = po_string("").append(line_end);
  while (!text.empty()) strings.append(po_string(pop_line(text))).append(line_end);
  return strings;
}

// Whether the entry is a printf-like format string, in which every % has a meaning.
bool has_percent_format(const PoEntry& entry) {
  const auto formats = split_words(
      "c objc python php perl ruby awk tcl lua javascript java-printf boost elisp librep "
      "object-pascal gcc-internal gfc-internal");
  return std::ranges::any_of(formats, [&](std::string_view format) {
    return entry.has_flag(std::string(format) + "-format");
  });
}

// In a format string each directive is protected, even one that prose could hold, like "% d".
MarkedText marked_message(std::string_view message, bool is_format) {
  MarkedText marked;
  for (std::size_t at = message.find('%'); is_format && at != message.npos;
       at = message.find('%')) {
    const std::string_view rest = message.substr(at);
    constexpr std::size_t kLongestQuote = 400;
    // GCC's quotation marks, %< and %>, and its %qs.
    const bool is_quote =
        rest.starts_with("%>") ||
        (rest.starts_with("%<") && rest.substr(0, kLongestQuote).find("%>") != rest.npos);
    Directive directive = is_quote ? Directive{2, true} : leading_directive(rest, true);
    if (rest.starts_with("%q") && is_ascii_letter(TextCursor{rest, 2}.peek())) directive.size = 3;
    if (directive.size == 0)
      directive = {std::size_t{TextCursor{rest, 1}.take_one_of("{}[]'.0123456789") ? 2U : 1U},
                   true};
    append_lines(marked, message.substr(0, at), LineBreaks::kGuess, false);
    marked.push_back(
        {Piece::kProtected, std::string(rest.substr(0, directive.size)), "", directive.sequential});
    message = rest.substr(directive.size);
  }
  append_lines(marked, message, LineBreaks::kGuess, false);
  return marked;
}

// Java's MessageFormat needs two apostrophes for one. A single one quotes what follows; a message
// that has one is left as it is, and the result is false.
bool take_doubled_apostrophes(const PoEntry& entry, std::string& message) {
  if (!entry.has_flag("java-format") ||
      replace_all(message, "''", "").find('\'') != std::string::npos)
    return false;
  message = replace_all(message, "''", "'");
  return true;
}

// These entries are for the translators' own names, so they stay empty.
bool asks_for_credits(const PoEntry& entry) {
  return entry.id == "translator-credits" || entry.id == "translator_credits" ||
         entry.context == "NAME OF TRANSLATORS" || entry.context == "EMAIL OF TRANSLATORS";
}

class CatalogueReader {
 public:
  CatalogueReader(std::span<const PoEntry> entries, const std::string& language,
                  FilledDocument& document)
      : locale_(replace_all(language_tag(language), "-", "_")),
        has_plurals_(
            std::ranges::any_of(entries, [](const PoEntry& it) { return it.plural.has_value(); })),
        has_header_(std::ranges::any_of(entries, &PoEntry::is_header)),
        accelerators_(entries),
        document_(document) {}

  void add(const PoEntry& entry) {
    if (entry.is_message) line_end_ = entry.raw_ids.ends_with("\r\n") ? "\r\n" : "\n";
    if (entry.is_message && !has_header_) add_missing_header();
    document_.keep(entry.raw_comments + entry.raw_ids);
    if (entry.is_header()) return add_header(entry);
    const bool is_open = entry.is_message && !entry.id.empty() && !asks_for_credits(entry) &&
                         std::ranges::any_of(entry.translations, &std::string::empty);
    if (is_open && !entry.plural) {
      add_gap(entry, "msgstr ", entry.id, std::nullopt);
    } else if (is_open && !forms_.empty()) {
      add_plural(entry);
    } else {
      document_.keep(entry.raw_translations);
      if (!is_open) return;
      document_.warn(entry.line,
                     "the plural is left empty, since the header has no sound Plural-Forms; give "
                     "-tgt_lang, or make the catalogue with msginit");
    }
  }

 private:
  void add_missing_header() {
    PoEntry header{.translations = {"MIME-Version: 1.0\nContent-Transfer-Encoding: 8bit\n"}};
    document_.keep("msgid \"\"" + line_end_);
    add_header(header);
    document_.keep(line_end_);
  }

  // Copies the header, and sets only what the translations need: the charset, the language and its
  // plural forms.
  void add_header(const PoEntry& header) {
    has_header_ = true;
    std::string text = header.translations[0];
    const auto set = [&](const std::string& name, const std::string& value) {
      if (!text.empty() && !text.ends_with('\n')) text += '\n';
      const std::size_t at = std::min(("\n" + text).find("\n" + name + ":"), text.size());
      text.replace(at, text.find('\n', at) + 1 - at, name + ": " + value + "\n");
    };
    if (!to_lower(header.field("Content-Type")).ends_with("charset=utf-8")) {
      set("Content-Type", "text/plain; charset=UTF-8");
    }
    const std::string language(header.field("Language"));
    document_.set_languages(header.field("X-Source-Language"), language);
    if (language.empty() && !locale_.empty()) set("Language", locale_);
    forms_ = plural_forms(header.field("Plural-Forms"));
    const std::string usual = usual_plural_forms(language.empty() ? locale_ : language);
    const bool is_needed = has_plurals_ || !header.field("Plural-Forms").empty();
    if (forms_.empty() && !usual.empty() && is_needed) {
      set("Plural-Forms", usual);
      forms_ = plural_forms(usual);
    }
    document_.keep(text == header.translations[0] ? header.raw_translations
                                                  : "msgstr " + po_strings(text, line_end_));
  }

  // Each form is translated with a count that takes it.
  void add_plural(const PoEntry& entry) {
    const bool singular_has_count = missing_placeholders(*entry.plural, entry.id).empty();
    for (std::size_t i = 0; i < forms_.size(); ++i) {
      const std::string keyword = fmt::format("msgstr[{}] ", i);
      if (i < entry.translations.size() && !entry.translations[i].empty()) {
        document_.keep(keyword + po_strings(entry.translations[i], line_end_));
        continue;
      }
      // In Russian, 21 takes the form of 1, so a singular like "One file" would lose the count.
      const bool singular =
          forms_[i].is_singular && (forms_[i].has_one_count || singular_has_count);
      add_gap(entry, keyword, singular ? entry.id : *entry.plural,
              forms_[i].is_singular && !singular ? 21 : forms_[i].example);
    }
    for (std::size_t i = forms_.size(); i < entry.translations.size(); ++i) {
      if (entry.translations[i].empty()) continue;
      document_.keep(fmt::format("msgstr[{}] {}", i, po_strings(entry.translations[i], line_end_)));
    }
  }

  // With a `count`, the model reads that in place of the message's first number.
  void add_gap(const PoEntry& entry, const std::string& keyword, std::string message,
               std::optional<int> count) {
    const bool is_format = has_percent_format(entry);
    const bool doubles_apostrophes = take_doubled_apostrophes(entry, message);
    const Accelerator accelerator = accelerators_.take_from(message);
    MarkedText source = marked_message(message, is_format);
    if (count) {
      source = protect(source, Protection(true));
      const auto number = std::ranges::find_if(source, [](const Piece& piece) {
        return piece.kind == Piece::kProtected && stands_for_number(piece.text);
      });
      if (number != source.end()) number->example = std::to_string(*count);
    }
    document_.keep(keyword);
    const auto spell = [=, end = line_end_](MarkedText marked) {
      accelerator.put_into(marked);
      std::string text;
      for (const Piece& piece : marked) {
        text += is_format && piece.kind == Piece::kText ? replace_all(piece.text, "%", "%%")
                                                        : piece.text;
      }
      return po_strings(doubles_apostrophes ? replace_all(text, "'", "''") : text, end);
    };
    document_.add_gap(std::move(source), entry.line, spell);
  }

  std::string locale_;
  bool has_plurals_;
  bool has_header_;
  Accelerators accelerators_;
  FilledDocument& document_;
  std::string line_end_ = "\n";
  std::vector<PluralForm> forms_;
};

}  // namespace

void read_po_document(std::string_view bytes, const std::string& language,
                      FilledDocument& document) {
  std::vector<PoEntry> entries;
  PoReader reader(ByteStream(document.name(), bytes));
  for (PoEntry entry; reader.next(entry);) entries.push_back(std::move(entry));
  CatalogueReader catalogue(entries, language, document);
  for (const PoEntry& entry : entries) catalogue.add(entry);
}

}  // namespace onmt
