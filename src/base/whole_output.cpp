// An output that must not be left half written.
#include "onmt/base/whole_output.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>

#include "onmt/base/error.h"
#include "onmt/base/file_lock.h"
#include "onmt/base/paths.h"

namespace onmt {

namespace {

// Jobs that write lines lock the file itself.
Descriptor lock_replaced_file(const std::string& path) {
  Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file || lock_file(file.get()) != LockResult::kHeldByAnother) return file;
  throw UserError(
      fmt::format("another job is writing {}. Wait for it, or choose another name", path));
}

}  // namespace

WholeOutput::WholeOutput(const std::string& path) try : name_(path == "-" ? "stdout" : path) {
  namespace fs = std::filesystem;
  if (path == "-") {
    stream_ = {stdout, std::fflush};
  } else if (is_stream(path)) {
    stream_.reset(std::fopen(path.c_str(), "ae"));
    if (!stream_) throw UserError(fmt::format("cannot write {}: {}", path, system_reason()));
  } else if (is_file(path)) {
    replaced_ = lock_replaced_file(path);
    file_.emplace(fs::is_symlink(path) ? fs::canonical(path).string() : path);
    std::error_code ignored;
    fs::permissions(file_->temporary_path(), fs::status(path).permissions(), ignored);
  } else {
    make_folder(folder_of(path));
    file_.emplace(path);
  }
} catch (const RunError& error) {
  throw UserError(error.what());
}

void WholeOutput::write(std::string_view bytes) {
  if (file_) return file_->write(bytes);
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) != bytes.size() ||
      std::fflush(stream_.get()) != 0) {
    throw RunError(fmt::format("cannot write {}: {}", name_, system_reason()));
  }
}

void WholeOutput::finish() {
  if (file_) file_->commit();
  replaced_ = Descriptor();
}

void write_whole_output(const std::string& path, std::string_view bytes) {
  WholeOutput output(path);
  output.write(bytes);
  output.finish();
}

}  // namespace onmt
