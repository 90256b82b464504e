// text-probe ACTION [OPTION VALUE]... reads lines and writes a row of fields for each. The bytes FF
// and FE, which UTF-8 never holds, end a field and a row.
//   tokens    the restored text, then the source tokens of the transforms
//   sample    the source tokens of a training draw
//   ids       with the option `folder`: a Marian model's decoded target, then the source ids
// The action `learn` writes a model of the option `vocab_size`'s size from all the lines.

#include <fmt/core.h>

#include <span>
#include <string>

#include "onmt/base/error.h"
#include "onmt/text/codec.h"
#include "onmt/text/learn.h"
#include "onmt/text/line_reader.h"

namespace onmt {
namespace {

void print_fields(const Tokens& fields) {
  for (const std::string& field : fields) fmt::print("{}\xFF", field);
  fmt::print("\xFE");
}

void print_tokens(const Tokens& lines, const TextOptions& options, bool sampled) {
  const Pipeline pipeline(TextRecipe::load(options, true), options.transforms);
  Random random(1, "probe");
  for (const std::string& line : lines) {
    Sided<Tokens> tokens;
    pipeline.apply(line, "", sampled ? &random : nullptr, tokens);
    if (!sampled) tokens.source.insert(tokens.source.begin(), pipeline.restore(tokens.source));
    print_fields(tokens.source);
  }
}

void print_ids(const Tokens& lines, const std::string& folder) {
  const TextCodec codec = TextCodec::from_blobs(TextCodec::from_hugging_face(folder).to_blobs());
  for (const std::string& line : lines) {
    Tokens fields;
    if (codec.kind() == CodecKind::kMarian) {
      fields.push_back(codec.decode(codec.encode(Side::kTarget, line)));
    }
    for (const TokenId id : codec.encode(Side::kSource, line)) fields.push_back(std::to_string(id));
    print_fields(fields);
  }
}

void probe(const Words& arguments) {
  TextOptions text;
  VocabularyOptions vocabulary;
  std::string folder;
  OptionTable table;
  text.declare(table);
  vocabulary.declare(table);
  table.add("folder", &folder, "");
  for (std::size_t at = 1; at + 1 < arguments.size(); at += 2) {
    table.set(arguments[at], {arguments[at + 1]});
  }
  Tokens lines;
  LineReader reader("-");
  for (std::string_view line; reader.next(line);) lines.emplace_back(line);

  const std::string& action = arguments.at(0);
  if (action == "ids") {
    print_ids(lines, folder);
  } else if (action != "learn") {
    print_tokens(lines, text, action == "sample");
  } else if (const SubwordType type = text.subwords.source.type; type != SubwordType::kNone) {
    fmt::print("{}", learn_subword_model(lines, type, vocabulary.vocab_size));
  } else {
    fmt::print("{}", learn_sentencepiece(lines, vocabulary.vocab_size, vocabulary.vocab_type));
  }
}

}  // namespace
}  // namespace onmt

int main(int count, char** arguments) {
  try {
    onmt::probe({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
