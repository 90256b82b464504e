// What happens when a mapped file is cut short, as `cp` does to the file that it overwrites, or a
// network file system stops serving it. The kernel then answers a read with SIGBUS.
#pragma once

#include <cstdint>

namespace onmt {

// For `main`. From now on such a fault ends the program with status 1, naming the file.
void report_mapping_faults();

// While one lives, the missing part of any mapped file reads as zeros, and the program goes on. Its
// owner must ask `was_hit` before using what was read, and nobody else may be using a mapped file.
class MappingFaultShield {
 public:
  MappingFaultShield();
  ~MappingFaultShield();
  MappingFaultShield(const MappingFaultShield&) = delete;
  MappingFaultShield& operator=(const MappingFaultShield&) = delete;

  bool was_hit() const;

 private:
  std::uint64_t faults_before_;
};

}  // namespace onmt
