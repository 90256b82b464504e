// Counts what the server does, and writes that in Prometheus's text format.
#include "serve/routes/metrics.h"

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>

namespace onmt {
namespace {

class Exposition {
 public:
  void begin(const char* name, const char* type, const char* help) {
    name_ = name;
    text_ += fmt::format("# HELP {0} {2}\n# TYPE {0} {1}\n", name, type, help);
  }

  template <typename Number>
  void add(Number value, const std::string& labels = "", const char* suffix = "") {
    text_ +=
        fmt::format("{}{}{} {}\n", name_, suffix, labels.empty() ? "" : "{" + labels + "}", value);
  }

  const std::string& text() const { return text_; }

 private:
  const char* name_ = "";
  std::string text_;
};

std::size_t server_resident_bytes() {
  std::size_t all_pages = 0;
  std::size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * getpagesize();
}

}  // namespace

void ServerMetrics::count_request(const std::string& route, HttpStatus status, double seconds) {
  const std::lock_guard lock(mutex_);
  RouteCounts& counts = routes_[route];
  ++counts.by_status[status];
  ++counts.requests;
  counts.seconds += seconds;
  for (std::size_t i = 0; i < kBucketSeconds.size(); ++i) {
    counts.at_most[i] += seconds <= kBucketSeconds[i] ? 1 : 0;
  }
}

void ServerMetrics::count_text(int model, const std::vector<SourceLine>& lines) {
  const std::size_t bytes = text_bytes(lines);
  const std::lock_guard lock(mutex_);
  models_[model].lines += lines.size();
  models_[model].bytes += bytes;
}

void ServerMetrics::count_failure(int model) {
  const std::lock_guard lock(mutex_);
  ++models_[model].failures;
}

std::string ServerMetrics::text(const std::vector<ModelStatus>& models, std::size_t in_progress,
                                std::size_t connections) {
  Exposition out;
  out.begin("process_resident_memory_bytes", "gauge", "Resident memory of the process.");
  out.add(server_resident_bytes());
  out.begin("onmt_requests_in_progress", "gauge", "Requests that count towards -max_queue.");
  out.add(in_progress);
  out.begin("onmt_connections", "gauge", "Open connections.");
  out.add(connections);

  const std::lock_guard lock(mutex_);
  out.begin("onmt_requests_total", "counter", "Requests by status; 499 means the client left.");
  for (const auto& [route, counts] : routes_) {
    for (const auto& [status, count] : counts.by_status) {
      out.add(count, fmt::format(R"(route="{}",status="{}")", route, static_cast<int>(status)));
    }
  }
  out.begin("onmt_request_duration_seconds", "histogram", "From a whole request to its response.");
  for (const auto& [route, counts] : routes_) {
    const std::string label = fmt::format(R"(route="{}")", route);
    for (std::size_t i = 0; i < kBucketSeconds.size(); ++i) {
      out.add(counts.at_most[i], fmt::format(R"({},le="{}")", label, kBucketSeconds[i]), "_bucket");
    }
    out.add(counts.requests, label + R"(,le="+Inf")", "_bucket");
    out.add(counts.seconds, label, "_sum");
    out.add(counts.requests, label, "_count");
  }

  const auto by_model = [&](const char* name, const char* type, const char* help, auto value) {
    out.begin(name, type, help);
    for (const ModelStatus& model : models) {
      out.add(value(model), fmt::format(R"(model="{}")", model.spec.id));
    }
  };
  by_model("onmt_translated_lines_total", "counter", "Lines and passages translated.",
           [&](const ModelStatus& model) { return models_[model.spec.id].lines; });
  by_model("onmt_translated_bytes_total", "counter", "Bytes of their source text.",
           [&](const ModelStatus& model) { return models_[model.spec.id].bytes; });
  by_model("onmt_failed_translations_total", "counter", "Requests on which the model failed.",
           [&](const ModelStatus& model) { return models_[model.spec.id].failures; });
  by_model("onmt_model_loaded", "gauge", "1 if the model is in memory.",
           [](const ModelStatus& model) { return model.loaded ? 1 : 0; });
  by_model("onmt_model_loads_total", "counter", "Times that its weights were loaded.",
           [](const ModelStatus& model) { return model.loads; });
  by_model("onmt_model_failed_loads_total", "counter", "Times that they could not be.",
           [](const ModelStatus& model) { return model.failed_loads; });
  return out.text();
}

}  // namespace onmt
