// Chooses a document's format, decodes it, and fills its gaps.
#include "onmt/documents/document.h"

#include <fmt/core.h>
#include <unicode/locid.h>

#include <algorithm>

#include "documents/markup/cursor.h"
#include "documents/markup/syntax.h"
#include "documents/translate/filled_document.h"
#include "onmt/base/error.h"
#include "onmt/text/byte_stream.h"
#include "onmt/text/text_decoder.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

using enum InputFormat;

constexpr std::pair<std::string_view, InputFormat> kExtensions[] = {
    {".txt", kText},      {".xlf", kXliff},    {".xliff", kXliff}, {".sdlxliff", kXliff},
    {".mqxliff", kXliff}, {".mxliff", kXliff}, {".po", kPo},       {".pot", kPo},
    {".srt", kSrt},       {".vtt", kSrt},      {".html", kHtml},   {".htm", kHtml},
    {".xhtml", kHtml},    {".xml", kHtml}};

// The name in <?xml encoding="..."?> or <meta charset="...">, as a view into `text`.
std::string_view page_encoding(std::string_view text) {
  constexpr std::size_t kHeadBytes = 1024;
  const std::string_view head = text.substr(0, kHeadBytes);
  const std::string lower = ascii_lower(head);
  const bool is_xml = lower.starts_with("<?xml") && lower.find("encoding") < lower.find('>');
  const std::string_view key = is_xml ? "encoding" : "charset";
  const std::size_t at = lower.find(key, is_xml ? 0 : lower.find("<meta"));
  if (at == std::string::npos) return {};
  TextCursor cursor{head, at + key.size()};
  cursor.skip_spaces();
  if (!cursor.take("=")) return {};
  cursor.take_while([](char byte) { return byte == ' ' || byte == '"' || byte == '\''; });
  return cursor.take_while([](char byte) { return is_word_byte(byte) || byte == '-'; });
}

// A declaration that can be read as ASCII is not in UTF-16, whatever it says.
std::string readable_page_encoding(std::string_view head) {
  const std::string name = to_lower(page_encoding(head));
  return name.starts_with("utf-16") ? "" : name;
}

// The file as UTF-8. A byte-order mark goes to the document, since players and browsers need it.
std::string decoded(std::string_view bytes, bool is_page, FilledDocument& document) {
  TextDecoder decoder(bytes, document.name(), is_page ? readable_page_encoding : nullptr);
  if (decoder.mark_bytes() > 0) document.keep(kUtf8ByteOrderMark);
  std::string text;
  decoder.decode(bytes, true, text);
  const std::size_t bad = std::min(find_invalid_utf8(text), text.find('\0'));
  if (bad != std::string::npos) {
    throw UserError(fmt::format(
        "{}: line {} is not UTF-8; convert the file, as with `iconv -f {} -t UTF-8`",
        document.name(), std::ranges::count(std::string_view(text).substr(0, bad), '\n') + 1,
        text[bad] == '\0' ? "UTF-16LE" : "WINDOWS-1252"));
  }
  const std::string_view declared = is_page ? page_encoding(text) : "";
  if (!declared.empty() && to_lower(declared) != "utf-8") {
    text.replace(declared.data() - text.data(), declared.size(), "UTF-8");
  }
  return text;
}

void read_lines(std::string_view text, bool as_markup, FilledDocument& document) {
  for (std::uint64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = pop_line(text);
    const std::string_view content = trim_end(line);
    if (!content.empty() && as_markup) {
      document.add_gap(read_markup(content), number, write_markup);
    } else if (!content.empty()) {
      document.add_gap({{Piece::kText, std::string(content)}}, number, plain_text);
    }
    document.keep(line.substr(content.size()));
  }
}

// The name of the first element; empty if there is none near the start.
std::string root_element(std::string_view text) {
  constexpr std::size_t kHeadBytes = 16 << 10;
  for (const Piece& piece : read_markup(repair_utf8(text.substr(0, kHeadBytes)))) {
    const std::string_view name = leading_tag(piece.bytes).name;
    if (!name.empty()) return std::string(name.substr(name.find(':') + 1));
  }
  return "";
}

