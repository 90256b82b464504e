// Options for transforms, subword models and vocabularies.
#include "onmt/text/text_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "onmt/base/error.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

constexpr std::string_view kTransformNames =
    "sentencepiece bpe onmt_tokenize filtertoolong prefix suffix uppercase switchout tokendrop "
    "tokenmask normalize clean";
constexpr std::string_view kUnsupportedTransformNames =
    "inferfeats bart docify fuzzymatch inlinetags terminology "
    "insert_mask_before_placeholder";

void declare_subwords(OptionTable& table, Side side, SubwordOptions& options) {
  const auto name = [&](const char* stem) { return side_option(side, stem); };
  const std::string word = side_name(side);
  table
      .add(name("subword_model"), &options.model,
           fmt::format("SentencePiece model or BPE codes for the {}{}", word,
                       side == Side::kTarget ? "; by default the source's" : ""))
      .of_class(OptionClass::kFree)
      .reads(FileKind::kSubwordModel);
  table
      .add(name("subword_nbest"), &options.nbest,
           fmt::format("Sample the {}'s SentencePiece segmentation from this many best ones in "
                       "training; -1 is all, 0 or 1 no sampling",
                       word))
      .range(-1, 512);
  table
      .add(name("subword_alpha"), &options.alpha,
           fmt::format("Sharpness of unigram sampling, or rate of BPE-dropout, for the {}", word))
      .range(0, 1);
  table
      .add(name("subword_vocab"), &options.vocab,
           fmt::format("Counted vocabulary that restricts the {}'s subwords", word))
      .of_class(OptionClass::kFree)
      .reads(FileKind::kVocabulary);
  table
      .add(name("vocab_threshold"), &options.vocab_threshold,
           fmt::format("Lowest count of a subword allowed by -{}; 0 allows all",
                       name("subword_vocab")))
      .range(0);
  table.add_enum(name("subword_type"), &options.type, {"none", "sentencepiece", "bpe"},
                 fmt::format("onmt_tokenize: kind of the {}'s subword model", word));
  table
      .add(name("onmttok_kwargs"), &options.onmttok_kwargs,
           fmt::format("onmt_tokenize: the {}'s settings, as a Python dict or a mapping", word))
      .structured();
}

void declare_lessons(OptionTable& table, LessonOptions& lessons) {
  table
      .add("teach_capitals", &lessons.capitals,
           "Share of training pairs that are put in capitals, or get a source like a headline")
      .range(0, 1);
  table
      .add("teach_copying", &lessons.copying,
           "Share of training pairs in which spans become tokens to copy, as -protect uses them")
      .range(0, 1);
  table
      .add("teach_terms", &lessons.terms,
           "Share of training pairs whose source gets translations of terms, as -glossary gives "
           "them")
      .range(0, 1);
}

}  // namespace

std::string side_option(Side side, const std::string& name) {
  return (side == Side::kSource ? "src_" : "tgt_") + name;
}

std::string side_name(Side side) {
  return side == Side::kSource ? "source" : "target";
}

void check_transform_names(const Words& names, const std::string& where) {
  for (const std::string& name : names) {
    if (is_listed(name, kTransformNames)) continue;
    throw UserError(fmt::format(
        "{}: the transform '{}' {}; the transforms are {}", where, name,
        is_listed(name, kUnsupportedTransformNames) ? "is not supported" : "does not exist",
        replace_all(kTransformNames, " ", ", ")));
  }
}

void TransformSettings::declare(OptionTable& table) {
  table.add("src_eq_tgt", &src_eq_tgt, "clean: drop pairs whose sides are equal");
  table.add("same_char", &same_char, "clean: drop pairs with a character four times in a row");
  table.add("same_word", &same_word, "clean: drop pairs with words three times in a row");
  table.add("scripts_ok", &scripts_ok, "clean: drop pairs with a character of any other script");
  table.add("scripts_nok", &scripts_nok, "clean: drop pairs with a character of these scripts");
  table
      .add("src_tgt_ratio", &src_tgt_ratio,
           "clean: largest ratio of the two sides' numbers of tokens, each plus 1")
      .range(1);
  table.add("avg_tok_min", &avg_tok_min, "clean: fewest characters per token, spaces included")
      .range(0);
  table.add("avg_tok_max", &avg_tok_max, "clean: most characters per token, spaces included")
      .range(0);
  table.add("langid", &langid, "clean: must be empty, since there is no language identifier");
  table.add("penn", &penn, "normalize: replace the quotation marks ` and ''");
  table.add("norm_quote_commas", &norm_quote_commas,
            "normalize: order stops and quotation marks as en, or de, es and fr, do");
  table.add("norm_numbers", &norm_numbers, "normalize: replace no-break spaces between digits");
  table.add("pre_replace_unicode_punct", &pre_replace_unicode_punct,
            "normalize: first replace the punctuation and digits of Chinese and Japanese");
  table.add("post_remove_control_chars", &post_remove_control_chars,
            "normalize: remove control and formatting characters last");
}

