// The keyboard accelerators of a catalogue's menus and buttons: "_File" in GTK, "E&xit" in Qt.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>

#include "onmt/documents/marked_text.h"
#include "onmt/documents/po_reader.h"

namespace onmt {

struct Accelerator {
  char mark = 0;  // '_' or '&'; 0 if the message has none
  char32_t key = 0;

  // Marks the key in a translation, or another letter if it lacks the key. Chinese, Japanese and
  // Korean get the key in brackets. The mark is doubled where it is text.
  void put_into(MarkedText& translation) const;
};

// Tells accelerators from names like "off_t", by what the whole catalogue looks like.
class Accelerators {
 public:
  explicit Accelerators(std::span<const PoEntry> entries);

  // Leaves `message` as a reader sees it.
  Accelerator take_from(std::string& message) const;

 private:
  std::string marks_;                         // those that the catalogue uses
  std::set<std::string, std::less<>> words_;  // of all its messages, in lower case
};

}  // namespace onmt
