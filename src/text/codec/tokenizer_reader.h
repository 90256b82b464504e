// The steps from which each model family's tokeniser is read.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "onmt/text/codec_contents.h"
#include "text/codec/model_folder.h"
#include "text/subword/spm_spec.h"

namespace onmt {

// Tables are padded to a multiple of at most this.
inline constexpr int kMostSpareRows = 128;

// How a SentencePiece model's ids become the model's.
enum class PieceIds {
  kOwn,      // as they are
  kFairseq,  // <s>, <pad>, </s> and <unk> come first, so each ordinary piece moves up by one
};

// Collects one vocabulary from a folder's files. Throws UserError, or Json::exception for a
// malformed tokenizer.json.
class TokenizerReader {
 public:
  TokenizerReader(const ModelFolder& folder, CodecKind kind);

  CodecContents& contents() { return contents_; }
  int size() const { return static_cast<int>(tokens_.size()); }
  // Parsed on first use.
  const Settings& tokenizer_json();

  // The bytes of a SentencePiece model.
  std::string sentencepiece_file(const std::string& name) const;
  // The model of tokenizer.json, with a piece for each of its tokens.
  SpmSpec pieces_of_tokenizer_json();

  // One of these three gives the ordinary tokens.
  void set_tokens(Tokens tokens) { tokens_ = std::move(tokens); }
  void set_token_ids(const Json& ids);
  // From the SentencePiece model `name`, or else from tokenizer.json; it becomes the segmenter.
  void read_pieces(const std::string& name, PieceIds layout);

  // The tokens that the folder adds, at the ids that it gives them.
  void read_added_tokens();
  // A special token that the family has by default. The folder's own id for it wins, and so does
  // the folder's own token for that id.
  void add_default_token(int id, const std::string& token);
  // The `additional_special_tokens` of the tokeniser's settings.
  Tokens listed_special_tokens() const;

  // Makes the vocabulary of both sides. `rows` is the embedding's size, or 0 if it is not known:
  // rows without a token get a filler.
  void finish_vocabulary(int rows);
  // After that: the id of the token that the settings give a role, such as "unk_token".
  TokenId special_id(Side side, const std::string& role, const std::string& usual);
  std::string special_name(const std::string& role, const std::string& usual) const;
  // After that too: all that a translation model's SpecialIds hold.
  void read_translation_ids();
  // And the model's target languages, if some of its tokens are tags of this Languages::pattern.
  void read_target_tags(std::string_view pattern);

 private:
  void add_token(const Json& id, const std::string& token, bool special, const std::string& file);
  bool keeps_space_before_added_tokens();
  void keep_whole(const std::string& token, bool special);

  const ModelFolder& folder_;
  std::optional<Settings> tokenizer_json_;
  Tokens tokens_;
  bool has_pieces_ = false;            // from read_pieces
  std::map<std::string, bool> whole_;  // whether each whole token is special
  CodecContents contents_;
};

// The stages of a section of tokenizer.json, which holds one or a sequence in `list`. Throws
// UserError for a stage that is not `supported`.
std::vector<Settings> tokenizer_stages(const Settings& tokenizer, const std::string& section,
                                       const std::string& list, const Words& supported);

// The tokenisers that TextCodec::from_hugging_face reads. `rows` is as for finish_vocabulary.
CodecContents read_marian_tokenizer(const ModelFolder& folder, Sided<int> rows);
CodecContents read_encoder_tokenizer(const ModelFolder& folder);

}  // namespace onmt
