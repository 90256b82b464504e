// Reads a config file's text.
#include "cli/options/config_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "onmt/base/error.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::size_t kMaxConfigBytes = std::size_t{1} << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kDosEndOfFile = "\x1A";

bool is_control_character(unsigned char byte) {
  return byte < ' ' && byte != '\t' && byte != '\r';
}

}  // namespace

std::string read_config_text(const std::string& path) {
  LineReader reader(path, BadLines::kRepair);
  std::string text;
  for (std::string_view line; reader.next(line);) {
    if (text.size() + line.size() >= kMaxConfigBytes) {
      throw UserError(fmt::format("{} is larger than the limit of 1 MiB for a config", path));
    }
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    if (is_blank(line) || line == kDosEndOfFile) line = "";
    if (std::ranges::any_of(line, is_control_character)) {
      throw UserError(
          fmt::format("{}:{}: there is a control character here; a config is plain text", path,
                      reader.line_number()));
    }
    text.append(line).push_back('\n');
  }
  // YAML ends a line at a lone CR too. The parser does not, and a comment would swallow the rest.
  std::ranges::replace(text, '\r', '\n');
  // The parser reports a quote that is never closed only if no line end follows it.
  text.erase(text.find_last_not_of(" \t\n") + 1);
  return text;
}

}  // namespace onmt
