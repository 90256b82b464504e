// Streams the units of an XLIFF 1 or 2 file, and finds their segments.
#include "onmt/documents/xliff.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "onmt/base/error.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

void find_segment_marks(XmlNode* node, std::vector<XmlNode*>& marks) {
  if (node == nullptr) return;
  for (XmlNode& child : node->children) {
    if (child.local_name() == "mrk" && child.attribute("mtype") == "seg") {
      marks.push_back(&child);
    } else {
      find_segment_marks(&child, marks);
    }
  }
}

bool has_lock(const XmlNode& element) {
  return std::ranges::any_of(std::array{"locked", "mq:locked", "m:locked"}, [&](const char* name) {
    return element.attribute(name) == "true" || element.attribute(name) == "locked";
  });
}

// Trados describes a unit's segments in <sdl:seg-defs>.
std::set<std::string_view> locked_segment_ids(const XmlNode& unit) {
  std::set<std::string_view> ids;
  const XmlNode* definitions = unit.child("seg-defs");
  if (definitions == nullptr) return ids;
  for (const XmlNode& segment : definitions->children) {
    if (has_lock(segment)) ids.insert(segment.attribute("id"));
  }
  return ids;
}

std::vector<XliffSegment> segments_of_version_1(XmlNode& unit) {
  XmlNode* source = unit.child("source");
  XmlNode* target = unit.child("target");
  const std::string state(target == nullptr ? "" : target->attribute("state"));
  Sided<std::vector<XmlNode*>> marks;
  find_segment_marks(unit.child("seg-source"), marks.source);
  find_segment_marks(target, marks.target);
  const bool translated_whole =
      target != nullptr && marks.target.empty() && !is_blank(target->all_text());
  if (marks.source.empty() || translated_whole) {
    if (source == nullptr) return {};
    return {{&unit, source, target, state, has_lock(unit)}};
  }
  std::map<std::string_view, XmlNode*> targets;
  for (XmlNode* mark : marks.target) targets.emplace(mark->attribute("mid"), mark);
  std::vector<XliffSegment> segments;
  segments.reserve(marks.source.size());
  const std::set<std::string_view> locked = locked_segment_ids(unit);
  for (XmlNode* mark : marks.source) {
    const std::string_view id = mark->attribute("mid");
    segments.push_back({&unit, mark, targets[id], state, has_lock(unit) || locked.contains(id)});
  }
  return segments;
}

std::vector<XliffSegment> segments_of_version_2(XmlNode& unit) {
  std::vector<XliffSegment> segments;
  for (XmlNode& child : unit.children) {
    if (child.local_name() != "segment" || child.child("source") == nullptr) continue;
    segments.push_back({&child, child.child("source"), child.child("target"),
                        std::string(child.attribute("state"))});
  }
  return segments;
}

XliffUnit xliff_unit(XmlNode& element, XmlAncestors ancestors) {
  XliffUnit unit{.element = element, .version = element.local_name() == "unit" ? 2 : 1};
  const auto inherit = [&](const XmlNode& node) {
    const std::string_view translate = node.attribute("translate");
    if (!translate.empty()) unit.translate = translate != "no";
    if (unit.version == 1 && node.local_name() == "file") {
      unit.languages.source = node.attribute("source-language");
      unit.languages.target = node.attribute("target-language");
    } else if (unit.version == 2 && node.local_name() == "xliff") {
      unit.languages.source = node.attribute("srcLang");
      unit.languages.target = node.attribute("trgLang");
    }
  };
  std::ranges::for_each(ancestors, inherit);
  inherit(element);
  unit.segments =
      unit.version == 1 ? segments_of_version_1(element) : segments_of_version_2(element);
  return unit;
}

}  // namespace

bool XliffSegment::is_translated() const {
  if (target == nullptr || state == "new" || state == "needs-translation") return false;
  // Some extractors start each target as a copy of its source.
  if (state == "initial" && target->all_text() == source->all_text()) return false;
  return std::ranges::any_of(target->children, [](const XmlNode& node) {
    return !node.is_text() || !is_blank(node.text);
  });
}

bool is_tracked_deletion(const XmlNode& element) {
  return element.attribute("mtype") == "x-sdl-deleted" || element.attribute("mq:tctype") == "del";
}

void read_xliff(ByteStream stream, const XliffVisitor& visitor) {
  const std::string path = stream.name();
  const auto is_unit = [&](const XmlNode& element, XmlAncestors ancestors) {
    const std::string_view name = element.local_name();
    if (ancestors.empty() && name != "xliff") {
      throw UserError(fmt::format("{}: line {} starts with <{}>, so the file is not XLIFF", path,
                                  element.line, element.name));
    }
    const std::string_view parent = ancestors.empty() ? "" : ancestors.back().local_name();
    if (name == "trans-unit" || (name == "unit" && (parent == "file" || parent == "group"))) {
      return true;
    }
    if (visitor.start_tag) visitor.start_tag(element);
    return false;
  };
  const auto take_unit = [&](XmlNode& element, XmlAncestors ancestors) {
    XliffUnit unit = xliff_unit(element, ancestors);
    visitor.unit(unit);
  };
  read_xml(std::move(stream), {is_unit, take_unit, visitor.between});
}

}  // namespace onmt
