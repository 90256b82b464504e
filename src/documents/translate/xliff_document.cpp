// XLIFF 1 and 2 as a document: each segment without a translation is a passage.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "documents/markup/pieces.h"
#include "documents/markup/syntax.h"
#include "documents/translate/filled_document.h"
#include "onmt/base/error.h"
#include "onmt/documents/placeholders.h"
#include "onmt/documents/xliff.h"
#include "onmt/text/languages.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

std::string raw_of(const XmlNode& node) {
  std::string raw;
  node.append_raw(raw);
  return raw;
}

std::string_view first_attribute(const XmlNode& node, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (!node.attribute(name).empty()) return node.attribute(name);
  }
  return {};
}

// What a code stands for in the original file. memoQ wraps a placeholder in <mq:rxt val="{0}"/>.
std::string original_markup(const XmlNode& code) {
  std::string markup =
      code.all_text().append(first_attribute(code, {"equiv-text", "disp", "equiv"}));
  const Tag tag = leading_tag(markup);
  for (const auto& [name, value] : tag.attributes) {
    if (!tag.name.starts_with("mq:rxt") || name != "val") continue;
    std::string original = plain_text(read_markup(value));
    if (!find_placeholders(original).empty()) return original;
  }
  return markup;
}

// <x> and <ph> are words, such as a user's name, unless they say that they are formatting.
Piece standalone_code(const XmlNode& code) {
  const std::string markup = original_markup(code);
  const std::string_view type = first_attribute(code, {"ctype", "subType", "type"});
  if (is_one_of(type, {"lb", "pb", "xlf:lb", "xlf:pb"}) || to_lower(markup).starts_with("<br")) {
    return {Piece::kPoint, "", raw_of(code)};
  }
  // Angular calls the ends of a tag START_LINK and CLOSE_LINK, or the like.
  const std::string_view id = code.attribute("id");
  const bool is_end = !type.empty() && (id.starts_with("START_") || id.starts_with("CLOSE_"));
  if (markup.starts_with('<') || type == "fmt" || is_end) {
    return {Piece::kPoint, "", raw_of(code), true};
  }
  const std::vector<Placeholder> inside = find_placeholders(markup);
  return {Piece::kProtected, "", raw_of(code),
          std::ranges::any_of(inside, &Placeholder::sequential)};
}

void append_inline(const XmlNode& parent, MarkedText& marked, TagPairs& pairs) {
  for (const XmlNode& node : parent.children) {
    const std::string_view name = node.local_name();
    const std::string key(first_attribute(node, {"rid", "startRef", "id", "i"}));
    if (node.is_text()) {
      append_lines(marked, node.text, LineBreaks::kGuess, false);
    } else if (is_one_of(name, {"bpt", "bx", "sc", "sm"})) {
      pairs.start({.bytes = raw_of(node)}, key);
    } else if (is_one_of(name, {"ept", "ex", "ec", "em"})) {
      pairs.end({.bytes = raw_of(node)}, key);
    } else if (is_one_of(name, {"x", "ph"})) {
      marked.push_back(standalone_code(node));
    } else if (is_one_of(name, {"it", "cp"}) || node.children.empty() ||
               is_tracked_deletion(node)) {
      marked.push_back({Piece::kPoint, "", raw_of(node), name == "it"});
    } else if (node.attribute("mtype") == "protected" || node.attribute("translate") == "no") {
      marked.push_back({Piece::kProtected, node.all_text(), raw_of(node)});
    } else {
      pairs.start({.bytes = node.raw}, "", true);
      append_inline(node, marked, pairs);
      pairs.end({.bytes = node.raw_end}, "", true);
    }
  }
}

// XLIFF 2 lets <sm translate="no"/> and its <em/> enclose what must stay.
MarkedText with_marked_spans_protected(MarkedText marked) {
  MarkedText joined;
  int depth = 0;
  for (Piece& piece : marked) {
    const Tag tag = piece.kind == Piece::kOpen ? leading_tag(piece.bytes) : Tag();
    if (depth == 0 && !tag.has("translate", "no")) {
      joined.push_back(std::move(piece));
      continue;
    }
    if (depth == 0) joined.push_back({Piece::kProtected});
    depth += piece.nesting();
    joined.back().text += piece.text;
    joined.back().bytes += write_markup({piece});
  }
  return joined;
}

// What is to change in one unit. Nodes are not added to its tree, since segments point into it.
class UnitWriter {
 public:
  UnitWriter(XliffUnit& unit, FilledDocument& document) : unit_(unit), document_(document) {}

  // False if there is nothing to translate.
  bool plan() {
    for (XliffSegment& segment : unit_.segments) {
      const bool is_empty = std::ranges::all_of(segment.source->children, [](const XmlNode& node) {
        return node.is_text() && is_blank(node.text);
      });
      const bool is_locked = segment.is_locked || segment.parent->attribute("translate") == "no";
      if (!is_empty && !is_locked && !segment.is_translated()) plan(segment);
    }
    return !fills_.empty() || !sources_.empty();
  }

