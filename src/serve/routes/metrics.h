// Counts what the server does, and writes that in Prometheus's text format.
//
// prometheus-cpp is a shared library that every command would have to load, for a few lines.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "serve/http/message.h"
#include "serve/models/model_store.h"

namespace onmt {

// Thread-safe. No label comes from a request, so their number is bounded.
class ServerMetrics {
 public:
  // `route` is a path in the table of routes, or "none".
  void count_request(const std::string& route, HttpStatus status, double seconds);
  void count_text(int model, const std::vector<SourceLine>& lines);
  void count_failure(int model);

  std::string text(const std::vector<ModelStatus>& models, std::size_t in_progress,
                   std::size_t connections);

 private:
  static constexpr std::array kBucketSeconds = {0.005, 0.01, 0.025, 0.05, 0.1,  0.25, 0.5,
                                                1.0,   2.5,  10.0,  30.0, 60.0, 300.0};

  struct RouteCounts {
    std::map<HttpStatus, std::uint64_t> by_status;
    std::array<std::uint64_t, kBucketSeconds.size()> at_most{};
    std::uint64_t requests = 0;
    double seconds = 0;
  };
  struct ModelCounts {
    std::uint64_t lines = 0, bytes = 0, failures = 0;
  };

  std::mutex mutex_;
  std::map<std::string, RouteCounts> routes_;
  std::map<int, ModelCounts> models_;
};

}  // namespace onmt
