// Translates a document with a Translator, by `submit` or by `translate`:
//
//   const auto document = read_document(bytes, "app.po", InputFormat::kAuto, "de");
//   order.protection = Protection(true);
//   PendingTranslation pending = translator.submit(source_lines(*document), order);
//   const TranslatedDocument result = fill_document(*document, pending.get());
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
  // `input_format`, or what the name of -src says.
  InputFormat format_of(const JobOptions& job) const;
  // With these options' protection and glossary. Throws UserError.
  TranslationOrder order(TranslateOptions options, const TextCodec& codec) const;
};

// As run_translate, which takes plain text and protects nothing.
void run_translate(InferenceModel model, const JobOptions& job, TranslateOptions options,
                   const DocumentOptions& documents);

// One for each passage.
std::vector<SourceLine> source_lines(const Document& document);

// Messages begin with "NAME, line N: ", and may quote the text.
struct TranslatedDocument {
  std::string bytes;    // empty after a failure
  std::string failure;  // of the first passage that failed
  std::vector<std::string> warnings;
};

// `translations` are those of source_lines, in their order.
TranslatedDocument fill_document(const Document& document, std::vector<Translation> translations);

}  // namespace onmt
