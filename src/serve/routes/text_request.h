// Translates the plain text, HTML or file of a request to LibreTranslate's routes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/infer/documents.h"
#include "serve/routes/route.h"

namespace onmt {

// The translations of one text or file.
struct TextResult {
  Words ranks;  // the best first
  Words warnings;
};

// Its functions throw HttpError, or UserError for a document that cannot be read.
class TextRequest {
 public:
  // Chooses a model by the fields "source" and "target", and reads "protect" and "glossary".
  TextRequest(const RouteCall& call, InputFormat format, int alternatives);

  // As /languages has them.
  const std::string& source_code() const { return codes_.source; }
  const std::string& target_code() const { return codes_.target; }

  // Line breaks and the white space around lines stay as they are.
  std::vector<TextResult> plain(const std::vector<std::string_view>& texts) const;
  std::vector<TextResult> html(const std::vector<std::string_view>& texts) const;
  TextResult file(std::string_view bytes, const std::string& name) const;

 private:
  std::vector<TextResult> documents(const std::vector<std::unique_ptr<Document>>& documents) const;

  const RouteCall& call_;
  Sided<std::string> codes_;
  std::string target_language_;      // the model's own code; empty if it records none
  std::optional<ModelLease> lease_;  // none if both languages are the same
  TranslationOrder order_;
};

}  // namespace onmt
