// The options for documents, and a document's way to the translator and back.
#include "infer/markup/document_input.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "infer/translator/text_stage.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/text/byte_stream.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

void refuse_line_options(const JobOptions& job, const TranslateOptions& options,
                         InputFormat format) {
  const bool is_whole = format != InputFormat::kMarkup;
  const std::pair<bool, const char*> uses[] = {
      {!job.tgt.empty(), "-tgt"},
      {options.report_align, "-report_align"},
      {is_whole && options.search.n_best > 1, "-n_best"},
      {is_whole && options.with_score, "-with_score"},
      {is_whole && !job.shard.empty(), "-shard"},
      {is_whole && job.resume == ResumeOutput::kAuto, "-resume auto"}};
  for (const auto& [used, name] : uses) {
    if (!used) continue;
    throw UserError(
        fmt::format("{} is for lines of text, and the input is read as {}; see -input_format", name,
                    kInputFormatNames[static_cast<int>(format)]));
  }
}

// The start of a regular file, unpacked. Only its printable ASCII and line ends are kept, so that
// every encoding looks alike.
std::string ascii_head(const std::string& path) {
  constexpr std::size_t kHeadBytes = 256 << 10;
  ByteStream stream(path);
  std::string head;
  while (!stream.ended() && head.size() < kHeadBytes) head += stream.read_piece();
  std::erase_if(head, [](char byte) { return byte != '\n' && (byte < ' ' || byte > '~'); });
  return std::string(trim(head));
}

// Whether a file that is named for `format` has none of its syntax. Sentences that were taken from
// a document often keep its name. A pipe cannot be read twice, and is taken at its name.
bool has_only_the_name(const std::string& path, InputFormat format) {
  if (format == InputFormat::kText || !is_file(path)) return false;
  const std::string head = ascii_head(path);
  const auto has = [&](const char* sign) { return head.find(sign) != std::string::npos; };
  if (format == InputFormat::kPo) return !has("msgid");
  if (format == InputFormat::kSrt) return !has("-->") && !head.starts_with("WEBVTT");
  return !head.starts_with('<') && !has("</") && !has("/>") && !has("<br");
}

// That of JSON, XML, YAML or a list of properties.
bool starts_with_syntax(const std::string& path) {
  const std::string head = ascii_head(path);
  const std::string_view line = std::string_view(head).substr(0, head.find('\n'));
  return line.find_first_of("{[<:=#%*") != std::string_view::npos || line.starts_with("---") ||
         line.starts_with("//");
}

// Read as lines of text, these would come out with their syntax translated. Extensions that are
// also language codes, such as .ts and .arb, are not among them.
void refuse_unsupported_format(const std::string& path) {
  const std::string name = to_lower(path);
  const Words binary = {".docx", ".xlsx", ".pptx", ".odt", ".pdf"};
  Words extensions = {".tmx",        ".tbx",  ".json",    ".jsonl",       ".yaml",     ".yml",
                      ".properties", ".resx", ".strings", ".stringsdict", ".xcstrings"};
  extensions.insert(extensions.end(), binary.begin(), binary.end());
  for (const std::string& extension : extensions) {
    if (!without_compression_extension(name).ends_with(extension)) continue;
    const bool may_be_lines = is_file(path) && std::ranges::count(binary, extension) == 0;
    if (may_be_lines && !starts_with_syntax(path)) return;
    throw UserError(
        fmt::format("-src {}: translate does not read {} files; convert it to XLIFF or PO. If it "
                    "holds plain sentences, give -input_format text",
                    path, extension));
  }
}

// A multilingual model takes the document's languages, unless options have chosen them.
void follow_languages(const Document& document, TextCodec& codec) {
  const Sided<std::string> declared{document.source_language(), document.target_language()};
  Sided<std::string> chosen;
  for (const Side side : kSides) {
    const std::string& code = codec.chosen_languages().codes[side];
    if (declared[side].empty()) continue;
    if (code.empty() && codec.languages().is_marked(side)) chosen[side] = declared[side];
    if (code.empty() || code == declared[side] || is_same_language(code, declared[side])) continue;
    log::warning(fmt::format("{} says that its {} is {}, but the model's is {}", document.name(),
                             side == Side::kSource ? "source language" : "target language",
                             declared[side], code));
  }
  try {
    codec = codec.with_languages(chosen);
  } catch (const UserError& error) {
    throw UserError(
        fmt::format("the languages are those that {} declares: {}", document.name(), error.what()));
  }
}

}  // namespace

