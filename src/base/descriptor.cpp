// The owner of a file descriptor, and locks on its file.
#include "onmt/base/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "onmt/base/file_lock.h"

namespace onmt {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Descriptor Descriptor::for_reading(const std::string& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

std::int64_t Descriptor::file_size() const {
  struct stat status {};
  return fstat(number_, &status) == 0 ? status.st_size : -1;
}

LockResult lock_file(int descriptor, LockWait wait) {
  struct flock whole_file {};
  whole_file.l_type = F_WRLCK;
  while (fcntl(descriptor, wait == LockWait::kYes ? F_OFD_SETLKW : F_OFD_SETLK, &whole_file) != 0) {
    if (errno == EAGAIN || errno == EACCES) return LockResult::kHeldByAnother;
    if (errno != EINTR) return LockResult::kUnsupported;
  }
  return LockResult::kTaken;
}

LockedFile open_locked(const std::string& path, LockWait wait) {
  while (true) {
    LockedFile opened{Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666))};
    if (opened.file) opened.lock = lock_file(opened.file.get(), wait);
    if (opened.lock != LockResult::kTaken || has_name(opened.file.get(), path)) return opened;
  }
}

bool has_name(int descriptor, const std::string& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino && opened.st_dev == named.st_dev;
}

}  // namespace onmt