// Many formats are saved as .xml, and a page's rules would ruin them.
void read_xml_or_html(std::string_view text, const std::string& language,
                      FilledDocument& document) {
  const std::string root = root_element(text);
  if (root == "xliff") return read_xliff_document(text, language, document);
  if (root == "resources") return read_android_strings(text, document);
  if (root == "tmx" || root == "martif" || root == "tbx" || root == "TS") {
    throw UserError(
        fmt::format("{} starts with <{}>, so it has several languages, and translating all its "
                    "text would replace them; convert it to XLIFF or PO",
                    document.name(), root));
  }
  read_page(text, language, document);
}

}  // namespace

InputFormat input_format_of(std::string_view path) {
  const std::string name = to_lower(path);
  for (const auto& [extension, format] : kExtensions) {
    if (without_compression_extension(name).ends_with(extension)) return format;
  }
  return kText;
}

std::vector<std::string> document_extensions() {
  std::vector<std::string> extensions;
  for (const auto& [extension, format] : kExtensions) extensions.emplace_back(extension);
  return extensions;
}

std::unique_ptr<Document> read_document(std::string_view bytes, std::string name,
                                        InputFormat format, const std::string& target_language) {
  if (bytes.size() > kMaxDocumentBytes) {
    throw UserError(fmt::format("{} is longer than the limit of {} MiB for a document; divide it",
                                name, kMaxDocumentBytes >> 20));
  }
  if (format == kAuto) format = input_format_of(name);
  auto document = std::make_unique<FilledDocument>(std::move(name));
  if (format == kXliff) {
    read_xliff_document(bytes, target_language, *document);
  } else if (format == kPo) {
    read_po_document(bytes, target_language, *document);
  } else if (format == kSrt) {
    read_subtitles(decoded(bytes, false, *document), *document);
  } else if (format == kHtml) {
    read_xml_or_html(decoded(bytes, true, *document), target_language, *document);
  } else {
    read_lines(decoded(bytes, false, *document), format == kMarkup, *document);
  }
  return document;
}

std::string language_tag(const std::string& code) {
  // mBART has codes like "es_XX".
  icu::Locale locale = icu::Locale::createCanonical(replace_all(code, "_XX", "").c_str());
  UErrorCode status = U_ZERO_ERROR;
  if (*locale.getCountry() == '\0') locale.minimizeSubtags(status);
  const auto tag = locale.toLanguageTag<std::string>(status);
  return U_FAILURE(status) != 0 || code.empty() || tag.starts_with("und") ? "" : tag;
}

std::string_view pop_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size()) + 1);
  text.remove_prefix(line.size());
  return line;
}

void FilledDocument::add_gap(MarkedText source, std::uint64_t line, Spelling spell) {
  passages_.push_back({std::move(source), line});
  gaps_.push_back({kept_.size(), 1, [spell = std::move(spell)](std::span<const MarkedText> one) {
                     return spell(one.front());
                   }});
}

void FilledDocument::add_gap(std::vector<Passage> passages, JointSpelling spell) {
  gaps_.push_back({kept_.size(), passages.size(), std::move(spell)});
  std::ranges::move(passages, std::back_inserter(passages_));
}

void FilledDocument::warn(std::uint64_t line, std::string_view text) {
  warnings_.push_back(fmt::format("{}, line {}: {}", name_, line, text));
}

void FilledDocument::set_languages(std::string_view source, std::string_view target) {
  if (!source.empty()) source_language_ = source;
  if (!target.empty()) target_language_ = target;
}

std::string FilledDocument::write(std::span<const MarkedText> translations) const {
  require(translations.size() == passages_.size(),
          "a document needs one translation for each passage");
  std::string bytes;
  std::size_t done = 0;
  for (const Gap& gap : gaps_) {
    bytes.append(kept_, done, gap.offset - done) += gap.spell(translations.first(gap.passages));
    translations = translations.subspan(gap.passages);
    done = gap.offset;
  }
  return bytes.append(kept_, done);
}

}  // namespace onmt
