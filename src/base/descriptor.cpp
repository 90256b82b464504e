// The owner of a file descriptor.
#include "onmt/base/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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

}  // namespace onmt
