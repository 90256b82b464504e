// A file in memory, as the passages to translate and the means to put their translations back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/documents/marked_text.h"

namespace onmt {

// In the order of kInputFormatNames. Each line of kText or kMarkup stands alone; kHtml is a whole
// page, fragment or XML file, whose tags and sentences may span lines.
enum class InputFormat : std::uint8_t { kAuto, kText, kMarkup, kXliff, kPo, kSrt, kHtml };
inline const std::vector<std::string> kInputFormatNames = {"auto", "text", "markup", "xliff",
                                                           "po",   "srt",  "html"};

// By the extension of a file's name; kText if that is none of document_extensions.
InputFormat input_format_of(std::string_view path);
// With their dots, in lower case.
std::vector<std::string> document_extensions();

inline constexpr std::size_t kMaxDocumentBytes = std::size_t{64} << 20;

struct Passage {
  MarkedText text;
  std::uint64_t line = 0;  // where it starts, from 1
};

class Document {
 public:
  virtual ~Document() = default;

  // For messages.
  const std::string& name() const { return name_; }
  // The passages that have no translation yet, and are not locked.
  const std::vector<Passage>& passages() const { return passages_; }
  // The languages that the file declares, or empty.
  const std::string& source_language() const { return source_language_; }
  const std::string& target_language() const { return target_language_; }
  // Warnings for the user, each with the file's name and line.
  const std::vector<std::string>& warnings() const { return warnings_; }

  // The file with a translation for each passage, and no other byte changed than the format needs.
  virtual std::string write(std::span<const MarkedText> translations) const = 0;

 protected:
  std::string name_;
  std::vector<Passage> passages_;
  std::string source_language_, target_language_;
  std::vector<std::string> warnings_;
};

// `bytes` are the file's own, not compressed. kAuto goes by `name`. `target_language` is a code, or
// empty; it completes a file that declares none. Throws UserError, with the name and the line.
std::unique_ptr<Document> read_document(std::string_view bytes, std::string name,
                                        InputFormat format,
                                        const std::string& target_language = "");

}  // namespace onmt
