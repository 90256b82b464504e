#include "onmt/base/error.h"
#include "onmt/text/codec.h"

namespace onmt {

TextCodec TextCodec::from_hugging_face(const std::string& folder) {
  throw UserError(folder + ": Hugging Face tokenisers are not supported");
}

}  // namespace onmt
