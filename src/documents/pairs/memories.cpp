// The pairs of TMX, XLIFF and PO files.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "documents/pairs/pair_sink.h"
#include "documents/translate/plural_forms.h"
#include "onmt/documents/po_reader.h"
#include "onmt/documents/xliff.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// These hold the original document's markup, or stand for it.
bool is_inline_code(std::string_view name) {
  constexpr std::string_view kCodes[] = {"bpt", "ept", "it", "ph", "ut", "x",
                                         "bx",  "ex",  "sc", "ec", "sm", "em"};
  return std::ranges::count(kCodes, name) > 0;
}

bool is_line_break_code(const XmlNode& code) {
  const std::string markup = code.all_text();
  return code.attribute("type") == "lb" || code.attribute("ctype") == "lb" ||
         code.attribute("subType") == "xlf:lb" || markup.starts_with("<br") ||
         markup.starts_with("<BR");
}

// XLIFF 2 writes a character that XML forbids as <cp hex="001F"/>.
char32_t code_point(const XmlNode& element) {
  const std::string_view hex = element.attribute("hex");
  std::uint32_t code = kReplacementCharacter;
  std::from_chars(hex.begin(), hex.end(), code, 16);
  return code > 0x10FFFF || (code >= 0xD800 && code < 0xE000) ? kReplacementCharacter : code;
}

void append_segment_text(const XmlNode& element, std::string& text) {
  for (const XmlNode& node : element.children) {
    if (node.is_text()) {
      text += node.text;
    } else if (node.local_name() == "cp") {
      append_utf8(text, code_point(node));
    } else if (!is_inline_code(node.local_name())) {
      if (!is_tracked_deletion(node)) append_segment_text(node, text);
    } else if (is_line_break_code(node)) {
      text += ' ';
    }
  }
}

std::string segment_text(const XmlNode* element) {
  std::string text;
  if (element != nullptr) append_segment_text(*element, text);
  return text;
}

// TMX 1.1 has no prefix.
std::string_view language_attribute(const XmlNode& element) {
  const std::string_view language = element.attribute("xml:lang");
  return trim(language.empty() ? element.attribute("lang") : language);
}

void add_in_direction(PairSink& sink, Sided<std::size_t> places, Sided<std::string> text,
                      std::uint64_t line) {
  if (places.source == 1) std::swap(text.source, text.target);
  sink.add(std::move(text), line);
}

void add_xliff_unit(const XliffUnit& unit, PairSink& sink) {
  if (unit.element.attribute("restype") == "x-gettext-domain-header") return;
  Sided<std::string> languages = unit.languages;
  const XmlNode* target = unit.element.child("target");
  if (languages.target.empty() && target != nullptr) languages.target = language_attribute(*target);
  const PairSink::Places places = sink.choose_direction(languages);
  PairFileSummary& summary = sink.summary();
  for (const XliffSegment& segment : unit.segments) {
    if (!unit.translate) {
      ++summary.locked;
    } else if (places && segment.is_translated()) {
      add_in_direction(sink, *places, {segment_text(segment.source), segment_text(segment.target)},
                       segment.source->line);
    } else {
      ++(places && !is_blank(segment_text(segment.target)) ? summary.unfinished
                                                           : summary.incomplete);
    }
  }
}

// The place of the singular among the forms. Arabic's first form is for zero.
std::size_t singular_form(std::string_view field) {
  const std::vector<PluralForm> forms = plural_forms(field);
  const auto singular = std::ranges::find_if(forms, &PluralForm::is_singular);
  return singular == forms.end() ? 0 : singular - forms.begin();
}

}  // namespace

void read_tmx_pairs(ByteStream stream, PairSink& sink) {
  std::string usual_source;
  const auto is_unit = [&](const XmlNode& element, XmlAncestors ancestors) {
    if (ancestors.empty() && element.local_name() != "tmx") {
      sink.refuse(element.line,
                  fmt::format("starts with <{}>, so the file is not TMX", element.name));
    }
    if (element.local_name() == "header" && element.attribute("srclang") != "*all*") {
      usual_source = trim(element.attribute("srclang"));
    }
    return element.local_name() == "tu";
  };
  Words languages;
  std::vector<const XmlNode*> segments;
  const auto add_unit = [&](const XmlNode& unit, XmlAncestors /*ancestors*/) {
    languages.clear();
    segments.clear();
    for (const XmlNode& variant : unit.children) {
      if (variant.local_name() != "tuv") continue;
      languages.emplace_back(language_attribute(variant));
      if (languages.back().empty()) sink.refuse(variant.line, "has a <tuv> without xml:lang");
      segments.push_back(variant.child("seg"));
    }
    if (const PairSink::Places places = sink.choose(languages, usual_source)) {
      sink.add({segment_text(segments[places->source]), segment_text(segments[places->target])},
               unit.line);
    } else {
      ++sink.summary().incomplete;
    }
  };
  read_xml(std::move(stream), {is_unit, add_unit});
}

void read_xliff_pairs(ByteStream stream, PairSink& sink) {
  read_xliff(std::move(stream), {[&](const XliffUnit& unit) { add_xliff_unit(unit, sink); }});
}

void read_po_pairs(ByteStream stream, PairSink& sink) {
  PoReader reader(std::move(stream));
  Sided<std::string> languages;
  std::size_t singular = 0;
  for (PoEntry entry; reader.next(entry);) {
    if (!entry.is_message) continue;
    if (entry.is_header()) {
      languages.source = entry.field("X-Source-Language");
      languages.target = entry.field(entry.field("Language").empty() ? "X-Language" : "Language");
      singular = singular_form(entry.field("Plural-Forms"));
      continue;
    }
    const PairSink::Places places = sink.choose_direction(languages);
    const Words& forms = entry.translations;
    if (!places || std::ranges::all_of(forms, is_blank)) {
      ++sink.summary().incomplete;
    } else if (entry.has_flag("fuzzy")) {
      ++sink.summary().unfinished;
    } else {
      for (std::size_t form = 0; form < forms.size(); ++form) {
        const bool is_plural = entry.plural && form != singular;
        add_in_direction(sink, *places, {is_plural ? *entry.plural : entry.id, forms[form]},
                         entry.line);
      }
    }
  }
}

}  // namespace onmt
