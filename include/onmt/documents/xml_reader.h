// Streams an XML file as a series of records, each a small tree.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onmt/text/byte_stream.h"

namespace onmt {

inline constexpr std::size_t kMaxXmlRecordBytes = std::size_t{4} << 20;
inline constexpr std::size_t kMaxXmlRecordNodes = 100'000;
inline constexpr std::size_t kMaxXmlDepth = 100;

// An element, or everything between two tags: text, CDATA sections and comments. All is UTF-8.
struct XmlNode {
  std::string name;  // with its prefix; empty for text
  std::vector<std::pair<std::string, std::string>> attributes;
  std::vector<XmlNode> children;
  std::string text;        // of a text node, with its references resolved
  std::uint64_t line = 0;  // where an element starts
  // Only where XmlVisitor::between is set. The start tag, or the text, as it was written; and the
  // end tag, which <empty/> lacks.
  std::string raw;
  std::string raw_end;

  bool is_text() const { return name.empty(); }
  std::string_view local_name() const;
  // The attribute's value; empty if it is absent.
  std::string_view attribute(std::string_view attribute_name) const;
  // The first child of that local name, or null.
  XmlNode* child(std::string_view child_name);
  const XmlNode* child(std::string_view child_name) const;
  // The text of this node and of all below it.
  std::string all_text() const;
  // Appends the `raw` and `raw_end` of this node and of all below it.
  void append_raw(std::string& out) const;
};

// The elements around one, from the root down. They have no children.
using XmlAncestors = std::span<const XmlNode>;

struct XmlVisitor {
  // Sees each start tag outside the records, and says whether that element is a record.
  std::function<bool(const XmlNode& element, XmlAncestors)> is_record;
  // Gets a record after its end tag.
  std::function<void(XmlNode& element, XmlAncestors)> record;
  // Optional. Gets all that is outside the records, as it was written, so that with `append_raw`
  // the file can be written again. A declared encoding becomes UTF-8, and entities are expanded.
  std::function<void(std::string_view raw)> between;
};

// Reads `stream` in the encoding that it declares, and never opens another file:
// a DTD is ignored, and the use of an external entity is refused. References to control
// characters, such as &#x1F;, are accepted, since translation tools write them although XML forbids
// it. Throws UserError, with the line, for any other fault and for a record past the limits above.
void read_xml(ByteStream stream, const XmlVisitor& visitor);

}  // namespace onmt
