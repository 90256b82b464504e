// Translates a document with a Translator, by `submit` or by `translate`:
//
//   const auto document = read_document(bytes, "app.po", InputFormat::kAuto, "de");
//   order.protection = Protection(true);
//   std::vector<MarkedText> passages;
//   for (Translation& line : translator.submit(source_lines(*document), order).get())
//     passages.push_back(line.alternatives.at(0).marked);  // a line that failed has none
//   const std::string filled = document->write(passages);
#pragma once

#include <string>
#include <vector>

#include "onmt/documents/document.h"
#include "onmt/infer/translator.h"

namespace onmt {

// What `onmt translate` keeps as it is. Fields are named after their options.
struct DocumentOptions {
  InputFormat input_format = InputFormat::kAuto;
  bool protect = false;
  Words protect_pattern;
  std::string glossary;

  void declare(OptionTable& table);
  // `input_format`, or what the name of -src says, if the file has that format's syntax.
  InputFormat format_of(const JobOptions& job) const;
  // With these options' protection and glossary, whose languages are those of `codec`, or else of
  // `document`. Throws UserError.
  TranslationOrder order(TranslateOptions options, const TextCodec& codec,
                         const Document* document = nullptr) const;
};

// As run_translate, which takes plain text and protects nothing.
void run_translate(InferenceModel model, const JobOptions& job, TranslateOptions options,
                   const DocumentOptions& documents);

// One for each passage.
std::vector<SourceLine> source_lines(const Document& document);

}  // namespace onmt
