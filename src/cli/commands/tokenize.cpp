// The command `onmt tokenize`.
#include <fmt/format.h>

#include <cstdio>
#include <set>

#include "cli/command.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/checkpoint/checkpoint.h"
#include "onmt/text/codec.h"
#include "onmt/text/idle_transforms.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

class TokenizeCommand final : public Command {
 public:
  TokenizeCommand() {
    summary = "Show how a model cuts text into tokens, or join its tokens again";
    examples =
        "onmt tokenize -model run/ende -src test.en\n"
        "onmt tokenize -model nllb -src_lang en -ids < test.en\n"
        "onmt tokenize -model run/ende -side tgt -src test.de | onmt tokenize -model run/ende "
        "-decode";

    table.group("Tokenising");
    declare_model(table, &model_);
    table.add("src", &input_, "The lines to read; by default standard input").reads();
    table.add_enum("side", &side_, {"src", "tgt"}, "Treat the lines as sources or as targets")
        .idle_if([this] { return decode_; }, "with -decode, which joins the target's tokens");
    table.add("ids", &ids_, "Write ids instead of tokens; with -decode, read them");
    table.add("decode", &decode_, "Turn tokens that spaces separate back into text");
    text_.declare(table);
  }

  ExitStatus run() override {
    const TextCodec codec = TextCodec::from_blobs(load_model("model", model_).text)
                                .overridden(given_text_options(table));
    declare_idle_transforms(table, codec.recipe());
    table.warn_of_idle_options();
    LineReader reader(input_, BadLines::kRepair);
    for (std::string_view line; reader.next(line);) {
      if (!reader.flaw().empty()) log::warning(reader.flaw());
      const std::string result =
          (decode_ ? decoded(codec, line, reader) : encoded(codec, line, reader)) + '\n';
      // A program at the other end of a pipe may wait for each answer.
      if (std::fwrite(result.data(), 1, result.size(), stdout) != result.size() ||
          (!reader.ready() && std::fflush(stdout) != 0)) {
        throw RunError("cannot write the output: " + system_reason());
      }
    }
    return ExitStatus::kFinished;
  }

 private:
  static std::string place(const LineReader& reader) {
    return fmt::format("{}, line {}", reader.name(), reader.line_number());
  }

  std::string encoded(const TextCodec& codec, std::string_view line, const LineReader& reader) {
    const EncodedLine encoded = codec.encode_with_tokens(side_, line);
    for (const Doubt& doubt : codec.doubts(side_, line, encoded.ids)) {
      if (warned_.insert(doubt.kind).second) log::warning(place(reader) + ": " + doubt.message);
    }
    return ids_ ? fmt::to_string(fmt::join(encoded.ids, " ")) : join(encoded.tokens, " ");
  }

  std::string decoded(const TextCodec& codec, std::string_view line,
                      const LineReader& reader) const {
    const Vocabulary& vocabulary = codec.vocabulary(Side::kTarget);
    Tokens tokens;
    for (const std::string_view word : split(line, " ")) {
      if (word.empty()) continue;
      const TokenId id = parse_integer<TokenId>(word).value_or(kNoToken);
      if (ids_ && (id < 0 || id >= vocabulary.size())) {
        throw UserError(fmt::format("{}: '{:.40}' is not an id from 0 to {}", place(reader), word,
                                    vocabulary.size() - 1));
      }
      tokens.emplace_back(ids_ ? vocabulary.token(id) : word);
    }
    return codec.decode_tokens(std::move(tokens));
  }

  std::string model_;
  std::string input_ = "-";
  Side side_ = Side::kSource;
  bool ids_ = false;
  bool decode_ = false;
  TextOptions text_;
  std::set<Doubt::Kind> warned_;
};

}  // namespace

std::unique_ptr<Command> make_tokenize_command() {
  return std::make_unique<TokenizeCommand>();
}

}  // namespace onmt
