// Prints an evaluation as text or JSON.
#include <fmt/format.h>

#include <algorithm>

#include "base/json.h"
#include "onmt/text/evaluation.h"

namespace onmt {
namespace {

// An Evaluation that was filled in by hand has `bleu` and `chrf` alone.
std::vector<SystemResult> systems_of(const Evaluation& evaluation) {
  if (!evaluation.systems.empty()) return evaluation.systems;
  const auto result = [](const char* key, const Metric& metric) {
    return MetricResult{key, metric.name(), metric.details(), metric.signature(), metric.score()};
  };
  return {{"", {result("bleu", evaluation.bleu), result("chrf", evaluation.chrf)}}};
}

std::string score_text(const MetricResult& metric) {
  std::string text = fmt::format("{:.2f}", metric.score);
  if (metric.interval) text += fmt::format(" ± {:.2f}", *metric.interval);
  if (metric.p_value) text += fmt::format(" (p = {:.4f})", *metric.p_value);
  return text;
}

std::string sentence_rows(std::span<const SystemResult> systems, std::uint64_t lines) {
  std::string text;
  for (std::uint64_t line = 0; line < lines; ++line) {
    for (const SystemResult& system : systems) {
      for (const MetricResult& metric : system.metrics) {
        text += fmt::format("{:.4f}\t", metric.sentences[line]);
      }
    }
    text.back() = '\n';
  }
  return text;
}

std::string comparison_table(std::span<const SystemResult> systems) {
  std::vector<Words> rows{{"System"}};
  for (const MetricResult& metric : systems.front().metrics) rows[0].push_back(metric.name);
  for (const SystemResult& system : systems) {
    rows.push_back({system.name});
    for (const MetricResult& metric : system.metrics) rows.back().push_back(score_text(metric));
  }
  std::vector<std::size_t> widths(rows[0].size());
  for (const Words& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at)
      widths[at] = std::max(widths[at], row[at].size());
  }
  std::string text;
  for (const Words& row : rows) {
    for (std::size_t at = 0; at + 1 < row.size(); ++at) {
      text += fmt::format("{:{}}  ", row[at], widths[at]);
    }
    text += row.back() + '\n';
  }
  text +=
      "\n± is a 95% confidence interval. With p below 0.05, the difference from the first system "
      "is\n"
      "unlikely to come from the choice of test sentences alone.\n";
  for (const MetricResult& metric : systems.front().metrics) {
    text += fmt::format("{}: {}\n", metric.name, metric.signature);
  }
  return text;
}

// The members of one system's object.
std::string json_members(const SystemResult& system, std::uint64_t lines) {
  Words members;
  const auto add_each = [&](const char* suffix, const auto& value_of) {
    for (const MetricResult& metric : system.metrics) {
      const std::string value = value_of(metric);
      if (!value.empty())
        members.push_back(fmt::format(R"("{}{}": {})", metric.key, suffix, value));
    }
  };
  const auto number = [](std::optional<double> value, int decimals = 4) {
    return value ? fmt::format("{:.{}f}", *value, decimals) : "";
  };
  const auto quoted = [](const std::string& text) { return text.empty() ? "" : '"' + text + '"'; };
  add_each("", [&](const MetricResult& metric) { return number(metric.score); });
  members.push_back(fmt::format(R"("lines": {})", lines));
  add_each("_details", [&](const MetricResult& metric) { return quoted(metric.details); });
  add_each("_signature", [&](const MetricResult& metric) { return quoted(metric.signature); });
  add_each("_mean", [&](const MetricResult& metric) { return number(metric.mean); });
  add_each("_ci", [&](const MetricResult& metric) { return number(metric.interval); });
  add_each("_p_value", [&](const MetricResult& metric) { return number(metric.p_value, 6); });
  add_each("_sentences", [](const MetricResult& metric) {
    return metric.sentences.empty() ? ""
                                    : fmt::format("[{:.4f}]", fmt::join(metric.sentences, ", "));
  });
  return fmt::to_string(fmt::join(members, ", "));
}

}  // namespace

std::string Evaluation::text() const {
  const std::vector<SystemResult> all = systems_of(*this);
  if (!all.front().metrics.front().sentences.empty()) return sentence_rows(all, lines);
  if (all.size() > 1) return comparison_table(all);
  std::string text;
  for (const MetricResult& metric : all.front().metrics) {
    text += fmt::format("{} = {} {}{}{}\n", metric.name, score_text(metric), metric.details,
                        metric.details.empty() ? "" : " ", metric.signature);
  }
  return text;
}

std::string Evaluation::json() const {
  const std::vector<SystemResult> all = systems_of(*this);
  if (all.size() == 1) return "{" + json_members(all.front(), lines) + "}\n";
  Words objects;
  for (const SystemResult& system : all) {
    objects.push_back(
        fmt::format(R"({{"hyp": {}, {}}})", json_text(system.name), json_members(system, lines)));
  }
  return fmt::format("{{{}, \"systems\": [{}]}}\n", json_members(all.front(), lines),
                     fmt::join(objects, ", "));
}

}  // namespace onmt
