// Gives each thread of a CPU back end a back end of its own.
#pragma once

#include <functional>
#include <span>

#include "onmt/backend/backend.h"

namespace onmt {
namespace cpu {
class Runtime;
}

// The threads of a CPU back end, each with a back end of its own, so that they can do whole passes
// side by side without a barrier after every operation. A lane is one such thread. Its back end
// shares the whole one's memory and packed weights, and its work is counted there.
class CpuLanes {
 public:
  explicit CpuLanes(Backend& whole);

  // 0 for any other kind of back end.
  int count() const;
  Backend& backend(int lane) const;

  // Calls body(lane) for the first `lanes` lanes at once. The body may not use the whole back end.
  void run(int lanes, const std::function<void(int)>& body) const;
  // Adds fp32 `parts` to `total` in order, and zeroes them.
  void gather(std::span<const Span> parts, const Span& total) const;

 private:
  cpu::Runtime* whole_;
};

}  // namespace onmt