  void write(const XmlNode& node) {
    const auto fill = fills_.find(&node);
    const auto copy = copies_.find(&node);
    const bool gains_content = fill != fills_.end() || copy != copies_.end();
    const bool is_short = gains_content && !node.is_text() && node.raw_end.empty();
    document_.keep(is_short ? node.raw.substr(0, node.raw.size() - 2) + ">" : node.raw);
    if (fill != fills_.end()) {
      add_gap(*fill->second);
    } else {
      write_children(node);
    }
    if (copy != copies_.end()) {
      for (const XmlNode* source : copy->second) write_translated(*source);
    }
    document_.keep(is_short ? fmt::format("</{}>", node.name) : node.raw_end);
  }

 private:
  void plan(XliffSegment& segment) {
    const bool is_mark = segment.source->local_name() == "mrk";
    XmlNode* target = segment.parent->child("target");
    const XmlNode* last_source = segment.parent->child("seg-source");
    if (last_source == nullptr) last_source = segment.source;
    if (unit_.version == 1 && target != nullptr)
      set_attribute(target->raw, "state", kStateOfMachine);
    if (unit_.version == 2 && segment.state == "initial") {
      set_attribute(segment.parent->raw, "state", "translated");
    }
    if (segment.target != nullptr) {
      fills_[segment.target] = segment.source;
      return;
    }
    sources_.insert(segment.source);
    if (target == nullptr) {
      new_targets_[last_source] = is_mark ? last_source : segment.source;
    } else if (std::ranges::any_of(unit_.segments, &XliffSegment::target)) {
      copies_[target].push_back(segment.source);
    } else if (!copies_.contains(target)) {
      target->children.clear();
      for (const XmlNode& child : last_source->children) copies_[target].push_back(&child);
    }
  }

  void add_gap(const XmlNode& source) {
    MarkedText marked;
    TagPairs pairs(marked);
    append_inline(source, marked, pairs);
    document_.add_gap(with_marked_spans_protected(std::move(marked)), source.line, write_markup);
  }

  void write_children(const XmlNode& node) {
    std::string_view indentation;
    for (const XmlNode& child : node.children) {
      write(child);
      if (const auto added = new_targets_.find(&child); added != new_targets_.end()) {
        write_new_target(*added->second, indentation);
      }
      indentation = child.is_text() && is_blank(child.raw) ? std::string_view(child.raw) : "";
    }
  }

  void write_new_target(const XmlNode& source, std::string_view indentation) {
    const std::string name = source.name.substr(0, source.name.find(':') + 1) + "target";
    std::string start = fmt::format("<{}>", name);
    if (unit_.version == 1) set_attribute(start, "state", kStateOfMachine);
    if (unit_.version == 2 && source.attribute("xml:space") == "preserve") {
      set_attribute(start, "xml:space", "preserve");
    }
    document_.keep(indentation);
    document_.keep(start);
    write_translated_content(source);
    document_.keep(fmt::format("</{}>", name));
  }

  // A copy of part of the source, with gaps for its segments.
  void write_translated(const XmlNode& source) {
    document_.keep(source.raw);
    write_translated_content(source);
    document_.keep(source.raw_end);
  }

  void write_translated_content(const XmlNode& source) {
    if (sources_.contains(&source)) return add_gap(source);
    for (const XmlNode& child : source.children) write_translated(child);
  }

  static constexpr const char* kStateOfMachine = "needs-review-translation";

  XliffUnit& unit_;
  FilledDocument& document_;
  std::map<const XmlNode*, const XmlNode*> fills_;        // a target that exists, and its source
  std::set<const XmlNode*> sources_;                      // of the segments that have none
  std::map<const XmlNode*, const XmlNode*> new_targets_;  // the node before one, and its source
  std::map<const XmlNode*, std::vector<const XmlNode*>> copies_;  // what a <target> gains
};

}  // namespace

void read_xliff_document(std::string_view bytes, const std::string& language,
                         FilledDocument& document) {
  bool lacks_language = false;
  XliffVisitor visitor;
  visitor.start_tag = [&](const XmlNode& element) {
    if (element.attribute("srcLang").empty() || !element.attribute("trgLang").empty()) return;
    lacks_language = !language_tag(language).empty();
    if (!lacks_language) document.warn(element.line, "XLIFF 2 needs a trgLang; -tgt_lang adds it");
  };
  visitor.between = [&](std::string_view raw) {
    std::string kept(raw);
    if (std::exchange(lacks_language, false))
      set_attribute(kept, "trgLang", language_tag(language));
    document.keep(kept);
  };
  visitor.unit = [&](XliffUnit& unit) {
    UnitWriter writer(unit, document);
    const bool is_header = unit.element.attribute("restype") == "x-gettext-domain-header";
    if (unit.translate && !is_header && writer.plan()) {
      const std::string& known = document.target_language();
      const std::string& target = unit.languages.target;
      if (!known.empty() && !target.empty() && !is_same_language(known, target) &&
          known != target) {
        throw UserError(fmt::format(
            "{}: line {} is to be translated into {}, and earlier units into {}; put each language "
            "in a file of its own",
            document.name(), unit.element.line, target, known));
      }
      document.set_languages(unit.languages.source, target);
    }
    writer.write(unit.element);
  };
  read_xliff(ByteStream(document.name(), bytes), visitor);
}

}  // namespace onmt
