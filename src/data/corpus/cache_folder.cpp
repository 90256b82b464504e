// The folder that keeps unpacked corpora and their indices.
#include "data/corpus/cache_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>
#include <system_error>

#include "onmt/base/error.h"
#include "onmt/base/file_lock.h"
#include "onmt/base/files.h"
#include "onmt/base/paths.h"
#include "onmt/base/random.h"

namespace onmt {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kCacheWriteBytes = std::size_t{1} << 20;
constexpr std::chrono::hours kUnusedAge{1};

std::string system_temporary_folder() {
  std::error_code error;
  const fs::path folder = fs::temp_directory_path(error);
  return error ? "/tmp" : folder.string();
}

}  // namespace

CacheFolder::~CacheFolder() {
  std::error_code ignored;
  for (auto path = created_.rbegin(); path != created_.rend(); ++path) fs::remove(*path, ignored);
}

void CacheFolder::note_created(std::string path) {
  const std::scoped_lock guard(mutex_);
  created_.push_back(std::move(path));
}

void CacheFolder::create() {
  const std::scoped_lock guard(mutex_);
  fs::path folder;
  for (const fs::path& name : fs::path(path_)) {
    folder /= name;
    std::error_code error;
    if (fs::create_directory(folder, error)) created_.push_back(folder.string());
    if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
      throw UserError(fmt::format("cannot create {} for the corpus cache: {}; check -save_model",
                                  folder.string(), error.message()));
    }
  }
}

Descriptor CacheFolder::lock(const std::string& entry) {
  create();
  const std::string path = path_of(entry + ".lock");
  if (access(path.c_str(), F_OK) != 0) note_created(path);
  LockedFile locked = open_locked(path, LockWait::kYes);
  futimens(locked.file.get(), nullptr);
  const std::scoped_lock guard(mutex_);
  used_.insert(entry);
  return std::move(locked.file);
}

void CacheFolder::save(const std::string& entry, std::string_view bytes) {
  const std::uint64_t hash = stable_hash(bytes);
  CacheFile file(*this, entry + ".index");
  file.write(bytes);
  file.write({reinterpret_cast<const char*>(&hash), sizeof hash});
  file.finish();
}

std::string CacheFolder::load(const std::string& entry) const {
  const std::string path = path_of(entry + ".index");
  if (access(path.c_str(), R_OK) != 0) return "";
  const MappedFile file(path);
  std::uint64_t hash = 0;
  if (file.bytes().size() < sizeof hash) return "";
  const std::string_view bytes = file.bytes().substr(0, file.bytes().size() - sizeof hash);
  std::memcpy(&hash, bytes.end(), sizeof hash);
  return std::string(stable_hash(bytes) == hash ? bytes : "");
}

// The time of an entry's lock file says when a job last opened it.
void CacheFolder::keep() {
  created_.clear();
  std::error_code ignored;
  const auto is_old = [&](const fs::path& path) {
    return fs::last_write_time(path, ignored) < fs::file_time_type::clock::now() - kUnusedAge;
  };
  for (const fs::directory_entry& item : fs::directory_iterator(path_, ignored)) {
    const std::string name = item.path().filename().string();
    constexpr const char* kOurs =
        "@(train|valid)+([0-9])-+([0-9])-@(src|tgt|kept)*.@(txt|index|lock|tmp)";
    if (fnmatch(kOurs, name.c_str(), FNM_EXTMATCH) != 0 || !is_old(item.path())) continue;
    const std::string entry = name.substr(0, name.find('.'));
    if (name.ends_with(".tmp") || (!used_.contains(entry) && is_old(path_of(entry + ".lock")))) {
      fs::remove(item.path(), ignored);
    }
  }
}

CacheFile::CacheFile(CacheFolder& folder, const std::string& name)
    : folder_(folder), path_(name.empty() ? "" : folder.path_of(name)) {
  if (folder.persists()) folder.create();
  std::random_device entropy;
  temporary_path_ = fmt::format("{}/{}.{:x}{:x}.tmp",
                                folder.persists() ? folder.path_ : system_temporary_folder(),
                                name.empty() ? "onmt-corpus" : name, entropy(), entropy());
  file_ = Descriptor(open(temporary_path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                          name.empty() ? 0600 : 0666));
  if (file_.get() < 0) fail();
  if (name.empty()) unlink(temporary_path_.c_str());
}

CacheFile::~CacheFile() {
  if (file_.get() >= 0 && !path_.empty()) unlink(temporary_path_.c_str());
}

void CacheFile::fail() const {
  throw RunError(
      fmt::format("cannot write the corpus cache {}: {}", temporary_path_, system_reason()));
}

void CacheFile::write(std::string_view bytes) {
  pending_ += bytes;
  size_ += std::ssize(bytes);
  if (pending_.size() >= kCacheWriteBytes) flush();
}

void CacheFile::flush() {
  for (std::string_view left = pending_; !left.empty();) {
    const ssize_t count = ::write(file_.get(), left.data(), left.size());
    if (count < 0 && errno != EINTR) fail();
    if (count > 0) left.remove_prefix(count);
  }
  pending_.clear();
}

Descriptor CacheFile::finish() {
  flush();
  if (!path_.empty()) {
    if (fsync(file_.get()) != 0 || std::rename(temporary_path_.c_str(), path_.c_str()) != 0) fail();
    folder_.note_created(path_);
  }
  return std::move(file_);
}

}  // namespace onmt
