// Streams the units of an XLIFF 1 or 2 file, and finds their segments.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/documents/xml_reader.h"
#include "onmt/text/text_options.h"

namespace onmt {

// The pointers lead into the unit's tree, and adding a child to a node invalidates those to its
// other children.
struct XliffSegment {
  // <trans-unit> in version 1, and <segment> in version 2.
  XmlNode* parent = nullptr;
  // <source> and <target>, or the <mrk mtype="seg"> inside <seg-source> and <target> that have the
  // same mid. The target is null if there is none.
  XmlNode* source = nullptr;
  XmlNode* target = nullptr;
  // The state of the <target> in version 1, and of the <segment> in version 2; may be empty.
  std::string state;
  // By a mark of Trados, memoQ or Phrase. Its translation is valid, but none may be added.
  bool is_locked = false;

  // Whether the target holds something, and the state does not call for its translation.
  bool is_translated() const;
};

struct XliffUnit {
  XmlNode& element;              // <trans-unit> or <unit>
  int version = 1;               // 1 or 2
  Sided<std::string> languages;  // those of the file; may be empty
  bool translate = true;         // false under translate="no", here or further out
  std::vector<XliffSegment> segments;
};

struct XliffVisitor {
  std::function<void(XliffUnit&)> unit;
  // Optional, as in XmlVisitor.
  std::function<void(std::string_view raw)> between;
  // Optional. Sees each start tag outside the units. That tag begins the next call of `between`.
  std::function<void(const XmlNode& element)> start_tag;
};

// Whether an element holds text that was deleted in Trados or memoQ while changes were tracked.
bool is_tracked_deletion(const XmlNode& element);

// Throws UserError as read_xml does, and for a file that is not XLIFF.
void read_xliff(ByteStream stream, const XliffVisitor& visitor);

}  // namespace onmt
