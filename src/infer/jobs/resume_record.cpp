// The hidden file beside -output that says which job wrote it, and from which lines.
#include "infer/jobs/resume_record.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "onmt/base/log.h"
#include "onmt/base/random.h"
#include "onmt/checkpoint/checkpoint.h"

namespace onmt {
namespace {

constexpr std::string_view kRecordTitle = "onmt resume record 1\n";
constexpr std::size_t kHashBytes = 4;

std::string record_path(const std::string& output) {
  std::filesystem::path path = output;
  return path.replace_filename("." + path.filename().string() + ".resume");
}

bool is_record(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(path, error) &&
         MappedFile(path).bytes().starts_with(kRecordTitle);
}

std::string line_hash(const Part& part, std::size_t line) {
  const std::uint64_t hash =
      stable_hash(part.sources[line], part.targets.empty() ? 0 : stable_hash(part.targets[line]));
  std::string bytes;
  for (std::size_t i = 0; i < kHashBytes; ++i) bytes += static_cast<char>(hash >> (8 * i));
  return bytes;
}

std::string spelled_value(const Words& words) {
  std::string text = fmt::format("{}", fmt::join(words, " "));
  std::ranges::replace(text, '\n', ' ');
  return text;
}

}  // namespace

JobIdentity identify_job(const std::string& command, const InferenceModel& model,
                         const JobOptions& job, OptionValues options) {
  if (job.resume == ResumeOutput::kNever) return {};
  options["command"] = {command};
  options["shard"] = {job.shard};
  options["max_input_length"] = {std::to_string(job.max_input_length)};
  for (const ModelTensors& member : model.members) {
    options["model"].push_back(fingerprint(member.tensors));
  }
  std::uint64_t text = 0;
  for (const auto& [name, bytes] : model.codec.to_blobs()) text = stable_hash(bytes, text);
  options["transforms"] = {fmt::format("{:016x}", text)};
  return {std::move(options)};
}

ResumeRecord::ResumeRecord(const std::string& output, const JobIdentity& identity,
                           std::uint64_t kept_lines)
    : output_(output), path_(record_path(output)), kept_lines_(kept_lines) {
  if (kept_lines > 0 && is_record(path_)) {
    const std::string_view bytes = earlier_.emplace(path_).bytes();
    if (const std::size_t end = bytes.find("\n\n"); end != std::string_view::npos) {
      check_identity(bytes.substr(0, end + 1), identity);
      header_bytes_ = end + 2;
      known_lines_ = std::min<std::uint64_t>(kept_lines, (bytes.size() - end - 2) / kHashBytes);
      return;
    }
  }
  unwritten_ = kRecordTitle;
  for (const auto& [name, words] : identity.values) {
    unwritten_ += fmt::format("{} {}\n", name, spelled_value(words));
  }
  unwritten_ += '\n';
}

// An option that the record lacks is newer than it.
void ResumeRecord::check_identity(std::string_view lines, const JobIdentity& identity) const {
  for (const auto& [name, words] : identity.values) {
    const std::size_t at = lines.find("\n" + name + " ");
    if (at == std::string_view::npos) continue;
    const std::size_t first = at + name.size() + 2;
    const std::string_view was = lines.substr(first, lines.find('\n', first) - first);
    if (was == spelled_value(words)) continue;
    if (name == "command") refuse(fmt::format("it was `onmt {}`", was));
    if (name == "model") refuse("its -model had other weights");
    if (name == "transforms") refuse("it had other transforms, vocabularies or languages");
    refuse(fmt::format("its -{} was '{}', not '{}'", name, was, spelled_value(words)));
  }
}

void ResumeRecord::refuse(const std::string& reason) const {
  throw UserError(fmt::format(
      "-resume auto: -output {} comes from another job: {}. Restore that, name another -output, or "
      "start again with -resume never",
      output_, reason));
}

void ResumeRecord::check(const Part& part, const LineBlocks& blocks) {
  for (std::size_t line = 0; line < part.already_written; ++line, ++checked_lines_) {
    const std::string hash = line_hash(part, line);
    if (checked_lines_ >= known_lines_) {
      unwritten_ += hash;
    } else if (earlier_->bytes().substr(header_bytes_ + checked_lines_ * kHashBytes, kHashBytes) !=
               hash) {
      refuse(fmt::format("{}{} was different", blocks.where(Side::kSource, part.first_line + line),
                         part.targets.empty() ? "" : " or its line of -tgt"));
    }
  }
}

void ResumeRecord::begin() {
  earlier_.reset();
  std::error_code error;
  if (header_bytes_ > 0) {
    std::filesystem::resize_file(path_, header_bytes_ + known_lines_ * kHashBytes, error);
  } else {
    discard(output_);
    if (std::filesystem::exists(path_, error)) return;  // somebody else's file
  }
  if (error) return;
  file_.open(path_, std::ios::binary | std::ios::app);
  append(std::exchange(unwritten_, {}));
}

void ResumeRecord::add(const Part& part) {
  if (!file_.is_open()) return;
  std::string hashes;
  for (std::size_t line = part.already_written; line < part.sources.size(); ++line) {
    hashes += line_hash(part, line);
  }
  append(hashes);
}

void ResumeRecord::append(const std::string& bytes) {
  if (file_ << bytes << std::flush) return;
  file_.close();
  log::warning(
      fmt::format("cannot write {}, so a later -resume auto can check only the last lines", path_));
}

void ResumeRecord::discard(const std::string& output) {
  std::error_code ignored;
  if (is_record(record_path(output))) std::filesystem::remove(record_path(output), ignored);
}

}  // namespace onmt
