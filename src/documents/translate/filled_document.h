// A document as its own bytes, with a gap for the translations of its passages.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/documents/document.h"

namespace onmt {

// A format's reader goes through the file, and calls `keep` and `add_gap` in turn.
class FilledDocument final : public Document {
 public:
  using Spelling = std::function<std::string(const MarkedText&)>;
  using JointSpelling = std::function<std::string(std::span<const MarkedText>)>;

  explicit FilledDocument(std::string name) { name_ = std::move(name); }

  void keep(std::string_view bytes) { kept_ += bytes; }
  // `spell` writes the passage's translation in the format.
  void add_gap(MarkedText source, std::uint64_t line, Spelling spell);
  // One gap for several passages, such as a sentence and the titles of its links.
  void add_gap(std::vector<Passage> passages, JointSpelling spell);
  void warn(std::uint64_t line, std::string_view text);
  // Empty codes change nothing.
  void set_languages(std::string_view source, std::string_view target);

  std::string write(std::span<const MarkedText> translations) const override;

 private:
  struct Gap {
    std::size_t offset;  // in `kept_`
    std::size_t passages;
    JointSpelling spell;
  };

  std::string kept_;
  std::vector<Gap> gaps_;  // in the order of their passages
};

// Each takes the file's bytes. `language` is that of the translation, and may be empty.
void read_xliff_document(std::string_view bytes, const std::string& language,
                         FilledDocument& document);
void read_po_document(std::string_view bytes, const std::string& language,
                      FilledDocument& document);
// These take UTF-8 without a byte-order mark.
void read_page(std::string_view text, const std::string& language, FilledDocument& document);
void read_android_strings(std::string_view text, FilledDocument& document);
void read_subtitles(std::string_view text, FilledDocument& document);

// A model's code as documents write it: "de" for "deu_Latn", and "pt-BR" for "pt_BR".
std::string language_tag(const std::string& code);

// Removes and returns the first line, with its line end.
std::string_view pop_line(std::string_view& text);

}  // namespace onmt
