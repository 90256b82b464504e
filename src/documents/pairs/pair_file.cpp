// Streams the sentence pairs of a translation memory, a catalogue or a table.
#include "onmt/documents/pair_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "documents/pairs/pair_sink.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/text/unicode.h"

namespace onmt {

Words pair_format_names() {
  return {"auto", "tmx", "xliff", "po", "csv", "tsv", "jsonl"};
}

PairFormat pair_format_of(std::string_view path) {
  using enum PairFormat;
  constexpr std::pair<std::string_view, PairFormat> kEndings[] = {
      {".tmx", kTmx},        {".xlf", kXliff},       {"xliff", kXliff},      {".xlf2", kXliff},
      {".po", kPo},          {".csv", kCsv},         {".tsv", kTsv},         {".tab", kTsv},
      {".json", kJsonLines}, {".jsonl", kJsonLines}, {".ndjson", kJsonLines}};
  const std::string name = to_lower(path);
  for (const auto& [ending, format] : kEndings) {
    if (without_compression_extension(name).ends_with(ending)) return format;
  }
  return kAuto;
}

std::string PairFileSummary::text() const {
  std::string text = fmt::format("{} pair{}", pairs, pairs == 1 ? "" : "s");
  if (!taken.source.empty()) text += fmt::format(" from {}", fmt::join(taken.source, " and "));
  if (!taken.target.empty()) text += fmt::format(" to {}", fmt::join(taken.target, " and "));
  const char* separator = "; left out:";
  for (const auto& [count, why] : {std::pair(incomplete, "without text on both sides"),
                                   {unfinished, "fuzzy or marked as untranslated"},
                                   {locked, "with translate=\"no\""},
                                   {above_header, "above the header"}}) {
    if (count > 0) text += fmt::format("{} {} {}", std::exchange(separator, ","), count, why);
  }
  make_one_line(text);
  return text;
}

void PairFileSummary::log(const std::string& path) const {
  if (taken.source.size() > 1 || taken.target.size() > 1) {
    log::warning(fmt::format("{}: {}. To take one variant of a language alone, give its whole code",
                             path, text()));
  } else {
    log::info(fmt::format("{}: {}", path, text()));
  }
}

PairFileSummary read_pair_file(ByteStream stream, const PairChoice& choice,
                               const std::function<void(const FilePair&)>& visit) {
  PairSink sink(stream.name(), choice, visit);
  switch (choice.format == PairFormat::kAuto ? pair_format_of(stream.name()) : choice.format) {
    case PairFormat::kTmx:
      read_tmx_pairs(std::move(stream), sink);
      break;
    case PairFormat::kXliff:
      read_xliff_pairs(std::move(stream), sink);
      break;
    case PairFormat::kPo:
      read_po_pairs(std::move(stream), sink);
      break;
    case PairFormat::kCsv:
      read_table_pairs(std::move(stream), ',', sink);
      break;
    case PairFormat::kTsv:
      read_table_pairs(std::move(stream), '\t', sink);
      break;
    case PairFormat::kJsonLines:
      read_json_pairs(std::move(stream), sink);
      break;
    case PairFormat::kAuto:
      throw UserError(fmt::format(
          "{} does not end in .tmx, .xlf, .xliff, .po, .csv, .tsv or .jsonl; if it is in one of "
          "those formats, name that with -file_format",
          stream.name()));
  }
  return sink.finish();
}

void make_one_line(std::string& text) {
  constexpr std::string_view kBreaks[] = {"\r\n", "\n",   "\r",   "\t",       "\v",     "\f",
                                          "\x1C", "\x1D", "\x1E", "\xC2\x85", "\u2028", "\u2029"};
  std::size_t kept = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const unsigned char byte = rest[0];
    const auto* found = std::end(kBreaks);
    if (byte < ' ' || byte == 0xC2 || byte == 0xE2) {
      found =
          std::ranges::find_if(kBreaks, [&](std::string_view it) { return rest.starts_with(it); });
    }
    text[kept++] = found == std::end(kBreaks) ? rest[0] : ' ';
    rest.remove_prefix(found == std::end(kBreaks) ? 1 : found->size());
  }
  text.resize(kept);
}

}  // namespace onmt