std::map<std::string, std::string> TransformSettings::readers() {
  TransformSettings settings;
  OptionTable table;
  settings.declare(table);
  std::map<std::string, std::string> readers;
  for (const Option& option : table.options()) {
    readers[option.name()] = option.help().substr(0, option.help().find(':'));
  }
  return readers;
}

void TextOptions::declare(OptionTable& table) {
  table.group("Text transforms", OptionClass::kTrajectory);
  table.add("transforms", &transforms.names,
            "Applied in order to text that has no list of its own: " +
                replace_all(kTransformNames, " ", ", "));
  for (const Side side : kSides) declare_subwords(table, side, subwords[side]);
  table
      .add("src_seq_length", &seq_length.source,
           "filtertoolong: drop pairs with more source tokens than this")
      .range(1);
  table
      .add("tgt_seq_length", &seq_length.target,
           "filtertoolong: drop pairs with more target tokens than this, start and end included")
      .range(1);
  for (const Side side : kSides) {
    table.add(side_option(side, "prefix"), &transforms.prefix[side],
              fmt::format("prefix: tokens put before the {}", side_name(side)));
    table.add(side_option(side, "suffix"), &transforms.suffix[side],
              fmt::format("suffix: tokens put after the {}", side_name(side)));
  }
  for (const Side side : kSides) {
    table.add(side_option(side, "lang"), &transforms.language[side],
              fmt::format("Language of the {}: one of a multilingual model's codes, or an ISO code "
                          "such as de. For other models it is a label",
                          side_name(side)));
  }
  table
      .add("switchout_temperature", &switchout_temperature,
           "switchout: replaces k tokens per side, with P(k) proportional to exp(-k * this)")
      .range(0);
  table
      .add("tokendrop_temperature", &tokendrop_temperature,
           "tokendrop: deletes k tokens per side, with P(k) proportional to exp(-k * this)")
      .range(0);
  table
      .add("tokenmask_temperature", &tokenmask_temperature,
           "tokenmask: masks k source tokens, with P(k) proportional to exp(-k * this)")
      .range(0);
  table
      .add("upper_corpus_ratio", &upper_corpus_ratio,
           "uppercase: share of training pairs put in capitals without accents")
      .range(0, 1);
  table.add_enum("src_unicode_form", &source_form, {"auto", "keep", "nfc", "nfd"},
                 "Unicode normal form that sources are put in first; auto is nfc for a model "
                 "that learned its own subwords, else keep");
  transforms.settings.declare(table);
  declare_lessons(table, lessons);
}

OptionValues given_text_options(const OptionTable& table) {
  TextOptions fields;
  OptionTable text_table;
  fields.declare(text_table);
  OptionValues given;
  for (const Option& option : text_table.options()) {
    if (table.given(option.name())) given[option.name()] = table.find(option.name())->value();
  }
  return given;
}

void VocabularyOptions::declare(OptionTable& table) {
  table.group("Vocabulary", OptionClass::kModel);
  table
      .add("vocab_size", &vocab_size,
           "Most pieces of the SentencePiece model that is learned when no vocabulary is given")
      .range(8, 1 << 20);
  table.add_enum("vocab_type", &vocab_type, {"bpe", "unigram"},
                 "Kind of the SentencePiece model that is learned");
  table.add("split_digits", &split_digits,
            "Make each digit a piece of its own in the model that is learned");
  table.add("share_vocab", &share_vocab, "Use the source vocabulary for both languages");
  for (const Side side : kSides) {
    const std::string word = side_name(side);
    table
        .add(side_option(side, "vocab"), &path[side],
             fmt::format("File of {} tokens, one per line, with or without counts", word))
        .of_class(OptionClass::kFree)
        .reads(FileKind::kVocabulary);
    table
        .add(side_option(side, "vocab_size"), &max_size[side],
             fmt::format("Most tokens taken from the {} file, specials included; 0 is all", word))
        .range(0);
    table
        .add(side_option(side, "words_min_frequency"), &min_frequency[side],
             fmt::format("Leave out {} tokens with a lower count", word))
        .range(0);
  }
  table
      .add("vocab_size_multiple", &size_multiple,
           "Add filler tokens until the vocabulary size is a multiple of this")
      .range(1, 1 << 16);
  table
      .add("default_specials", &default_specials,
           "Tokens put first in a vocabulary whose file lacks them")
      .keep_commas()
      .names_no_file();
  table.add("decoder_start_token", &decoder_start_token, "The first token fed to the decoder");
}

}  // namespace onmt
