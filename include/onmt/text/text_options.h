// Options for transforms, subword models and vocabularies.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "onmt/base/options.h"

namespace onmt {

enum class Side { kSource, kTarget };

// A value for each side of a sentence pair.
template <typename T>
struct Sided {
  T source{};
  T target{};

  T& operator[](Side side) { return side == Side::kSource ? source : target; }
  const T& operator[](Side side) const { return side == Side::kSource ? source : target; }
  bool operator==(const Sided&) const = default;
};

inline constexpr Side kSides[] = {Side::kSource, Side::kTarget};

// "src_NAME" or "tgt_NAME".
std::string side_option(Side side, const std::string& name);
// "source" or "target".
std::string side_name(Side side);

// Of the transforms `clean` and `normalize`, with OpenNMT-py's names.
struct TransformSettings {
  bool src_eq_tgt = true;
  bool same_char = true;
  bool same_word = true;
  Words scripts_ok{"Latin", "Common"};
  Words scripts_nok;
  double src_tgt_ratio = 2;
  double avg_tok_min = 3;
  double avg_tok_max = 20;
  Words langid;

  bool penn = true;
  bool norm_quote_commas = true;
  bool norm_numbers = true;
  bool pre_replace_unicode_punct = false;
  bool post_remove_control_chars = false;

  void declare(OptionTable& table);
  // Each option's name, and the transform that reads it.
  static std::map<std::string, std::string> readers();
  bool operator==(const TransformSettings&) const = default;
};

// What one corpus may choose for itself.
struct CorpusTransforms {
  Words names;                // in the order applied
  Sided<std::string> prefix;  // space-separated tokens
  Sided<std::string> suffix;
  Sided<std::string> language;  // -src_lang and -tgt_lang; see onmt/text/languages.h
  TransformSettings settings;

  bool operator==(const CorpusTransforms&) const = default;
};

// Throws UserError, naming `where`, for a transform that is unknown or that this program lacks.
void check_transform_names(const Words& names, const std::string& where);

enum class SubwordType { kNone, kSentencePiece, kBpe };

struct SubwordOptions {
  std::string model;  // path
  int nbest = 1;
  double alpha = 0;
  std::string vocab;  // path
  int vocab_threshold = 0;
  SubwordType type = SubwordType::kNone;
  std::string onmttok_kwargs = "{'mode': 'none'}";
};

// What a source line is normalised to before anything else.
enum class UnicodeForm { kAuto, kKeep, kNfc, kNfd };

// The shares of the training pairs that are rewritten for each lesson.
struct LessonOptions {
  double capitals = 0;
  double copying = 0;
  double terms = 0;
};

// The transforms and their settings, for build-vocab, train, translate and score.
struct TextOptions {
  CorpusTransforms transforms;  // -transforms, -src_prefix, ...
  Sided<SubwordOptions> subwords;
  Sided<int> seq_length{192, 192};
  double switchout_temperature = 1;
  double tokendrop_temperature = 1;
  double tokenmask_temperature = 1;
  double upper_corpus_ratio = 0.01;
  UnicodeForm source_form = UnicodeForm::kAuto;  // see TextRecipe::source_form
  LessonOptions lessons;

  void declare(OptionTable& table);
};

// The text options that the user chose in `table`, for TextCodec::overridden.
OptionValues given_text_options(const OptionTable& table);

enum class LearnedSubwords { kBpe, kUnigram };

// Where train's vocabularies come from: files, or a SentencePiece model.
struct VocabularyOptions {
  Sided<std::string> path;  // -src_vocab, -tgt_vocab
  bool share_vocab = false;
  Sided<int> max_size{32768, 32768};  // -src_vocab_size, -tgt_vocab_size
  Sided<int> min_frequency{0, 0};
  int size_multiple = 8;
  Words default_specials{"<unk>", "<blank>", "<s>", "</s>"};
  std::string decoder_start_token = "<s>";
  int vocab_size = 8000;  // of a learned model
  LearnedSubwords vocab_type = LearnedSubwords::kBpe;
  bool split_digits = false;  // in a learned model

  void declare(OptionTable& table);
};

}  // namespace onmt
