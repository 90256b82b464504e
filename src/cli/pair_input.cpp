// Lets a command that reads -src and -tgt take a memory, a catalogue or a table instead.
#include "cli/pair_input.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

// std::tmpfile ignores $TMPDIR.
std::FILE* nameless_file() {
  std::error_code ignored;
  std::string name = std::filesystem::temp_directory_path(ignored) / "onmt-pairs-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) throw RunError(fmt::format("cannot create {}: {}", name, system_reason()));
  unlink(name.c_str());
  return fdopen(descriptor, "w");
}

}  // namespace

void PairInput::declare(OptionTable& table) {
  table.group("Pairs in one file");
  table
      .add("pair_file", &path_,
           "In place of -src and -tgt: TMX, XLIFF, PO, CSV, TSV or JSON Lines, as for -train_file")
      .reads();
  table
      .add_enum("file_format", &choice_.format, pair_format_names(),
                "Format of -pair_file, where the name does not tell")
      .names_no_file()
      .idle_if([this] { return path_.empty(); }, "without -pair_file");
}

void PairInput::open(const OptionTable& table, const Sided<std::string>& languages,
                     std::string& src, std::string& tgt) {
  if (path_.empty()) return;
  if (table.given("src") || table.given("tgt")) {
    throw UserError("-pair_file takes the place of -src and -tgt; give one or the other");
  }
  choice_.languages = languages;
  for (const Side side : kSides) copies_[side].reset(nameless_file());
  const PairFileSummary summary =
      read_pair_file(ByteStream(path_), choice_, [&](const FilePair& pair) {
        for (const Side side : kSides) {
          std::fwrite(pair.text[side].data(), 1, pair.text[side].size(), copies_[side].get());
          std::fputc('\n', copies_[side].get());
        }
      });
  for (const Side side : kSides) {
    std::FILE* copy = copies_[side].get();
    if (std::fflush(copy) != 0 || std::ferror(copy) != 0) {
      throw RunError(fmt::format("cannot copy {} to $TMPDIR: {}", path_, system_reason()));
    }
    (side == Side::kSource ? src : tgt) = fmt::format("/proc/self/fd/{}", fileno(copy));
  }
  summary.log(path_);
}

}  // namespace onmt