void DocumentOptions::declare(OptionTable& table) {
  table.group("Documents and terms");
  table
      .add_enum("input_format", &input_format, kInputFormatNames,
                "What -src holds; auto goes by its extension. With markup, each line is a fragment "
                "of XML or HTML, and html is a whole page or XML document")
      .names_no_file();
  table.add(
      "protect", &protect,
      "Keep placeholders, tags, URLs, e-mail addresses and outer white space as they are; the "
      "default for every -input_format but text");
  table
      .add("protect_pattern", &protect_pattern, "Keep the matches of these regular expressions too")
      .keep_commas();
  table
      .add("glossary", &glossary,
           "File of terms with the translations that they must get: lines of source TAB target, "
           "CSV or TBX")
      .reads();
}

InputFormat DocumentOptions::format_of(const JobOptions& job) const {
  if (input_format != InputFormat::kAuto) return input_format;
  const InputFormat named = input_format_of(job.src);
  return has_only_the_name(job.src, named) ? InputFormat::kText : named;
}

TranslationOrder DocumentOptions::order(TranslateOptions options, const TextCodec& codec,
                                        const Document* document) const {
  TranslationOrder order{.options = std::move(options),
                         .protection = Protection(protect, protect_pattern)};
  if (!glossary.empty()) {
    Sided<std::string> codes = codec.chosen_languages().codes;
    if (document != nullptr && codes.source.empty()) codes.source = document->source_language();
    if (document != nullptr && codes.target.empty()) codes.target = document->target_language();
    order.glossary = std::make_shared<Glossary>(Glossary::read(glossary, codes));
  }
  check_order(order);
  return order;
}

std::unique_ptr<Document> open_document(const JobOptions& job, const TranslateOptions& options,
                                        const DocumentOptions& documents, TextCodec& codec) {
  const InputFormat format = documents.format_of(job);
  if (documents.input_format == InputFormat::kAuto) {
    refuse_unsupported_format(job.src);
    if (const InputFormat named = input_format_of(job.src); named != format) {
      log::warning(
          fmt::format("-src {} has none of the syntax of {}, so it is read as lines of text; see "
                      "-input_format",
                      job.src, kInputFormatNames[static_cast<int>(named)]));
    }
  }
  if (format != InputFormat::kText) refuse_line_options(job, options, format);
  if (format == InputFormat::kText || format == InputFormat::kMarkup) return nullptr;
  ByteStream stream(job.src);
  std::string bytes;
  while (!stream.ended() && bytes.size() <= kMaxDocumentBytes) bytes += stream.read_piece();
  std::unique_ptr<Document> document =
      read_document(bytes, stream.name(), format, codec.chosen_languages().codes.target);
  for (const std::string& warning : document->warnings()) log::warning(warning);
  follow_languages(*document, codec);
  return document;
}

bool looks_like_document(std::string_view first_line) {
  return std::ranges::any_of(
      std::array{"<?xml", "<!DOCTYPE", "<!doctype", "<html", "<xliff", "WEBVTT", "msgid \""},
      [&](const char* start) { return first_line.starts_with(start); });
}

std::vector<Part> PassageBlocks::next(const BlockShape& shape, const std::atomic<bool>& stop) {
  const std::size_t all = document_.passages().size();
  const std::size_t first = given_;
  given_ = std::min(all, first + static_cast<std::size_t>(shape.parts) * shape.lines_per_part);
  if (stop || first == all) return {};
  const auto share = [all](std::size_t done) {
    return static_cast<double>(done) / static_cast<double>(all);
  };
  return cut_block(
      {.first_line = first + 1, .sources = Words(given_ - first), .progress = share(given_)}, shape,
      share(first));
}

std::string PassageBlocks::where(Side /*side*/, std::uint64_t line) const {
  return fmt::format("{}, line {}", document_.name(), document_.passages()[line - 1].line);
}

std::vector<SourceLine> source_lines(const Document& document) {
  std::vector<SourceLine> lines;
  for (const Passage& passage : document.passages()) {
    lines.push_back({.number = lines.size() + 1, .marked = passage.text});
  }
  return lines;
}

}  // namespace onmt
