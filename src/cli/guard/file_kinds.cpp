// Tells what an existing file is, from its first bytes and its neighbours.
#include "cli/guard/file_kinds.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <functional>

#include "cli/help.h"
#include "onmt/base/strings.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::size_t kBytesToSniff = 16 << 10;

struct KindNames {
  const char* key;
  const char* noun;
  Words extensions;
};

const KindNames& names_of(FileKind kind) {
  // In the order of FileKind.
  static const std::array<KindNames, 11> kNames = {{
      {"text", "text", {}},
      {"config", "a config", {".yaml", ".yml"}},
      {"log", "a log", {".log", ".out", ".err"}},
      {"model", "a model", {".safetensors"}},
      {"run", "a run", {}},
      {"vocabulary", "a vocabulary", {".vocab"}},
      {"subword_model", "a subword model", {".model", ".spm"}},
      {"page", "a web page", {".html", ".htm"}},
      {"vectors", "a NumPy array", {".npy"}},
      {"folder", "a folder", {}},
      {"other", "binary data", {}},
  }};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string head_of(const std::string& path) {
  std::string head(kBytesToSniff, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(head.data(), std::ssize(head));
  head.resize(file.gcount());
  return head;
}

// Without blank lines, and without a last line that the sniffing cut.
Words whole_lines(const std::string& head) {
  Words lines = split_lines(head.starts_with("\xEF\xBB\xBF") ? head.substr(3) : head);
  if (head.size() == kBytesToSniff && lines.size() > 1) lines.pop_back();
  for (std::string& line : lines) line.erase(line.find_last_not_of(" \r") + 1);
  std::erase(lines, "");
  return lines;
}

// "[2024-03-13 10:15:02,123 INFO] ", ours or OpenNMT-py's.
bool is_log_line(const std::string& line) {
  constexpr std::string_view kShape = "[0000-00-00 00:00:00,000 ";
  return line.size() > kShape.size() &&
         std::equal(kShape.begin(), kShape.end(), line.begin(), [](char shape, char letter) {
           return shape == '0' ? std::isdigit(letter & 0xFF) != 0 : shape == letter;
         });
}

// A line that is indented, a comment, a list's item or `lower_case_key:`.
bool is_config_line(const std::string& line) {
  if (line.find_first_of(" #-%") == 0 || line == "{}") return true;
  const std::size_t end = line.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789");
  return end != 0 && end != std::string::npos && line[end] == ':';
}

bool is_config(const Words& lines) {
  const auto has_key = [](const std::string& line) {
    return std::islower(line.front() & 0xFF) != 0 || line == "{}";
  };
  return std::ranges::all_of(lines, is_config_line) && std::ranges::any_of(lines, has_key);
}

// One token, perhaps with a count or a SentencePiece score.
bool is_vocabulary_line(const std::string& line) {
  const std::size_t gap = line.find_first_of("\t ", 1);
  return gap == std::string::npos ||
         line.find_first_not_of("0123456789-.e", gap + 1) == std::string::npos;
}

// In lower case, with an underscore for whatever is no letter.
std::string words_of_name(const std::string& name) {
  std::string words = ascii_lower(name);
  std::ranges::replace_if(words, std::not_fn(is_ascii_letter), '_');
  return words;
}

// A stray NUL is text. Binary data has runs of them, or bytes that are not UTF-8.
bool is_binary(std::string_view head) {
  using namespace std::string_view_literals;
  constexpr std::size_t kLongestCharacter = 4;  // the sniffing may have cut the last one
  const bool utf16 = head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF");
  if (utf16 || head.find('\0') == std::string_view::npos) return false;
  return head.find("\0\0\0\0"sv) != std::string_view::npos ||
         find_invalid_utf8(head) < kBytesToSniff - kLongestCharacter;
}

std::optional<FileKind> kind_by_signature(const std::string& head) {
  using namespace std::string_view_literals;
  // safetensors begins with its header's length in 8 bytes; PyTorch with a zip or a pickle.
  const bool safetensors = head.size() > 8 && head.substr(4, 5) == "\0\0\0\0{"sv;
  const bool pytorch = head.starts_with("\x80\x02\x8A") ||
                       (head.starts_with("PK\3\4") && head.find("data.pkl") != std::string::npos);
  if (safetensors || pytorch) return FileKind::kModel;
  if (head.starts_with("\x93NUMPY")) return FileKind::kVectors;
  // SentencePiece's first field is a piece, whose first field is its text.
  const bool pieces = head.size() > 4 && head[0] == '\n' && head[2] == '\n' && head[3] < head[1] &&
                      head.find('\0') != std::string::npos;
  if (pieces || head.starts_with("#version: 0.")) return FileKind::kSubwordModel;
  const std::string start = ascii_lower(head.substr(0, 16));
  if (start.starts_with("<!doctype html") || start.starts_with("<html")) return FileKind::kPage;
  return std::nullopt;
}

}  // namespace

const char* key_of(FileKind kind) {
  return names_of(kind).key;
}

const char* noun_of(FileKind kind) {
  return names_of(kind).noun;
}

FileKind kind_of_contents(const std::string& path) {
  const std::string head = head_of(path);
  if (const std::optional<FileKind> kind = kind_by_signature(head)) return *kind;
  if (is_binary(head)) return FileKind::kOther;
  const Words lines = whole_lines(head);
  if (std::ranges::any_of(lines, is_log_line)) return FileKind::kLog;
  // A translation such as "note: ..." has that form too, so the name must agree.
  const bool named_yaml = path.ends_with(".yaml") || path.ends_with(".yml");
  return named_yaml && is_config(lines) ? FileKind::kConfig : FileKind::kText;
}

bool passes_for(const std::string& path, FileKind kind) {
  const std::filesystem::path name = std::filesystem::path(path).filename();
  if (std::ranges::count(names_of(kind).extensions, name.extension().string()) > 0) return true;
  const Words lines = whole_lines(head_of(path));
  switch (kind) {
    case FileKind::kLog:
      // A job script may have begun it. "log" must be a word, or a "dialog" corpus would pass.
      return ("_" + words_of_name(name)).find("_log") != std::string::npos;
    case FileKind::kModel:
      // As text, a .pt file is Portuguese.
      return name.extension() == ".pt" && kind_of_contents(path) == FileKind::kOther;
    case FileKind::kConfig:
      return is_config(lines);
    case FileKind::kVocabulary:
      return std::ranges::all_of(lines, is_vocabulary_line);
    default:
      return false;
  }
}

std::optional<std::string> run_prefix_in(const std::string& path) {
  for (const std::string_view ending :
       {"_last.safetensors", "_best.safetensors", "_metrics.jsonl", ".lock"}) {
    if (path.ends_with(ending)) return path.substr(0, path.size() - ending.size());
  }
  constexpr std::string_view kStep = "_step_";
  const std::size_t step = path.rfind(kStep);
  if (step == std::string::npos) return std::nullopt;
  const std::filesystem::path tail = path.substr(step + kStep.size());
  const bool checkpoint = tail.extension() == ".safetensors" || tail.extension() == ".pt";
  if (!checkpoint || tail.has_parent_path() ||
      !std::ranges::all_of(tail.stem().string(), is_ascii_digit))
    return std::nullopt;
  return path.substr(0, step);
}

}  // namespace onmt
