// Exclusive locks on files, which hold between the nodes of a cluster.
#pragma once

#include <string>

#include "onmt/base/descriptor.h"

// These are fcntl's open file description locks, because `flock` is local to a node on GPFS. A lock
// ends when its descriptor is closed or the process dies. Two descriptors of one process exclude
// each other too.
namespace onmt {

enum class LockResult {
  kTaken,
  kHeldByAnother,
  kUnsupported,  // by this file system; the reason is in `errno`
};
enum class LockWait { kNo, kYes };

// Locks the whole file. `descriptor` must be open for writing.
LockResult lock_file(int descriptor, LockWait wait = LockWait::kNo);

struct LockedFile {
  Descriptor file;  // none, with the reason in `errno`, if it cannot be opened
  LockResult lock = LockResult::kUnsupported;
};

// Opens `path` for reading and writing, creating it if need be, and locks it. A holder may delete
// the file as it leaves, so this tries again until the file that it locked still has the name.
LockedFile open_locked(const std::string& path, LockWait wait = LockWait::kNo);

// Whether `path` still names the open file.
bool has_name(int descriptor, const std::string& path);

}  // namespace onmt
