// A document as the input of `onmt translate`.
#pragma once

#include <memory>

#include "infer/jobs/line_blocks.h"
#include "onmt/infer/documents.h"

namespace onmt {

// Reads -src, or returns null if its format has a result for each line. Chooses the languages that
// the document declares, where `codec` needs some. Throws UserError, also for options that do not
// go with the format.
std::unique_ptr<Document> open_document(const JobOptions& job, const TranslateOptions& options,
                                        const DocumentOptions& documents, TextCodec& codec);

// Whether input that is read as text begins as XML, HTML, WebVTT or a catalogue does.
bool looks_like_document(std::string_view first_line);

// Parts whose "lines" are a document's passages, counted from 1. Their `sources` are empty strings.
class PassageBlocks final : public BlockSource {
 public:
  explicit PassageBlocks(const Document& document) : document_(document) {}

  std::vector<Part> next(const BlockShape& shape, const std::atomic<bool>& stop) override;
  std::string where(Side side, std::uint64_t line) const override;

 private:
  const Document& document_;
  std::size_t given_ = 0;
};

}  // namespace onmt
